"""From a config's fields to a controller and an actuator."""

import math
from typing import Any

from rlvr_entropy.control import LAWS, Controller, make_controller
from rlvr_entropy.control.registry import default_actuator, default_bounds, lookup
from rlvr_entropy.errors import InputError
from rlvr_entropy.loop.actuators import ACTUATORS, Actuator

_TRL_TARGET = 0.2
# A reward of 0 or 1 has a variance of at most 0.25. This band is that of success rates from 0.13 to 0.28.
_VARIANCE_BAND = {"low": 0.11, "high": 0.2}


def plan_control(args: Any, total_steps: int) -> tuple[Controller, Actuator]:
    name, actuator_name = _names(args)
    lookup(LAWS, name, "entropy_controller")
    if actuator_name is None or (name == "none" and ACTUATORS[actuator_name].takes_coef):
        actuator_name = default_actuator(name)
    actuator = ACTUATORS[actuator_name](actuator_name, args)
    if name != "none":
        _refuse_other_sampling(args)
        if not actuator.takes_coef:
            raise InputError(
                f"`{actuator_name}` takes no coefficient, so the law `{name}` would do nothing. "
                "Leave entropy_controller unset, or choose another entropy_actuator."
            )
    if args.entropy_variance_source not in args.VARIANCE_SOURCES:
        raise InputError(
            f"entropy_variance_source is {args.entropy_variance_source!r}; "
            f"this trainer offers: {', '.join(args.VARIANCE_SOURCES)}"
        )

    gains = {**_default_gains(name, actuator, args), **_given_gains(args)}
    target = _TRL_TARGET if args.entropy_target is None and args.use_adaptive_entropy else args.entropy_target
    controller = make_controller(name, target, total_steps, **gains)
    if controller.goal.extremes[0] <= 0:
        raise InputError(f"entropy_target must be above 0, not {target}")
    return controller, actuator


def check_target_is_reachable(controller: Controller, vocabulary: int) -> None:
    if not controller.goal.relative and controller.goal.extremes[1] > math.log(vocabulary):
        raise InputError(
            f"entropy_target {controller.goal.extremes[1]:g} is above {math.log(vocabulary):.2f} nats, the "
            f"entropy of a uniform choice among the model's {vocabulary:,} tokens. 0.1 to 1 is usual."
        )


def _names(args: Any) -> tuple[str, str | None]:
    name, actuator = args.entropy_controller, args.entropy_actuator
    takes_coef = actuator is None or lookup(ACTUATORS, actuator, "entropy_actuator").takes_coef
    if args.use_adaptive_entropy and name not in (None, "skywork"):
        raise InputError(
            f"use_adaptive_entropy selects `skywork`, but entropy_controller is {name!r}: drop one"
        )
    if name is not None:
        return name, actuator
    # A TRL script keeps its meaning.
    if args.use_adaptive_entropy:
        return "skywork", actuator
    if args.entropy_coef:
        return "constant", actuator
    return "auto" if takes_coef else "none", actuator


def _default_gains(name: str, actuator: Actuator, args: Any) -> dict[str, Any]:
    law = LAWS[name]
    gains = default_bounds(name, actuator.name)
    if name == "skywork":
        gains["delta"] = args.entropy_coef_delta
    if name.startswith("variance_"):
        gains |= _VARIANCE_BAND
    if name == "auto":
        # The scale moves once a rollout, so the sum must not grow faster when a rollout lasts several steps.
        gains["ki"] = law.ki / max(args.steps_per_rollout, 1)  # type: ignore[attr-defined]
    return gains


def _given_gains(args: Any) -> dict[str, Any]:
    gains = args.entropy_controller_kwargs or {}
    if not isinstance(gains, dict):
        raise InputError(
            f"entropy_controller_kwargs must map gains to values, such as {{kp: 0.5}}, not {gains!r}"
        )
    if {"target", "total_steps", "name"} & set(gains):
        raise InputError("entropy_controller_kwargs holds gains only; use entropy_target and max_steps")
    fields = {"coef": args.entropy_coef, "coef_min": args.entropy_coef_min, "coef_max": args.entropy_coef_max}
    fields = {key: value for key, value in fields.items() if value is not None}
    for key in fields.keys() & gains.keys():
        raise InputError(f"entropy_{key} is also given as {key} in entropy_controller_kwargs: drop one")
    return {**gains, **fields}


def _refuse_other_sampling(args: Any) -> None:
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
