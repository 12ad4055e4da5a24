"""The prompts' lengths in tokens, and whether the model has room for them and their completions."""

import heapq
import math
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple, Self

from jinja2 import TemplateError

from rlvr_entropy.data import ProblemSet
from rlvr_entropy.data.prompts import render
from rlvr_entropy.errors import InputError

_SAMPLE = 256  # prompts spread over the set, and as many of the longest, are all that is tokenised
_BYTES_A_TOKEN = 3
_UNLIMITED = 32_768  # tokens, where neither the recipe nor the model sets a limit


class Limit(NamedTuple):
    positions: float  # infinite for a model that states none
    source: str


@dataclass(frozen=True)
class Lengths:
    mean_prompt: float
    longest_prompt: int
    longest_at: int  # that problem's place, from 1
    completion: int  # at most

    @classmethod
    def of(
        cls,
        problems: ProblemSet,
        tokenizer: Any,
        system_prompt: str | None,
        args: Any,
        completion: int | None,
        limit: Limit,
    ) -> Self:
        """With no tokenizer, lengths are guessed from bytes. An unset `completion` takes the room left."""
        if not (prompts := [problem["prompt"] for problem in problems.problems]):
            return cls(0, 0, 0, completion or 1)
        sizes = [sum(len(turn["content"].encode(errors="replace")) for turn in each) for each in prompts]
        spread = range(0, len(prompts), math.ceil(len(prompts) / _SAMPLE))
        places = sorted({*spread, *heapq.nlargest(_SAMPLE, range(len(sizes)), key=sizes.__getitem__)})
        chat = bool(tokenizer and tokenizer.chat_template)
        rendered = [render(prompts[place], system_prompt, chat) for place in places]
        counts = dict(zip(places, _count_tokens(rendered, tokenizer, args), strict=True))
        longest, mean = max(counts, key=counts.__getitem__), fmean(counts[place] for place in spread)
        room = int(max(min(limit.positions, _UNLIMITED) - counts[longest], 1))
        return cls(mean, counts[longest], longest + 1, completion or room)


def position_limit(config: Any, args: Any) -> Limit:
    config = config.get_text_config()
    positions = getattr(config, "max_position_embeddings", None) or math.inf
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") in ("yarn", "linear", "dynamic"):  # these stretch the length that was trained
        trained = rope.get("original_max_position_embeddings") or positions
        positions = max(positions, trained * (rope.get("factor") or 1))
    if args.use_vllm and (args.vllm_max_model_length or math.inf) < positions:
        return Limit(args.vllm_max_model_length, "vllm_max_model_length allows")
    return Limit(positions, "the model has")


def check_room(lengths: Lengths, limit: Limit, name: str, field: str) -> None:
    """`field` is the one that limits completions of the set `name`."""
    room, has = limit.positions - lengths.longest_prompt, f"{limit.source} {limit.positions:,.0f} positions"
    longest = (
        f"the longest prompt of {name} (problem {lengths.longest_at:,}) has {lengths.longest_prompt:,} tokens"
    )
    if room < 1:
        raise InputError(f"{has}, but {longest}. Shorten or drop such problems")
    if lengths.completion >= limit.positions:
        raise InputError(
            f"{has} for a prompt and its completion, but {field} is {lengths.completion:,}. Lower it"
        )
    if lengths.completion > room:
        raise InputError(
            f"{has}, but {field} is {lengths.completion:,} and {longest}. "
            f"Lower {field} to {room:,.0f}, or drop the longest problems"
        )


def _count_tokens(prompts: list[Any], tokenizer: Any, args: Any) -> list[int]:
    if tokenizer is None:
        return [math.ceil(len(text.encode(errors="replace")) / _BYTES_A_TOKEN) for text in prompts]
    if not tokenizer.chat_template:
        return [len(ids) for ids in tokenizer(prompts, verbose=False)["input_ids"]]
    options = {"add_generation_prompt": True, "tokenize": False, **(args.chat_template_kwargs or {})}
    try:
        texts = tokenizer.apply_chat_template(prompts, **options)
    except TemplateError as error:
        raise InputError(f"the model's chat template refuses the prompts: {error}") from error
    return [len(ids) for ids in tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]]
