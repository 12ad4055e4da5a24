"""The dry run: is a recipe in order, will it fit, how long will it take, and will its control hold?"""

from dataclasses import dataclass
from importlib.util import find_spec

import torch

from rlvr_entropy.planning.answers import Answers
from rlvr_entropy.planning.cards import USUAL_CARD, find_card
from rlvr_entropy.planning.control import add_forecast
from rlvr_entropy.planning.memory import GIB, estimate_memory
from rlvr_entropy.planning.needs import add_needs
from rlvr_entropy.planning.rehearsal import rehearse
from rlvr_entropy.planning.workload import ONE_ROUND, Workload, sharding_stage
from rlvr_entropy.simulate.setting import plant_for
from rlvr_entropy.training.config import planning_for
from rlvr_entropy.training.job.mistakes import Mistakes
from rlvr_entropy.training.job.prepare import Job
from rlvr_entropy.training.job.recipe import Recipe
from rlvr_entropy.training.job.run import check_folder_of


@dataclass(frozen=True)
class Options:
    plant: str | None = None
    start_entropy: float | None = None
    num_processes: int | None = None
    gpu: str | None = None
    accelerate: str | None = None


def dry_run(recipe_name: str, overrides: list[str], options: Options) -> Answers:
    """Its figure `ok` is false if the job is expected not to fit, or its control to fail."""
    mistakes, processes = Mistakes(), options.num_processes or 1
    with mistakes.noting():
        plant_for(options.plant or "llm", options.start_entropy)
    card, stage = None, 0
    with mistakes.noting():
        card = find_card(options.gpu) if options.gpu else None
    with mistakes.noting():
        stage = sharding_stage(options.accelerate)
    with planning_for(processes):
        recipe = Recipe.load(recipe_name, overrides, mistakes)
        job = Job.prepare(recipe, mistakes)
    with mistakes.noting():
        if not mistakes.fields:  # or it would be another run's folder
            check_folder_of(job, options.num_processes)
    lengths, on_cpu = rehearse(job, mistakes), recipe.typed.get("use_cpu") and not card
    work = Workload.of(job, lengths, processes, stage, None if on_cpu else card or USUAL_CARD)

    answers = Answers(notes=[*job.notes])
    if job.args.use_vllm and not find_spec("vllm"):
        answers.notes.append("vLLM is not installed here. The job will need it.")
    if job.args.dynamic_sampling:
        answers.notes.append(ONE_ROUND)
    answers.add(
        f"The recipe and its {len(job.problems):,} problems are in order: {work.steps:,} steps, "
        f"{job.args.generation_batch_size:,} completions a rollout, num_processes {processes}.",
        problems=len(job.problems),
        steps=work.steps,
        num_processes=processes,
        completions_per_rollout=job.args.generation_batch_size,
    )
    add_needs(answers, work, card)
    if not (card or work.on_cpu or torch.accelerator.is_available()):
        here = Workload.of(job, lengths, processes, stage, None)
        peak = estimate_memory(here, USUAL_CARD).peak / GIB
        answers.add(f"This machine has no GPU. On its CPU the peak is {peak:.1f} GiB.", cpu_memory_gib=peak)
    model = job.recipe.model_config().model_name_or_path
    fails = add_forecast(answers, work, model, options.plant, options.start_entropy)
    answers.figures["ok"] = not fails and answers.figures.get("fits", True)
    return answers
