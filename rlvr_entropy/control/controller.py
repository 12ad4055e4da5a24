"""A law, its target and its state, for any training loop."""

from typing import Any

import numpy as np

from rlvr_entropy.control.law import ControlError, Law, Reading, State, Value
from rlvr_entropy.control.targets import Target

STATE_VERSION = 1
# A law that acted only outside a band would leave entropy resting on its edge, half the time outside.
_BAND_MARGIN = 0.25


class Controller:
    """Built by `make_controller`. Give it floats for one run, or arrays for many."""

    def __init__(self, name: str, law: Law, target: Target, total_steps: int | None) -> None:
        self.name = name
        self.law = law
        self.goal = target
        self.total_steps = total_steps
        self._state = law.initial_state()
        self._steps: Value = 0
        self._start: Value = np.nan

    @property
    def coef(self) -> Value:
        """The latest output; before the first update, the starting coefficient."""
        return _plain(self._state["coef"])

    @property
    def on_bound(self) -> Value:
        # Skywork's output is gated to 0, so it is its level that meets the bounds.
        level = self._state.get("level", self._state["coef"])
        return _plain((level <= self.law.coef_min) | (level >= self.law.coef_max))

    @property
    def terms(self) -> State:
        """The law's inner terms."""
        return {key: _plain(value) for key, value in self._state.items() if key != "coef"}

    @property
    def band(self) -> tuple[Value, Value]:
        """The target of the latest update, low and high. A share of the start is NaN until then."""
        low, high = self.goal.band(self._progress(self._steps), self._start)
        return _plain(low), _plain(high)

    @property
    def target(self) -> Value:
        low, high = self.band
        return (low + high) / 2

    def row(self) -> dict[str, Any]:
        """What a history says of the latest update."""
        row = {"controller": self.name, "entropy_target": self.target}
        if self.goal.is_band:
            row["entropy_target_low"], row["entropy_target_high"] = self.band
        return row | {f"law/{key}": value for key, value in self.terms.items()}

    def update(self, entropy: Value = None, reward: Value = None, variance: Value = None) -> Value:
        """Take one step's readings and return the coefficient. A NaN reading changes nothing."""
        given = {"entropy": entropy, "reward": reward, "variance": variance}
        values: State = {k: None if v is None else np.asarray(v, dtype=float) for k, v in given.items()}
        valid: Value = True
        for key, value in values.items():
            if value is None and key in self.law.reads:
                raise ControlError(f"`{self.name}` reads {key}: call update({key}=...)")
            if value is not None and (key == "entropy" or key in self.law.reads):
                valid = valid & np.isfinite(value)

        start = self._start
        if entropy is not None and self.goal.relative:
            start = np.where(np.isnan(start), values["entropy"], start)
        progress = self._progress(self._steps + 1)
        low, high = self.goal.band(progress, start)
        aim = low
        if entropy is not None and self.goal.is_band:
            margin = _BAND_MARGIN * (high - low)
            aim = np.clip(values["entropy"], low + margin, high - margin)
        with np.errstate(invalid="ignore"):
            state = self.law.step(self._state, Reading(self._steps, progress, target=aim, **values))

        if np.all(valid):
            self._state, self._start, self._steps = state, start, self._steps + 1
        else:
            self._state = {key: np.where(valid, state[key], old) for key, old in self._state.items()}
            self._start, self._steps = np.where(valid, start, self._start), self._steps + valid
        # An open-loop law holds one number, however many runs it serves.
        shape = np.shape(valid)
        return self.coef + np.zeros(shape) if shape and not np.shape(self.coef) else self.coef

    def state_dict(self) -> dict[str, Any]:
        return {
            "version": STATE_VERSION,
            "law": self.name,
            "steps": np.asarray(self._steps).tolist(),
            "start_entropy": np.ma.masked_invalid(self._start).tolist(),  # NaN becomes None
            "state": {key: np.asarray(value).tolist() for key, value in self._state.items()},
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        if saved.get("version") != STATE_VERSION:
            raise ControlError(f"controller state of version {saved.get('version')} cannot be read")
        if saved["law"] != self.name or set(saved["state"]) != set(self._state):
            raise ControlError(f"the saved state belongs to `{saved['law']}`, not to `{self.name}`")
        self._steps = _plain(np.asarray(saved["steps"]))
        self._start = np.asarray(saved["start_entropy"], dtype=float)
        self._state = {key: np.asarray(value, dtype=float) for key, value in saved["state"].items()}

    def _progress(self, steps: Value) -> Value:
        if self.total_steps is not None:
            return np.minimum(steps / self.total_steps, 1.0)
        if "progress" in self.law.reads or self.goal.schedule is not None:
            raise ControlError(f"`{self.name}` follows a schedule here, so it needs total_steps")
        return 0.0


def _plain(value: Value) -> Value:
    return value if np.ndim(value) else np.asarray(value).item()
