"""Checks that need the model's name or the data, made before any weights load."""

import math
from collections.abc import Sized
from typing import Any

from transformers import AutoConfig

from rlvr_entropy.errors import InputError
from rlvr_entropy.loop import EntropyLoop
from rlvr_entropy.training.adapter import vllm_requests
from rlvr_entropy.training.config import EntropyGRPOConfig
from rlvr_entropy.training.plan import plan_loop


def config_for(model: Any, args: Any, config_type: type) -> Any:
    if args is None:
        name = model if isinstance(model, str) else model.config.name_or_path
        return config_type(f"{name.rstrip('/').rpartition('/')[2]}-entropy")
    if not isinstance(args, config_type):
        raise InputError(f"args must be an {config_type.__name__}, which takes all of GRPOConfig's arguments")
    return args


def check(model: Any, args: EntropyGRPOConfig, problems: Any, rollout_func: Any = None) -> EntropyLoop:
    loop = plan_loop(args)
    needed = args.generation_batch_size // args.num_generations
    if isinstance(problems, Sized) and len(problems) < needed:
        raise InputError(
            f"the training set has {len(problems)} problems, but one batch needs {needed} "
            f"({args.generation_batch_size} completions in groups of {args.num_generations}). "
            "Add problems, or lower per_device_train_batch_size or gradient_accumulation_steps."
        )
    if rollout_func is not None and loop.actuator.scales_logits:
        raise InputError(
            "a rollout_func samples by its own means, where the logit scale of `mid_ranging` may not reach. "
            "Set entropy_actuator to capped_bonus."
        )
    if args.use_vllm:
        vllm_requests.check_settings(args)
    goal, vocabulary = loop.controller.goal, model_config(model, args).get_text_config().vocab_size
    if not goal.relative and goal.extremes[1] > math.log(vocabulary):
        raise InputError(
            f"entropy_target {goal.extremes[1]:g} is above {math.log(vocabulary):.2f} nats, the "
            f"entropy of a uniform choice among the model's {vocabulary:,} tokens. 0.1 to 1 is usual."
        )
    return loop


def model_config(model: Any, args: EntropyGRPOConfig) -> Any:
    if not isinstance(model, str):
        return model.config
    options = args.model_init_kwargs or {}
    try:
        return AutoConfig.from_pretrained(
            model,
            trust_remote_code=options.get("trust_remote_code", args.trust_remote_code),
            **{
                key: options[key] for key in ("revision", "token", "cache_dir", "subfolder") if key in options
            },
        )
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the model {model!r}: {str(error).splitlines()[0]}") from error


def check_sampler_can_follow_scale(model: Any, args: EntropyGRPOConfig) -> None:
    """vLLM gets the scale as a temperature, which equals it only under a linear head with no bias."""
    capped = getattr(model.config.get_text_config(), "final_logit_softcapping", None)
    if args.use_vllm and (capped or model.get_output_embeddings().bias is not None):
        raise InputError(
            "this model caps or biases its logits, so vLLM cannot follow the logit scale of `mid_ranging`. "
            "Set entropy_actuator to capped_bonus, or turn use_vllm off."
        )
