"""A job's control, simulated on a plant."""

import shlex
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from transformers import get_scheduler

from rlvr_entropy.control.mid_ranging import MidRangingLoop
from rlvr_entropy.errors import InputError
from rlvr_entropy.planning.answers import Answers
from rlvr_entropy.planning.workload import Workload
from rlvr_entropy.simulate import closed_loop, setting
from rlvr_entropy.simulate.forecast import Forecast
from rlvr_entropy.simulate.plant_file import SHIPPED
from rlvr_entropy.training.plan import plan_loop

_RUNS = 200
_SHORT_ANSWER = 64  # tokens


def add_forecast(
    answers: Answers, work: Workload, model: str, plant_name: str | None, start_entropy: float | None
) -> bool:
    """Returns whether a feedback law is expected to fail."""
    args, notes = work.args, answers.notes
    plant_name = plant_name or ("llm" if work.lengths.completion <= _SHORT_ANSWER else "reasoning")
    plant = setting.plant_for(plant_name, start_entropy, work.policy.vocabulary)
    if plant_name in SHIPPED and SHIPPED[plant_name][0] != model:
        plant = setting.for_another_model(plant)
    controlled = max(work.steps - getattr(args, "critic_warmup_steps", 0), 1)  # until then all stands still
    loop = plan_loop(args, controlled)
    controller, actuator = loop.controller, loop.actuator_name
    answers.add(
        f"Control, in simulation: the law `{controller.name}` and the actuator `{actuator}`, "
        f"on the fitted model of entropy (plant) `{plant_name}`.",
        controller=controller.name,
        actuator=actuator,
        plant=plant_name,
        verdict=None,
    )
    steps = min(controlled, closed_loop.MAX_STEPS)
    shares = _schedule(args, controlled, steps)
    if why := closed_loop.obstacle(controller, actuator):
        notes.append(f"Not simulated: {why}.")
        return False

    pace, assumptions = setting.pace(plant, plant_name, args.learning_rate)
    training = setting.Training(
        speed=pace * shares,
        steps_per_rollout=max(args.steps_per_rollout, 1),
        epochs=args.num_iterations,
        batch_size=work.step_rows * work.processes,
        group_size=args.num_generations,
        completion_length=work.lengths.completion,
    )
    ranging = loop.actuator if isinstance(loop.actuator, MidRangingLoop) else None
    runs = closed_loop.simulate(plant, controller, actuator, steps, _RUNS, training=training, loop=ranging)
    forecast = Forecast.of(runs)
    answers.add("\n".join(forecast.lines()), **asdict(forecast) | {"steps": work.steps})
    notes += [*assumptions, *setting.caveats(plant, training, runs.steered and controller.goal.found)]
    if steps < controlled:
        notes.append(f"Only the first {steps:,} steps are simulated.")
    if not runs.steered:
        notes.append(f"`{controller.name}` does not read entropy, so its verdict does not fail the check.")
    elif forecast.fails:
        target = f"--target {forecast.target:.3g} " if forecast.target else ""
        notes.append(
            "This setting is expected to fail. To search for gains that hold: "
            f"`rlvr-entropy tune --plant {shlex.quote(plant_name)} --controller {controller.name} "
            f"--actuator {actuator} {target}--batch_size {training.batch_size} "
            f"--num_iterations {round(training.steps_per_rollout)} "
            f"--start_entropy {forecast.start_entropy:.3g} --learning_rate {args.learning_rate:g}`."
        )
    return runs.steered and forecast.fails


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
