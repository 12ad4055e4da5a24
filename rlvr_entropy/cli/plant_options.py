"""The options that the simulator's commands share."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rlvr_entropy.errors import InputError

if TYPE_CHECKING:
    from rlvr_entropy.simulate.plant import Plant
    from rlvr_entropy.simulate.setting import Training

MAX_GAIN = 10**6
PLANT_HELP = "a file from `calibrate`, or a shipped one: llm (short answers) or reasoning"
TRAINING_OPTIONS = ("learning_rate", "lr_scheduler_type", "warmup_steps", "num_iterations", "batch_size")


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


def target(word: str) -> Any:
    from rlvr_entropy.recipe.recipe_yaml import parse_word

    return parse_word(word, "--target") if word.lstrip().startswith(("{", "[")) else nats(word)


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
        type=target,
        help="nats, or any entropy_target, as '{min: 0.3}' (default: as in training; to tune, 0.6 of the "
        "start; in the study, 3.5)",
    )
    add("--start_entropy", "--start-entropy", type=nats, metavar="NATS", help="default: the plant's")
    add("--learning_rate", "--learning-rate", type=rate, metavar="RATE", help="default: the plant's")
    add("--lr_scheduler_type", "--lr-scheduler-type", metavar="NAME", help="constant, linear or cosine")
    add("--warmup_steps", "--warmup-steps", type=whole(0), metavar="N", help="of the rate (default: 0)")
    add("--num_iterations", "--num-iterations", type=whole(1), metavar="N", help="steps on each rollout")
    add("--batch_size", "--batch-size", type=whole(1), metavar="N", help="completions in a step")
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


def training(args: argparse.Namespace, plant: "Plant", steps: int) -> tuple["Training", list[str]]:
    """How the simulated runs are trained, and what that assumes."""
    from rlvr_entropy.simulate import setting

    speed, assumptions = setting.pace(plant, args.plant, args.learning_rate)
    kind = args.lr_scheduler_type or "constant_with_warmup"
    chosen = setting.Training(
        speed=speed * setting.schedule(kind, args.warmup_steps or 0, steps),
        steps_per_rollout=args.num_iterations or 1,
        epochs=args.num_iterations or 1,
        batch_size=args.batch_size,
    )
    return chosen, assumptions
