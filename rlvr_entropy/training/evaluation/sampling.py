"""Generation for evaluation, behind one callable that other backends can replace."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from transformers import GenerationConfig

from rlvr_entropy.training.fast.drawing import Distribution
from rlvr_entropy.training.fast.eligibility import can_share, why_not_sampled
from rlvr_entropy.training.fast.generating import shared_prefill
from rlvr_entropy.training.fast.sampler import FastSampler, evaluating

Tokens = list[list[int]]

_THOUGHT_END = "</think>"


class Sample(NamedTuple):
    text: str
    truncated: bool

    @classmethod
    def of(cls, tokens: list[int], ends: list[int], tokenizer: Any) -> "Sample":
        """The text before the first of the end tokens."""
        end = next((at for at, token in enumerate(tokens) if token in ends), None)
        # The mark that closes a thought stays, even where it is a special token: grading looks for it.
        mark = tokenizer.get_added_vocab().get(_THOUGHT_END)
        parts: Tokens = [[]]
        for token in tokens[:end]:
            if token == mark:
                parts.append([])
            else:
                parts[-1].append(token)
        texts = (tokenizer.decode(part, skip_special_tokens=True) for part in parts)
        return cls(_THOUGHT_END.join(texts), truncated=end is None)


# (prompts as token ids, temperature) -> one sample for each prompt, in order. Temperature 0 is greedy.
Sampler = Callable[[list[list[int]], float], list[Sample]]


@dataclass(frozen=True)
class TransformersSampler:
    """Samples from softmax(logits / temperature), and leaves the model and torch's RNG as they were."""

    model: Any
    tokenizer: Any
    max_new_tokens: int
    batch_size: int
    seed: int
    on_batch: Callable[[int], object] = lambda finished: None
    top_p: float = 1.0
    autocast: torch.dtype | None = None  # of a model that trains in mixed precision
    experimental_gpu_paths: bool = False

    def __call__(self, prompts: list[list[int]], temperature: float) -> list[Sample]:
        own = self.model.generation_config.eos_token_id
        ends = [self.tokenizer.eos_token_id, *(own if isinstance(own, list) else [own])]
        ends = [token for token in dict.fromkeys(ends) if token is not None]
        # Longest first: little padding, and a batch that cannot fit fails at once.
        order = sorted(range(len(prompts)), key=lambda index: -len(prompts[index]))
        complete = (
            self._generate if why_not_sampled(self.model, self.experimental_gpu_paths) else self._sample
        )
        samples: list[Sample] = []
        with _borrowed(self.model, self.seed):
            for batch in complete([prompts[index] for index in order], temperature, ends):
                samples += [Sample.of(tokens, ends, self.tokenizer) for tokens in batch]
                self.on_batch(len(batch))
        return [sample for _, sample in sorted(zip(order, samples, strict=True))]

    def _sample(self, prompts: Tokens, temperature: float, ends: list[int]) -> Iterator[Tokens]:
        sampler = FastSampler(self.model, ends, self.max_new_tokens, self.autocast)
        for batch in sampler.batches(prompts, Distribution(temperature, top_p=self.top_p), self.batch_size):
            yield [completion.tokens for completion in batch]

    def _generate(self, prompts: Tokens, temperature: float, ends: list[int]) -> Iterator[Tokens]:
        pad = next(token for token in (self.tokenizer.pad_token_id, *ends, 0) if token is not None)
        drawing = {"do_sample": True, "temperature": temperature, "top_k": 0, "top_p": self.top_p}
        config = GenerationConfig(
            max_new_tokens=self.max_new_tokens,
            eos_token_id=ends or None,
            pad_token_id=pad,
            use_cache=True,
            **(drawing if temperature else {}),
        )
        for start in range(0, len(prompts), self.batch_size):
            batch = prompts[start : start + self.batch_size]
            width, device = max(map(len, batch)), self.model.device
            ids = [[pad] * (width - len(prompt)) + prompt for prompt in batch]
            mask = [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in batch]
            with shared_prefill(self.model.get_decoder()) if can_share(self.model) else nullcontext():
                output = self.model.generate(
                    input_ids=torch.tensor(ids, device=device),  # (batch, width), padded on the left
                    attention_mask=torch.tensor(mask, device=device),
                    generation_config=config,
                )
            yield output[:, width:].tolist()


@contextmanager
def _borrowed(model: Any, seed: int) -> Iterator[None]:
    # `generate` fills every unset field from the model's own config, so that one has to step aside.
    configs = [
        (module, vars(module)["generation_config"])
        for module in model.modules()
        if "generation_config" in vars(module)
    ]
    gpus = sorted({weight.device.index for weight in model.parameters() if weight.device.type == "cuda"})
    try:
        for module, _ in configs:
            module.generation_config = GenerationConfig()
        with torch.random.fork_rng(devices=gpus), torch.no_grad(), evaluating(model):
            torch.default_generator.manual_seed(seed)
            for gpu in gpus:
                torch.cuda.default_generators[gpu].manual_seed(seed)
            yield
    finally:
        for module, config in configs:
            module.generation_config = config
