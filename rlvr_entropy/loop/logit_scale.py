"""A factor on a model's logits that changes no weight in training, and is folded into them on saving.

It multiplies the final norm's output, so that generation and scoring cannot disagree about it.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from trl.trainer.utils import maybe_gather_lm_head_ctx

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
_ATTRIBUTE = "rlvr_logit_scale"


class LogitScale:
    def __init__(self, model: Any) -> None:
        self._norm = _final_norm(model)
        self._factor = torch.ones(())  # a tensor, so that a compiled model is not traced again for each value
        self._value = 1.0
        self._read_norm(model)
        self._norm.register_forward_hook(self._scale_output)
        setattr(self._norm, _ATTRIBUTE, self)

    @classmethod
    def on(cls, model: Any) -> "LogitScale":
        """The model's scale: the one that an earlier trainer left on it, or else a new one."""
        scale: LogitScale | None = getattr(_final_norm(model), _ATTRIBUTE, None)
        if scale is None:
            return cls(model)
        scale._read_norm(model)  # it has trained since, and may now lie under an adapter
        return scale

    @property
    def value(self) -> float:
        return self._value

    @value.setter
    def value(self, value: float) -> None:
        self._value = value
        self._factor = torch.tensor(value)

    @contextmanager
    def lifted(self) -> Iterator[None]:
        value, self.value = self.value, 1.0
        try:
            yield
        finally:
            self.value = value

    def folded(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """A full model's `weights`, changed so that they give the scaled logits by themselves."""
        keys = {key: f"{self._path}.{key}" for key in self._initial}
        if not weights:  # DeepSpeed, told not to gather them
            return weights
        return weights | {full: self._fold(key, weights[full]) for key, full in keys.items()}

    def fold_into_adapter(self, folder: Path) -> None:
        """Make the scaled norm part of a saved adapter, as one of peft's `modules_to_save`."""
        weights_file, config_file = folder / "adapter_model.safetensors", folder / "adapter_config.json"
        frozen = {f"{self._path}.{key}": value for key, value in self._initial.items()}
        save_file(self.folded(frozen | load_file(weights_file)), weights_file, metadata={"format": "pt"})
        if not hasattr(self._norm, "original_module"):
            config = json.loads(config_file.read_text())
            name = self._path.removeprefix("base_model.model.")
            config["modules_to_save"] = [*(config.get("modules_to_save") or []), name]
            config_file.write_text(json.dumps(config, indent=2, sort_keys=True))

    def fold_in_place(self, model: Any) -> None:
        """Move the scale into a whole, unsharded model's own weights. An adapter's base stays frozen."""
        if not isinstance(model, PeftModel):
            self.restore({key: self._fold(key, value) for key, value in self.unscaled().items()})
            self.value = 1.0

    def unscaled(self) -> dict[str, Tensor]:
        """The norm as it trains. Folding rounds, so an exact resume needs this."""
        return {key: value.detach().cpu().clone() for key, value in self._norm.named_parameters()}

    @torch.no_grad()
    def restore(self, unscaled: dict[str, Tensor]) -> None:
        for key, parameter in self._norm.named_parameters():
            parameter.copy_(unscaled[key])

    def _read_norm(self, model: Any) -> None:
        self._path = next(name for name, module in model.named_modules() if module is self._norm)
        inner = getattr(self._norm, "original_module", self._norm)  # peft may have wrapped it
        with maybe_gather_lm_head_ctx(inner.weight, getattr(inner, "bias", None)):
            # FSDP can leave the weights unloaded on the ranks that never save.
            self._initial = {
                key: value if value.is_meta else value.cpu().clone()
                for key, value in inner.state_dict().items()
            }
            self._offset = _weight_offset(inner)

    def _fold(self, key: str, tensor: Tensor) -> Tensor:
        offset = self._offset if key == "weight" else 0.0
        return ((tensor.float() + offset) * self.value - offset).to(tensor.dtype)

    def _scale_output(self, module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
        return output * self._factor


def _final_norm(model: Any) -> Any:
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
