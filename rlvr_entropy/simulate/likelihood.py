"""How well a plant explains logs: an extended Kalman filter over level, velocity and the gain's drift.

Each step is predicted from the inputs and readings before it, so feedback in the logs does not bias the fit.
"""

from collections.abc import Iterator

import numpy as np

from rlvr_entropy.simulate.evidence import Evidence
from rlvr_entropy.simulate.plant import DRIFT_KEPT, Plant, bounded

_NUDGE = 1e-4
_NUDGE_LEVEL, _NUDGE_DRIFT = _NUDGE * np.eye(3)[1:, :, None, None]


def log_likelihood(plant: Plant, evidence: Evidence) -> np.ndarray:
    """One value for each of the plants, whose parameters are shaped (plants, 1)."""
    total = np.zeros(1)
    readings = np.log(evidence.entropy[1:])
    for reading, (expected, variance) in zip(readings, predictions(plant, evidence), strict=True):
        surprise = np.square(reading - expected) / variance + np.log(variance)
        total = total - 0.5 * surprise.sum(axis=-1, where=np.isfinite(reading))
    return total


def predictions(plant: Plant, evidence: Evidence) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """From the second step on, the mean and variance of log(reading), each (plants, runs)."""
    plant, capped = plant.under(evidence.actuators), evidence.actuators != "bonus"
    first = evidence.entropy[0]
    level = plant.level(first) + np.zeros((np.size(plant.gain), 1))
    velocity = drift = np.zeros_like(level)
    # The covariances of level (l), velocity (v) and drift (d).
    ll = np.square(plant.reading_noise(first) / (1.01 - first / plant.ceiling))
    lv = ld = vv = vd = np.zeros_like(level)
    dd = np.square(plant.drift)
    taken, wander = 1 / (1 + plant.lag), dd * (1 - DRIFT_KEPT**2)
    kept, kick, shake = 1 - taken, np.square(plant.kick), np.square(plant.shake)
    rescaling, readings = np.diff(evidence.log_scale, axis=0), np.log(evidence.entropy[1:])
    times = evidence.time

    for step, reading in enumerate(readings):
        force, *nudged = plant.force(
            level + _NUDGE_LEVEL,
            times[step],
            bonus=evidence.bonus[step],
            capped=capped,
            tail=evidence.tail[step],
            drift=drift + _NUDGE_DRIFT,
        )
        by_level, by_drift = ((other - force) * (taken / _NUDGE) for other in nudged)
        unrest = np.square(plant.unrest(level))
        velocity = kept * velocity + taken * force
        with_velocity = by_level * lv + kept * vv + by_drift * vd
        lv, vd = by_level * ll + kept * lv + by_drift * ld, by_level * ld + kept * vd + by_drift * dd
        vv = by_level * lv + kept * with_velocity + by_drift * vd + kick * unrest

        speed = evidence.speed[step]
        level = level + speed * velocity
        jump = plant.rescaled(level, rescaling[step]) if rescaling[step].any() else 0
        level = bounded(level + jump)
        ll = ll + speed * (2 * lv + speed * (vv + shake * unrest)) + np.square(plant.scale_error * jump)
        lv, ld = lv + speed * vv, DRIFT_KEPT * (ld + speed * vd)
        drift, vd, dd = DRIFT_KEPT * drift, DRIFT_KEPT * vd, DRIFT_KEPT**2 * dd + wander

        entropy = plant.entropy(level)
        expected, slope = np.log(entropy), 1 - entropy / plant.ceiling
        variance = slope * slope * ll + np.square(plant.reading_noise(entropy))
        yield expected, variance

        read = np.isfinite(reading)
        weight = read * slope / variance
        news, trust = weight * (np.where(read, reading, 0) - expected), weight * slope
        level, velocity, drift = level + ll * news, velocity + lv * news, drift + ld * news
        vv, vd, dd = vv - trust * lv * lv, vd - trust * lv * ld, dd - trust * ld * ld
        left = 1 - trust * ll
        ll, lv, ld = left * ll, left * lv, left * ld
