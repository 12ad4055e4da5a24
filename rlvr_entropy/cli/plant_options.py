"""The options that the simulator's commands share."""

import argparse
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rlvr_entropy.errors import InputError

if TYPE_CHECKING:
    from rlvr_entropy.simulate.plant import Plant

MAX_GAIN = 10**6
PLANT_HELP = "a file from `calibrate`, or llm for the shipped one"


def whole(least: int, most: int = 10**9) -> Callable[[str], int]:
    def whole_number(word: str) -> int:
        if not least <= int(word) <= most:
            raise argparse.ArgumentTypeError(f"must be from {least} to {most:,}, not {word}")
        return int(word)

    return whole_number


def nats(word: str) -> float:
    if not 0 < float(word) < 100:
        raise argparse.ArgumentTypeError(f"must be above 0 and below 100 nats, not {word}")
    return float(word)


def rate(word: str) -> float:
    if not 0 <= float(word) <= 10:
        raise argparse.ArgumentTypeError(f"must be from 0 to 10, not {word}")
    return float(word)


def add_setting(parser: argparse.ArgumentParser, gain_help: str) -> None:
    add = parser.add_argument
    add("--controller", default="auto", metavar="NAME", help="the law (default: auto)")
    add("--actuator", metavar="NAME", help="mid_ranging, bonus or capped_bonus (default: as in training)")
    add("--gain", action="extend", nargs="+", default=[], metavar="NAME=VALUE", help=gain_help)
    add(
        "--target",
        type=nats,
        metavar="NATS",
        help="default: as in training; to tune, 0.6 of the start; in the study, 3.5",
    )
    add("--start_entropy", "--start-entropy", type=nats, metavar="NATS", help="default: the plant's")
    add("--learning_rate", "--learning-rate", type=rate, metavar="RATE", help="default: the plant's")
    add("--seed", type=whole(0), default=0, metavar="N", help="of the noise (default: 0)")
    add("--json", action="store_true", help="print the figures as JSON")


def gains(words: list[str]) -> dict[str, Any]:
    from rlvr_entropy.recipe.recipe_yaml import parse_word

    given = {}
    for word in words:
        name, equals, text = word.partition("=")
        value = parse_word(text, f"--gain {name}")
        if not equals or name in given or name in ("name", "target", "total_steps"):
            raise InputError(f"--gain takes each of the law's gains once, as in kp=0.5, not {word!r}")
        if isinstance(value, int | float) and abs(value) > MAX_GAIN:
            raise InputError(f"--gain {name} must be within ±{MAX_GAIN:,}")
        given[name] = value
    return given


def plant(name_or_path: str, start_entropy: float | None, vocabulary: int | None = None) -> "Plant":
    from dataclasses import replace

    import numpy as np

    from rlvr_entropy.simulate.plant_file import load_plant

    loaded = load_plant(name_or_path)
    loaded = replace(loaded, start=start_entropy or loaded.start, vocabulary=vocabulary or loaded.vocabulary)
    if (start := np.max(loaded.start)) > loaded.ceiling:
        raise InputError(f"a start of {start:g} nats is above log(vocabulary), which is {loaded.ceiling:.2f}")
    return loaded


def pace(plant: "Plant", name_or_path: str, learning_rate: float | None) -> tuple[float, list[str]]:
    """How much faster than the plant's the weights move, and what that assumes."""
    from rlvr_entropy.simulate.plant_file import SHIPPED

    fitted = plant.learning_rate
    if fitted is None:
        return 1.0, ["The plant records no learning rate, so its speeds are taken to fit yours."]
    if learning_rate is None:
        return 1.0, [f"This assumes the plant's learning rate, {fitted:g}; --learning_rate changes that."]
    ratio, notes = learning_rate / fitted, []
    if name_or_path == SHIPPED:
        notes.append("The shipped plant is SmolLM2-135M on addition; `rlvr-entropy calibrate` fits your own.")
        # A higher rate usually means LoRA or a smaller model, not faster entropy, and must not fail a recipe.
        ratio = min(ratio, 1)
    if not math.isclose(ratio, 1, rel_tol=0.01):
        notes.append(f"Its speeds, fitted at a learning rate of {fitted:g}, are scaled by {ratio:.2g}.")
    return ratio, notes
