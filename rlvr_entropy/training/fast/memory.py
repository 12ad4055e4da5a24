"""A device's free memory, and checkpointing only those layers whose activations it cannot hold."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn

RESERVED_SHARE = 0.5  # of a card, which activations that could be recomputed never take


def free_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return sys.maxsize  # the host's is shared, and changes from moment to moment
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused


def room_for_activations(model: Any) -> Callable[[], bool]:
    """Asks whether the reserve is still free, beside the gradients that the backward pass will add."""
    device = model.device
    total = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else 0
    coming = sum(w.nbytes for w in model.parameters() if w.requires_grad and w.grad is None)
    return lambda: free_bytes(device) > RESERVED_SHARE * total + coming


@contextmanager
def checkpointing_when_full(backbone: Any, has_room: Callable[[], bool]) -> Iterator[None]:
    """In a forward pass, each layer that is set to be checkpointed keeps its activations if there is room."""
    layers = [layer for layer in backbone.layers if layer.gradient_checkpointing]

    def decide(layer: Any, *_: Any) -> None:
        layer.gradient_checkpointing = not has_room()

    with ExitStack() as stack:
        # A layer's own hooks may run within its checkpoint, so the module before it decides.
        before: list[nn.Module] = [backbone.embed_tokens, *layers]
        for earlier, layer in zip(before, layers, strict=False):
            stack.callback(setattr, layer, "gradient_checkpointing", True)
            stack.enter_context(earlier.register_forward_hook(partial(decide, layer)))
        yield
