"""From a config's fields to the loop's settings."""

from typing import TYPE_CHECKING, Any

from rlvr_entropy.errors import InputError
from rlvr_entropy.loop import EntropyLoop, LoopSettings
from rlvr_entropy.training.adapter.vllm_requests import MAX_TEMPERATURE, check_temperature

if TYPE_CHECKING:
    from rlvr_entropy.training.config import EntropyGRPOConfig

_TRL_TARGET = 0.2


def plan_loop(args: "EntropyGRPOConfig", total_steps: int = 1) -> EntropyLoop:
    if args.entropy_variance_source not in args.VARIANCE_SOURCES:
        raise InputError(
            f"entropy_variance_source is {args.entropy_variance_source!r}; "
            f"this trainer offers: {', '.join(args.VARIANCE_SOURCES)}"
        )
    if args.use_vllm:
        check_temperature(args.temperature)
    law = _law(args)
    target = _TRL_TARGET if args.entropy_target is None and args.use_adaptive_entropy else args.entropy_target
    settings = LoopSettings(
        law=law,
        gains=({"delta": args.entropy_coef_delta} if law == "skywork" else {}) | _gains(args),
        actuator=args.entropy_actuator,
        constants=_mapping(args, "entropy_actuator_kwargs"),
        target=target,
        total_steps=total_steps,
        updates_per_rollout=args.steps_per_rollout,
        epochs=args.num_iterations,
        variance_reading=args.variance_reading,
        min_scale=args.temperature / MAX_TEMPERATURE if args.use_vllm else 0.0,
        ratio_clip=(1 - args.epsilon, 1 + (args.epsilon if args.epsilon_high is None else args.epsilon_high)),
    )
    loop = EntropyLoop(settings)
    if loop.controller.name != "none":
        _refuse_other_sampling(args)
    if loop.actuator.scales_logits and args.use_transformers_continuous_batching:
        raise InputError(
            "use_transformers_continuous_batching samples outside the model's own forward pass, where "
            "the logit scale may not reach. Use vLLM, or entropy_actuator: capped_bonus."
        )
    return loop


def _law(args: "EntropyGRPOConfig") -> str | None:
    name = args.entropy_controller
    if args.use_adaptive_entropy and name not in (None, "skywork"):
        raise InputError(
            f"use_adaptive_entropy selects `skywork`, but entropy_controller is {name!r}: drop one"
        )
    # A TRL script keeps its meaning.
    return name or ("skywork" if args.use_adaptive_entropy else "constant" if args.entropy_coef else None)


def _mapping(args: "EntropyGRPOConfig", field: str) -> dict[str, Any]:
    given = getattr(args, field) or {}
    if not isinstance(given, dict):
        raise InputError(f"{field} must map names to values, as in {{name: 0.5}}, not {given!r}")
    return given


def _gains(args: "EntropyGRPOConfig") -> dict[str, Any]:
    gains = _mapping(args, "entropy_controller_kwargs")
    if {"target", "total_steps", "name"} & set(gains):
        raise InputError("entropy_controller_kwargs holds gains only; use entropy_target and max_steps")
    fields = {"coef": args.entropy_coef, "coef_min": args.entropy_coef_min, "coef_max": args.entropy_coef_max}
    fields = {key: value for key, value in fields.items() if value is not None}
    for key in fields.keys() & gains.keys():
        raise InputError(f"entropy_{key} is also given as {key} in entropy_controller_kwargs: drop one")
    return {**gains, **fields}


def _refuse_other_sampling(args: "EntropyGRPOConfig") -> None:
    overrides = args.generation_kwargs or {}
    if overrides.get("temperature", args.temperature) != args.temperature:
        raise InputError(
            "generation_kwargs sets a temperature that scoring would not see, so the entropy measured would "
            "not be that of the samples. Set the field `temperature` instead."
        )
    if args.temperature <= 0 or overrides.get("do_sample") is False or overrides.get("num_beams", 1) > 1:
        raise InputError(
            "entropy control needs sampled completions: a temperature above 0, no greedy or beam search"
        )
