"""The probe: a few real rollouts and updates of a job, which save nothing.

The updates are computed in full and applied at a learning rate of 0, and control stays at rest, so that every
figure is one of the starting model.
"""

import math
import resource
import sys
import tempfile
import time
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from accelerate.utils import gather_object
from transformers import PrinterCallback, TrainerCallback

from rlvr_entropy.data.tasks import last_number, last_number_reward
from rlvr_entropy.planning.answers import Answers
from rlvr_entropy.planning.cards import USUAL_CARD
from rlvr_entropy.planning.probe_figures import Trial, describe
from rlvr_entropy.planning.rehearsal import rehearse
from rlvr_entropy.planning.workload import ONE_ROUND, Workload
from rlvr_entropy.training.job.mistakes import Mistakes
from rlvr_entropy.training.job.prepare import Job
from rlvr_entropy.training.job.recipe import Recipe
from rlvr_verifiers import KINDS, Reason, grade_many, math_reward, opened_reasoning

_PROMPTS, _ROLLOUTS = 64, (3, 16)  # the probe takes enough rollouts for so many prompts, within this range
_READ = (Reason.EQUAL, Reason.DIFFERENT, Reason.BAD_GOLD)
_UNSAVED = {
    "save_strategy": "no",
    "report_to": [],
    "push_to_hub": False,
}
_FROM_THE_START = {"resume_from_checkpoint": None, "branch_from": None}
_AT_REST = {"learning_rate": 0.0, "lr_scheduler_type": "constant", "lr_scheduler_kwargs": None}


def probe(recipe_name: str, overrides: list[str], rollouts: int | None = None) -> Answers | None:
    """Every rank calls it, and the first gets the answers."""
    mistakes = Mistakes()
    job = Job.prepare(Recipe.load(recipe_name, overrides, mistakes), mistakes)
    args = job.args
    work = Workload.of(
        job, rehearse(job, mistakes), args.world_size, stage=0, card=None if args.use_cpu else USUAL_CARD
    )
    wanted = math.ceil(_PROMPTS * args.num_generations / args.generation_batch_size)
    rollouts = rollouts or min(max(wanted, _ROLLOUTS[0]), _ROLLOUTS[1])
    steps = max(math.ceil(rollouts * args.steps_per_rollout), 2)
    with tempfile.TemporaryDirectory() as folder:
        trial = _run(job, folder, steps)
    notes = [*job.notes]
    if args.dynamic_sampling:
        notes.append(ONE_ROUND)
    if args.branch_from:
        notes.append("The probe measures the starting model, not branch_from.")
    return describe(trial, work, notes) if args.process_index == 0 else None


def _run(job: Job, folder: str, steps: int) -> Trial:
    watch = _Watch()
    changes = _UNSAVED | _FROM_THE_START | _AT_REST
    changes |= {"output_dir": folder, "max_steps": steps, "logging_strategy": "no"}
    changes["reward_weights"] = [*(job.args.reward_weights or [1.0] * len(job.rewards)), 0.0]
    changes |= {"critic_warmup_steps": 0} if job.recipe.run.algorithm == "ppo" else {}
    # It must see the groups that would be dropped.
    changes |= {"dynamic_sampling": False, "problem_selection": False, "success_reward": None}
    changes["train_set_weights"] = job.args.train_set_weights
    recipe = job.recipe.with_fields(**changes, eval_on_start=False)
    trial = replace(job, recipe=recipe, args=recipe.trainer_config(), eval_sets={}, sampling={})
    trainer = replace(trial, rewards=[*job.rewards, watch.keep_texts]).trainer(
        watch.watching(recipe.trainer_type)
    )
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(watch)
    trainer.train()

    peak = max(gather_object([_peak_bytes(trainer.args.device)]))
    unread = gather_object(_unread(watch.texts, watch.columns, job.rewards))
    return Trial(watch.rollouts, watch.readings, watch.seconds, unread, peak)


@dataclass(eq=False)
class _Watch(TrainerCallback):
    rollouts: list[dict[str, list[float]]] = field(default_factory=list)  # of all ranks, in group order
    readings: list[dict[str, float]] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    columns: dict[str, list[Any]] = field(default_factory=dict)

    def watching(self, trainer_type: Any) -> Any:
        watch = self

        class Probed(trainer_type):
            def after_rollout(self, rollout: dict[str, Any]) -> dict[str, Any]:
                kept = ("rewards", "lengths", "truncated")
                watch.rollouts.append({key: gather_object(rollout[key].tolist()) for key in kept})
                return super().after_rollout(rollout)

            def loss_needs_every_row(self) -> bool:
                return True  # as whenever control acts, which is when a run is slowest and largest

            def finish_step(self, steer: bool = True) -> dict[str, Any]:
                row = super().finish_step(steer=False)
                watch.readings.append(self.loop.readings)
                return row

        return Probed

    def keep_texts(self, completions: list[Any], **columns: Any) -> list[None]:
        """A reward that applies to nothing, as only rewards see each completion beside its gold."""
        unset = [None] * len(completions)
        for completion, ending in zip(completions, columns.get("prompt_ending", unset), strict=True):
            text = completion if isinstance(completion, str) else completion[-1].get("content") or ""
            self.texts.append(opened_reasoning(ending or "") + text)
        for name in ("answer", "kind", "options"):
            self.columns.setdefault(name, []).extend(columns.get(name, unset))
        return unset

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.began = time.perf_counter()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.seconds.append(time.perf_counter() - self.began)


def _unread(texts: list[str], columns: dict[str, list[Any]], rewards: list[Any]) -> list[str | None]:
    """For each completion, why no answer could be read from it, if none could."""
    kinds = [kind if kind in KINDS else "math" for kind in columns["kind"]]
    verdicts = grade_many(texts, columns["answer"], kinds, columns["options"])
    unread: list[str | None] = []
    for text, kind, verdict in zip(texts, columns["kind"], verdicts, strict=True):
        if last_number_reward in rewards or (kind not in KINDS and math_reward not in rewards):
            unread.append("no number" if last_number(text) is None else None)
        else:
            unread.append(None if verdict.reason in _READ else str(verdict.reason))
    return unread


def _peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
