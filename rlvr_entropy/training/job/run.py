"""Running a job in its folder: claim it, resume or start, train, save."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from transformers import PrinterCallback, TrainerCallback

from rlvr_entropy.errors import InputError
from rlvr_entropy.recipe.reading import read_record
from rlvr_entropy.runs.folder import RECIPE_FILE, check_folder, claim_folder
from rlvr_entropy.runs.history import HISTORY_FILE, SAMPLES_FILE, iter_history
from rlvr_entropy.runs.progress import Progress, say
from rlvr_entropy.runs.signals import STOPPED_EARLY, StopRequest, catching_stops
from rlvr_entropy.training.adapter.saving import explaining_failed_save
from rlvr_entropy.training.checkpoint.store import (
    all_checkpoints,
    check_can_start,
    newest_complete,
    read_state,
)
from rlvr_entropy.training.job.prepare import Job
from rlvr_entropy.training.ranks import from_main, on_any_rank, raise_on_all_ranks


def run_job(job: Job) -> Any:
    """Returns the trainer. Its `stopped_early` says whether a signal ended the run before its last step.

    After a signal that comes before training there is nothing to save, and the process exits with status 75.
    """
    recipe, folder, is_main = job.recipe, Path(job.args.output_dir), job.args.process_index == 0
    with catching_stops() as request, ExitStack() as stack:
        with raise_on_all_ranks():
            if is_main:
                check = partial(_check_can_go_on, folder, job.args, job.args.world_size)
                stack.enter_context(
                    claim_folder(folder, recipe.given, recipe.may_differ, check, recipe.defining_defaults)
                )
                stack.callback(_release_if_unused, folder)
                stack.enter_context(_logging_as_one_run(folder, job.args))
        checkpoint = from_main(lambda: _starting_point(folder, job.args.resume_from_checkpoint))
        _exit_if_asked(request, is_main)
        trainer = job.trainer()
        _exit_if_asked(request, is_main)

        trainer.remove_callback(PrinterCallback)
        if is_main:
            origin = f", as a branch from {job.args.branch_from}" if job.args.branch_from else ""
            say(f"Resuming from {checkpoint}" if checkpoint else f"Training in {folder}{origin}")
            trainer.add_callback(_Display(trainer, stack))
        with request.passed_to(trainer.request_stop):
            trainer.train(checkpoint)
            if not trainer.stopped_early:
                with (
                    nullcontext() if trainer.is_sharded else raise_on_all_ranks(),
                    explaining_failed_save(folder),
                ):
                    trainer.save_model()
            # Once one rank has exited, a launcher gives the others little time.
            trainer.accelerator.wait_for_everyone()
    return trainer


def check_folder_of(job: Job, processes: int | None) -> None:
    """Refuse a folder that `run_job` would, and write nothing."""
    folder = Path(job.args.output_dir)
    check_folder(folder, job.recipe.given, job.recipe.may_differ)
    _check_can_go_on(folder, job.args, processes)


def _starting_point(folder: Path, named: str | None) -> Path | None:
    """A checkpoint that the recipe names serves only once, or every requeue would go back to it."""
    newest = newest_complete(folder)
    if named and not (newest and (read_state(newest) or {}).get("origin") == named):
        return Path(named)
    return newest


def _check_can_go_on(folder: Path, args: Any, processes: int | None) -> None:
    start = _starting_point(folder, args.resume_from_checkpoint)
    if start is None and any(folder.glob("*.safetensors")):
        raise InputError(
            f"{folder} holds a trained model and no checkpoint to resume, so training would start again "
            "and overwrite it. Set another output_dir"
        )
    if start is None and args.branch_from:
        check_can_start(parent := Path(args.branch_from), args.learning_rate, processes)
        step = json.loads((parent / "trainer_state.json").read_bytes())["global_step"]
        if 0 < args.max_steps <= step:
            raise InputError(f"{parent} is at step {step}, so a branch needs max_steps above that")
    step = next((at for at, path in all_checkpoints(folder).items() if path == start), 0)
    if 0 < args.max_steps < step:
        raise InputError(
            f"{folder} is already at step {step}, past max_steps {args.max_steps}. "
            "For a shorter run, set another output_dir"
        )
    if step == args.max_steps:
        say(f"{folder} has already run {step} steps; raise max_steps to go on.")


@contextmanager
def _logging_as_one_run(folder: Path, args: Any) -> Iterator[None]:
    """W&B and Trackio would open a new run at each start."""
    run_id = str(read_record(folder / RECIPE_FILE).run_id)
    if "trackio" in args.report_to:
        args.run_name = args.run_name or f"{folder.name}-{run_id}"
    wanted = {"WANDB_RUN_ID": run_id, "WANDB_RESUME": "allow"} if "wandb" in args.report_to else {}
    added = {name: value for name, value in wanted.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def _exit_if_asked(request: StopRequest, is_main: bool) -> None:
    if on_any_rank(request.received):
        if is_main:
            say("Stopped before training began. Run the same command again.")
        raise SystemExit(STOPPED_EARLY)


def _release_if_unused(folder: Path) -> None:
    """A start that failed before its first step should not bar a corrected recipe from the folder."""
    if not all_checkpoints(folder) and not any(row["step"] for row in iter_history(folder / HISTORY_FILE)):
        for name in (HISTORY_FILE, SAMPLES_FILE, RECIPE_FILE):  # the next start repeats what they hold
            (folder / name).unlink(missing_ok=True)


class _Display(TrainerCallback):
    def __init__(self, trainer: Any, stack: ExitStack) -> None:
        self.trainer, self.stack = trainer, stack

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        progress = self.stack.enter_context(Progress(state.max_steps, state.global_step))
        self.trainer.recorder.listeners.append(progress.update)
