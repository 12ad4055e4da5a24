"""A whole run: the loop, and the folder that it writes."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from rlvr_entropy.dsac.checkpoint import load_checkpoint, save_checkpoint, save_policy
from rlvr_entropy.dsac.config import MAY_DIFFER, DSACConfig
from rlvr_entropy.dsac.evaluation import evaluate
from rlvr_entropy.dsac.learner import Learner
from rlvr_entropy.errors import InputError
from rlvr_entropy.report.page import write_report
from rlvr_entropy.runs.folder import claim_folder
from rlvr_entropy.runs.history import HISTORY_FILE, REPORT_FILE, History, read_history
from rlvr_entropy.runs.progress import Progress, say
from rlvr_entropy.runs.watcher import Watcher


def train(config: DSACConfig, should_stop: Callable[[], bool] = lambda: False) -> dict[str, Any] | None:
    """Start or resume the run in `config.output_dir`, and return its last history row.

    `should_stop` is asked before each step. If it says yes, the run saves and None is returned.
    """
    if not config.output_dir:
        raise InputError("set output_dir to the folder that the run should write")
    with (
        _threads(config.num_threads),
        closing(Learner(config)) as learner,  # first, so that a bad field leaves no folder behind
        claim_folder(Path(config.output_dir).expanduser(), asdict(config), MAY_DIFFER) as folder,
    ):
        load_checkpoint(folder, learner)
        history = History(folder / HISTORY_FILE)
        history.trim(learner.step)
        _announce(learner, folder)
        if not _loop(learner, folder, history, should_stop):
            say(f"Saved at step {learner.step}. The same command resumes.")
            return None
        save_policy(folder, learner)
        write_report([folder], folder / REPORT_FILE)
        return read_history(history.path)[-1]


def _loop(learner: Learner, folder: Path, history: History, should_stop: Callable[[], bool]) -> bool:
    config, watcher = learner.config, Watcher(read_history(history.path))

    def due(interval: int) -> bool:
        # Steps come num_envs at a time, so this asks whether a multiple has just been passed.
        return learner.step % interval < config.num_envs or learner.step >= config.max_steps

    with Progress(config.max_steps, learner.step) as progress:
        while learner.step < config.max_steps:
            if should_stop():
                save_checkpoint(folder, learner)
                return False
            learner.advance()
            if due(config.logging_steps) or due(config.eval_steps):
                row = learner.row()
                if due(config.eval_steps):
                    row |= evaluate(learner.agent, learner.temperature.coef)
                history.append(row)
                progress.update(row | {"step": min(learner.step, config.max_steps)})
                for warning in watcher.see(row):
                    say(warning)
            if due(config.save_steps):
                save_checkpoint(folder, learner)
    return True


def _announce(learner: Learner, folder: Path) -> None:
    config = learner.config
    what = f"{config.agent} with {config.entropy_controller} on {config.env_id} ({learner.agent.device})"
    if learner.step >= config.max_steps:
        say(f"{folder} has already run {learner.step} steps; raise max_steps to go on.")
    elif learner.step:
        say(f"Resuming {what} from step {learner.step} in {folder}")
    else:
        say(f"Training {what} in {folder}")
    if not config.updates_due(config.max_steps):
        say(
            f"Nothing will be learned: the first {config.learning_starts} steps (learning_starts) are random."
        )


@contextmanager
def _threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)
