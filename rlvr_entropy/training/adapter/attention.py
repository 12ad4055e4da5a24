"""Putting attention of our own into a model of transformers, which runs all the rest."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface

_NAME = "rlvr_entropy"


def takes_any_mask(model: Any) -> bool:
    return model.config._attn_implementation in ("sdpa", "eager", _NAME)


@contextmanager
def replaceable_attention(backbone: Any) -> Iterator[None]:
    """A forward pass that is given `attend` calls `attend(layer, queries, keys, values)` in each layer.

    Such a pass has one row. The three tensors, and the result, are (tokens, heads, head width).
    """
    config = backbone.config
    own, config._attn_implementation = config._attn_implementation, _NAME
    try:
        yield
    finally:
        config._attn_implementation = own


def _attention(module: Any, *tensors: Tensor, attend: Any = None, **options: Any) -> Any:
    if attend is None:
        return AttentionInterface()["sdpa"](module, *tensors, **options)
    queries, keys, values = (heads[0].transpose(0, 1).to(tensors[2].dtype) for heads in tensors[:3])
    return attend(module.layer_idx, queries, keys, values)[None], None


AttentionInterface.register(_NAME, _attention)
AttentionMaskInterface.register(_NAME, AttentionMaskInterface()["sdpa"])
