"""Advantages other than GRPO's. Rewards are (groups, size); a NaN is not counted, and gets 0."""

import math

import torch
from torch import Tensor
from trl.trainer.utils import nanstd

from rlvr_entropy.loop.outcomes import has_equal_rewards


def by_name(name: str, groups: Tensor, level: float) -> Tensor:
    return maxrl(groups) if name == "maxrl" else quantile(groups, level)


def maxrl(groups: Tensor) -> Tensor:
    """(reward − mean) / mean, from arXiv 2602.02710. A hard problem's rare success weighs most."""
    # It is defined for rewards of 0 or more. Below that the mean could change sign, so the group is lifted.
    groups = groups - groups.nan_to_num().amin(dim=1, keepdim=True).clamp(max=0)
    mean = groups.nanmean(dim=1, keepdim=True)
    return _where_rewards_differ((groups - mean) / mean, groups)


def quantile(groups: Tensor, level: float) -> Tensor:
    """(reward − baseline) / deviation, from arXiv 2509.22611.

    The baseline is the lowest reward that a share `level` of the group does not exceed.
    """
    counted = groups.isfinite().sum(dim=1, keepdim=True).cpu().double()
    rank = (level * counted - 1e-9).ceil().long().clamp(min=1).to(groups.device)
    baseline = groups.nan_to_num(math.inf).sort(dim=1).values.gather(1, rank - 1)
    deviation = nanstd(groups, dim=1, keepdim=True) + 1e-4  # as in TRL's GRPO
    return _where_rewards_differ((groups - baseline) / deviation, groups)


def _where_rewards_differ(advantages: Tensor, groups: Tensor) -> Tensor:
    return torch.where(has_equal_rewards(groups).view_as(groups) | groups.isnan(), 0, advantages)
