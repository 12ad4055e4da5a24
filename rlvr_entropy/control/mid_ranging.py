"""The loop inside the `mid_ranging` actuator. Training and the simulator both run this code.

The law asks for a change of entropy. The logit scale delivers it at once, since dH/d log(scale) is
−Var(log p). A slow bonus then moves that load into the weights, which brings the scale back to 1.
At a floor both only lift, and at a ceiling they only press down.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rlvr_entropy.control.controller import Controller
from rlvr_entropy.control.law import Settings, State, Value

_SLOPE_RANGE = (0.5, 8.0)  # of Var(log p) / H; its estimate from sampled tokens has a heavy tail
_SLACK = 0.2  # of log(scale) past 1 on the side that is never applied, which winds the bonus down
_START_STEPS = 5  # over which the starting model's parked share is averaged
# `signal` is the advantages' root mean square.
READINGS = ("entropy", "logp_variance", "signal", "parked")
_EFFORT = ("log_scale", "bonus", "bonus_integral", "usual_load", "tail_penalty", "tail_integral")


@dataclass(frozen=True, kw_only=True)
class MidRangingLoop(Settings):
    max_move: Value = 0.3  # of log(scale), in one rollout; a slower scale trails a surge, then overshoots
    max_scale: Value = 8.0  # the scale stays between its inverse and it
    min_scale: Value = 0.0  # a higher floor, for a sampler that cannot go so low
    smoothing: Value = 0.2  # the newest reading's weight in running means
    bonus_start: Value = 0.15
    bonus_kp: Value = 0.5
    bonus_ki: Value = 0.018
    bonus_kd: Value = 0.6
    bonus_direct: Value = 8.0  # on the part of the scale's move that must wait for the next rollout
    easing: Value = 0.3  # of kp and kd, while the scale is above 1
    bonus_max: Value = 0.5
    tail_kp: Value = 1.0
    tail_ki: Value = 0.3
    tail_max: Value = 0.12  # a stronger penalty fights the bonus, and the scale then carries the entropy
    parked_allowed: Value = 0.05  # or the starting model's share, if that is more
    _updates: float = 1.0  # in a rollout

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.max_scale > 1, "max_scale must be above 1")
        self.require(self.min_scale <= 1, "min_scale must be at most 1")
        self.require((self.smoothing > 0) & (self.smoothing <= 1), "smoothing must be above 0 and at most 1")

    def at_pace(self, updates_per_rollout: float) -> Self:
        return replace(self, _updates=max(updates_per_rollout, 1))

    def initial_state(self) -> State:
        memory = ("steps", *READINGS, "start_entropy", "start_parked", "target", "one_side")
        return dict.fromkeys((*memory, *_EFFORT), 0.0) | {"bonus_integral": self.bonus_start}

    def step(self, state: State, controller: Controller, readings: State) -> State:
        """Take the law's output, in nats. Apply `log_scale(new)`, `bonus` and `tail_penalty` next."""
        side, active = controller.side, readings["signal"] > 0
        new = self._remember(state, readings) | {"target": np.nan_to_num(controller.target)}
        new["one_side"] = side * controller.goal.one_sided
        move = self._scale_move(new, controller.coef)
        # One move a rollout: the scale also changes which texts are sampled, and old ones cannot show that.
        log_scale = _on_side(new["log_scale"] - move / self._updates, -new["one_side"], _SLACK)
        new["log_scale"] = np.clip(log_scale, *self._log_scale_range())
        # Both loss terms are sized by the reward's signal, which they are there to balance. With no signal
        # they vanish: Adam would otherwise turn any bonus, however small, into full-size steps.
        new |= self._bonus(new, active, waiting=move * (1 - 1 / self._updates))
        new |= self._tail_penalty(new, active)
        at_rest = dict.fromkeys(_EFFORT, 0.0)
        at_rest["bonus_integral"] = 0.0 if controller.goal.one_sided else self.bonus_start
        return new | {key: np.where(side, new[key], value) for key, value in at_rest.items()}

    def log_scale(self, state: State) -> Value:
        return _on_side(state["log_scale"], -state["one_side"])

    def on_bound(self, state: State) -> Value:
        low, high = self._log_scale_range()
        return (state["log_scale"] <= low) | (state["log_scale"] >= high)

    def _log_scale_range(self) -> tuple[Value, Value]:
        return np.log(np.maximum(1 / self.max_scale, self.min_scale)), np.log(self.max_scale)

    def _remember(self, state: State, readings: State) -> State:
        steps = state["steps"] + 1
        weight, start_weight = np.maximum(self.smoothing, 1 / steps), (steps <= _START_STEPS) / steps
        means = {key: state[key] + weight * (value - state[key]) for key, value in readings.items()}
        for key in ("entropy", "parked"):
            start = state[f"start_{key}"]
            means[f"start_{key}"] = start + start_weight * (readings[key] - start)
        return state | means | {"steps": steps}

    def _scale_move(self, state: State, change: Value) -> Value:
        level = np.maximum(state["entropy"], 1e-6)
        slope = level * np.clip(state["logp_variance"] / level, *_SLOPE_RANGE)
        return np.clip(change / slope, -self.max_move, self.max_move)

    def _bonus(self, state: State, active: Value, waiting: Value) -> State:
        log_scale, limit = state["log_scale"], self.bonus_max
        integral = state["bonus_integral"] - active * self.bonus_ki / self._updates * log_scale
        integral = _on_side(np.clip(integral, -limit, limit), state["one_side"])
        # Reward lowers entropy by itself. Hurrying it overshoots, to a scale below 1, which samples junk.
        load = np.where(log_scale > 0, self.easing * log_scale, log_scale)
        # The optimizer's momentum makes a bonus act late, so it also answers the load's trend.
        usual = state["usual_load"] + self.smoothing * (load - state["usual_load"])
        bonus = integral - self.bonus_kp * load - self.bonus_kd * (load - usual)
        bonus = np.clip(bonus + np.maximum(self.bonus_direct * waiting, -self.bonus_start), -limit, limit)
        bonus = _on_side(bonus, state["one_side"]) * state["signal"]
        return {"bonus_integral": integral, "usual_load": usual, "bonus": bonus}

    def _tail_penalty(self, state: State, active: Value) -> State:
        # The starting model's own high-entropy tokens are forks, not parking. They are allowed their share,
        # less what is asked of entropy as a whole.
        kept = np.minimum(state["entropy"] / np.maximum(state["start_entropy"], 1e-6), 1)
        allowed = np.maximum(kept * state["start_parked"], self.parked_allowed)
        excess = (state["steps"] > _START_STEPS) * (state["parked"] - allowed)
        integral = np.clip(state["tail_integral"] + active * self.tail_ki * excess, 0, self.tail_max)
        penalty = np.clip(integral + self.tail_kp * excess, 0, self.tail_max)
        # Under a floor it only cleans up after the bonus: alone, it would sharpen the policy.
        wanted = (state["one_side"] <= 0) | (state["bonus"] > 0)
        return {"tail_integral": wanted * integral, "tail_penalty": wanted * penalty * state["signal"]}


def _on_side(value: Value, sign: Value, slack: float = 0.0) -> Value:
    """`value`, kept within `slack` of having `sign`. A sign of 0 leaves it free."""
    return np.where(sign * value < -slack, -sign * slack, value) + 0.0
