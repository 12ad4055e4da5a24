"""Training, simulated: the trainer's controller and mid-ranging loop around a fitted plant."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rlvr_entropy.control import Controller
from rlvr_entropy.control.mid_ranging import MidRangingLoop
from rlvr_entropy.errors import InputError
from rlvr_entropy.runs import measures
from rlvr_entropy.simulate.plant import ACTUATORS, DRIFT_KEPT, Plant, bounded
from rlvr_entropy.simulate.setting import Training
from rlvr_entropy.simulate.unknowns import Unknowns

MAX_STEPS = 20_000
MAX_VALUES = 10_000_000  # runs × steps
FAILURES = ("runs away", "collapses")
_USUAL_BATCH = 128


@dataclass(frozen=True)
class Runs:
    """Simulated histories, named as in history.jsonl: each (*grid of gains, runs, steps)."""

    entropy: np.ndarray
    low: np.ndarray  # the target, or its band's ends
    high: np.ndarray
    on_bound: np.ndarray
    bonus: np.ndarray
    tail_penalty: np.ndarray
    logit_scale: np.ndarray
    reward: np.ndarray
    acting: np.ndarray
    is_band: bool
    is_floor: bool
    steered: bool  # by a law that reads the entropy
    start: float  # the plants' median entropy at the first step, of which `entropy` has noisy readings

    @property
    def target(self) -> np.ndarray:
        return self.low if self.is_floor else (self.low + self.high) / 2

    def held(self) -> np.ndarray:
        return measures.held(self.entropy, self.target, self._band, self.is_floor)

    def verdicts(self) -> np.ndarray:
        return measures.verdict(
            self.entropy, self.target, self.on_bound, self._band, self.is_floor, self.steered
        )

    @property
    def _band(self) -> measures.Band | None:
        return (self.low, self.high) if self.is_band else None


def obstacle(controller: Controller, actuator: str) -> str | None:
    """Why the plant cannot model this pair, if it cannot."""
    if actuator not in ACTUATORS:
        return f"the plant models the actuators {', '.join(ACTUATORS)}, and not `{actuator}`"
    if "variance" in controller.law.reads:
        return f"`{controller.name}` reads a variance, which the plant does not model"
    return None


def simulate(
    plant: Plant,
    controller: Controller,
    actuator: str,
    steps: int,
    runs: int,
    *,
    seed: int = 0,
    loop: MidRangingLoop | None = None,
    training: Training | None = None,
) -> Runs:
    """Each run draws one of the plausible plants. Gains shaped (n, 1) give n settings the same runs."""
    _check(plant, controller, actuator, steps, runs)
    training, plant = training or Training(), plant.take(np.arange(runs)).under(actuator)
    loop = (loop or MidRangingLoop()).at_pace(training.steps_per_rollout)
    batch_size = training.batch_size or plant.batch_size or _USUAL_BATCH
    plant = replace(plant, noise=plant.noise * math.sqrt((plant.batch_size or batch_size) / batch_size))
    group_tokens = training.group_size * training.completion_length
    prompts, unknowns = batch_size / training.group_size, Unknowns(plant, runs, seed)
    rng, speeds = np.random.default_rng(seed), np.broadcast_to(training.speed, steps)
    shape = np.broadcast_shapes((runs,), *(np.shape(gain) for gain in vars(controller.law).values()))
    history = np.empty((9, steps, *shape), np.float32)

    level, velocity, drift = plant.level(plant.start), 0.0, plant.drift * rng.standard_normal(runs)
    state, log_scale, ranging = loop.initial_state(), 0.0, actuator == "mid_ranging"
    goal, steered, time = controller.goal, "entropy" in controller.law.reads, 0.0
    for step in range(steps):
        misscale, kick, shake, wander = rng.standard_normal((4, runs))
        in_rollout = step % math.ceil(training.steps_per_rollout)
        is_new = in_rollout < training.steps_per_rollout / training.epochs
        if is_new:  # completions that are used again are misread as they were before
            misread, misread_variance = rng.standard_normal((2, runs))
        if ranging and in_rollout == 0:  # the scale changes only before a rollout
            jump = plant.rescaled(level, loop.log_scale(state) - log_scale)
            level, log_scale = level + jump * (1 + plant.scale_error * misscale), loop.log_scale(state)
        entropy = plant.entropy(level)
        reading = np.minimum(entropy * np.exp(plant.reading_noise(entropy) * misread), plant.ceiling)
        grip = plant.grip(entropy)
        reward = plant.reward(time) * grip

        # As in training, a step applies what was decided after the step before.
        bonus, tail = (state["bonus"], state["tail_penalty"]) if ranging else (controller.coef, 0.0)
        on_bound = controller.on_bound | loop.on_bound(state)
        acting, shift = controller.side != 0, unknowns.shift(time)
        force = plant.force(
            level, time, bonus=bonus, capped=actuator != "bonus", tail=tail, drift=drift, shift=shift
        )
        unrest = plant.unrest(level)
        velocity = velocity + (force - velocity) / (1 + plant.lag) + plant.kick * unrest * kick
        time += speeds[step]
        level = level + speeds[step] * (velocity + plant.shake * unrest * shake)
        level = bounded(level + unknowns.shift(time) - shift)
        drift = DRIFT_KEPT * drift + plant.drift * math.sqrt(1 - DRIFT_KEPT**2) * wander

        sample = unknowns.sample(entropy, is_new * prompts, group_tokens, with_votes=in_rollout == 0)
        try:
            controller.update(reading, reward, sample=sample)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"`{controller.name}` must work on arrays of runs here, so use np.where for `if`: {error}"
            ) from error
        if ranging:
            spread = plant.variance_noise
            readings = {
                "entropy": reading,
                "logp_variance": plant.logp_variance(entropy)
                * np.exp(spread * (misread_variance - spread / 2)),
                "signal": plant.signal(time) * grip,
                "parked": plant.parked(reading),
            }
            state = loop.step(state, controller, readings)
        band = (np.nan, np.nan) if goal.found and not steered else controller.band  # as in a history
        row = reading, *band, on_bound, bonus, tail, np.exp(log_scale), reward, acting
        for series, value in zip(history, row, strict=True):
            series[step] = value
    start = float(np.median(plant.start))
    return Runs(*np.moveaxis(history, 1, -1), goal.is_band, goal.one_sided, steered, start)  # type: ignore[call-arg]


def _check(plant: Plant, controller: Controller, actuator: str, steps: int, runs: int) -> None:
    if why := obstacle(controller, actuator):
        raise InputError(why)
    if steps > MAX_STEPS or steps * runs > MAX_VALUES:
        raise InputError(
            f"a fitted plant runs at most {MAX_STEPS:,} steps, and {MAX_VALUES:,} over all seeds"
        )
    if not controller.goal.relative and controller.goal.extremes[1] >= plant.ceiling:
        raise InputError(f"the target must be below {plant.ceiling:.2f} nats, this plant's log(vocabulary)")
