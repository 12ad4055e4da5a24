"""The `rlvr-entropy` command.

Each command is a module here with `EXAMPLE`, `add_arguments(parser)` and `run(args) -> int`. Only the chosen
one is imported. One that sets `TAKES_FIELDS` gets the remaining `--field value` words as `args.fields`.
"""

import argparse
import sys
from importlib import import_module
from types import ModuleType

from rlvr_entropy.errors import InputError

COMMANDS = {
    "train": "train a model with GRPO or PPO under entropy control",
    "sweep": "train a grid of settings over seeds, and compare them",
    "submit": "send train, sweep or dsac to SLURM",
    "eval": "measure a model's greedy accuracy and pass@k",
    "grade": "grade a file of completions against their golds",
    "simulate": "try entropy control on a plant: a small fitted model of training",
    "calibrate": "fit a plant to training logs",
    "tune": "search a law's gains on a fitted plant",
    "reproduce": "redo the stability study's tables and figures",
    "report": "compare runs or logs on one offline page",
    "dsac": "train DSAC or SAC on a continuous-control task",
}


def main(argv: list[str] | None = None) -> int:
    command, args = parse(words := sys.argv[1:] if argv is None else argv)

    from rlvr_entropy.control import ControlError

    try:
        return int(command.run(args))
    except (InputError, ControlError, OSError) as error:
        print(f"rlvr-entropy {words[0]}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def parse(words: list[str]) -> tuple[ModuleType, argparse.Namespace]:
    """A command's module and its arguments."""
    name = _command_parser().parse_args(words[:1]).command
    command = import_module(f"{__name__}.{name}")
    parser = argparse.ArgumentParser(
        prog=f"rlvr-entropy {name}",
        description=COMMANDS[name],
        epilog=f"example:\n  {command.EXAMPLE}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    command.add_arguments(parser)
    if getattr(command, "TAKES_FIELDS", False):
        args, fields = parser.parse_known_args(words[1:])
        args.fields = fields
    else:
        args = parser.parse_args(words[1:])
    return command, args


def _command_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="rlvr-entropy",
        description="RL with verifiable rewards, with a floor under token entropy.",
        epilog="example: rlvr-entropy train quickstart",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser
