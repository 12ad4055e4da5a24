"""Less repeated work in transformers' `generate`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import DynamicCache


@contextmanager
def shared_prefill(backbone: nn.Module) -> Iterator[None]:
    """While generating, run each distinct prompt once and copy its cache to the rest of its group."""
    pending: list[tuple[DynamicCache, Tensor]] = []

    def drop_copies(module: nn.Module, args: Any, kwargs: dict[str, Any]) -> Any:
        # Found by type, since its keyword differs between versions of transformers.
        cache = next((value for value in kwargs.values() if type(value) is DynamicCache), None)
        if cache is None or cache.get_seq_length():
            return None
        mask = kwargs.get("attention_mask")
        ids = kwargs["input_ids"]
        rows = ids if mask is None else ids.masked_fill(mask == 0, -1)
        _, first, inverse = np.unique(rows.cpu().numpy(), axis=0, return_index=True, return_inverse=True)
        pending.append((cache, torch.from_numpy(inverse).to(ids.device)))
        per_row = [
            key for key in ("input_ids", "attention_mask", "position_ids") if kwargs.get(key) is not None
        ]
        return args, kwargs | {key: kwargs[key].expand_as(ids)[first] for key in per_row}

    def restore_copies(module: nn.Module, args: Any, output: Any) -> None:
        if pending:
            cache, inverse = pending.pop()
            output.last_hidden_state = output.last_hidden_state[inverse.to(output.last_hidden_state.device)]
            cache.reorder_cache(inverse)

    with (
        backbone.register_forward_pre_hook(drop_copies, with_kwargs=True),
        backbone.register_forward_hook(restore_copies),
    ):
        yield


@contextmanager
def weights_cast_once(model: nn.Module, dtype: torch.dtype | None) -> Iterator[None]:
    """While generating under autocast, which would cast each linear layer's weight again for every token."""
    weights = {
        module: module.weight
        for module in model.modules()
        if dtype and type(module) is nn.Linear and module.weight.dtype == torch.float32
    }
    try:
        for module, weight in weights.items():
            module.weight = nn.Parameter(weight.detach().to(dtype), requires_grad=False)
        yield
    finally:
        for module, weight in weights.items():
            module.weight = weight
