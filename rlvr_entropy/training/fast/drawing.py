"""Drawing the next token from a model's logits."""

from dataclasses import dataclass

import torch
from torch import Tensor
from transformers import MinPLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

_LOWEST_LOGP = -1e4  # in place of −inf, so that a banned token adds 0 to the entropy


@dataclass(frozen=True)
class Distribution:
    temperature: float = 1.0  # 0 is greedy
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0

    def draw(self, logits: Tensor, sources: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A token, its log-probability and the entropy for each of `sources`, which are rows of `logits`.

        Like those of the loss, both figures are of the whole vocabulary, before any filter.
        """
        logps = (logits.float() / (self.temperature or 1.0)).log_softmax(-1).clamp_(min=_LOWEST_LOGP)
        chances = logps.exp()
        entropies = -torch.linalg.vecdot(chances, logps)
        if self.temperature:
            kept = self._filtered(logps)
            tokens = _inverse_cdf(chances if kept is logps else kept.exp(), sources, uniforms)
        else:
            tokens = logits.argmax(-1)[sources]
        return tokens, logps[sources, tokens], entropies[sources]

    def _filtered(self, logps: Tensor) -> Tensor:
        """In the order of `generate`."""
        if self.top_k:
            logps = TopKLogitsWarper(self.top_k)(None, logps)
        if self.top_p < 1:
            logps = TopPLogitsWarper(self.top_p)(None, logps)
        return MinPLogitsWarper(self.min_p)(None, logps) if self.min_p else logps


def _inverse_cdf(weights: Tensor, sources: Tensor, uniforms: Tensor) -> Tensor:
    """One random number a draw, where `torch.multinomial` spends one on every word of the vocabulary."""
    words = weights.size(1)
    # One running sum through all rows, so that draws can share a row. In float64 it loses no rare word.
    running = weights.flatten().cumsum(0, dtype=torch.float64)
    bounds = torch.nn.functional.pad(running[words - 1 :: words], (1, 0))
    found = torch.searchsorted(
        running, torch.lerp(bounds[sources], bounds[sources + 1], uniforms), right=True
    )
    return (found - sources * words).clamp_(0, words - 1)
