"""How a law's output reaches the model."""

from rlvr_entropy.loop.actuators.base import Actuator
from rlvr_entropy.loop.actuators.bonus import Bonus, CappedBonus
from rlvr_entropy.loop.actuators.covariance import ClipCov, KLCov
from rlvr_entropy.loop.actuators.entropic import Entropic
from rlvr_entropy.loop.actuators.mid_ranging import MidRanging

ACTUATORS: dict[str, type[Actuator]] = {
    "mid_ranging": MidRanging,
    "bonus": Bonus,
    "capped_bonus": CappedBonus,
    "entropic": Entropic,
    "clip_cov": ClipCov,
    "kl_cov": KLCov,
}

__all__ = ["ACTUATORS", "Actuator"]
