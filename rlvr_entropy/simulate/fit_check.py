"""Whether a fitted plant reproduces its logs, and what it says of them in plain words.

A filter that sees every reading follows any curve, and puts what it cannot explain down to noise. So the
plant is replayed here without the readings.
"""

from dataclasses import replace

import numpy as np

from rlvr_entropy.control.plan import ControlSettings, plan_controller
from rlvr_entropy.runs.measures import WINDOW, trailing_mean
from rlvr_entropy.simulate.closed_loop import simulate
from rlvr_entropy.simulate.evidence import Evidence
from rlvr_entropy.simulate.forecast import Forecast
from rlvr_entropy.simulate.likelihood import predictions
from rlvr_entropy.simulate.plant import Plant

_PLANTS, _RUNS = 40, 400
_MISFIT = 3.0  # a factor between 10-step means
_COLLAPSED, _COLLAPSED_MISFIT = 0.05, 6.0  # below this share of the start, such means wander further
_NOISY = 0.4  # the relative noise of a reading
_RISE = 1.5  # a factor from the first 10-step mean to the last
_HORIZON = 3  # times the fitted steps


def replay(plant: Plant, evidence: Evidence, seen: np.ndarray | bool = False) -> np.ndarray:
    """Entropy, (steps, runs), from the logged inputs, the first reading and those that are `seen`."""
    entropy = np.where(seen, evidence.entropy, np.nan)
    entropy[0] = evidence.entropy[0]
    steps = predictions(plant.take(np.arange(_PLANTS)[:, None]), replace(evidence, entropy=entropy))
    return np.concatenate([entropy[:1], np.exp(np.median([expected for expected, _ in steps], axis=1))])


def warnings(plant: Plant, evidence: Evidence) -> list[str]:
    """Reasons not to trust the plant's forecasts."""
    # A bonus feeds itself, so a replay without its feedback drifts off. There, every other window is seen.
    steered = np.ptp(evidence.bonus, axis=0) + np.ptp(evidence.log_scale, axis=0) > 0
    seen = steered & (np.arange(len(evidence.entropy))[:, None] // WINDOW % 2 == 0)
    replayed, found = replay(plant, evidence, seen), []
    for run, log in enumerate(evidence.logs):
        read = np.isfinite(evidence.entropy[:, run])
        steps = log.step[np.isfinite(log.entropy)][: read.sum()][WINDOW - 1 :]
        logged, fitted = (
            trailing_mean(each[read, run])[WINDOW - 1 :] for each in (evidence.entropy, replayed)
        )
        collapsed = np.maximum(logged, fitted) < _COLLAPSED * evidence.entropy[0, run]
        excess = np.abs(np.log(logged / fitted)) - np.log(np.where(collapsed, _COLLAPSED_MISFIT, _MISFIT))
        if excess[worst := excess.argmax()] > 0:
            found.append(
                f"The plant does not reproduce {log.name}: by step {steps[worst]:,} the log has "
                f"{logged[worst]:.2g} nats and the plant {fitted[worst]:.2g}. It takes the gap for noise, "
                "so do not trust its forecasts."
            )
        elif not steered[run] and not evidence.bonus[:, run].any() and logged[-1] > _RISE * logged[0]:
            found.append(
                f"In {log.name} entropy rose from {logged[0]:.2g} to {logged[-1]:.2g} nats with no bonus. "
                "The plant knows no cause for that, so it cannot say whether the rise will last."
            )
    if (noise := _noise(plant, evidence)) > _NOISY:
        found.append(
            f"One step's reading is off by a factor of about {np.exp(noise):.1f}. Batches so small can tip "
            "a run over at any step, which the plant cannot foresee."
        )
    return found


def left_alone(plant: Plant) -> Forecast:
    """Well past the fitted steps."""
    steps = min(round(_HORIZON * ((plant.fitted_steps or 0) + 1)), 5000)
    control = plan_controller(ControlSettings(law="none", total_steps=steps))
    return Forecast.of(simulate(plant, *control, steps, _RUNS))


def findings(plant: Plant, evidence: Evidence, alone: Forecast) -> list[str]:
    low, high = alone.final_entropy_range
    found = [
        f"With no control, entropy goes from {alone.start_entropy:.2g} to about {alone.final_entropy:.2g} "
        f"nats in {alone.steps:,} steps (90% of simulated runs: {low:.2g} to {high:.2g}).",
        f"One step's reading is off by about {_noise(plant, evidence):.0%}.",
    ]
    if evidence.varied(evidence.bonus):
        found.append(
            f"At 0.5 nats a bonus of 0.1 lifts entropy by about {0.1 * np.median(plant.gain):.1%} a step, "
            f"after a lag of {np.median(plant.lag):.0f} steps."
        )
    return found


def _noise(plant: Plant, evidence: Evidence) -> float:
    """At the logs' usual entropy, unless that has collapsed, where any batch reads poorly."""
    usual = max(float(np.nanmedian(evidence.entropy)), plant.start / 4)
    return float(np.median(plant.reading_noise(usual)))
