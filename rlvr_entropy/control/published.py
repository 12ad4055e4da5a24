"""Entropy rules from other work, for comparison and for those who come for them."""

from dataclasses import dataclass

import numpy as np

from rlvr_entropy.control.law import Law, Reading, State, Value
from rlvr_entropy.control.variance import grown, require_positive_floor


@dataclass(frozen=True, kw_only=True)
class SacTemperature(Law):
    """SAC's dual ascent on the logarithm of the coefficient."""

    coef: Value = 0.01
    coef_min: Value = 1e-4
    coef_max: Value = 0.1
    rate: Value = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive_floor(self)

    def step(self, state: State, reading: Reading) -> State:
        return {"coef": self.bounded(grown(state["coef"], self.rate * reading.error))}


@dataclass(frozen=True, kw_only=True)
class Skywork(Law):
    """Skywork-OR1's rule as TRL has it: a level that moves by `delta`, applied only at or below target."""

    coef_min: Value = 0.0
    delta: Value = 0.005

    def initial_state(self) -> State:
        return {"coef": 0.0, "level": self.bounded(self.coef)}

    def step(self, state: State, reading: Reading) -> State:
        # In the middle of a band the error is 0, which counts as low.
        low = reading.error >= 0
        level = self.bounded(state["level"] + np.where(low, self.delta, -self.delta))
        return {"coef": np.where(low, level, 0.0), "level": level}
