"""Laws that read nothing. The schedules are the DSAC paper's."""

import math
from dataclasses import dataclass

import numpy as np

from rlvr_entropy.control.law import Law, Reading, State, Value


@dataclass(frozen=True, kw_only=True)
class Constant(Law):
    coef: Value = 0.01
    coef_min: Value = -math.inf
    coef_max: Value = math.inf

    reads = ()

    def step(self, state: State, reading: Reading) -> State:
        return state


@dataclass(frozen=True, kw_only=True)
class Off(Constant):
    coef: Value = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(
            self.bounded(self.coef) == 0, "`none` always outputs 0; use `constant` for another coefficient"
        )


@dataclass(frozen=True, kw_only=True)
class LinearSchedule(Law):
    """Equation 18. With no `decay` it reaches its minimum at the end of the run."""

    coef: Value = 0.01
    coef_min: Value = 0.0
    decay: Value | None = None

    @property
    def reads(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("progress",) if self.decay is None else ()

    def step(self, state: State, reading: Reading) -> State:
        if self.decay is None:
            return {"coef": self.bounded(self.coef - (self.coef - self.coef_min) * reading.progress)}
        return {"coef": self.bounded(state["coef"] - self.decay)}

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.decay is None or self.decay >= 0, "decay must not be negative")
        self.require(np.isfinite(self.coef_min), "a linear schedule needs a finite minimum")


@dataclass(frozen=True, kw_only=True)
class ExponentialSchedule(Law):
    """Equation 8, coef · exp(−rate · t); or equation 19, which multiplies by exp(−rate · t) at each step."""

    coef: Value = 0.01
    coef_min: Value = 0.0
    rate: Value = 0.005
    compounding: bool = False

    reads = ()

    def step(self, state: State, reading: Reading) -> State:
        # From the start, not from the last output, so that a run which is given a new rate joins its curve.
        exponent = (reading.step + 1) * (reading.step / 2 if self.compounding else 1)
        return {"coef": self.bounded(self.bounded(self.coef) * np.exp(-self.rate * exponent))}
