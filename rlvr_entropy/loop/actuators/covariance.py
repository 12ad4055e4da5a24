"""Clip-Cov and KL-Cov (arXiv 2505.22617). Both are open loop, and choose tokens within a micro-batch."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from rlvr_entropy.control.law import State, Value
from rlvr_entropy.loop.actuators.base import Actuator
from rlvr_entropy.loop.settings import LoopSettings
from rlvr_entropy.loop.tokens import Tokens


@dataclass(frozen=True, kw_only=True)
class ClipCov(Actuator):
    """Takes the gradient from a few random tokens of high covariance."""

    share: Value = 0.0002
    low: Value = 1.0
    high: Value = 5.0
    _ratio_clip: tuple[float, float] = LoopSettings.ratio_clip

    takes_coef = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.low < self.high, "low must be below high, or no token would ever be chosen")

    def fitted_to(self, settings: LoopSettings) -> Self:
        return replace(self, _ratio_clip=settings.ratio_clip)

    def policy_logps(self, tokens: Tokens, state: State) -> Tensor:
        covariance, unclipped = _covariance(tokens), tokens.mask & ~tokens.clipped(*self._ratio_clip)
        eligible = unclipped & (covariance > self.low) & (covariance < self.high)
        chosen = _largest(torch.rand_like(covariance), eligible, tokens, self.share)
        return torch.where(chosen, tokens.logps.detach(), tokens.logps)


@dataclass(frozen=True, kw_only=True)
class KLCov(Actuator):
    """Holds the tokens of highest covariance near their sampling probability, in place of PPO's clip."""

    share: Value = 0.002
    beta: Value = 1.0

    takes_coef = False
    clips_ratio = False

    def fitted_to(self, settings: LoopSettings) -> Self:
        self.require(self.beta > 0, "`kl_cov`: with beta 0 there is no penalty")
        self.require(
            not settings.is_on_policy,
            "`kl_cov` would do nothing: with one update per rollout the ratio is always 1, so its "
            "penalty has no gradient. Raise num_iterations or steps_per_generation, or change actuator.",
        )
        return self

    def loss(self, tokens: Tokens, state: State, coef: float) -> Tensor:
        chosen = _largest(_covariance(tokens), tokens.mask, tokens, self.share)
        return self.beta * tokens.log_ratios.abs() * chosen


def _covariance(tokens: Tokens) -> Tensor:
    def centred(values: Tensor) -> Tensor:
        return values - (values * tokens.mask).sum() / tokens.mask.sum().clamp(min=1)

    return centred(tokens.advantages) * centred(tokens.logps.detach())


def _largest(scores: Tensor, eligible: Tensor, tokens: Tokens, share: float) -> Tensor:
    """The eligible tokens of highest score: `share` of the micro-batch's tokens, and at least one."""
    ranks = scores.masked_fill(~eligible, -torch.inf).flatten().argsort(descending=True).argsort()
    return eligible & (ranks.view_as(scores) < (share * tokens.mask.sum()).floor().clamp(min=1))
