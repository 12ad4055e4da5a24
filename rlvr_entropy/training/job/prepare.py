"""A recipe made ready to train: everything loaded and checked but the weights."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any

from transformers import AutoTokenizer
from trl import get_peft_config, get_quantization_config

from rlvr_entropy.data import ProblemSet, load_problems, shared_problems
from rlvr_entropy.data.tasks import TASKS
from rlvr_entropy.errors import InputError
from rlvr_entropy.training import preflight
from rlvr_entropy.training.adapter import vllm_requests
from rlvr_entropy.training.evaluation.periodic import SAMPLING_KEYS, PeriodicEvaluation, Sampling
from rlvr_entropy.training.job.mistakes import Mistakes
from rlvr_entropy.training.job.recipe import Recipe, RunFields
from rlvr_entropy.training.job.rewards import reward_function
from rlvr_entropy.training.ppo.preflight import check_critic

_EVAL_KEYS = {"name", "split", "config", "columns", "limit", "relative_tolerance", "reward"} | SAMPLING_KEYS
_NEED_TRANSFORMERS_EVALUATION = {
    "eval_strategy": ("steps", "epoch"),
    "save_strategy": ("best",),
    "load_best_model_at_end": (True,),
    "lr_scheduler_type": ("reduce_lr_on_plateau", "greedy"),
}


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    args: Any
    problems: ProblemSet
    eval_sets: dict[str, ProblemSet]
    sampling: dict[str, Sampling]
    rewards: list[Any]
    notes: list[str]

    @classmethod
    def prepare(cls, recipe: Recipe, noted: Mistakes | None = None) -> "Job":
        """It goes on past a mistake as far as it can, and then raises with all of them.

        Given `noted`, it adds them there instead, and the job lacks whatever was at fault.
        """
        mistakes = noted or Mistakes()
        recipe = _with_sound_fields(recipe.as_begun(), mistakes)
        run, seed = recipe.run, recipe.values["seed"]
        problems = _training_set(run, seed, mistakes)
        if problems:  # now its folder is known
            digest = hashlib.sha256(json.dumps(problems.problems, default=str).encode()).hexdigest()
            recipe = recipe.with_fields(dataset_digest=f"sha256-{digest[:16]}").as_begun()
        run, args = recipe.run, recipe.trainer_config()
        args.eval_on_start = False  # transformers would look for an eval_dataset
        rewards = _rewards(run, args, problems, mistakes)
        if model := recipe.model_config().model_name_or_path:
            with mistakes.noting("model_name_or_path"):
                preflight.model_config(model, args)
            with mistakes.noting():
                preflight.check(model, args, problems or None)
            with mistakes.noting():
                if run.algorithm == "ppo":
                    check_critic(model, args, problems, processor=None)
        with mistakes.noting():
            if run.eval_sets and args.use_vllm:
                vllm_requests.check_can_evaluate(args)

        sampling, eval_sets = {}, {}
        for name, spec in (run.eval_sets or {}).items():
            with mistakes.noting():
                sampling[name] = Sampling.of(name, spec, args, run.eval_samples)
            with mistakes.noting():
                eval_sets[name] = _eval_set(name, spec, seed)
        if noted is None:
            mistakes.raise_any()
        return cls(recipe, args, problems, eval_sets, sampling, rewards, _notes(recipe, problems, eval_sets))

    def tokenizer(self) -> Any:
        model = self.recipe.model_config()
        return AutoTokenizer.from_pretrained(
            model.model_name_or_path,
            revision=model.model_revision,
            trust_remote_code=self.args.trust_remote_code,
            padding_side="left",
            truncation_side="left",
        )

    def trainer(self, kind: Any = None) -> Any:
        """Load the weights. `kind` is a subclass of the recipe's trainer."""
        model, run, tokenizer = self.recipe.model_config(), self.recipe.run, self.tokenizer()
        trainer = (kind or self.recipe.trainer_type)(
            model.model_name_or_path,
            reward_funcs=self.rewards,
            args=self.args,
            train_dataset=self.problems.to_dataset(run.system_prompt, chat=bool(tokenizer.chat_template)),
            processing_class=tokenizer,
            peft_config=get_peft_config(model),
            quantization_config=get_quantization_config(model),
        )
        evaluation = PeriodicEvaluation(
            trainer, self.eval_sets, run.eval_every, run.eval_samples, run.system_prompt, self.sampling
        )
        trainer.recorder.extenders.append(evaluation)
        if self.eval_sets and self.recipe.given.get("eval_on_start"):
            trainer.recorder.baseline = evaluation.measure
        return trainer


