"""From settings to a controller. The trainers and the simulator both plan here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rlvr_entropy.control.controller import Controller
from rlvr_entropy.control.law import ControlError, Law
from rlvr_entropy.control.plugins import name_of
from rlvr_entropy.control.registry import find_law, make_controller
from rlvr_entropy.control.variance import VarianceLaw

# For a law that was made for `mid_ranging` and is given a bonus. A plain bonus feeds itself, and a negative
# one empties completions once the reward's signal is gone.
_BONUS_BOUNDS = {
    "bonus": {"coef_min": 0.0, "coef_max": 0.1},
    "capped_bonus": {"coef_min": -0.1, "coef_max": 0.5},
}
# A reward of 0 or 1 has a variance of at most 0.25. This band is that of success rates from 0.13 to 0.28.
_VARIANCE_BAND = {"low": 0.11, "high": 0.2}


@dataclass(frozen=True, kw_only=True)
class ControlSettings:
    law: str | type[Law] | None = None  # unset: `auto`
    gains: Mapping[str, Any] = field(default_factory=dict)
    actuator: str | type | None = None  # unset: the law's own
    target: Any = None
    total_steps: int | None = None  # for whatever follows a schedule
    updates_per_rollout: float = 1.0  # optimizer steps that train on one batch of completions


def plan_controller(settings: ControlSettings) -> tuple[Controller, str]:
    """The controller, and the name of the actuator that it drives."""
    name, actuator = name_of(settings.law) or "auto", name_of(settings.actuator)
    law = find_law(name)
    if actuator is None or name == "none":
        actuator = "mid_ranging" if law.asks_for_change else "bonus"
    gains: dict[str, Any] = dict(_BONUS_BOUNDS.get(actuator, {})) if law.asks_for_change else {}
    if issubclass(law, VarianceLaw):
        gains |= _VARIANCE_BAND
    # The scale moves once a rollout, so a sum must not grow faster when a rollout lasts several steps.
    if actuator == "mid_ranging":
        gains |= {key: getattr(law, key) / max(settings.updates_per_rollout, 1) for key in law.rates}
    controller = make_controller(name, settings.target, settings.total_steps, **gains | dict(settings.gains))
    if controller.goal.extremes[0] <= 0:
        raise ControlError(f"the entropy target must be above 0, not {settings.target}")
    controller.output_is_summed = actuator == "mid_ranging"
    return controller, actuator
