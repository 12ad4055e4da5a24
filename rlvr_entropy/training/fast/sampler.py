"""Sampling completions through a model's own layers, with no work on padding, copies or finished rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rlvr_entropy.training.adapter.attention import replaceable_attention
from rlvr_entropy.training.fast.cuda_graph import CudaGraphStep
from rlvr_entropy.training.fast.drawing import Distribution
from rlvr_entropy.training.fast.generating import weights_cast_once
from rlvr_entropy.training.fast.kv_cache import KVCache
from rlvr_entropy.training.fast.memory import free_bytes

Step = Callable[[], None]

_KEPT_SHARE = 0.75  # a step is recorded again, without finished rows, once only this share is unfinished
_GROWTH = 64  # columns, by which the cache grows when it is full
_MEMORY_SHARE = 0.7  # of a GPU's free memory, which a batch may fill
_BYTES_PER_LOGIT = 48  # in all its copies, while a token is drawn with top-p
_REPLAYS = 16  # of a recorded step, between looks at which rows have finished


class Completion(NamedTuple):
    tokens: list[int]  # with the end token, if one came
    logps: list[float]
    entropies: list[float]


@dataclass(frozen=True)
class FastSampler:
    """Takes its random numbers from torch's CPU generator, a fixed count for each prompt."""

    model: Any
    ends: Sequence[int]
    max_new_tokens: int
    autocast: torch.dtype | None = None
    # Makes a step of fixed shapes cheap to repeat. Unset: CUDA graphs on a GPU, and elsewhere no recording,
    # so that shapes can change at each token, and rows that are equal so far are computed once.
    record: Callable[[Step], Step] | None = None

    def batches(
        self, prompts: list[list[int]], distribution: Distribution, batch_size: int | None = None
    ) -> Iterator[list[Completion]]:
        """The completions of up to `batch_size` prompts at a time. The model is borrowed until the last."""
        with (
            torch.no_grad(),
            evaluating(self.model),
            replaceable_attention(self.model.get_decoder()),
            weights_cast_once(self.model, self.autocast),
            torch.autocast(self.model.device.type, self.autocast, bool(self.autocast), cache_enabled=False),
        ):
            size = max(min(batch_size or len(prompts), self._rows_that_fit(prompts)), 1)
            for start in range(0, len(prompts), size):
                yield _Batch(self, prompts[start : start + size], distribution).complete()

    def _rows_that_fit(self, prompts: list[list[int]]) -> int:
        """Even if none of them ends early."""
        config, length = self.model.config, max(map(len, prompts), default=0) + self.max_new_tokens
        head_width = self.model.get_decoder().layers[0].self_attn.head_dim
        cached = 2 * config.num_hidden_layers * config.num_key_value_heads * head_width * length
        row = cached * (self.autocast or self.model.dtype).itemsize + _BYTES_PER_LOGIT * config.vocab_size
        return int(_MEMORY_SHARE * free_bytes(self.model.device) / row)


class _Batch:
    def __init__(self, sampler: FastSampler, prompts: list[list[int]], distribution: Distribution) -> None:
        self.sampler, self.distribution = sampler, distribution
        self.head, self.device = sampler.model.get_output_embeddings(), sampler.model.device
        shape = (len(prompts), sampler.max_new_tokens)
        self.uniforms = torch.rand(shape, dtype=torch.float64).to(self.device)
        self.tokens = torch.zeros(shape, dtype=torch.long, device=self.device)
        self.logps, self.entropies = torch.zeros(2, *shape, device=self.device)
        self.lengths = torch.zeros(len(prompts), dtype=torch.long, device=self.device)
        self.ends = torch.tensor(sampler.ends, dtype=torch.long, device=self.device)
        self.count = torch.zeros(1, dtype=torch.long, device=self.device)  # of tokens drawn for each row

        distinct = {prompt: index for index, prompt in enumerate(dict.fromkeys(map(tuple, prompts)))}
        self.cache = KVCache(sampler.model.get_decoder(), list(distinct), len(prompts), self._growth(0))
        # For each row that is still followed: its place in the results, and its text's slot in the cache.
        self.rows = torch.arange(len(prompts), device=self.device)
        self.slots = torch.tensor([distinct[tuple(prompt)] for prompt in prompts], device=self.device)
        self.unfinished = torch.ones_like(self.rows, dtype=torch.bool)
        self.leaders = self.rows  # for each slot, one of its rows

    def complete(self) -> list[Completion]:
        self._draw(self.cache.prefill())
        record = self.sampler.record or (CudaGraphStep if self.device.type == "cuda" else None)
        cached, step = 0, None  # `cached` counts each completion's tokens in the cache
        while self._growth(cached) and len(live := np.flatnonzero(self.unfinished.cpu())):
            full = cached == self.cache.room
            if step is None or record is None or full or len(live) <= _KEPT_SHARE * len(self.rows):
                self._follow(live, merge=record is None)
                if full:
                    self.cache.grow(len(live), self._growth(cached))
                step = record(self._step) if record else self._step
            for _ in range(min(_REPLAYS if record else 1, self.cache.room - cached)):
                step()
                cached += 1
        return self._completions()

    def _growth(self, cached: int) -> int:
        return min(_GROWTH, self.sampler.max_new_tokens - 1 - cached)  # the last token needs no forward pass

    def _step(self) -> None:
        self._draw(self.cache.extend(self.tokens[self.leaders, self.count - 1]))

    def _draw(self, states: Tensor) -> None:
        at, logits = (self.rows, self.count), self.head(states)
        with torch.autocast(self.device.type, enabled=False):
            drawn = self.distribution.draw(logits, self.slots, self.uniforms[at])
        self.tokens[at], self.logps[at], self.entropies[at] = drawn
        self.lengths.index_add_(0, self.rows, self.unfinished.long())
        self.unfinished &= (self.tokens[at][:, None] != self.ends).all(dim=1)
        self.count += 1

    def _follow(self, live: NDArray, merge: bool) -> None:
        """Go on with these rows alone, each in a slot of its own or, to merge, each distinct text."""
        found = torch.stack([self.rows, self.slots, self.tokens[self.rows, self.count - 1]])
        rows, parents, newest = found.cpu().numpy()[:, live]
        texts = parents << 32 | newest if merge else rows
        _, first, inverse = np.unique(texts, return_index=True, return_inverse=True)
        slots = self.cache.branch(parents[first])
        self.rows, self.slots, self.leaders = (
            torch.from_numpy(indices).to(self.device)
            for indices in (rows, slots[inverse], rows[first][np.argsort(slots)])
        )
        self.unfinished = torch.ones_like(self.rows, dtype=torch.bool)

    def _completions(self) -> list[Completion]:
        if not self.entropies.isfinite().all():
            raise RuntimeError("the model's logits are not finite, so nothing can be sampled from it")
        lengths = self.lengths.tolist()
        tables = (table[:, : max(lengths)].tolist() for table in (self.tokens, self.logps, self.entropies))
        return [
            Completion(*(values[:length] for values in row))
            for length, *row in zip(lengths, *tables, strict=True)
        ]


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Evaluation mode, after which each module gets its own mode back."""
    training = [module for module in model.modules() if module.training]
    model.eval()
    try:
        yield
    finally:
        for module in training:
            module.training = True
