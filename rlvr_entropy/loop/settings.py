"""What `EntropyLoop` needs to know."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rlvr_entropy.control.plan import ControlSettings


@dataclass(frozen=True, kw_only=True)
class LoopSettings(ControlSettings):
    constants: Mapping[str, Any] = field(default_factory=dict)  # the actuator's
    epochs: int = 1  # the times that each completion is trained on
    variance_reading: str = "reward_variance"  # the one that the variance laws get
    min_scale: float = 0.0  # for a sampler whose temperature has a limit
    ratio_clip: tuple[float, float] = (0.8, 1.2)  # of the policy loss

    @property
    def is_on_policy(self) -> bool:
        rollouts_per_update = 1 / self.updates_per_rollout
        return math.isclose(rollouts_per_update, round(rollouts_per_update))
