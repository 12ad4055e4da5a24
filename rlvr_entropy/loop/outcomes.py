"""What a rollout's rewards say about each completion. A NaN reward does not count."""

import math

import torch
from torch import Tensor

from rlvr_entropy.control.aim import NO_REWARD

_MAX_WEIGHT = 5.0


def bonus_weights(rewards: Tensor) -> Tensor:
    """A weight for each completion, with a mean of 1. The bonus goes to those with below-average reward.

    On right answers it would wear down what the policy has learned. When too few are below average to carry
    the whole weight, the rest is spread evenly.
    """
    failed = (rewards < rewards.nanmean()).float()
    share = failed.sum() / rewards.isfinite().sum().clamp(min=1)
    return failed / share.clamp(min=1 / _MAX_WEIGHT) + (1 - share * _MAX_WEIGHT).clamp(min=0)


def has_equal_rewards(groups: Tensor) -> Tensor:
    """For each completion of `groups`, (groups, size), whether its group has no signal."""
    equal = groups.nan_to_num(-math.inf).amax(dim=1) <= groups.nan_to_num(math.inf).amin(dim=1)
    return equal.repeat_interleave(groups.size(1))


def group_bests(groups: Tensor) -> Tensor:
    """For each completion of `groups`, the best reward of its group."""
    return groups.nan_to_num(NO_REWARD).amax(dim=1).repeat_interleave(groups.size(1))


def best_of_k_gains(groups: Tensor) -> Tensor:
    """What each completion adds, on average, to the best reward of itself and k − 1 others of its group.

    k is three quarters of the group, so that more than lone successes count. Groups of one are pooled,
    with k = 2; for rewards of 0 and 1 that asks whether more entropy would raise the mean reward.
    """
    k = max(3 * groups.size(1) // 4, 2)
    groups = groups.T if groups.size(1) == 1 else groups
    if (size := groups.size(1)) < k:
        return torch.zeros(groups.numel())
    lowest = groups.nan_to_num(math.inf).amin(dim=1, keepdim=True).nan_to_num(posinf=0.0)
    ordered, order = torch.where(groups.isfinite(), groups, lowest).sort(dim=1)
    # A completion gains the gap above the j lowest rewards whenever all k − 1 others are among those j.
    chances = torch.tensor([math.comb(j, k - 1) / math.comb(size - 1, k - 1) for j in range(size)])
    gains = (ordered.diff(dim=1, prepend=ordered[:, :1]) * chances).cumsum(dim=1)
    return gains.gather(1, order.argsort(dim=1)).flatten()
