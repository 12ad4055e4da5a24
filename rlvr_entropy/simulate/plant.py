"""How a language model's entropy answers training and control. Fitting and simulating share these equations.

The state is a `level`: the log-odds of entropy as a share of log(vocabulary), which for small entropies
moves as log(entropy) does, and which keeps entropy in its range. Each step

    level −= scale_gain · (the move of log(logit scale))       at once
    velocity += (force − velocity) / (1 + lag) + kick          the optimizer's momentum
    level += speed · (velocity + shake)
"""

# ruff: noqa: RUF009
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from rlvr_entropy.control.law import Value

ACTUATORS = ("mid_ranging", "bonus", "capped_bonus")
USUAL_VOCABULARY = 151_936
USUAL_ENTROPY = 0.5  # nats; `gain` and `noise` are stated at this entropy
DRIFT_KEPT = 0.98  # of the gain's drift from one step to the next, so it lasts about 50 steps
_LEVELS = (-14.0, 7.0)  # beyond these the policy is deterministic or uniform, and cannot wind up further


def _parameter(default: float, low: float, high: float, meaning: str) -> Any:
    return field(default=default, metadata={"range": (low, high), "meaning": meaning})


@dataclass(frozen=True, kw_only=True)
class Plant:
    """Each parameter is a number, or an array with one entry for each plant that the logs leave plausible."""

    start: Value = _parameter(0.8, 1e-6, 14, "entropy at the first step, nats")
    pull: Value = _parameter(0.02, 0, 1, "the reward's pull: share of the way to `rest` each step")
    rush: Value = _parameter(0.0, -5, 5, "the logarithm of how much stronger the pull is at first")
    rush_steps: Value = _parameter(20.0, 1, 1e5, "steps in which that fades")
    rest: Value = _parameter(0.1, 1e-6, 14, "entropy at which the pull ends, nats")
    creep: Value = _parameter(0.0, -3, 3, "the power of time with which `rest` itself sinks")
    tipping: Value = _parameter(2.0, 1e-3, 100, "entropy at which half the reward's signal is lost, nats")
    gain: Value = _parameter(0.4, 0, 1000, "relative rise of entropy each step for a bonus of 1")
    feed: Value = _parameter(0.5, -3, 3, "the power of entropy with which that gain grows")
    boost: Value = _parameter(0.7, -3, 3, "the power with which it grows as the reward's signal fades")
    drift: Value = _parameter(0.3, 0, 3, "standard deviation of the gain's logarithm over time")
    reach: Value = _parameter(1.5, 1e-3, 100, "entropy at which a capped bonus has half its effect, nats")
    tail_gain: Value = _parameter(
        1.0, 0, 100, "the tail penalty's effect on parked entropy, beside a bonus's"
    )
    top_speed: Value = _parameter(0.15, 1e-4, 10, "the fastest relative change that the optimizer allows")
    lag: Value = _parameter(6.0, 0, 1000, "the optimizer's lag, steps")
    scale_gain: Value = _parameter(2.0, 0.01, 50, "−d log(entropy) / d log(logit scale)")
    scale_power: Value = _parameter(0.0, -1, 1, "the power of entropy with which that gain grows")
    scale_error: Value = _parameter(0.15, 0, 3, "relative error in the effect of one move of the scale")
    noise: Value = _parameter(0.1, 0, 3, "relative noise of one batch's reading")
    noise_power: Value = _parameter(-0.2, -2, 2, "the power of entropy with which that noise grows")
    kick: Value = _parameter(0.005, 0, 1, "noise in the velocity, each step")
    shake: Value = _parameter(0.02, 0, 3, "noise in the level, each step")
    shake_power: Value = _parameter(0.3, -3, 3, "the power of entropy with which these two grow")
    bonus_noise: Value = _parameter(1.0, 0, 100, "what `noise` is multiplied by under a bonus alone")
    bonus_unrest: Value = _parameter(1.0, 0, 100, "what `kick` and `shake` are multiplied by under it")
    variance_noise: Value = _parameter(0.5, 0, 3, "relative noise in the reading of Var(log p)")
    parks_at: Value = _parameter(1.5, 1e-3, 100, "entropy of which half is parked, nats")
    parking_power: Value = _parameter(2.0, 0.1, 10, "how steeply the parked share rises with entropy")
    signal_start: Value = _parameter(0.8, 1e-4, 1e4, "the advantages' root mean square at the start")
    signal_end: Value = _parameter(0.8, 1e-4, 1e4, "the same, late in the run")
    signal_steps: Value = _parameter(50.0, 1, 1e5, "steps in which it moves most of the way")
    reward_start: Value = _parameter(0.3, -1e4, 1e4, "mean reward at the start")
    reward_end: Value = _parameter(0.7, -1e4, 1e4, "the same, late in the run")
    reward_steps: Value = _parameter(50.0, 1, 1e5, "steps in which it moves most of the way")

    vocabulary: int = USUAL_VOCABULARY
    learning_rate: float | None = None  # at which the speeds above hold
    batch_size: float | None = None  # completions in a step, at which `noise` holds
    fitted_steps: float | None = None  # at that learning rate; what comes later is extrapolated
    sources: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # what its logs could not tell

    @property
    def ceiling(self) -> float:
        return float(np.log(self.vocabulary))

    def take(self, indices: np.ndarray) -> "Plant":
        """The plausible plants at these places, which wrap around."""
        drawn = {name: value for name in PARAMETERS if np.ndim(value := getattr(self, name))}
        return self.with_values({name: np.take(value, indices, mode="wrap") for name, value in drawn.items()})

    def with_values(self, values: dict[str, Value]) -> "Plant":
        """These parameters changed, each kept within its range."""
        kept = {name: np.clip(value, *PARAMETERS[name]["range"]) for name, value in values.items()}
        return replace(self, **kept)

    def under(self, actuator: Value) -> "Plant":
        """A bonus alone keeps entropy in other tokens than the scale does, and they are differently noisy."""
        alone = np.not_equal(actuator, "mid_ranging")
        noise, unrest = self.bonus_noise**alone, self.bonus_unrest**alone
        return replace(self, noise=self.noise * noise, kick=self.kick * unrest, shake=self.shake * unrest)

    def level(self, entropy: Value) -> Value:
        share = np.clip(entropy / self.ceiling, 1e-9, 1 - 1e-9)
        return bounded(np.log(share / (1 - share)))

    def entropy(self, level: Value) -> Value:
        return self.ceiling / (1 + np.exp(-bounded(level)))

    def force(
        self,
        level: Value,
        time: Value,
        *,
        bonus: Value,
        capped: Value,
        tail: Value,
        drift: Value,
        shift: Value = 0.0,
    ) -> Value:
        """The velocity that this step's gradient would settle at. A plain bonus runs away as it feeds itself
        while the reward loses its grip. `time` counts the steps so far, each weighted by its speed."""
        entropy = self.entropy(level)
        credit = np.exp2((capped & (bonus > 0)) * -entropy / self.reach)
        push = bonus * credit - self.tail_gain * tail * self.parked(entropy)
        signal = self.signal(time) / np.maximum(self.signal_start, self.signal_end) * self.grip(entropy)
        # The optimizer normalises the gradient, so a bonus moves further where the reward says less.
        growth = self.feed * np.log(entropy / USUAL_ENTROPY) - self.boost * np.log(np.maximum(signal, 0.1))
        push = push * self.gain * np.exp(drift + growth)
        rest = self.level(self.rest) + shift - self.creep * np.log1p(self.pull * time)
        pull = self.pull * np.exp(_moving(self.rush, 0, time / self.rush_steps)) * signal * (level - rest)
        # Adam divides by the gradient's size, so no coefficient can move the weights faster than its step.
        return self.top_speed * np.tanh((push - pull) / self.top_speed)

    def grip(self, entropy: Value) -> Value:
        """The share of the reward's signal that is left at this entropy."""
        return 1 / (1 + np.square(np.square(entropy / self.tipping)))

    def reading_noise(self, entropy: Value) -> Value:
        """The standard deviation of log(reading). A uniform policy reads the same on every batch."""
        spread = self.noise * self._relative(entropy) ** self.noise_power
        return np.minimum(spread, 1.5) * (1.01 - entropy / self.ceiling)

    def unrest(self, level: Value) -> Value:
        """What `kick` and `shake` are multiplied by."""
        return self._relative(self.entropy(level)) ** self.shake_power

    def rescaled(self, level: Value, move: Value) -> Value:
        """The change of level when log(logit scale) moves, at the gain half way there."""
        halfway = level - self._scale_gain(self.entropy(level)) * move / 2
        return -self._scale_gain(self.entropy(halfway)) * move

    def logp_variance(self, entropy: Value) -> Value:
        return self._scale_gain(entropy) * entropy * (1 - entropy / self.ceiling)

    def parked(self, entropy: Value) -> Value:
        return 1 / (1 + (self.parks_at / entropy) ** self.parking_power)

    def signal(self, time: Value) -> Value:
        return _moving(self.signal_start, self.signal_end, self._within_logs(time) / self.signal_steps)

    def reward(self, time: Value) -> Value:
        return _moving(self.reward_start, self.reward_end, self._within_logs(time) / self.reward_steps)

    def _within_logs(self, time: Value) -> Value:
        """Over a short log a slow curve is a straight line, which would run on to 0."""
        return np.minimum(time, self.fitted_steps or np.inf)

    def _scale_gain(self, entropy: Value) -> Value:
        return self.scale_gain * self._relative(entropy) ** self.scale_power

    @staticmethod
    def _relative(entropy: Value) -> Value:
        """Entropy for the power laws, which are not trusted far from the usual range."""
        return np.minimum(np.maximum(entropy / USUAL_ENTROPY, 0.05), 5)


PARAMETERS = {parameter.name: parameter.metadata for parameter in fields(Plant) if parameter.metadata}


def bounded(level: Value) -> Value:
    return np.minimum(np.maximum(level, _LEVELS[0]), _LEVELS[1])


def _moving(start: Value, end: Value, time: Value) -> Value:
    return end + (start - end) * np.exp(-time)