def _with_sound_fields(recipe: Recipe, mistakes: Mistakes) -> Recipe:
    def build(typed: dict[str, Any]) -> None:
        _check_evaluation(attempt := replace(recipe, typed=typed))
        attempt.trainer_config()

    return replace(recipe, typed=mistakes.without_faulty(recipe.typed, build))


def _training_set(run: RunFields, seed: int, mistakes: Mistakes) -> ProblemSet:
    """Empty if it cannot be loaded."""
    with mistakes.noting("dataset_name"):
        if mistakes.spare("dataset_"):
            return load_problems(
                run.dataset_name,
                split=run.dataset_split,
                config=run.dataset_config,
                columns={role: name or "" for role, name in (run.dataset_columns or {}).items()},
                seed=seed,
                relative_tolerance=run.dataset_relative_tolerance,
            )
    return ProblemSet(run.dataset_name, [])


def _rewards(run: RunFields, args: Any, problems: ProblemSet, mistakes: Mistakes) -> list[Any]:
    rewards, count = [] if run.reward_funcs else [problems.reward], len(run.reward_funcs or []) or 1
    for name in run.reward_funcs or []:
        with mistakes.noting():
            rewards.append(reward_function(name))
    if args.reward_weights is not None and len(args.reward_weights) != count and mistakes.spare("reward_"):
        mistakes.found.append(f"there are {len(args.reward_weights)} reward_weights for {count} rewards")
    return rewards


def _notes(recipe: Recipe, problems: ProblemSet, eval_sets: dict[str, ProblemSet]) -> list[str]:
    notes = [*problems.notes]
    if kept := [f"{key} {value!r}" for key, value in recipe.kept.items() if key not in recipe.given]:
        notes.append(f"These defaults have changed, and the run keeps its own: {', '.join(kept)}")
    for name, held_out in eval_sets.items():
        notes += held_out.notes
        if shared := shared_problems(problems, held_out):
            notes.append(f"{len(shared)} of {name}'s {len(held_out)} problems are also trained on")
    return notes


def _check_evaluation(recipe: Recipe) -> None:
    run, given = recipe.run, recipe.given
    if run.eval_samples < 0 or (run.eval_every is not None and run.eval_every < 1):
        raise InputError("eval_every must be at least 1, and eval_samples at least 0")
    for key, values in _NEED_TRANSFORMERS_EVALUATION.items():
        if given.get(key) in values:
            raise InputError(
                f"{key}: {given[key]} needs transformers' own evaluation, "
                "but a recipe evaluates through eval_sets and eval_every; remove it"
            )


def _eval_set(label: str, spec: str | dict[str, Any], seed: int) -> ProblemSet:
    spec = {"name": spec} if isinstance(spec, str) else spec
    if "name" not in spec or set(spec) - _EVAL_KEYS:
        raise InputError(
            f"eval_sets.{label} needs a name, and may have: {', '.join(sorted(_EVAL_KEYS - {'name'}))}"
        )
    unseen: dict[str, Any] = {"split": "test"} if spec["name"] in TASKS else {}
    loading = {key: value for key, value in spec.items() if key not in {*SAMPLING_KEYS, "reward"}}
    problems = load_problems(**unseen | loading, seed=seed)
    return replace(problems, reward=reward_function(str(spec["reward"]))) if spec.get("reward") else problems
