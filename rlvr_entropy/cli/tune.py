"""`rlvr-entropy tune`."""

import argparse
import json
from dataclasses import asdict

from rlvr_entropy.cli import plant_options as options
from rlvr_entropy.cli.simulate import PLANT_STEPS

EXAMPLE = "rlvr-entropy tune --plant plant.json --controller pid --target 0.5"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--plant", default="llm", metavar="FILE", help=f"{options.PLANT_HELP} (default: llm)")
    add(
        "--steps",
        type=options.whole(1, 10**6),
        default=PLANT_STEPS,
        metavar="N",
        help=f"default: {PLANT_STEPS}",
    )
    options.add_setting(parser, "gains or bounds to keep at a value, out of the search")


def run(args: argparse.Namespace) -> int:
    from rlvr_entropy.recipe import recipe_yaml
    from rlvr_entropy.simulate import setting
    from rlvr_entropy.simulate.tuning import WORST_SHARE, tune

    plant = setting.plant_for(args.plant, args.start_entropy)
    training, assumptions = options.training(args, plant, args.steps)
    result = tune(
        plant,
        args.controller,
        actuator=args.actuator,
        target=args.target,
        steps=args.steps,
        fixed=options.gains(args.gain),
        seed=args.seed,
        training=training,
    )
    notes = [*setting.caveats(plant, training, floor_is_found=False), *assumptions]
    notes += [f"{name} ended at the top of the range searched." for name in result.at_edge]
    if result.tuned is result.default:
        notes.append("The search found nothing better than the defaults.")
    if result.tuned.forecast.verdict != "holds":
        notes.append("Even these gains are not expected to hold: try another law, actuator, bounds or rate.")
    recipe = result.recipe | ({"entropy_target": args.target} if args.target else {})
    if args.json:
        print(json.dumps({"recipe": recipe, **asdict(result), "notes": notes}, indent=2, allow_nan=False))
        return 0
    # Everything but the fields is a comment, so the whole output can be pasted.
    for label, trial in (("Default", result.default), ("Tuned", result.tuned)):
        print(
            f"# {label} gains: score {trial.score:.2f}, Held {trial.forecast.held:.2f}, and "
            f"{trial.worst_held:.2f} in the worst {WORST_SHARE:.0%} of runs. "
            f"Verdict: {trial.forecast.verdict}."
        )
    print(*(f"# {note}\n" for note in notes), recipe_yaml.dump(recipe), sep="", end="")
    return 0
