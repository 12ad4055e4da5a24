"""Greedy accuracy and unbiased pass@k, each with a 95% confidence interval."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb, inf, sqrt
from statistics import NormalDist, fmean
from typing import Any

from rlvr_entropy.data import ProblemSet
from rlvr_entropy.errors import InputError
from rlvr_entropy.training.evaluation.sampling import Sampler, TransformersSampler


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]  # greedy, pass@1, pass@2 ..., each also with _low and _high
    completions: list[dict[str, Any]]  # rows that `rlvr-entropy grade` reads

    @property
    def truncated(self) -> float:
        """The share of completions cut off by the token limit."""
        return fmean(row["truncated"] for row in self.completions)


def evaluate(
    model: Any,
    tokenizer: Any,
    problems: ProblemSet,
    *,
    samples: int,
    temperature: float,
    max_new_tokens: int,
    batch_size: int,
    seed: int,
    system_prompt: str | None,
    chat_template_kwargs: dict[str, Any] | None = None,
    sampler: Sampler | None = None,
) -> Evaluation:
    """One greedy completion and `samples` sampled ones for each problem. `sampler` replaces generation."""
    check_settings(samples, temperature, max_new_tokens, batch_size)
    sampler = sampler or TransformersSampler(model, tokenizer, max_new_tokens, batch_size, seed)
    prompts = problems.prompts(system_prompt, chat=bool(tokenizer.chat_template))
    encoded = encode_prompts(tokenizer, problems, system_prompt, chat_template_kwargs)

    each = list(range(len(problems)))
    repeated = [index for index in each for _ in range(samples)]
    drawn = sampler([encoded[index][0] for index in each], 0.0)
    if samples:
        drawn = drawn + sampler([encoded[index][0] for index in repeated], temperature)
    indices = each + repeated
    texts = [encoded[index][1] + sample.text for index, sample in zip(indices, drawn, strict=True)]
    columns = {name: [values[index] for index in indices] for name, values in problems.columns().items()}
    rewards = problems.reward(prompts=[prompts[index] for index in indices], completions=texts, **columns)

    rows = [
        {
            "problem": index,
            "greedy": position < len(each),
            "completion": texts[position],
            "gold": columns["answer"][position],
            "kind": columns["kind"][position],
            "options": columns["options"][position],
            "correct": rewards[position] == 1,
            "truncated": drawn[position].truncated,
        }
        for position, index in enumerate(indices)
    ]
    return Evaluation(_metrics([row["correct"] for row in rows], len(each), samples), rows)


def encode_prompts(
    tokenizer: Any,
    problems: ProblemSet,
    system_prompt: str | None,
    chat_template_kwargs: dict[str, Any] | None,
) -> list[tuple[list[int], str]]:
    """Each prompt's tokens, and `<think>` if it opens a think block that the completion has to close."""
    return [
        _encode(tokenizer, prompt, chat_template_kwargs or {})
        for prompt in problems.prompts(system_prompt, chat=bool(tokenizer.chat_template))
    ]


def check_settings(samples: int, temperature: float, max_new_tokens: int, batch_size: int) -> None:
    if samples < 0:
        raise InputError(f"samples must be 0 or more, not {samples}")
    if samples and not 0 < temperature < inf:
        raise InputError(
            f"temperature must be above 0, not {temperature}; for greedy alone, set samples to 0"
        )
    for name, value in (("max_new_tokens", max_new_tokens), ("batch_size", batch_size)):
        if value < 1:
            raise InputError(f"{name} must be at least 1, not {value}")


def pass_at_k(samples: int, correct: int, k: int) -> float:
    """The chance that k of the samples, drawn without replacement, hold a correct one (Chen et al. 2021)."""
    return 1 - comb(samples - correct, k) / comb(samples, k)


def confidence_interval(scores: Sequence[float]) -> tuple[float, float]:
    """Wilson's 95% interval for the mean over problems.

    Scores in [0, 1] vary no more than coin flips of the same mean, so for pass@k it errs on the wide side.
    Unlike a bootstrap, it keeps a width when every problem fails.
    """
    mean, spread = fmean(scores), NormalDist().inv_cdf(0.975) ** 2 / len(scores)
    centre = (mean + spread / 2) / (1 + spread)
    half = sqrt(spread * mean * (1 - mean) + spread**2 / 4) / (1 + spread)
    return max(0.0, min(mean, centre - half)), min(1.0, max(mean, centre + half))


def _encode(tokenizer: Any, prompt: Any, options: dict[str, Any]) -> tuple[list[int], str]:
    plain = isinstance(prompt, str)
    text = (
        prompt
        if plain
        else tokenizer.apply_chat_template(prompt, add_generation_prompt=True, tokenize=False, **options)
    )
    opening = "<think>" if text.rstrip().endswith("<think>") else ""
    return tokenizer(text, add_special_tokens=plain)["input_ids"], opening


def _metrics(correct: list[bool], problems: int, samples: int) -> dict[str, float]:
    scores = {"greedy": [float(right) for right in correct[:problems]]}
    if samples:
        counts = [sum(correct[start : start + samples]) for start in range(problems, len(correct), samples)]
        for k in sorted({*(2**power for power in range(samples.bit_length())), samples}):
            scores[f"pass@{k}"] = [pass_at_k(samples, count, k) for count in counts]
    metrics = {}
    for name, values in scores.items():
        metrics[name] = fmean(values)
        metrics[f"{name}_low"], metrics[f"{name}_high"] = confidence_interval(values)
    return metrics
