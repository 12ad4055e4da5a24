"""Which models and settings the fast paths serve."""

from typing import Any

from peft import PeftModel
from torch import nn
from torch.distributed.tensor import DTensor
from transformers.integrations import is_deepspeed_zero3_enabled, is_fsdp_managed_module

from rlvr_entropy.training.adapter.attention import takes_any_mask

# The architectures on which the tests show that sharing changes nothing.
SHARING_MODELS = ("llama", "mistral", "qwen2", "qwen3")
# Settings of `generate` that the fast sampler follows, or that change no token.
_FOLLOWED = {"max_new_tokens", "max_length", "temperature", "top_k", "top_p", "min_p", "eos_token_id"}
_FOLLOWED |= {"pad_token_id", "bos_token_id", "use_cache", "cache_implementation", "transformers_version"}
_NEUTRAL = {"do_sample": True, "repetition_penalty": 1.0, "num_beams": 1}


def can_share(model: Any) -> bool:
    """Whether rows with the same prefix surely have the same activations there, under any attention mask."""
    return not _why_not_shared(model) and not has_dropout(model) and takes_any_mask(model)


def _why_not_shared(model: Any) -> str | None:
    config = model.config
    if config.model_type not in SHARING_MODELS or not type(config).__module__.startswith("transformers."):
        return f"the architecture is not transformers' own {', '.join(SHARING_MODELS)}"
    if getattr(config, "sliding_window", None) is not None:
        return "the model has a sliding window"
    if config.rope_parameters["rope_type"] in ("dynamic", "longrope"):
        return "the model's position embeddings change with length"
    if isinstance(model, PeftModel) and not _acts_on_each_token_alone(model.active_peft_config):
        return "the adapter adds tokens or reads earlier ones"
    return None


def why_not_sampled(model: Any, experimental_gpu_paths: bool) -> str | None:
    """Why `FastSampler` is not for this model, or None if it is."""
    weights = list(model.parameters())
    if (
        is_deepspeed_zero3_enabled()
        or any(map(is_fsdp_managed_module, model.modules()))
        or any(isinstance(weight, DTensor) or weight.device != model.device for weight in weights)
    ):
        return "the model is sharded or offloaded"
    if any("generate" in vars(module) for module in model.modules()):
        return "the model has been given a `generate` of its own"
    if reason := _why_not_shared(model):
        return reason
    if model.device.type != "cpu" and not experimental_gpu_paths:
        return "the fast sampler has not been tested on a GPU; experimental_gpu_paths turns it on"
    return None


def why_not_drawn(settings: dict[str, Any]) -> str | None:
    """Which of these settings of `generate` the fast sampler cannot follow."""
    for name, value in settings.items():
        if value and value != _NEUTRAL.get(name) and name not in _FOLLOWED and not name.startswith("_"):
            return f"{name} is set"
    unset = (
        name for name in ("do_sample", "temperature", "top_p", "max_new_tokens") if not settings.get(name)
    )
    return next(
        (f"{name} is unset" for name in unset), "top_k is unset" if settings["top_k"] is None else None
    )


def has_dropout(model: Any) -> bool:
    return bool(getattr(model.config, "attention_dropout", 0)) or any(
        isinstance(module, nn.Dropout) and module.p for module in model.modules()
    )


def _acts_on_each_token_alone(adapter: Any) -> bool:
    return not (adapter.is_prompt_learning or adapter.is_adaption_prompt) and not getattr(
        adapter, "alora_invocation_tokens", None
    )
