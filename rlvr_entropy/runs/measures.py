"""The measures that score a run, real or simulated.

Steps lie on the last axis: one run gives one value, many give an array. NaN is a step with no reading.
A target is a number, or anything that broadcasts against the entropy; so are the two ends of a `band`.
With `floor`, the target is a floor, and the band's top, if there is one, a ceiling.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

SETTLING_STEPS = 30
WINDOW = 10
TOLERANCE = 0.1
HOLDS_FROM = 0.8
PARKED_ABOVE = 3.0  # nats
RUNAWAY_FROM = 1.0  # nats: with no top to compare with, a smaller entropy is no runaway
_USUAL_START = (0.4, 1.5)  # nats

Band = tuple[ArrayLike, ArrayLike]


def held(entropy: ArrayLike, target: ArrayLike, band: Band | None = None, floor: bool = False) -> Any:
    """The share of steps after the first 30 whose 10-step mean is within 10% of target, or inside the band.

    NaN for a run of 30 steps or fewer.
    """
    inside = on_target(entropy, target, band, floor)[..., SETTLING_STEPS:]
    return _ratio(inside.sum(axis=-1), inside.shape[-1])


def on_target(entropy: ArrayLike, target: ArrayLike, band: Band | None, floor: bool) -> np.ndarray:
    mean, (low, high) = trailing_mean(entropy), limits(target, band, floor)
    return (mean >= low) & (mean <= high)


def held_so_far(inside: np.ndarray) -> np.ndarray:
    scored = np.broadcast_to(np.arange(inside.shape[-1]) >= SETTLING_STEPS, inside.shape)
    return _ratio(np.cumsum(inside & scored, axis=-1), np.cumsum(scored, axis=-1))


def parked(shares: ArrayLike) -> Any:
    """A run's Parked: the mean of its steps' parked shares after the first 30."""
    return mean_of_readings(np.asarray(shares, dtype=float)[..., SETTLING_STEPS:])


def jitter(entropy: ArrayLike) -> Any:
    """The standard deviation, after the first 30 steps, of entropy relative to its 10-step mean."""
    relative = _ratio(np.asarray(entropy, dtype=float), trailing_mean(entropy))[..., SETTLING_STEPS:]
    return np.sqrt(mean_of_readings((relative - mean_of_readings(relative)[..., None]) ** 2))


def verdict(
    entropy: ArrayLike,
    target: ArrayLike,
    on_bound: ArrayLike = False,
    band: Band | None = None,
    floor: bool = False,
    steered: bool = True,
) -> Any:
    """The first of `states` that is true at the last step: a str for one run, an array of them for many."""
    entropy = np.asarray(entropy, dtype=float)
    if entropy.shape[-1] == 0:
        entropy, target, on_bound, band = np.full((*entropy.shape[:-1], 1), np.nan), np.nan, False, None
    found = states(entropy, target, on_bound, band, floor, steered)
    labels = np.select([steps[..., -1] for steps in found.values()], list(found), "")
    return str(labels) if labels.ndim == 0 else labels


def states(
    entropy: np.ndarray,
    target: ArrayLike,
    on_bound: ArrayLike = False,
    band: Band | None = None,
    floor: bool = False,
    steered: bool = True,
    warmup: int = 0,
) -> dict[str, np.ndarray]:
    """For each verdict, in order of precedence, the steps at which it was true of the run so far.

    A run that no law `steered` is measured against its own start. Control begins after `warmup` steps.
    """
    step = np.broadcast_to(np.arange(1, entropy.shape[-1] + 1), entropy.shape)
    mean, first, (low, high) = trailing_mean(entropy), start(entropy), limits(target, band, floor)
    judged, scored = step >= min(WINDOW, entropy.shape[-1]), step > SETTLING_STEPS
    settled = step > SETTLING_STEPS + warmup

    ends = (band or (target, np.nan if floor else target)) if steered else (np.nan, np.nan)
    bottom, top = (np.asarray(end, dtype=float) for end in ends)
    # With a top, a low first reading does no harm, and later ones may already be the law's own doing.
    no_top = np.fmax(first[..., None], np.fmax(bottom, RUNAWAY_FROM / 2))
    too_high = 2 * np.where(np.isfinite(top), np.fmax(_first_readings(entropy)[..., :1], top), no_top)
    # While a law settles, entropy may dip, or still be climbing from a low start.
    too_low = np.where(settled & np.isfinite(bottom), bottom / 2, np.fmin(bottom, first[..., None]) / 4)
    no_spike = trailing_mean(np.where(np.isfinite(entropy), entropy > too_high, np.nan)) > 0.2

    inside = on_target(entropy, target, band, floor)
    holds = (held_so_far(inside) >= HOLDS_FROM) & (trailing_mean(inside, SETTLING_STEPS) > 0)
    fails = scored & ~holds & steered & np.isfinite(low)
    bound = np.broadcast_to(np.asarray(on_bound) == 1, entropy.shape)
    bound_now = settled & bound & ~inside & (trailing_mean(bound, SETTLING_STEPS) > 0.5)
    mostly_bound = (step > 2 * SETTLING_STEPS + warmup) & (np.cumsum(bound, axis=-1) > step / 2)
    return {
        "runs away": _lasting(judged & (mean > too_high) & no_spike, mean),
        "collapses": _lasting(judged & (mean < too_low), mean),
        "no reading": judged & np.isnan(mean),
        "no target": np.cumsum(np.broadcast_to(np.isfinite(low), entropy.shape), axis=-1) == 0,
        "too short": ~scored,
        "holds": holds,
        "saturates": fails & (bound_now | mostly_bound),
        "oscillates": fails & (_exits(mean > high) >= 2) & (_exits(mean < low) >= 2),
        "sluggish": fails,
        "no control": ~holds,
    }


def start(values: np.ndarray) -> Any:
    """The median of the first three readings, so that one odd step does not set the scale of a run."""
    early = _first_readings(values)
    first = early[..., 0]
    median = np.where(np.isfinite(early).sum(axis=-1) < 3, first, np.sort(early)[..., early.shape[-1] // 2])
    # A run can also fail at its second step, so the median may leave the usual range only with the first.
    return np.clip(median, np.minimum(first, _USUAL_START[0]), np.maximum(first, _USUAL_START[1]))


def limits(target: ArrayLike, band: Band | None = None, floor: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The range in which entropy counts as held."""
    if floor:  # control aims at the floor or the ceiling itself, so each has a target's tolerance
        low, high = (np.asarray(end, dtype=float) for end in band or (target, np.inf))
        return (1 - TOLERANCE) * low, (1 + TOLERANCE) * np.where(np.isnan(high), np.inf, high)
    if band is not None:
        return np.asarray(band[0], dtype=float), np.asarray(band[1], dtype=float)
    target = np.asarray(target, dtype=float)
    return target - TOLERANCE * np.abs(target), target + TOLERANCE * np.abs(target)


