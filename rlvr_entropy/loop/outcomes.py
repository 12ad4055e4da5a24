"""What a rollout's rewards say about each completion. A NaN reward does not count."""

import math

from torch import Tensor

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
