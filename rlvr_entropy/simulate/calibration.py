"""Fit a plant to training logs, with its uncertainty."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from rlvr_entropy.errors import InputError
from rlvr_entropy.simulate.evidence import Evidence
from rlvr_entropy.simulate.likelihood import log_likelihood
from rlvr_entropy.simulate.plant import PARAMETERS, USUAL_VOCABULARY, Plant
from rlvr_entropy.simulate.posterior import sample

DRAWS = 200
# The prior's standard deviations about the defaults of `Plant`: of the logarithm, or of a power itself.
SPREADS = {
    "pull": 1.5,
    "rush": 0.8,
    "rush_steps": 0.8,
    "rest": 1.2,
    "creep": 0.4,
    "tipping": 0.5,
    "gain": 1.5,
    "feed": 0.4,
    "boost": 0.4,
    "drift": 0.5,
    "reach": 0.5,
    "tail_gain": 0.7,
    "top_speed": 0.8,
    "lag": 0.6,
    "scale_gain": 0.5,
    "scale_power": 0.25,
    "scale_error": 0.6,
    "noise": 1.2,
    "noise_power": 0.3,
    "kick": 1.2,
    "shake": 1.2,
    "shake_power": 0.5,
    "bonus_noise": 0.4,
    "bonus_unrest": 0.7,
}
POWERS = ("rush", "creep", "feed", "boost", "scale_power", "noise_power", "shake_power")
_USUAL_CREEP = 0.3  # a run without control seldom comes to rest: its entropy sinks as a power of time
_IDENTIFY = "`rlvr-entropy train identify`, with your model and data, is a short run that varies it."


def calibrate(
    evidence: Evidence, vocabulary: int | None = None, seed: int = 0, batch_size: int | None = None
) -> Plant:
    highest = max(float(np.nanmax(log.entropy)) for log in evidence.logs)
    if vocabulary is not None and highest > np.log(vocabulary) + 1e-3:
        raise InputError(
            f"the logs reach {highest:.2f} nats, more than a vocabulary of {vocabulary:,} allows"
        )
    start = float(np.median(evidence.entropy[0]))
    base = Plant(
        start=start,
        rest=Plant.rest * start / Plant.start,
        creep=_USUAL_CREEP,
        vocabulary=vocabulary or max(USUAL_VOCABULARY, int(np.exp(highest)) + 1),
        learning_rate=evidence.learning_rate,
        batch_size=batch_size,
        fitted_steps=max(float(evidence.time[np.isfinite(evidence.entropy)].max()), 1.0),
        sources=tuple(log.name for log in evidence.logs),
        notes=tuple(_blind_spots(evidence)),
    )
    base = _with_side_readings(base, evidence)
    # A constant bonus is one more steady force, which the fit could trade against the pull at will.
    blind = [] if evidence.varied(evidence.bonus) else ["gain"]

    def density(points: np.ndarray) -> np.ndarray:
        seen = points * [name not in blind for name in SPREADS]
        with np.errstate(all="ignore"):
            fit = log_likelihood(_at(base, seen.T[..., None]), evidence)
        return np.where(np.isfinite(fit), fit, -1e12) - np.square(points).sum(axis=1) / 2

    return _at(base, sample(density, len(SPREADS), DRAWS, np.random.default_rng(seed)).T)


def intervals(plant: Plant) -> dict[str, dict[str, Any]]:
    """Each fitted parameter's median and 90% interval, and whether the logs narrowed its prior."""
    summary = {}
    for name, spread in SPREADS.items():
        draws = getattr(plant, name)
        low, median, high = np.quantile(draws, [0.05, 0.5, 0.95]).tolist()
        narrowed = np.std(draws if name in POWERS else np.log(draws)) < 0.75 * spread
        summary[name] = {"median": median, "low": low, "high": high, "from_logs": bool(narrowed)}
    return summary


def _at(base: Plant, coordinates: np.ndarray) -> Plant:
    values = {}
    for (name, spread), coordinate in zip(SPREADS.items(), coordinates, strict=True):
        centre, offset = getattr(base, name), spread * coordinate
        values[name] = centre + offset if name in POWERS else centre * np.exp(offset)
    # One learning rate drives both, so a model that the reward moves fast is moved fast by a bonus too.
    values["gain"] = values["gain"] * values["pull"] / base.pull
    return base.with_values(values)


def _with_side_readings(plant: Plant, evidence: Evidence) -> Plant:
    """Curves for what the laws and the loop read besides entropy. A log without one leaves its default."""
    entropy, steps = evidence.entropy, evidence.time
    sane = entropy < 2 * np.maximum(plant.start, 1)  # a runaway's loss of signal is `grip`'s to explain
    plant = _curve(plant, ("parks_at", "parking_power"), lambda p: p.parked(entropy) - evidence.parked)
    signal, reward = np.where(sane, [evidence.signal, evidence.reward], np.nan)
    plant = _curve(plant, ("signal_start", "signal_end", "signal_steps"), lambda p: p.signal(steps) - signal)
    plant = _curve(plant, ("reward_start", "reward_end", "reward_steps"), lambda p: p.reward(steps) - reward)
    ratios = (evidence.logp_variance / entropy)[sane & (evidence.logp_variance > 0)]
    if ratios.size < 2:
        return plant
    # Var(log p) / H is the scale's gain in theory, so it centres that prior.
    return plant.with_values({"scale_gain": ratios.mean(), "variance_noise": np.log(ratios).std()})


def _curve(plant: Plant, names: tuple[str, ...], errors: Callable[[Plant], np.ndarray]) -> Plant:
    read, defaults = np.isfinite(errors(plant)), np.array([getattr(plant, name) for name in names])
    if not read.any():
        return plant

    def at(values: np.ndarray) -> Plant:
        return plant.with_values(dict(zip(names, values, strict=True)))

    def residuals(values: np.ndarray) -> np.ndarray:
        # A light tie to the defaults settles what the readings leave open.
        return np.concatenate([errors(at(values))[read], 0.1 * np.arcsinh(values / defaults - 1)])

    bounds = np.transpose([PARAMETERS[name]["range"] for name in names])
    return at(least_squares(residuals, defaults, bounds=bounds, x_scale=defaults).x)


def _blind_spots(evidence: Evidence) -> list[str]:
    notes = []
    if not evidence.varied(evidence.bonus):
        notes.append(
            "The coefficient never varied in the logs, so they cannot give a bonus's gain, and the plant "
            f"carries a wide prior for it. {_IDENTIFY}"
        )
    if not evidence.varied(evidence.log_scale) and np.isnan(evidence.logp_variance).all():
        notes.append(
            "The logs hold neither a logit scale nor Var(log p), so the scale's gain is a prior too."
        )
    return notes