def trailing_mean(values: ArrayLike, window: int = WINDOW) -> np.ndarray:
    """At each step, the mean of the readings in the last `window` steps."""
    values = np.asarray(values, dtype=float)
    read = np.isfinite(values)
    sums, counts = np.cumsum(np.where(read, values, 0.0), axis=-1), np.cumsum(read, axis=-1, dtype=np.int32)
    for running in (sums, counts):
        running[..., window:] -= running[..., :-window].copy()
    return _ratio(sums, counts)


def mean_of_readings(values: np.ndarray) -> Any:
    read = np.isfinite(values)
    return _ratio(np.sum(values, axis=-1, where=read), read.sum(axis=-1))


def _first_readings(values: np.ndarray) -> np.ndarray:
    return np.take_along_axis(values, np.argsort(~np.isfinite(values), kind="stable")[..., :3], axis=-1)


def _lasting(now: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """True now, or for most of the second half so far and at some time in the last fifth."""
    steps = np.arange(now.shape[-1])
    # A runaway can mask every completion, so a step with no reading keeps the last state.
    last_read = np.maximum.accumulate(np.where(np.isfinite(mean), steps, 0), axis=-1)
    now = np.take_along_axis(now, last_read, axis=-1)
    count = np.cumsum(now, axis=-1)
    return now | ((count - count[..., steps // 2] > steps / 4) & (count > count[..., steps * 4 // 5]))


def _exits(outside: np.ndarray) -> np.ndarray:
    leaves = outside & ~np.roll(outside, 1, axis=-1)
    leaves[..., :WINDOW] = False  # starting outside is not leaving
    return np.cumsum(leaves, axis=-1)


def _ratio(top: Any, bottom: Any) -> Any:
    return np.divide(top, bottom, out=np.full(np.shape(top), np.nan), where=np.not_equal(bottom, 0))[()]
