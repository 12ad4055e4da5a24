"""One optimizer step's readings, summed on the device over micro-batches and then over ranks."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from rlvr_entropy.loop.tokens import Tokens
from rlvr_entropy.runs.measures import PARKED_ABOVE

QUANTILES = (50, 90, 99)
REPORTED: tuple[str, ...] = (
    "entropy",
    "reward",
    "parked",
    "logp_variance",
    "no_signal_share",
    "signal",
    "clip_fraction",
)
REPORTED += tuple(f"entropy_q{q}" for q in QUANTILES)
# Quantiles come from a histogram, which adds up across ranks. Neighbouring edges differ by 2%.
_EDGES = np.geomspace(1e-6, 16.0, 801)


class Meter:
    """Nothing here waits for the device until `read`, which does so once."""

    def __init__(self) -> None:
        self.sums: dict[str, Tensor] = {}

    def add(self, name: str, values: Tensor, mask: Tensor | None = None) -> None:
        """Count `values` towards the readings `name` (their mean), `name_variance` and `name_count`.

        Every rank must add the same names in a step.
        """
        values = values.detach().float()
        mask = torch.ones_like(values, dtype=torch.bool) if mask is None else mask
        values = values.masked_fill(~mask, 0)
        self._accumulate(name, torch.stack([mask.sum(), values.sum(), values.square().sum()]))

    @torch.no_grad()
    def add_update(self, tokens: Tokens, ratio_clip: tuple[float, float]) -> None:
        """What the tokens bring to the loss."""
        self.add("advantage_square", tokens.advantages.square().expand_as(tokens.mask), tokens.mask)
        self.add("loss", -tokens.advantages * tokens.ratios, tokens.mask)
        self.add("clip_fraction", tokens.clipped(*ratio_clip), tokens.mask)

    @torch.no_grad()
    def add_tokens(self, tokens: Tokens) -> None:
        """What the tokens say of the policy."""
        entropies, mask = tokens.entropies, tokens.mask
        self.add("entropy", entropies, mask)
        self.add("parked_entropy", entropies * (entropies > PARKED_ABOVE), mask)
        # Over sampled tokens, the mean of (log p + H)² estimates Var(log p) with no need of full logits.
        self.add("logp_spread", (tokens.logps + entropies).square(), mask)
        self.add("reward", tokens.outcomes["rewards"], tokens.outcomes["rewards"].isfinite())
        self.add("no_signal_share", tokens.outcomes["no_signal"])

        position = (entropies.nan_to_num().clamp(min=_EDGES[0]) / _EDGES[0]).log() / math.log(
            _EDGES[1] / _EDGES[0]
        )
        bins = position.long().clamp(0, len(_EDGES) - 2).flatten()
        counts = torch.zeros(len(_EDGES) - 1, device=mask.device)
        self._accumulate("histogram", counts.index_add_(0, bins, mask.flatten().float()))

    def include(self, other: "Meter", share: float) -> None:
        """Count a share of what `other` holds, in those readings that this step takes."""
        for name in self.sums.keys() & other.sums.keys():
            self._accumulate(name, share * other.sums[name])

    def read(self, sum_over_ranks: Callable[[Tensor], Tensor]) -> dict[str, float]:
        """The step's readings, NaN where nothing was counted. The meter then starts again."""
        names = sorted(self.sums)
        totals = sum_over_ranks(torch.cat([self.sums[name] for name in names])).cpu().double().numpy()
        ends = np.cumsum([len(self.sums[name]) for name in names])
        sums = dict(zip(names, np.split(totals, ends[:-1]), strict=True))
        self.sums = {}

        readings = _quantiles(sums.pop("histogram"))
        for name, (count, total, squares) in sums.items():
            mean = total / count if count else math.nan
            readings[name], readings[f"{name}_count"] = float(mean), float(count)
            readings[f"{name}_variance"] = float(np.maximum(squares / max(count, 1) - mean**2, 0))
        readings["parked"] = readings["parked_entropy"] / (readings["entropy"] or 1.0)
        readings["logp_variance"] = readings["logp_spread"]
        readings["signal"] = math.sqrt(readings["advantage_square"])
        return readings

    def _accumulate(self, name: str, sums: Tensor) -> None:
        self.sums[name] = self.sums[name] + sums if name in self.sums else sums


def _quantiles(counts: np.ndarray) -> dict[str, float]:
    below = np.cumsum(counts)
    middles = np.sqrt(_EDGES[:-1] * _EDGES[1:])
    return {
        f"entropy_q{q}": float(middles[np.searchsorted(below, below[-1] * q / 100)])
        if below[-1]
        else math.nan
        for q in QUANTILES
    }
