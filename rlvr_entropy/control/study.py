"""The stability study's five feedback laws (its section 2.2).

The default gains are for a language model under `mid_ranging`. The study's own are with its simulated plant.
"""

from dataclasses import dataclass

import numpy as np

from rlvr_entropy.control.law import Law, Reading, State, Value


@dataclass(frozen=True, kw_only=True)
class FixedGain(Law):
    """The study's "fixed coefficient", which is proportional control."""

    gain: Value = 0.7

    asks_for_change = True

    def step(self, state: State, reading: Reading) -> State:
        return {"coef": self.bounded(self.gain * reading.error)}


@dataclass(frozen=True, kw_only=True)
class DecayingGain(FixedGain):
    """The study's "linear decay": the gain loses the share `decay` of itself over the run."""

    gain: Value = 0.9
    decay: Value = 0.5

    reads = ("entropy", "progress")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.decay <= 1, "decay above 1 would turn the gain negative")

    def step(self, state: State, reading: Reading) -> State:
        return {"coef": self.bounded(self.gain * (1 - self.decay * reading.progress) * reading.error)}


@dataclass(frozen=True, kw_only=True)
class AdaptiveTarget(FixedGain):
    """Aims lower as accuracy rises. The reward stands for accuracy, so it is clipped to [0, 1]."""

    shrink: Value = 0.25

    reads = ("entropy", "reward")

    def step(self, state: State, reading: Reading) -> State:
        aim = reading.target * (1 - self.shrink * np.clip(reading.reward, 0, 1))
        return {"coef": self.bounded(self.gain * (aim - reading.entropy))}


@dataclass(frozen=True, kw_only=True)
class PID(Law):
    kp: Value = 0.6
    ki: Value = 0.1
    kd: Value = 0.03

    rates = ("ki",)
    asks_for_change = True

    def initial_state(self) -> State:
        return {**super().initial_state(), "integral": self.bounded(self.coef), "error": 0.0}

    def step(self, state: State, reading: Reading) -> State:
        error = reading.error
        # The first error has no predecessor, and a slope from 0 would be a kick.
        slope = (error - state["error"]) * (reading.step > 0)
        rest = self.kp * error + self.kd * slope
        integral = self.integrate(state["integral"], self.ki * error, rest)
        return {"coef": self.bounded(rest + integral), "integral": integral, "error": error}


@dataclass(frozen=True, kw_only=True)
class AugmentedLagrangian(Law):
    """λ += dual_rate · e, then dual_weight · λ + penalty · e. The state's `dual` is dual_weight · λ."""

    dual_rate: Value = 0.1
    dual_weight: Value = 1.0
    penalty: Value = 0.6

    rates = ("dual_rate",)
    asks_for_change = True

    def initial_state(self) -> State:
        return {**super().initial_state(), "dual": self.bounded(self.coef)}

    def step(self, state: State, reading: Reading) -> State:
        error = reading.error
        rest = self.penalty * error
        dual = self.integrate(state["dual"], self.dual_weight * self.dual_rate * error, rest)
        return {"coef": self.bounded(dual + rest), "dual": dual}
