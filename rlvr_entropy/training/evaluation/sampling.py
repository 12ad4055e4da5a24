"""Generation for evaluation, behind one callable that other backends can replace."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from transformers import GenerationConfig

from rlvr_entropy.training.fast.sharing import can_share, shared_prefill


class Sample(NamedTuple):
    text: str
    truncated: bool

    @classmethod
    def of(cls, tokens: list[int], ends: list[int], tokenizer: Any) -> "Sample":
        """The text before the first of the end tokens."""
        end = next((at for at, token in enumerate(tokens) if token in ends), None)
        return cls(tokenizer.decode(tokens[:end], skip_special_tokens=True), truncated=end is None)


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

    def __call__(self, prompts: list[list[int]], temperature: float) -> list[Sample]:
        own = self.model.generation_config.eos_token_id
        ends = [self.tokenizer.eos_token_id, *(own if isinstance(own, list) else [own])]
        ends = [token for token in dict.fromkeys(ends) if token is not None]
        pad = next(token for token in (self.tokenizer.pad_token_id, *ends, 0) if token is not None)
        config = GenerationConfig(
            max_new_tokens=self.max_new_tokens,
            eos_token_id=ends or None,
            pad_token_id=pad,
            use_cache=True,
            **({"do_sample": True, "temperature": temperature, "top_k": 0} if temperature else {}),
        )
        # Longest first: little padding, and a batch that cannot fit fails at once.
        order = sorted(range(len(prompts)), key=lambda index: -len(prompts[index]))
        samples: dict[int, Sample] = {}
        sharing = shared_prefill(self.model.get_decoder()) if can_share(self.model) else nullcontext()
        with _borrowed(self.model, self.seed), sharing:
            for start in range(0, len(order), self.batch_size):
                batch = order[start : start + self.batch_size]
                outputs = self._generate([prompts[index] for index in batch], config)
                for index, tokens in zip(batch, outputs, strict=True):
                    samples[index] = Sample.of(tokens, ends, self.tokenizer)
                self.on_batch(len(batch))
        return [samples[index] for index in range(len(prompts))]

    def _generate(self, prompts: list[list[int]], config: Any) -> list[list[int]]:
        width, device = max(map(len, prompts)), self.model.device
        ids = [[config.pad_token_id] * (width - len(prompt)) + prompt for prompt in prompts]
        mask = [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts]
        output = self.model.generate(
            input_ids=torch.tensor(ids, device=device),  # (batch, width), padded on the left
            attention_mask=torch.tensor(mask, device=device),
            generation_config=config,
        )
        return list(output[:, width:].tolist())


@contextmanager
def _borrowed(model: Any, seed: int) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    # `generate` fills every unset field from the model's own config, so that one has to step aside.
    configs = [
        (module, vars(module)["generation_config"])
        for module, _ in modes
        if "generation_config" in vars(module)
    ]
    gpus = sorted({weight.device.index for weight in model.parameters() if weight.device.type == "cuda"})
    try:
        model.eval()
        for module, _ in configs:
            module.generation_config = GenerationConfig()
        with torch.random.fork_rng(devices=gpus), torch.no_grad():
            torch.default_generator.manual_seed(seed)
            for gpu in gpus:
                torch.cuda.default_generators[gpu].manual_seed(seed)
            yield
    finally:
        for module, config in configs:
            module.generation_config = config
        for module, training in modes:
            module.training = training
