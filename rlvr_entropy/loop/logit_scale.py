"""A factor on a transformers model's logits that changes no weight in training, and is in every save.

It multiplies the final norm's output, so that generation and scoring cannot disagree about it.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from peft.utils import ModulesToSaveWrapper
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from rlvr_entropy.errors import InputError

_NORM_NAMES = (
    "norm",
    "ln_f",
    "final_layer_norm",
    "final_layernorm",
    "norm_f",
    "final_norm",
    "embedding_norm",
)


class LogitScale:
    """Until `fold`, the model's own `save_pretrained` writes weights that give the scaled logits alone."""

    def __init__(
        self, model: Any, gather: Callable[..., AbstractContextManager] = lambda *_: nullcontext()
    ) -> None:
        """`gather` makes sharded parameters whole within its block."""
        self._model, self._norm = model, final_norm(model)
        self._path = next(name for name, module in model.named_modules() if module is self._norm)
        inner = getattr(self._norm, "original_module", self._norm)  # peft may have wrapped it
        with gather(*inner.parameters()):
            # FSDP can leave the weights unloaded on the ranks that never save.
            self._initial = {k: v if v.is_meta else v.cpu().clone() for k, v in inner.state_dict().items()}
            self._offset = _weight_offset(inner)
        self.value = 1.0
        self._hook = self._norm.register_forward_hook(self._scale_output)
        self._wrapped: list[str] | None = None
        model.save_pretrained = self._save_pretrained

    @property
    def value(self) -> float:
        return self._value

    @value.setter
    def value(self, value: float) -> None:
        self._value = value
        self._factor = torch.tensor(value)  # a tensor, so that a compiled model is not traced for each value

    @contextmanager
    def lifted(self) -> Iterator[None]:
        value, self.value = self.value, 1.0
        try:
            yield
        finally:
            self.value = value

    def unscaled(self) -> dict[str, Tensor]:
        """The norm as it trains. Folding rounds, so an exact resume needs this."""
        return {key: value.detach().cpu().clone() for key, value in self._norm.named_parameters()}

    @torch.no_grad()
    def fold(self) -> None:
        """Move the scale into a whole, unsharded model, and leave no trace of this object on it.

        An adapter's base stays frozen: the adapter gets a copy of the norm, among peft's `modules_to_save`.
        """
        self._hook.remove()
        del self._model.save_pretrained
        if self.value == 1:
            return
        norm = self._norm
        if isinstance(self._model, PeftModel):
            if not isinstance(norm, ModulesToSaveWrapper):
                norm = ModulesToSaveWrapper(norm, self._model.active_adapter).requires_grad_(False)
                self._model.set_submodule(self._path, norm)
                config = self._model.active_peft_config
                self._wrapped = list(config.modules_to_save or [])
                config.modules_to_save = [*self._wrapped, self._name_in_adapter]
            norm = norm.modules_to_save[self._model.active_adapter]
        for key, parameter in norm.named_parameters():
            parameter.copy_(self._fold(key, parameter))
        self.value = 1.0

    def take_norm_from_adapter(self) -> None:
        """Undo the copy that `fold` gave an adapter, so that its own checkpoints fit it again."""
        if self._wrapped is not None:
            self._model.set_submodule(self._path, self._norm)
            self._model.active_peft_config.modules_to_save, self._wrapped = self._wrapped or None, None

    @property
    def _name_in_adapter(self) -> str:
        return self._path.removeprefix("base_model.model.")

    def _save_pretrained(self, save_directory: str | Path, *args: Any, **kwargs: Any) -> Any:
        model, scaled = self._model, self.value != 1
        if scaled and not isinstance(model, PeftModel):
            given = kwargs.get("state_dict")
            kwargs["state_dict"] = self._folded(model.state_dict() if given is None else given)
        result = type(model).save_pretrained(model, save_directory, *args, **kwargs)
        if scaled and isinstance(model, PeftModel) and kwargs.get("is_main_process", True):
            name = model.active_adapter  # peft gives any other than the default a folder of its own
            self._fold_into_adapter(Path(save_directory, "" if name == "default" else name))
        return result

    def _folded(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        keys = {key: f"{self._path}.{key}" for key in self._initial}
        if not weights:  # DeepSpeed, told not to gather them
            return weights
        return weights | {full: self._fold(key, weights[full]) for key, full in keys.items()}

    def _fold_into_adapter(self, folder: Path) -> None:
        weights_file, config_file = folder / "adapter_model.safetensors", folder / "adapter_config.json"
        frozen = {f"{self._path}.{key}": value for key, value in self._initial.items()}
        save_file(self._folded(frozen | load_file(weights_file)), weights_file, metadata={"format": "pt"})
        if not isinstance(self._norm, ModulesToSaveWrapper):
            config = json.loads(config_file.read_text())
            config["modules_to_save"] = [*(config.get("modules_to_save") or []), self._name_in_adapter]
            config_file.write_text(json.dumps(config, indent=2, sort_keys=True))

    def _fold(self, key: str, tensor: Tensor) -> Tensor:
        offset = self._offset if key == "weight" else 0.0
        return ((tensor.float() + offset) * self.value - offset).to(tensor.dtype)

    def _scale_output(self, module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
        return output * self._factor


@torch.no_grad()
def restore_norm(model: Any, unscaled: dict[str, Tensor]) -> None:
    """Undo a save's fold, from what `LogitScale.unscaled` gave."""
    for key, parameter in final_norm(model).named_parameters():
        parameter.copy_(unscaled[key])


def final_norm(model: Any) -> Any:
    decoder = model.get_decoder()
    for name in _NORM_NAMES:
        norm = getattr(decoder, name, None)
        if getattr(norm, "weight", None) is not None:
            return norm
    raise InputError(
        f"{type(decoder).__name__} has no final norm with weights, so a logit scale could not be saved with "
        "it. Set entropy_actuator: capped_bonus."
    )


@torch.no_grad()
def _weight_offset(norm: Any) -> float:
    """1 for a norm that multiplies by 1 + weight, as Gemma's does; otherwise 0."""
    # A norm can insist on its own device: it may be a Triton kernel, or part of a model split over GPUs.
    device = "cpu" if norm.weight.is_meta else norm.weight.device
    zeros = {key: torch.zeros(value.shape, device=device) for key, value in norm.named_parameters()}
    probe = torch.arange(float(len(zeros["weight"])), device=device)[None]
    return float(torch.func.functional_call(norm, zeros, probe).any())
