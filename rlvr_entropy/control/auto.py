"""The default law."""

from dataclasses import dataclass

from rlvr_entropy.control.law import Law, Reading, State, Value


@dataclass(frozen=True, kw_only=True)
class Auto(Law):
    """Asks for a share of the error back at each step, plus a running sum that cancels steady drift.

    Its output is in nats, like its error, so its gains have no unit and need no change with the target.
    """

    kp: Value = 0.55
    ki: Value = 0.11
    leak: Value = 0.05  # the sum forgets, so that a long first approach does not overshoot
    limit: Value = 2.0  # of the error, in targets: one derailed batch is not a trend

    rates = ("ki",)
    asks_for_change = True

    def initial_state(self) -> State:
        return {**super().initial_state(), "proportional": 0.0, "integral": self.bounded(self.coef)}

    def step(self, state: State, reading: Reading) -> State:
        reach = self.limit * reading.target
        error = reading.error.clip(-reach, reach)
        proportional = self.kp * error
        integral = self.integrate((1 - self.leak) * state["integral"], self.ki * error, proportional)
        return {
            "coef": self.bounded(proportional + integral),
            "proportional": proportional,
            "integral": integral,
        }
