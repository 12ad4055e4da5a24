"""The checks that training itself would make only by failing: of the rewards, and of the lengths."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from transformers import TrainerState

from rlvr_entropy.data import ProblemSet
from rlvr_entropy.errors import InputError
from rlvr_entropy.planning.lengths import Lengths, check_room, position_limit
from rlvr_entropy.training import preflight
from rlvr_entropy.training.job.mistakes import Mistakes
from rlvr_entropy.training.job.prepare import Job
from rlvr_entropy.training.job.tokens import find_tokenizer
from rlvr_entropy.training.rollouts.source import SET_COLUMN


def rehearse(job: Job, mistakes: Mistakes) -> Lengths:
    """Returns the training set's lengths, or raises with these mistakes and those found before."""
    model, tokenizer = job.recipe.model_config().model_name_or_path, None
    if model and mistakes.spare("model_name_or_path"):
        if (tokenizer := find_tokenizer(job.recipe.model_config(), job.args)) is None:
            job.notes.append(f"{model} has no tokenizer here, so lengths are guesses. Training needs one.")
        with mistakes.noting():
            lengths = _checked_lengths(job, tokenizer, preflight.model_config(model, job.args), mistakes)
    tried = [(reward, job.problems) for reward in job.rewards if job.problems]
    for reward, problems in tried + [(each.reward, each) for each in job.eval_sets.values()]:
        with mistakes.noting():
            _try_reward(reward, problems, job, tokenizer)
    mistakes.raise_any()
    return lengths


def _checked_lengths(job: Job, tokenizer: Any, config: Any, mistakes: Mistakes) -> Lengths:
    args, limit = job.args, position_limit(config, job.args)

    def checked(name: str, problems: ProblemSet, field: str, completion: int | None) -> Lengths:
        lengths = Lengths.of(problems, tokenizer, job.recipe.run.system_prompt, args, completion, limit)
        with mistakes.noting():
            if mistakes.spare(field):
                check_room(lengths, limit, name, field)
        return lengths

    training = checked("the training set", job.problems, "max_completion_length", args.max_completion_length)
    for name, sampling in job.sampling.items():
        own = sampling.max_new_tokens != args.max_completion_length
        field = f"eval_sets.{name}.max_new_tokens" if own else "max_completion_length"
        if name in job.eval_sets:
            checked(f"eval_sets.{name}", job.eval_sets[name], field, sampling.max_new_tokens)
    return training


def _try_reward(reward: Callable[..., Any], problems: ProblemSet, job: Job, tokenizer: Any) -> None:
    """Call it as TRL will, on a few groups of made-up completions that give their problem's gold."""
    name, rows = getattr(reward, "__name__", repr(reward)), range(job.args.num_generations)
    of_each_set = {each[SET_COLUMN]: each for each in problems.problems if SET_COLUMN in each}
    tried = [*problems.problems[:2], *of_each_set.values()]
    sample = replace(problems, problems=[each for each in tried for _ in rows])
    chat, columns = tokenizer is None or bool(tokenizer.chat_template), sample.columns()
    texts = [f"So the answer is \\boxed{{{gold}}}" for gold in columns["answer"]]
    given = columns | {
        "prompts": sample.prompts(job.recipe.run.system_prompt, chat),
        "completions": [[{"role": "assistant", "content": text}] if chat else text for text in texts],
        "completion_ids": [tokenizer.encode(text) if tokenizer else [0] for text in texts],
        "trainer_state": TrainerState(max_steps=max(job.args.max_steps, 1)),
        **dict.fromkeys(("log_extra", "log_metric"), lambda *_, **__: None),
    }
    try:
        rewards = reward(**given)
        rewards = asyncio.run(rewards) if asyncio.iscoroutine(rewards) else rewards
    except Exception as error:  # the user's code can raise anything
        form = "a list of messages" if chat else "a text"
        raise InputError(
            f"the reward {name} fails on a sample ({type(error).__name__}: {error!s:.300}). "
            f"It gets each completion as {form}, and must take any keyword, as with **columns. "
            f"The data's columns are: {', '.join(columns)}"
        ) from error
    try:
        values = torch.tensor([math.nan if each is None else each for each in rewards], dtype=torch.float32)
    except (TypeError, ValueError):
        values = torch.empty(0)
    if values.shape != (len(sample),) or values.isinf().any():
        raise InputError(
            f"the reward {name} must return a finite number or None for each completion, "
            f"but for {len(sample)} it returned {rewards!r:.80}"
        )
