"""The prompts' lengths in tokens, and whether the model has room for them and their completions."""

import heapq
import math
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple, Self

from rlvr_entropy.data import ProblemSet
from rlvr_entropy.errors import InputError
from rlvr_entropy.training.job.tokens import count_tokens

_SAMPLE = 256  # prompts spread over the set, and as many of the longest, are all that is tokenised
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
        """An unset `completion` takes the room left."""
        if not (prompts := [problem["prompt"] for problem in problems.problems]):
            return cls(0, 0, 0, completion or 1)
        sizes = [sum(len(turn["content"].encode(errors="replace")) for turn in each) for each in prompts]
        spread = range(0, len(prompts), math.ceil(len(prompts) / _SAMPLE))
        places = sorted({*spread, *heapq.nlargest(_SAMPLE, range(len(sizes)), key=sizes.__getitem__)})
        counted = count_tokens([prompts[place] for place in places], system_prompt, tokenizer, args)
        counts = dict(zip(places, counted, strict=True))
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
