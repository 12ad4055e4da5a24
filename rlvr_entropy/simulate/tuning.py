"""Search a law's gains for the best worst case over a plant's uncertainty."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.optimize import differential_evolution

from rlvr_entropy.control import ControlError, Law
from rlvr_entropy.control.plan import ControlSettings, plan_controller
from rlvr_entropy.errors import InputError
from rlvr_entropy.runs.measures import SETTLING_STEPS
from rlvr_entropy.simulate.closed_loop import Runs, simulate
from rlvr_entropy.simulate.forecast import Forecast
from rlvr_entropy.simulate.plant import Plant
from rlvr_entropy.simulate.setting import Training

MAX_STEPS = 2_000
WORST_SHARE = 0.1  # the worst case is the mean over this share of runs; the single worst is mostly luck
_SPAN = 50.0  # each gain is searched from its default divided by this to its default multiplied by it
_CANDIDATES, _GENERATIONS, _SEARCH_RUNS, _CHECK_RUNS = 32, 14, 80, 400


@dataclass(frozen=True)
class Trial:
    gains: dict[str, Any]
    score: float
    worst_held: float
    forecast: Forecast

    def beats(self, other: "Trial") -> bool:
        """By the search's score, and with no loss in the figures that are shown."""
        held, others = (trial.forecast.held or 0.0 for trial in (self, other))
        return self.score > other.score and held >= others and self.worst_held >= other.worst_held


@dataclass(frozen=True)
class Tuning:
    controller: str
    actuator: str
    tuned: Trial
    default: Trial
    at_edge: list[str]  # gains that ended at the top of the range searched

    @property
    def recipe(self) -> dict[str, Any]:
        """The coefficient and its bounds are fields of their own, as in TRL."""
        gains = self.tuned.gains
        own = {f"entropy_{key}": value for key, value in gains.items() if key.startswith("coef")}
        rest = {key: value for key, value in gains.items() if not key.startswith("coef")}
        names = {"entropy_controller": self.controller, "entropy_actuator": self.actuator}
        return names | own | ({"entropy_controller_kwargs": rest} if rest else {})


def tune(
    plant: Plant,
    name: str,
    *,
    actuator: str | None = None,
    target: Any = None,
    steps: int = 200,
    fixed: dict[str, Any] | None = None,
    seed: int = 0,
    training: Training | None = None,
) -> Tuning:
    """`fixed` gains are left out of the search. Both trials are scored on noise that the search never met."""
    if not SETTLING_STEPS < steps <= MAX_STEPS:
        raise InputError(f"tuning needs more than {SETTLING_STEPS} steps, and takes at most {MAX_STEPS:,}")
    given = fixed or {}
    target = target or {"share": 0.6}  # above a floor, a law would have nothing to do
    settings = ControlSettings(law=name, gains=given, actuator=actuator, target=target, total_steps=steps)
    settings = replace(settings, updates_per_rollout=(training or Training()).steps_per_rollout)
    controller, acting = plan_controller(settings)

    def run(gains: dict[str, Any], runs: int, seed: int) -> Runs:
        control = plan_controller(replace(settings, gains=given | gains))
        return simulate(plant, *control, steps, runs, seed=seed, training=training)

    def trial(gains: dict[str, Any]) -> Trial:
        runs = run(gains, _CHECK_RUNS, seed + 1)
        return Trial(
            gains | given, float(_worst(_score(runs))), float(_worst(runs.held())), Forecast.of(runs)
        )

    defaults = {key: value for key, value in _searchable(controller.law).items() if key not in given}
    if not defaults:
        raise InputError(f"`{name}` has no gain left to tune")
    default = trial(defaults)
    bounds = np.log([_range(controller.law, key) for key in defaults])

    def loss(logs: np.ndarray) -> np.ndarray:
        gains = dict(zip(defaults, np.exp(logs)[..., None], strict=True))
        return -_worst(_score(run(gains, _SEARCH_RUNS, seed)))

    best = differential_evolution(
        loss,
        bounds,
        x0=np.log(list(defaults.values())),
        popsize=max(_CANDIDATES // len(bounds), 1),
        maxiter=_GENERATIONS,
        tol=0,
        polish=False,
        vectorized=True,
        updating="deferred",
        seed=seed,
    ).x
    tuned = trial({key: float(f"{value:.3g}") for key, value in zip(defaults, np.exp(best), strict=True)})
    if not tuned.beats(default):
        return Tuning(name, acting, default, default, [])
    at_edge = [key for key, value, (_, top) in zip(defaults, best, bounds, strict=True) if top - value < 0.1]
    return Tuning(name, acting, tuned, default, at_edge)


def _score(runs: Runs) -> np.ndarray:
    """Held, less half the relative error of single steps: Held alone is blind to ringing from step to step,
    and flat wherever a setting misses the band."""
    error = np.log(runs.entropy / np.clip(runs.entropy, runs.low, runs.high))[..., SETTLING_STEPS:]
    return runs.held() - 0.5 * np.sqrt(np.square(np.nan_to_num(error)).mean(axis=-1))


def _worst(values: np.ndarray) -> np.ndarray:
    return np.sort(values, axis=-1)[..., : round(WORST_SHARE * values.shape[-1])].mean(axis=-1)


def _searchable(law: Law) -> dict[str, float]:
    """A feedback law's gains; for an open-loop law its coefficient too."""
    names = [f.name for f in fields(law) if isinstance(f.default, float) and not f.name.startswith("coef")]
    names += [] if "entropy" in law.reads else ["coef"]
    return {name: value for name in names if (value := getattr(law, name)) > 0}


def _range(law: Law, key: str) -> tuple[float, float]:
    """As much of the span as the law accepts."""

    def accepts(value: float) -> bool:
        try:
            changed = type(law)(**(vars(law) | {key: value}))
        except ControlError:
            return False
        return key != "coef" or changed.bounded(value) == value

    allowed = [v for v in getattr(law, key) * _SPAN ** np.linspace(-1, 1, 41) if accepts(v)]
    return allowed[0], allowed[-1]
