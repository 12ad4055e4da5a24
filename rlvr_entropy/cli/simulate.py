"""`rlvr-entropy simulate`."""

import argparse
import json
from dataclasses import asdict
from typing import Any

from rlvr_entropy.cli import plant_options as options
from rlvr_entropy.errors import InputError

EXAMPLE = "rlvr-entropy simulate --controller pid --plant llm --target 0.5 --gain kp=0.3 ki=0.02"
PLANT_STEPS = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--plant", metavar="FILE", help=f"{options.PLANT_HELP} (default: the study's plant and gains)")
    add(
        "--steps",
        type=options.whole(1, 10**6),
        metavar="N",
        help=f"default: {PLANT_STEPS}; in the study, 2000",
    )
    add("--seeds", type=options.whole(1, 10**6), default=200, metavar="N", help="runs (default: 200)")
    options.add_setting(parser, "gains other than the defaults")


def run(args: argparse.Namespace) -> int:
    figures, lines = _on_study(args) if args.plant is None else _on_fitted(args)
    figures = {"controller": args.controller, "plant": args.plant or "study", "seeds": args.seeds, **figures}
    print(json.dumps(figures, indent=2, allow_nan=False) if args.json else "\n".join(lines))
    return 0


def _on_study(args: argparse.Namespace) -> tuple[dict[str, Any], list[str]]:
    from rlvr_entropy.simulate import study

    for option in ("actuator", *options.TRAINING_OPTIONS):
        if getattr(args, option) is not None:
            raise InputError(f"the study's plant has no {option}; add --plant llm, or drop --{option}")
    if isinstance(args.target, dict | list):
        raise InputError("the study's plant takes a target in nats; add --plant llm for any other")
    steps = args.steps or study.STEPS
    outcome = study.Study(
        args.controller,
        options.gains(args.gain),
        steps=steps,
        seeds=args.seeds,
        seed=args.seed,
        target=args.target or study.TARGET,
        start=args.start_entropy or study.START,
    ).outcome()
    lines = [
        f"`{args.controller}` on the study's plant, {args.seeds:,} seeds of {steps:,} steps (mean ± sd):"
    ]
    lines += [f"  {name:15}{runs.mean():.3f} ± {runs.std():.3f}" for name, runs in vars(outcome).items()]
    lines.append("This plant has no lag and is no language model. For one, add --plant llm.")
    return {"steps": steps, **{name: float(runs.mean()) for name, runs in vars(outcome).items()}}, lines


def _on_fitted(args: argparse.Namespace) -> tuple[dict[str, Any], list[str]]:
    from rlvr_entropy.control.plan import ControlSettings, plan_controller
    from rlvr_entropy.simulate import setting
    from rlvr_entropy.simulate.closed_loop import simulate
    from rlvr_entropy.simulate.forecast import Forecast
    from rlvr_entropy.simulate.study import BAND

    plant, steps = setting.plant_for(args.plant, args.start_entropy), args.steps or PLANT_STEPS
    training, assumptions = options.training(args, plant, steps)
    controller, actuator = plan_controller(
        ControlSettings(
            law=args.controller,
            gains=options.gains(args.gain),
            actuator=args.actuator,
            target=args.target,
            total_steps=steps,
            updates_per_rollout=training.steps_per_rollout,
        )
    )
    runs = simulate(plant, controller, actuator, steps, args.seeds, seed=args.seed, training=training)
    forecast = Forecast.of(runs)
    notes = [*setting.caveats(plant, training, runs.steered and controller.goal.found), *assumptions]
    figures = {
        "actuator": actuator,
        **asdict(forecast),
        "stability": float((abs(runs.entropy - runs.target) <= BAND).mean()),
        "final_accuracy": float(runs.reward[:, -1].mean()),
        "entropy_std": float(runs.entropy.std(axis=-1).mean()),
        "notes": notes,
    }
    heading = f"`{args.controller}` through `{actuator}` on the plant {args.plant}."
    return figures, [heading, *notes, *forecast.lines()]
