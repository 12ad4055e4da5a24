"""Compiled norms and MLPs. They treat each packed token alone, so one graph serves all layers and lengths."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch

_PARTS = ("input_layernorm", "post_attention_layernorm", "mlp")


@contextmanager
def compiled_layers(backbone: Any) -> Iterator[None]:
    """It must last through a backward pass that recomputes activations. The sampler never sees it."""
    parts = (getattr(layer, name) for layer in backbone.layers for name in _PARTS)
    plain = [part for part in parts if "forward" not in vars(part)]  # others may have put their own there
    for part in plain:
        part.forward = partial(_compiled(type(part).forward), part)
    try:
        yield
    finally:
        for part in plain:
            del part.forward


@cache
def _compiled(forward: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(forward, dynamic=True)
