"""`rlvr-entropy train --dry-run`: check a recipe and simulate its control, with no weights and no GPU."""

import argparse
import json
import math
import shlex
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from transformers import get_scheduler

from rlvr_entropy.cli import plant_options
from rlvr_entropy.control.mid_ranging import MidRangingLoop
from rlvr_entropy.errors import InputError
from rlvr_entropy.simulate import closed_loop
from rlvr_entropy.simulate.forecast import Forecast
from rlvr_entropy.simulate.plant_file import SHIPPED
from rlvr_entropy.training import preflight
from rlvr_entropy.training.config import planning_for
from rlvr_entropy.training.job.prepare import Job
from rlvr_entropy.training.job.recipe import Recipe
from rlvr_entropy.training.job.run import check_folder_of
from rlvr_entropy.training.plan import plan_loop

WOULD_FAIL = 1
RUNS = 200


def dry_run(options: argparse.Namespace) -> int:
    plant_name, processes = options.plant or SHIPPED, options.num_processes or 1
    plant_options.plant(plant_name, options.start_entropy)  # a bad file is reported before the data loads
    with planning_for(processes):
        job = Job.prepare(Recipe.load(options.recipe, options.fields))
    check_folder_of(job)
    args, steps = job.args, _steps(job)
    controlled = max(steps - getattr(args, "critic_warmup_steps", 0), 1)  # until then all stands still
    loop = plan_loop(args, controlled)
    controller, actuator = loop.controller, loop.actuator_name
    model = preflight.model_config(job.recipe.model_config().model_name_or_path, args)
    plant = plant_options.plant(plant_name, options.start_entropy, model.get_text_config().vocab_size)

    notes, forecast, fails = [*job.notes], None, False
    if why := closed_loop.obstacle(controller, actuator):
        notes.append(f"Not simulated: {why}.")
    else:
        simulated = min(controlled, closed_loop.MAX_STEPS)
        pace, assumptions = plant_options.pace(plant, plant_name, args.learning_rate)
        runs = closed_loop.simulate(
            plant,
            controller,
            actuator,
            simulated,
            RUNS,
            loop=loop.actuator if isinstance(loop.actuator, MidRangingLoop) else None,
            steps_per_rollout=max(args.steps_per_rollout, 1),
            speed=pace * _schedule(args, controlled, simulated),
        )
        forecast, notes = Forecast.of(runs), [*notes, *plant.notes, *assumptions]
        if simulated < controlled:
            notes.append(f"Only the first {simulated:,} steps are simulated.")
        if "entropy" not in controller.law.reads:
            notes.append(
                f"`{controller.name}` is an open-loop baseline, so its verdict does not fail the check."
            )
        elif fails := forecast.fails:
            notes.append(
                "This setting is expected to fail. To search for gains that hold: "
                f"`rlvr-entropy tune --plant {shlex.quote(plant_name)} --controller {controller.name} "
                f"--actuator {actuator} --target {forecast.target:.3g} "
                f"--start_entropy {forecast.start_entropy:.3g} --learning_rate {args.learning_rate:g}`."
            )

    checked = {
        "ok": not fails,
        "problems": len(job.problems),
        "steps": steps,
        "num_processes": processes,
        "completions_per_rollout": args.generation_batch_size,
        "controller": controller.name,
        "actuator": actuator,
        "plant": plant_name,
    }
    _show(checked, forecast, notes, options.json)
    return WOULD_FAIL if fails else 0


def _show(checked: dict[str, Any], forecast: Forecast | None, notes: list[str], as_json: bool) -> None:
    if as_json:
        figures = asdict(forecast) if forecast else {"verdict": None}
        print(json.dumps({**figures, **checked, "notes": notes}, indent=2, allow_nan=False))
        return
    heading = (
        "The recipe and its {problems:,} problems are in order: {steps:,} steps, {completions_per_rollout:,} "
        "completions a rollout, num_processes {num_processes}.\n"
        "Control: `{controller}` through `{actuator}`, on the plant {plant}."
    )
    print(heading.format(**checked), *(forecast.lines() if forecast else []), *notes, sep="\n")


def _steps(job: Job) -> int:
    args = job.args
    if args.max_steps > 0:
        return args.max_steps
    rollouts = len(job.problems) // (args.generation_batch_size // args.num_generations)
    return max(math.ceil(args.num_train_epochs * math.ceil(rollouts * args.steps_per_rollout)), 1)


def _schedule(args: Any, steps: int, count: int) -> np.ndarray:
    """The first `count` steps' learning rates, as shares of the recipe's."""
    try:
        scheduler = get_scheduler(
            args.lr_scheduler_type,
            torch.optim.SGD([torch.zeros(1)], lr=args.learning_rate),
            args.get_warmup_steps(steps),
            steps,
            args.lr_scheduler_kwargs,
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"the learning rate's schedule cannot be built: {error}") from error
    share = getattr(scheduler, "lr_lambdas", [lambda _: 1.0])[0]  # a schedule that follows a metric has none
    return np.array([share(step) for step in range(count)])
