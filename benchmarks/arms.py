"""Training many variations of a recipe, for the benchmarks beside this file. Stop it and it resumes."""

import multiprocessing
import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from rlvr_entropy.runs import measures
from rlvr_entropy.runs.folder import claim_folder
from rlvr_entropy.runs.history import HISTORY_FILE, read_history

Fields = dict[str, Any]


def train_arms(arms: dict[str, Fields], folder: Path, jobs: int) -> None:
    """Each arm is what it changes in its `recipe` (by default quickstart). No weights are kept."""
    os.environ["OMP_NUM_THREADS"] = "1"
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["rlvr_entropy.training.job.prepare", "rlvr_entropy.training.grpo"])
    waiting = [
        (fields, folder / name) for name, fields in arms.items() if not (folder / name / "done").exists()
    ]
    with context.Pool(jobs, maxtasksperchild=1) as pool:
        pool.starmap(_train, waiting, chunksize=1)


def _train(fields: Fields, folder: Path) -> None:
    from transformers import PrinterCallback
    from transformers.utils.logging import disable_progress_bar

    from rlvr_entropy.training.checkpoint.store import all_checkpoints, newest_complete
    from rlvr_entropy.training.job.prepare import Job
    from rlvr_entropy.training.job.recipe import Recipe

    disable_progress_bar()
    recipe = Recipe.load(fields.pop("recipe", "quickstart"), []).with_fields(**fields, output_dir=str(folder))
    job = Job.prepare(recipe)
    with claim_folder(folder, job.recipe.given, job.recipe.may_differ):
        trainer = job.trainer()
        trainer.remove_callback(PrinterCallback)
        trainer.train(newest_complete(folder))
        (folder / "done").touch()
        for checkpoint in all_checkpoints(folder).values():
            shutil.rmtree(checkpoint)


def scores(folder: Path) -> Fields:
    rows = read_history(folder / HISTORY_FILE)

    def column(key: str) -> np.ndarray:
        return np.array([row.get(key) for row in rows], dtype=float)

    entropy, target = column("entropy"), column("entropy_target")
    return {
        "verdict": measures.verdict(entropy, target, column("on_bound")),
        "held": measures.held(entropy, target),
        "parked": measures.parked(column("parked")),
        "jitter": measures.jitter(entropy),
        "entropy": np.nanmean(entropy[len(rows) // 2 :]),
        "scale": column("logit_scale")[len(rows) // 2 :].mean(),
        "reward": column("reward")[-10:].mean(),
        **{key.rpartition("/")[2]: value for key, value in rows[-1].items() if key.startswith("eval/")},
    }
