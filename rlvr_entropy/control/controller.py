"""A law, its target and its state, for any training loop."""

from typing import Any

import numpy as np

from rlvr_entropy.control.aim import Sample, band, evidence, initial_aim, step_aim
from rlvr_entropy.control.law import ControlError, Law, Reading, State, Value
from rlvr_entropy.control.targets import Target, parse_target

STATE_VERSION = 2
_UNSET_IN_VERSION_1 = {"share": 0.6}
# A law that acted only outside a band would leave entropy resting on its edge, half the time outside.
_BAND_MARGIN = 0.25


class Controller:
    """Built by `make_controller`. Give it floats for one run, or arrays for many."""

    def __init__(self, name: str, law: Law, target: Target, total_steps: int | None) -> None:
        self.name = name
        self.law = law
        self.goal = target
        self.total_steps = total_steps
        # True for an actuator that sums the outputs: it needs both signs, and keeps to a floor's side itself.
        self.output_is_summed = False
        self._state = law.initial_state()
        self._aim = initial_aim(target)
        self._steps: Value = 0
        self._kept_target: Any = None  # the unset target of a resumed run, where that is not today's

    @property
    def side(self) -> Value:
        """1 while control lifts entropy or holds it from both sides, −1 at a ceiling, and 0 at rest."""
        return _plain(self._aim["side"]) if "entropy" in self.law.reads else 1.0

    @property
    def coef(self) -> Value:
        """The latest output; before the first update, the starting coefficient. It is 0 at rest."""
        coef, side = self._state["coef"], self.side
        if "entropy" in self.law.reads and self.goal.one_sided and not self.output_is_summed:
            side = side * coef > 0
        return _plain(np.where(side, coef, 0.0))

    @property
    def on_bound(self) -> Value:
        # Skywork's output is gated to 0, so it is its level that meets the bounds.
        level = self._state.get("level", self._state["coef"])
        return _plain(((level <= self.law.coef_min) | (level >= self.law.coef_max)) & (self.side != 0))

    @property
    def terms(self) -> State:
        """The law's inner terms."""
        return {key: _plain(value) for key, value in self._state.items() if key != "coef"}

    @property
    def band(self) -> tuple[Value, Value]:
        """The target of the latest update, low and high. NaN while the start is being measured."""
        low, high = band(self.goal, self._aim, self._progress(self._steps))
        return _plain(low), _plain(high)

    @property
    def target(self) -> Value:
        """A band's middle, or the floor."""
        low, high = self.band
        return low if self.goal.one_sided else (low + high) / 2

    def row(self) -> dict[str, Any]:
        """What a history says of the latest update."""
        row = {"controller": self.name, **{f"law/{key}": value for key, value in self.terms.items()}}
        if self.goal.found and "entropy" not in self.law.reads:
            return row | {"entropy_target": np.nan}
        row["entropy_target"] = self.target
        if self.goal.is_band:
            row["entropy_target_low"], row["entropy_target_high"] = self.band
        if self.goal.one_sided:
            row["entropy_target_kind"] = "floor"
        if self.goal.found:
            row["floor_evidence"] = _plain(np.tanh(evidence(self._aim) / 2))
        return row

    def update(
        self,
        entropy: Value = None,
        reward: Value = None,
        variance: Value = None,
        sample: Sample | None = None,
    ) -> Value:
        """Take one step's readings and return the coefficient. A NaN reading changes nothing."""
        given = {"entropy": entropy, "reward": reward, "variance": variance}
        values: State = {k: None if v is None else np.asarray(v, dtype=float) for k, v in given.items()}
        valid: Value = True
        for key, value in values.items():
            if value is None and key in self.law.reads:
                raise ControlError(f"`{self.name}` reads {key}: call update({key}=...)")
            if value is not None and (key == "entropy" or key in self.law.reads):
                valid = valid & np.isfinite(value)

        aim, progress = self._aim, self._progress(self._steps + 1)
        with np.errstate(invalid="ignore"):
            if entropy is not None:
                aim = step_aim(self.goal, aim, values["entropy"], sample or Sample(), self._steps)
            setpoint = self._setpoint(aim, progress, values["entropy"])
            state = self.law.step(self._state, Reading(self._steps, progress, target=setpoint, **values))
        if "entropy" in self.law.reads:  # at rest, or on turning to the other end, a law starts afresh
            afresh = (aim["side"] == 0) | (aim["side"] * self._aim["side"] < 0)
            state = _where(afresh, self.law.initial_state(), state)

        self._state, self._aim = _where(~np.asarray(valid), self._state, state), _where(valid, aim, self._aim)
        self._steps = self._steps + (1 if np.all(valid) else valid)
        # An open-loop law holds one number, however many runs it serves.
        shape = np.shape(valid)
        return self.coef + np.zeros(shape) if shape and not np.shape(self.coef) else self.coef

    def state_dict(self) -> dict[str, Any]:
        return {
            "version": STATE_VERSION,
            "law": self.name,
            "steps": np.asarray(self._steps).tolist(),
            "kept_target": self._kept_target,
            "aim": {key: np.asarray(value).tolist() for key, value in self._aim.items()},
            "state": {key: np.asarray(value).tolist() for key, value in self._state.items()},
        }

    def load_state_dict(self, saved: dict[str, Any], afresh: bool = False) -> None:
        """`afresh` takes only what was measured: the steps, the starting entropy and its recent means."""
        if saved.get("version") == 1:
            saved = self._from_version_1(saved)
        if saved.get("version") != STATE_VERSION:
            raise ControlError(f"controller state of version {saved.get('version')} cannot be read")
        if afresh:
            measured = {
                key: value for key, value in saved["aim"].items() if key.startswith("start") or "mean" in key
            }
            state = {"aim": initial_aim(self.goal) | measured, "state": self.law.initial_state()}
            saved = saved | state | {"law": self.name, "kept_target": None}
        if saved["law"] != self.name or set(saved["state"]) != set(self._state):
            raise ControlError(f"the saved state belongs to `{saved['law']}`, not to `{self.name}`")
        if saved["kept_target"] and self.goal.found:
            self._kept_target, self.goal = saved["kept_target"], parse_target(saved["kept_target"])
        self._steps = _plain(np.asarray(saved["steps"]))
        self._aim, self._state = (
            {key: np.asarray(value, dtype=float) for key, value in saved[part].items()}
            for part in ("aim", "state")
        )
        if not self.goal.relative:  # it need not wait for a start that the saved run was still measuring
            self._aim["started"] = np.ones_like(self._aim["started"])

    def _from_version_1(self, saved: dict[str, Any]) -> dict[str, Any]:
        start = np.asarray(saved["start_entropy"], dtype=float)
        aim = initial_aim(self.goal) | {"start": np.nan_to_num(start)}
        if self.goal.relative:
            aim |= dict.fromkeys(("start_steps", "started", "side"), np.isfinite(start))
        return saved | {"version": 2, "aim": aim, "kept_target": _UNSET_IN_VERSION_1}

    def _setpoint(self, aim: State, progress: Value, entropy: Value) -> Value:
        low, high = band(self.goal, aim, progress)
        if self.goal.one_sided:
            return np.where(aim["side"] < 0, high, low)
        if entropy is None or not self.goal.is_band:
            return low
        margin = _BAND_MARGIN * (high - low)
        return np.clip(entropy, low + margin, high - margin)

    def _progress(self, steps: Value) -> Value:
        if self.total_steps is not None:
            return np.minimum(steps / self.total_steps, 1.0)
        if "progress" in self.law.reads or self.goal.schedule is not None:
            raise ControlError(f"`{self.name}` follows a schedule here, so it needs total_steps")
        return 0.0


def _where(condition: Value, chosen: State, otherwise: State) -> State:
    if not np.any(condition):
        return otherwise
    if np.all(condition):
        return chosen
    return {key: np.where(condition, value, otherwise[key]) for key, value in chosen.items()}


def _plain(value: Value) -> Value:
    return value if np.ndim(value) else np.asarray(value).item()
