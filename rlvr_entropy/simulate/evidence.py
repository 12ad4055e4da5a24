"""Logs laid out for fitting: what was read, and what was applied, at every step."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rlvr_entropy.errors import InputError
from rlvr_entropy.runs.logs import RunLog
from rlvr_entropy.runs.measures import PARKED_ABOVE, trailing_mean
from rlvr_entropy.simulate.plant import ACTUATORS

MIN_READINGS = 10
MAX_STEPS = 5_000  # of one run
MAX_VALUES = 30_000  # runs × steps
_SMALLEST_ENTROPY = 1e-4  # logs round a collapsed policy's entropy to 0


@dataclass(frozen=True)
class Evidence:
    """Arrays are (steps, runs). Readings are NaN where a log has none."""

    logs: list[RunLog]
    entropy: np.ndarray
    logp_variance: np.ndarray
    parked: np.ndarray
    signal: np.ndarray
    reward: np.ndarray
    bonus: np.ndarray
    tail: np.ndarray
    log_scale: np.ndarray
    speed: np.ndarray  # the learning rate as a multiple of `learning_rate`
    actuators: np.ndarray  # (runs,)
    learning_rate: float | None

    @classmethod
    def of(cls, logs: list[RunLog], steps: int, actuator: str | None = None) -> "Evidence":
        """The first `steps` of each log. `actuator` is for logs that do not name theirs."""
        offsets = [_offsets(log, steps) for log in logs]
        length = max(int(offset.max()) for offset in offsets) + 1
        if length > MAX_STEPS or length * len(logs) > MAX_VALUES:
            raise InputError(
                f"{len(logs)} runs of {length:,} steps are more than one fit takes ({MAX_STEPS:,} steps "
                f"a run, {MAX_VALUES:,} in all); give fewer logs, or a lower --steps"
            )

        def table(column: str, absent: float | None = None) -> np.ndarray:
            """A reading stays at its own step. An input, given its `absent` value, fills the gaps."""
            values = np.full((length, len(logs)), np.nan if absent is None else absent)
            for run, (log, offset) in enumerate(zip(logs, offsets, strict=True)):
                series = _column(log, column)
                kept = (offset >= 0) & np.isfinite(series)
                if absent is None:
                    values[offset[kept], run] = series[kept]
                elif kept.any():
                    values[:, run] = np.interp(np.arange(length), offset[kept], series[kept])
            return values

        rates, scale = table("learning_rate", np.nan), table("logit_scale", 1.0)
        if (scale <= 0).any():
            raise InputError(f"{logs[np.argwhere(scale <= 0)[0, 1]].source}: logit_scale must be above 0")
        peaks = [peak for peak in rates.max(axis=0) if peak > 0]
        rate = float(np.median(peaks)) if peaks else None
        return cls(
            logs,
            entropy=np.maximum(table("entropy"), _SMALLEST_ENTROPY),
            **{name: table(name) for name in ("logp_variance", "parked", "signal", "reward")},
            bonus=table("bonus", 0.0),
            tail=table("tail_penalty", 0.0),
            log_scale=np.log(scale),
            speed=np.where(rates.max(axis=0) > 0, rates / (rate or 1), 1.0),
            actuators=np.array([actuator_of(log, actuator) for log in logs]),
            learning_rate=rate,
        )

    @property
    def time(self) -> np.ndarray:
        """The steps before each, weighted by their speeds."""
        return np.cumsum(self.speed, axis=0) - self.speed

    def describe(self) -> list[dict[str, Any]]:
        """What was taken from each log, and what was assumed about it."""
        described = []
        for run, log in enumerate(self.logs):
            readings, notes = int(np.isfinite(self.entropy[:, run]).sum()), [*log.notes]
            left_out = log.step[np.isfinite(log.entropy)][readings:]
            if left_out.size:
                why = "entropy had run away" if left_out[0] == _lost_at(log) else "--steps changes that"
                notes.append(f"It is not fitted from step {left_out[0]:,} on: {why}.")
            if log.actuator is None and "logit_scale" not in log.columns and self.bonus[:, run].any():
                notes.append(
                    f"Its coefficient is taken as a `{self.actuators[run]}` applied in its own step."
                )
            used = {"name": log.name, "entropy_column": log.entropy_column, "readings": readings}
            described.append(used | {"notes": notes})
        return described

    def varied(self, inputs: np.ndarray) -> bool:
        """Whether an input took more than one value, within a run or between runs."""
        return bool(np.ptp(inputs[np.isfinite(self.entropy)]) > 1e-9)


def actuator_of(log: RunLog, otherwise: str | None = None) -> str:
    return log.actuator or ("mid_ranging" if "logit_scale" in log.columns else otherwise or "bonus")


def _offsets(log: RunLog, steps: int) -> np.ndarray:
    """Each row's distance in steps from the first reading; negative for a row that is not fitted."""
    if log.algorithm == "dsac":
        raise InputError(f"{log.source} is a DSAC run; the plant models a language model's token entropy")
    if actuator_of(log) not in ACTUATORS:
        raise InputError(f"{log.source} used `{log.actuator}`; the plant models {', '.join(ACTUATORS)}")
    read = np.isfinite(log.entropy)
    offsets = log.step - log.step[read.argmax()]
    if (count := int((read & (offsets < steps)).sum())) < MIN_READINGS:
        raise InputError(
            f"{log.source}: run {log.name} has {count} readings of entropy in its first {steps:,} steps, "
            f"and a fit needs {MIN_READINGS}"
        )
    return np.where(offsets < min(steps, _lost_at(log) - log.step[read.argmax()]), offsets, -1)


def _lost_at(log: RunLog) -> float:
    """The step from which a runaway is left out, since its long plateau would outweigh all the rest."""
    read = np.isfinite(log.entropy)
    lost = trailing_mean(log.entropy[read]) > max(PARKED_ABOVE, 2 * log.entropy[read][0])
    lost[:MIN_READINGS] = False
    return float(log.step[read][lost.argmax()]) if lost.any() else np.inf


def _column(log: RunLog, name: str) -> np.ndarray:
    named = {"entropy": log.entropy, "reward": log.reward}
    if "logit_scale" not in log.columns:  # then the coefficient is the bonus's weight
        named["bonus"] = log.coef
    series = log.columns.get(name, named.get(name))
    return np.full(len(log.step), np.nan) if series is None else series
