"""Clip-Cov and KL-Cov (arXiv 2505.22617). Both are open loop, and choose tokens within a micro-batch."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from rlvr_entropy.control.law import Settings, Value
from rlvr_entropy.errors import InputError
from rlvr_entropy.loop.actuators.base import Actuator
from rlvr_entropy.loop.tokens import Tokens


@dataclass(frozen=True, kw_only=True)
class ClipCovConstants(Settings):
    share: Value = 0.0002
    low: Value = 1.0
    high: Value = 5.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.low < self.high, "low must be below high, or no token would ever be chosen")


class ClipCov(Actuator):
    """Takes the gradient from a few random tokens of high covariance."""

    constants_type = ClipCovConstants
    takes_coef = False

    def policy_logps(self, tokens: Tokens) -> Tensor:
        covariance, ratios, advantages = _covariance(tokens), tokens.ratios, tokens.advantages
        high = self.args.epsilon if self.args.epsilon_high is None else self.args.epsilon_high
        clipped = ((advantages > 0) & (ratios > 1 + high)) | (
            (advantages < 0) & (ratios < 1 - self.args.epsilon)
        )
        eligible = (
            tokens.mask & ~clipped & (covariance > self.constants.low) & (covariance < self.constants.high)
        )
        chosen = _largest(torch.rand_like(covariance), eligible, tokens, self.constants.share)
        return torch.where(chosen, tokens.logps.detach(), tokens.logps)


@dataclass(frozen=True, kw_only=True)
class KLCovConstants(Settings):
    share: Value = 0.002
    beta: Value = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.beta > 0, "with beta 0 there is no penalty")


class KLCov(Actuator):
    """Holds the tokens of highest covariance near their sampling probability, in place of PPO's clip."""

    constants_type = KLCovConstants
    takes_coef = False
    clips_ratio = False

    def __init__(self, name: str, args: Any) -> None:
        super().__init__(name, args)
        if args.is_on_policy:
            raise InputError(
                "`kl_cov` would do nothing: with one update per rollout the ratio is always 1, so its "
                "penalty has no gradient. Raise num_iterations or steps_per_generation, or change actuator."
            )

    def loss(self, tokens: Tokens, coef: float) -> Tensor:
        chosen = _largest(_covariance(tokens), tokens.mask, tokens, self.constants.share)
        return self.constants.beta * (tokens.logps - tokens.old_logps).abs() * chosen


def _covariance(tokens: Tokens) -> Tensor:
    def centred(values: Tensor) -> Tensor:
        return values - (values * tokens.mask).sum() / tokens.mask.sum().clamp(min=1)

    return centred(tokens.advantages) * centred(tokens.logps.detach())


def _largest(scores: Tensor, eligible: Tensor, tokens: Tokens, share: float) -> Tensor:
    """The eligible tokens of highest score: `share` of the micro-batch's tokens, and at least one."""
    ranks = scores.masked_fill(~eligible, -torch.inf).flatten().argsort(descending=True).argsort()
    return eligible & (ranks.view_as(scores) < (share * tokens.mask.sum()).floor().clamp(min=1))
