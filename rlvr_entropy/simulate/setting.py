"""A plant put to a run that its logs did not show, and what that assumes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rlvr_entropy.control.law import Value
from rlvr_entropy.errors import InputError
from rlvr_entropy.simulate.plant import Plant
from rlvr_entropy.simulate.plant_file import SHIPPED, load_plant

# The share of the learning rate, by the share of the steps after the warm-up that are done.
SCHEDULES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "constant": np.ones_like,
    "constant_with_warmup": np.ones_like,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + np.cos(np.pi * done)) / 2,
}
_DRAWS = 200
_OTHER_MODEL = 0.7  # the standard deviation of the logarithm of its pull, and of its rest


@dataclass(frozen=True, kw_only=True)
class Training:
    """How a simulated run is trained."""

    speed: Value = 1.0  # the learning rate as a multiple of the plant's: a number, or one for each step
    steps_per_rollout: float = 1.0
    epochs: int = 1  # times that each completion is trained on
    batch_size: float | None = None  # completions in a step. Unset: the plant's
    group_size: int = 8
    completion_length: float = 12  # tokens


def plant_for(name_or_path: str, start_entropy: float | None, vocabulary: int | None = None) -> Plant:
    loaded = load_plant(name_or_path)
    loaded = replace(loaded, start=start_entropy or loaded.start, vocabulary=vocabulary or loaded.vocabulary)
    if (start := np.max(loaded.start)) > loaded.ceiling:
        raise InputError(f"a start of {start:g} nats is above log(vocabulary), which is {loaded.ceiling:.2f}")
    return loaded


def for_another_model(plant: Plant) -> Plant:
    """Less sure of how fast entropy falls, and how far."""
    plant = plant.take(np.arange(_DRAWS))
    speed, rest = np.random.default_rng(0).lognormal(0, _OTHER_MODEL, (2, _DRAWS))
    return plant.with_values(
        {"pull": plant.pull * speed, "gain": plant.gain * speed, "rest": plant.rest * rest}
    )


def pace(plant: Plant, name_or_path: str, learning_rate: float | None) -> tuple[float, list[str]]:
    """How much faster than the plant's the weights move, and what that assumes."""
    fitted = plant.learning_rate
    if fitted is None:
        return 1.0, ["The plant records no learning rate, so its speeds are taken to fit yours."]
    if learning_rate is None:
        return 1.0, [f"This assumes the plant's learning rate, {fitted:g}; --learning_rate changes that."]
    ratio, notes = learning_rate / fitted, []
    if name_or_path in SHIPPED:
        model, task = SHIPPED[name_or_path]
        notes.append(f"The plant is {model} on {task}; `rlvr-entropy calibrate` fits your own.")
        # A higher rate usually means LoRA or a smaller model, not faster entropy, and must not fail a recipe.
        ratio = min(ratio, 1)
    if not math.isclose(ratio, 1, rel_tol=0.01):
        notes.append(f"Its speeds, fitted at a learning rate of {fitted:g}, are scaled by {ratio:.2g}.")
    return ratio, notes


def caveats(plant: Plant, training: Training, floor_is_found: bool) -> list[str]:
    notes = [*plant.notes]
    if training.batch_size and not plant.batch_size:
        notes.append("The plant records no batch size, so its noise is taken to fit yours.")
    if floor_is_found:
        notes.append(
            "The floor follows the rewards, which the plant cannot foresee, so it sinks in some simulated "
            "runs and rises in others. `train --probe` measures which way it leans."
        )
    return notes


def schedule(name: str, warmup_steps: int, steps: int) -> np.ndarray:
    """Each step's share of the learning rate, as transformers sets it."""
    if name not in SCHEDULES:
        raise InputError(f"--lr_scheduler_type is {name!r:.40}; choose from: {', '.join(SCHEDULES)}")
    step, warmup = np.arange(steps), 0 if name == "constant" else warmup_steps
    after = SCHEDULES[name]((step - warmup) / max(steps - warmup, 1))
    return np.where(step < warmup, step / max(warmup, 1), after)
