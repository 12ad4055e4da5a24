"""Greedy accuracy, pass@k and maj@k, each with a 95% confidence interval."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from statistics import fmean
from typing import Any

from rlvr_entropy.data import ProblemSet
from rlvr_entropy.errors import InputError
from rlvr_entropy.runs.tallies import Tally, tally
from rlvr_entropy.training.evaluation.sampling import Sampler, TransformersSampler
from rlvr_entropy.training.evaluation.votes import votes
from rlvr_verifiers.reasoning import MARKS, opened_reasoning


@dataclass(frozen=True)
class Evaluation:
    tallies: list[Tally]  # greedy, then each temperature
    completions: list[dict[str, Any]]  # rows that `rlvr-entropy grade` reads

    @property
    def metrics(self) -> dict[str, float]:
        """greedy, pass@k and maj@k, also with _low and _high. Later temperatures read T=1.5/pass@1."""
        return {
            name if index < 2 else f"T={each.temperature:g}/{name}": value
            for index, each in enumerate(self.tallies)
            for name, value in each.metrics().items()
        }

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
    temperature: float | Sequence[float],
    max_new_tokens: int,
    batch_size: int,
    seed: int,
    system_prompt: str | None,
    top_p: float = 1.0,
    chat_template_kwargs: dict[str, Any] | None = None,
    sampler: Sampler | None = None,
    on_progress: Callable[[Evaluation], object] = lambda so_far: None,
) -> Evaluation:
    """For each problem, one greedy completion and `samples` sampled ones at each temperature.

    `sampler` replaces generation. `on_progress` sees the evaluation so far after each temperature.
    """
    temperatures = list(temperature) if isinstance(temperature, Sequence) else [temperature]
    check_settings(samples, temperatures, top_p, max_new_tokens, batch_size)
    sampler = sampler or TransformersSampler(model, tokenizer, max_new_tokens, batch_size, seed, top_p=top_p)
    prompts = problems.prompts(system_prompt, chat=bool(tokenizer.chat_template))
    encoded = encode_prompts(tokenizer, problems, system_prompt, chat_template_kwargs)

    def graded(temperature: float, count: int) -> list[dict[str, Any]]:
        indices = [index for index in range(len(problems)) for _ in range(count)]
        drawn = sampler([encoded[index][0] for index in indices], temperature)
        texts = [encoded[index][1] + sample.text for index, sample in zip(indices, drawn, strict=True)]
        columns = {name: [values[index] for index in indices] for name, values in problems.columns().items()}
        rewards = problems.reward(prompts=[prompts[index] for index in indices], completions=texts, **columns)
        return [
            {
                "problem": index,
                "greedy": not temperature,
                "temperature": temperature,
                "completion": texts[position],
                "gold": columns["answer"][position],
                "kind": columns["kind"][position],
                "options": columns["options"][position],
                **{name: columns[name][position] for name in columns.keys() & {"relative_tolerance"}},
                "correct": rewards[position] == 1,
                "truncated": drawn[position].truncated,
            }
            for position, index in enumerate(indices)
        ]

    result = Evaluation([], [])
    for each in [0.0, *temperatures] if samples else [0.0]:
        rows = graded(float(each), samples if each else 1)
        if each and samples > 1:
            rows = [row | {"vote": vote} for row, vote in zip(rows, votes(rows), strict=True)]
        counted = tally(rows, top_p=top_p if each else 1.0, max_new_tokens=max_new_tokens)
        result = Evaluation([*result.tallies, counted], result.completions + rows)
        on_progress(result)
    return result


def encode_prompts(
    tokenizer: Any,
    problems: ProblemSet,
    system_prompt: str | None,
    chat_template_kwargs: dict[str, Any] | None,
) -> list[tuple[list[int], str]]:
    """Each prompt's tokens, and the mark, such as `<think>`, of any reasoning that it opens."""
    encoded = [
        _encode(tokenizer, prompt, chat_template_kwargs or {})
        for prompt in problems.prompts(system_prompt, chat=bool(tokenizer.chat_template))
    ]
    kept = {
        opening for opening in {each for _, each in encoded} if opening and _can_close(opening, tokenizer)
    }
    return [(ids, opening if opening in kept else "") for ids, opening in encoded]


def check_settings(
    samples: int, temperatures: Sequence[float], top_p: float, max_new_tokens: int, batch_size: int
) -> None:
    if samples < 0:
        raise InputError(f"samples must be 0 or more, not {samples}")
    for each in (temperatures or [0]) if samples else []:
        if not 0 < each < inf:
            raise InputError(f"temperature must be above 0, not {each}; for greedy alone, set samples to 0")
        if temperatures.count(each) > 1:
            raise InputError(f"temperature {each:g} is given twice; keep one")
    if not 0 < top_p <= 1:
        raise InputError(f"top_p must be above 0 and at most 1, not {top_p}")
    for name, value in (("max_new_tokens", max_new_tokens), ("batch_size", batch_size)):
        if value < 1:
            raise InputError(f"{name} must be at least 1, not {value}")


def _encode(tokenizer: Any, prompt: Any, options: dict[str, Any]) -> tuple[list[int], str]:
    plain = isinstance(prompt, str)
    text = (
        prompt
        if plain
        else tokenizer.apply_chat_template(prompt, add_generation_prompt=True, tokenize=False, **options)
    )
    return tokenizer(text, add_special_tokens=plain)["input_ids"], opened_reasoning(text)


def _can_close(opening: str, tokenizer: Any) -> bool:
    """Decoding drops special tokens, all but </think>. A mark that it drops could never be seen to close."""
    special = (token.content for token in tokenizer.added_tokens_decoder.values() if token.special)
    return opening == "<think>" or not any(token in MARKS[opening] for token in special)
