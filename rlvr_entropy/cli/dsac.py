"""`rlvr-entropy dsac`: train on a continuous-control task."""

import argparse
import json
from dataclasses import asdict, fields, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rlvr_entropy.dsac.config import INSTALL_HINT, MAY_DIFFER, DSACConfig
from rlvr_entropy.errors import InputError
from rlvr_entropy.runs.signals import STOPPED_EARLY, catching_stops

EXAMPLE = "rlvr-entropy dsac pendulum --seed 1 --entropy_controller variance_exponential"
TAKES_FIELDS = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RECIPE [--field value ...] [--dry-run] [--json]"
    parser.add_argument("recipe", metavar="RECIPE", help="a YAML file, or a shipped name such as pendulum")
    parser.add_argument("--dry-run", action="store_true", help="check the recipe and print all its fields")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(args: argparse.Namespace) -> int:
    if find_spec("gymnasium") is None:
        raise InputError(f"this command needs gymnasium and MuJoCo: run {INSTALL_HINT}")
    config = _read_config(args.recipe, args.fields)
    if args.dry_run:
        from rlvr_entropy.dsac.learner import Learner
        from rlvr_entropy.recipe import recipe_yaml
        from rlvr_entropy.runs.folder import check_folder

        check_folder(Path(str(config.output_dir)).expanduser(), asdict(config), MAY_DIFFER)
        Learner(replace(config, device="cpu")).close()  # a login node has no GPU
        print(json.dumps(asdict(config)) if args.json else recipe_yaml.dump(asdict(config)).rstrip())
        return 0

    with catching_stops() as request:  # before the slow imports, which a signal must not kill
        from rlvr_entropy.dsac.run import train

        with request.passed_to():
            row = train(config, should_stop=lambda: request.received)
    if row is None:
        return STOPPED_EARLY
    print(json.dumps(row | {"output_dir": config.output_dir}) if args.json else _summary(config, row))
    return 0


def _read_config(recipe: str, words: list[str]) -> DSACConfig:
    from rlvr_entropy.recipe.reading import check_types, read_recipe
    from rlvr_entropy.runs.folder import default_output_dir

    name, given = read_recipe(recipe, words, [field.name for field in fields(DSACConfig)], subfolder="dsac")
    if "env_id" not in given:
        raise InputError(f"{recipe} names no task; set env_id, for example to Hopper-v5")
    config = DSACConfig(**check_types(given, DSACConfig))
    folder = config.output_dir or str(default_output_dir(name, asdict(config), MAY_DIFFER))
    return replace(config, output_dir=folder)


def _summary(config: DSACConfig, row: dict[str, Any]) -> str:
    lines = []
    if "eval_return" in row:
        lines.append(f"Mean return: {row['eval_return']:.1f} in evaluation after {row['step']} steps.")
    if "overestimation" in row:
        lines.append(
            f"Overestimation: {row['overestimation']:+.1f} "
            f"(critic {row['critic_value']:.1f}, Monte Carlo {row['monte_carlo_value']:.1f})."
        )
    lines.append(
        f"Temperature: {row['entropy_coef']:.3g} at the end, "
        f"on a bound for {row['on_bound_share']:.0%} of the updates."
    )
    return "\n".join([*lines, f"Report: {config.output_dir}/report.html"])
