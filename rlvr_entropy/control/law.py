"""What every law is: frozen gains, an initial state and a pure step. All of it works on arrays of runs."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np

Value = Any  # a float, or an array with one entry per run
State = dict[str, Value]


class ControlError(ValueError):
    """A law, gain, target or saved state that cannot be used."""


@dataclass(frozen=True)
class Reading:
    """What a law may look at in one update."""

    step: Value  # updates before this one
    progress: Value  # the share of the run that is done, this step included
    entropy: Value
    target: Value
    reward: Value
    variance: Value

    @property
    def error(self) -> Value:
        return self.target - self.entropy


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Constants that check themselves. Every `Value` but a coefficient is finite and not negative."""

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.type is Value and not field.name.startswith("coef"):
                self.require(np.isfinite(getattr(self, field.name)), f"{field.name} must be finite")
                self.require(getattr(self, field.name) >= 0, f"{field.name} must not be negative")

    @staticmethod
    def require(condition: Value, message: str) -> None:
        if not np.all(condition):
            raise ControlError(message)


@dataclass(frozen=True, kw_only=True)
class Law(Settings):
    coef: Value = 0.0  # the output before the first update
    coef_min: Value = -1.0
    coef_max: Value = 1.0

    # The fields of `Reading` that `step` cannot do without.
    reads: ClassVar[tuple[str, ...]] = ("entropy",)
    # Gains that act once a step on a sum. Their defaults are divided by the updates in a rollout.
    rates: ClassVar[tuple[str, ...]] = ()
    # Whether it is meant for `mid_ranging`, which takes the output as a change of entropy in nats.
    asks_for_change: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(np.isfinite(self.coef), "the starting coefficient must be finite")
        self.require(
            self.coef_min <= self.coef_max,
            f"the coefficient's minimum ({self.coef_min}) must not exceed its maximum ({self.coef_max})",
        )

    def initial_state(self) -> State:
        return {"coef": self.bounded(self.coef)}

    def step(self, state: State, reading: Reading) -> State:
        """Return the next state. Its `coef` is the output; a positive one raises entropy."""
        raise NotImplementedError

    def bounded(self, coef: Value) -> Value:
        return np.minimum(np.maximum(coef, self.coef_min), self.coef_max)

    def integrate(self, integral: Value, increment: Value, rest: Value) -> Value:
        """Add to an integral, but no further than brings `integral + rest` to a bound (anti-windup)."""
        low = np.minimum(integral, self.coef_min - rest)
        high = np.maximum(integral, self.coef_max - rest)
        return np.minimum(np.maximum(integral + increment, low), high)
