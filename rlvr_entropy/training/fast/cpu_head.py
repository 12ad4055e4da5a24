"""The output head on a CPU. TRL's has a backward pass in float32, and tiles too large for a CPU's cache."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

_PROJECTED_TOKENS = 512  # whose logits exist at once
_BLOCK_LOGITS = 2**18  # that are worked on at once, few enough to stay in the cache


def head_scores(states: Tensor, weight: Tensor, labels: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
    """The labels' log-probabilities and the entropies, (tokens,), of logits states · weightᵀ."""
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else states.dtype
    with torch.autocast("cpu", enabled=False):
        return _Head.apply(states.to(dtype), weight, labels, temperature)


class _Head(torch.autograd.Function):
    """Keeps no logits for the backward pass, which computes them again."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, labels: Tensor, temperature: float) -> Any:
        weight = weight.to(states.dtype)
        chosen, entropies = torch.empty(len(states)), torch.empty(len(states))
        for tokens in _slices(len(states), _PROJECTED_TOKENS):
            for block, logps in _blocks(states[tokens] @ weight.T, temperature):
                chosen[tokens][block] = logps.gather(1, labels[tokens][block, None])[:, 0]
                entropies[tokens][block] = -logps.exp().mul_(logps).sum(-1)
        ctx.save_for_backward(states, weight, labels, entropies)
        ctx.temperature = temperature
        return chosen, entropies

    @staticmethod
    def backward(ctx: Any, of_chosen: Tensor, of_entropies: Tensor) -> Any:
        states, weight, labels, entropies = ctx.saved_tensors
        of_chosen, of_entropies = (
            of_chosen[:, None] / ctx.temperature,
            of_entropies[:, None] / ctx.temperature,
        )
        # d log p(y) = onehot(y) − p, and dH = −p · (log p + H). This is the part of both that multiplies −p.
        offsets = of_chosen + of_entropies * entropies[:, None]
        of_states, of_weight = torch.empty_like(states), None
        for tokens in _slices(len(states), _PROJECTED_TOKENS):
            logits = states[tokens] @ weight.T  # each block then gives way to its gradient
            for block, logps in _blocks(logits, ctx.temperature):
                gradient = logps.exp().mul_(
                    logps.mul_(-of_entropies[tokens][block]).sub_(offsets[tokens][block])
                )
                logits[block] = gradient.scatter_add_(
                    1, labels[tokens][block, None], of_chosen[tokens][block]
                )
            of_states[tokens] = logits @ weight
            if ctx.needs_input_grad[1]:
                part = logits.T @ states[tokens]
                of_weight = part.float() if of_weight is None else of_weight.add_(part)
        return of_states, of_weight, None, None


def _blocks(logits: Tensor, temperature: float) -> Iterator[tuple[slice, Tensor]]:
    for block in _slices(len(logits), max(_BLOCK_LOGITS // logits.size(1), 1)):
        yield block, (logits[block].float() / temperature).log_softmax(-1)


def _slices(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]
