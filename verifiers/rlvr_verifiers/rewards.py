"""TRL reward functions. They read the column `answer`, and give 1 or 0."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from rlvr_verifiers.grading import gold_fault, grade_many
from rlvr_verifiers.reasoning import opened_reasoning
from rlvr_verifiers.verdict import Reason

Completion = str | Sequence[Mapping[str, Any]]


def math_reward(completions: Sequence[Completion], **columns: Any) -> list[float | None]:
    """1 where the final answer equals the gold in value, or is within a column `relative_tolerance`."""
    return _rewards(completions, ["math"] * len(completions), columns)


def choice_reward(completions: Sequence[Completion], **columns: Any) -> list[float | None]:
    """1 where the chosen option is the gold letter. With a column `options`, an option's text counts too."""
    return _rewards(completions, ["choice"] * len(completions), columns)


def answer_reward(completions: Sequence[Completion], **columns: Any) -> list[float | None]:
    """Grades each row by its own `kind`, so one dataset can mix math and multiple choice."""
    return _rewards(completions, columns.get("kind") or ["math"] * len(completions), columns)


def _rewards(
    completions: Sequence[Completion], kinds: Sequence[str], columns: Mapping[str, Any]
) -> list[float | None]:
    if "answer" not in columns:
        raise ValueError("the dataset needs a column named 'answer' that holds each problem's gold")
    golds = columns["answer"]
    options = columns.get("options") or [None] * len(completions)
    # Our trainers pass the end of each rendered prompt, since a chat template can open `<think>` itself.
    prompts = columns.get("prompt_ending") or columns.get("prompts") or [None] * len(completions)
    texts = [_text(completion, prompt) for completion, prompt in zip(completions, prompts, strict=True)]
    rewards: list[float | None] = []
    for row, verdict in enumerate(
        grade_many(texts, golds, kinds, options, columns.get("relative_tolerance"))
    ):
        if verdict.reason is Reason.BAD_GOLD:
            fault = gold_fault(golds[row], kinds[row], options[row])
            warnings.warn(f"no reward for gold {golds[row]!r:.80}: {fault}", stacklevel=3)
            rewards.append(None)  # TRL's "does not apply"
        else:
            rewards.append(float(verdict.correct))
    return rewards


def _text(completion: Completion, prompt: object) -> str:
    if not isinstance(completion, str):
        replies = [message for message in completion if message.get("role", "assistant") == "assistant"]
        completion = (replies[-1].get("content") or "") if replies else ""
    return (opened_reasoning(prompt) if isinstance(prompt, str) else "") + str(completion)
