"""Laws by name."""

import json
from collections.abc import Mapping
from dataclasses import fields
from difflib import get_close_matches
from numbers import Real
from typing import Any

import numpy as np

from rlvr_entropy.control import auto, open_loop, published, study, variance
from rlvr_entropy.control.controller import Controller
from rlvr_entropy.control.law import ControlError, Law
from rlvr_entropy.control.plugins import is_plugin, load_plugin, name_of
from rlvr_entropy.control.targets import parse_target

LAWS: dict[str, type[Law]] = {
    "auto": auto.Auto,
    "none": open_loop.Off,
    "constant": open_loop.Constant,
    "fixed_gain": study.FixedGain,
    "decaying_gain": study.DecayingGain,
    "adaptive_target": study.AdaptiveTarget,
    "pid": study.PID,
    "augmented_lagrangian": study.AugmentedLagrangian,
    "linear_schedule": open_loop.LinearSchedule,
    "exponential_schedule": open_loop.ExponentialSchedule,
    "variance_linear": variance.VarianceLinear,
    "variance_exponential": variance.VarianceExponential,
    "variance_multiplicative": variance.VarianceMultiplicative,
    "sac_temperature": published.SacTemperature,
    "skywork": published.Skywork,
}


def find_law(name: str) -> type[Law]:
    return load_plugin(name, Law) if is_plugin(name) else lookup(LAWS, name, "law")


def make_controller(
    name: str | type[Law], target: Any = None, total_steps: int | None = None, **gains: Any
) -> Controller:
    """Build a controller. `gains` are the law's fields, `coef`, `coef_min` and `coef_max` among them.

    A gain of None keeps its default, and an array gives each run its own.
    """
    label = name_of(name)
    law = configured(find_law(label), label, gains)
    if gains.get("coef") is not None:
        law.require(
            law.bounded(law.coef) == law.coef,
            f"the starting coefficient {law.coef} is outside its bounds [{law.coef_min}, {law.coef_max}]",
        )
    goal = parse_target(target)
    # Only SAC's entropy is a differential one, which can be negative.
    if goal.extremes[0] <= 0 and "entropy" in law.reads and name != "sac_temperature":
        raise ControlError(f"the entropy target must be above 0, not {target}")
    if total_steps is not None and total_steps < 1:
        raise ControlError(f"total_steps must be at least 1, not {total_steps}")
    if is_plugin(label):
        _rehearse(label, law)
    return Controller(label, law, goal, total_steps)


def _rehearse(name: str, law: Law) -> None:
    """Two steps on made-up readings, so that a mistake in a user's law shows before any weights load."""
    try:
        controller = Controller(name, law, parse_target(1.0), total_steps=2)
        for entropy in (0.5, 1.5):
            law.require(np.isfinite(controller.update(entropy, 0.5, 0.2)), "its output is not finite")
        law.require(law.initial_state().keys() == {"coef", *controller.terms}, "its state's keys changed")
        json.dumps(controller.state_dict())
    except Exception as error:  # the user's code can raise anything
        raise ControlError(f"the law `{name}` failed a trial step: {error!r}") from error


def configured(kind: type, name: str, settings: Mapping[str, Any]) -> Any:
    """An instance of the dataclass `kind`, or an error that names the setting at fault."""
    defaults = {field.name: field.default for field in fields(kind) if not field.name.startswith("_")}
    for key, value in settings.items():
        default = lookup(defaults, key, f"`{name}` setting")
        if isinstance(default, bool | str):
            expected, fits = type(default).__name__, isinstance(value, type(default))
        else:
            expected, fits = "number", isinstance(value, Real | np.ndarray) and not isinstance(value, bool)
        if value is not None and not fits:
            raise ControlError(f"`{name}` needs a {expected} for {key}, not {value!r}")
    try:
        return kind(**{key: value for key, value in settings.items() if value is not None})
    except (ValueError, TypeError) as error:
        raise ControlError(f"`{name}`: {error}") from None


def lookup(table: dict[str, Any], key: str, what: str) -> Any:
    if isinstance(key, str) and key in table:
        return table[key]
    nearest = get_close_matches(str(key).lower(), table, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise ControlError(f"unknown {what} {key!r}.{hint} Choose from: {', '.join(table) or 'nothing'}")
