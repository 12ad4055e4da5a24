"""Where we load a model otherwise than transformers and TRL would."""

import os
from pathlib import Path
from typing import Any

from transformers.utils import cached_file
from trl.trainer.utils import model_accepts_images

_PROCESSOR_FILES = ("processor_config.json", "preprocessor_config.json", "video_preprocessor_config.json")


def with_local_kernels(options: dict[str, Any] | None) -> dict[str, Any]:
    """`from_pretrained`'s options, with the Hub's kernels off unless the user asks for them.

    On a GPU transformers would download unpinned code for any model, and fail without a network.
    """
    options = options or {}
    asked = "USE_HUB_KERNELS" in os.environ or options.get("kernel_config") is not None
    return options if asked else {"use_kernels": False} | options


def keep_kernels_local(args: Any, model: Any, reward_funcs: Any) -> None:
    """For each model that TRL will load: the policy, the reference and reward models."""
    named = [model, *(reward_funcs if isinstance(reward_funcs, list) else [reward_funcs])]
    if args.beta or any(isinstance(each, str) for each in named):  # otherwise TRL warns of unused options
        args.model_init_kwargs = with_local_kernels(args.model_init_kwargs)


def allow_idle_vision_tower(trainer: Any) -> None:
    """Text gives it no gradients, for which DDP would wait. TRL sees to that only when given a processor."""
    args = trainer.args
    reentrant = (args.gradient_checkpointing_kwargs or {}).get("use_reentrant")  # DDP cannot search then
    if model_accepts_images(trainer.model) and args.ddp_find_unused_parameters is None and not reentrant:
        trainer.accelerator.ddp_handler.find_unused_parameters = True


def processor_files(model: Any, revision: str | None = None) -> dict[str, bytes]:
    """By name. vLLM cannot serve a vision model without them, though training on text needs none.

    They are read as they are, since building the processor would need torchvision.
    """
    names = _PROCESSOR_FILES if model_accepts_images(model) and model.name_or_path else ()
    found = {name: model_file(model.name_or_path, name, revision) for name in names}
    return {name: path.read_bytes() for name, path in found.items() if path}


def model_file(model: str, name: str, revision: str | None = None) -> Path | None:
    """A file of a folder or of a Hub model, if it has one."""
    found = cached_file(
        model,
        name,
        revision=revision,
        _raise_exceptions_for_missing_entries=False,
        _raise_exceptions_for_connection_errors=False,
    )
    return Path(found) if found else None
