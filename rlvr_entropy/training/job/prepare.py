"""A recipe made ready to train: everything loaded and checked but the weights."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any

from trl import get_peft_config, get_quantization_config
from trl.trainer.utils import get_callable_name

from rlvr_entropy.data import ProblemSet, shared_problems
from rlvr_entropy.errors import InputError
from rlvr_entropy.training import preflight
from rlvr_entropy.training.adapter import vllm_requests
from rlvr_entropy.training.config import check_set_weights
from rlvr_entropy.training.evaluation.periodic import PeriodicEvaluation, Sampling
from rlvr_entropy.training.job.mistakes import Mistakes
from rlvr_entropy.training.job.problems import eval_set, set_weights, training_set, within_length
from rlvr_entropy.training.job.recipe import Recipe, RunFields
from rlvr_entropy.training.job.rewards import OVERLONG, overlong_penalty, reward_function
from rlvr_entropy.training.job.tokens import count_tokens, find_tokenizer, load_tokenizer
from rlvr_entropy.training.ppo.preflight import check_critic
from rlvr_entropy.training.rollouts.source import check_success_reward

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
        with mistakes.noting():
            problems = _fitted(problems, recipe, args)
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
                eval_sets[name] = eval_set(name, spec, seed)
        if noted is None:
            mistakes.raise_any()
        return cls(recipe, args, problems, eval_sets, sampling, rewards, _notes(recipe, problems, eval_sets))

    def tokenizer(self) -> Any:
        return load_tokenizer(self.recipe.model_config(), self.args)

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
        _check_data(attempt)
        attempt.trainer_config()

    return replace(recipe, typed=mistakes.without_faulty(recipe.typed, build))


def _training_set(run: RunFields, seed: int, mistakes: Mistakes) -> ProblemSet:
    """Empty if it cannot be loaded."""
    with mistakes.noting("dataset_name"):
        if mistakes.spare("dataset_"):
            return training_set(run, seed)
    return ProblemSet(run.dataset_name, [])


def _fitted(problems: ProblemSet, recipe: Recipe, args: Any) -> ProblemSet:
    """Without the prompts that are too long. The sets' weights go into `args`."""
    run = recipe.run
    if problems and run.max_prompt_length is not None:
        prompts = [problem["prompt"] for problem in problems.problems]
        lengths = count_tokens(prompts, run.system_prompt, find_tokenizer(recipe.model_config(), args), args)
        problems = within_length(problems, lengths, run.max_prompt_length)
    if problems and run.train_sets:
        args.train_set_weights = set_weights(run.train_sets, problems)
        check_set_weights(args.train_set_weights)
    return problems


def _rewards(run: RunFields, args: Any, problems: ProblemSet, mistakes: Mistakes) -> list[Any]:
    names, rewards = run.reward_funcs or [], []
    if set(names) <= {OVERLONG}:  # a penalty alone would teach the model to say nothing
        rewards.append(problems.reward)
    count = len(rewards) + len(names)
    for name in names:
        with mistakes.noting("reward_funcs"):
            lengths = args.max_completion_length, run.overlong_buffer
            rewards.append(overlong_penalty(*lengths) if name == OVERLONG else reward_function(name))
    if args.reward_weights is not None and len(args.reward_weights) != count and mistakes.spare("reward_"):
        mistakes.found.append(f"there are {len(args.reward_weights)} reward_weights for {count} rewards")
    with mistakes.noting():
        if problems and mistakes.spare("reward_"):
            check_success_reward(args, list(map(get_callable_name, rewards)))
    return rewards


def _check_data(recipe: Recipe) -> None:
    run, given = recipe.run, recipe.given
    if run.overlong_buffer is not None and OVERLONG not in (run.reward_funcs or []):
        raise InputError(f"overlong_buffer is for the reward {OVERLONG}: add that to reward_funcs")
    if run.max_prompt_length is not None and run.max_prompt_length < 1:
        raise InputError(f"max_prompt_length must be at least 1, not {run.max_prompt_length}")
    if "train_set_weights" in given:
        raise InputError("train_set_weights is for scripts. In a recipe, each of train_sets has its weight")
    for key in given if run.train_sets else ():
        if key.startswith("dataset_") and key in vars(run) and key != "dataset_digest":
            raise InputError(f"train_sets takes the place of {key}: drop one of them")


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
