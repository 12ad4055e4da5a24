"""Scoring and generating without repeated work. Both go through the model's own forward pass."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import DynamicCache

from rlvr_entropy.training.fast.eligibility import can_share  # noqa: F401
from rlvr_entropy.training.fast.prefix_tree import PrefixTree

_MAX_TREE_NODES = 8192  # its mask is dense
_WORTHWHILE = 0.9  # of the plain path's estimated cost


def score(
    model: Any, backbone: Any, ids: Tensor, mask: Tensor, completion_length: int, share: bool, multiple: int
) -> tuple[Tensor, Tensor | None]:
    """Log-probabilities and entropies, (rows, completion_length), with no head on prompt or padding.

    `model` has TRL's fused head and may be wrapped; `backbone` is the part of it below the head.
    """
    host_ids, host_mask = torch.stack([ids, mask.to(ids.dtype)]).cpu().numpy()
    host_mask = host_mask.astype(bool)
    tree = PrefixTree.of(host_ids, host_mask) if share else None
    if tree is not None and _tree_is_cheaper(len(tree.tokens), ids.shape, backbone.config.hidden_size):
        inputs = tree.inputs(multiple, backbone.dtype, ids.device)
        nodes = tree.nodes
    else:
        inputs = {"input_ids": ids, "attention_mask": mask}
        nodes = np.arange(ids.numel()).reshape(ids.shape)

    # Each distinct completion token is scored once, from the hidden state of the token before it.
    scored = host_mask[:, -completion_length:]
    _, first, inverse = np.unique(
        nodes[:, -completion_length:][scored], return_index=True, return_inverse=True
    )
    sources = nodes[:, -completion_length - 1 : -1][scored][first]
    labels = host_ids[:, -completion_length:][scored][first]
    slots = np.full(scored.shape, len(first))
    slots[scored] = inverse
    # One more slot, which scores 0, serves all padding, and keeps an empty batch joined to the weights.
    sources_, labels_, slots_ = (
        torch.from_numpy(x).to(ids.device) for x in (np.append(sources, 0), np.append(labels, -100), slots)
    )

    def keep_sources(module: nn.Module, args: Any, output: Any) -> None:
        hidden = output.last_hidden_state
        output.last_hidden_state = hidden.flatten(0, 1)[sources_.to(hidden.device)][None]

    with backbone.register_forward_hook(keep_sources):
        output = model(**inputs, shift_labels=labels_[None], fused_lm_head=True)
    slots_ = slots_.to(output.log_probs.device)
    return output.log_probs[0, slots_], None if output.entropy is None else output.entropy[0, slots_]


def _tree_is_cheaper(nodes: int, shape: tuple[int, ...], width: int) -> bool:
    # Per token, attention over n tokens costs about n / (6 · width) of the rest; half that when causal.
    rows, columns = shape
    plain = rows * columns * (1 + columns / (12 * width))
    return nodes <= _MAX_TREE_NODES and nodes * (1 + nodes / (6 * width)) < _WORTHWHILE * plain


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
