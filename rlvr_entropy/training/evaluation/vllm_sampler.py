"""Generation for `rlvr-entropy eval --vllm`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlvr_entropy.training.adapter.vllm_requests import require_vllm, seeded
from rlvr_entropy.training.evaluation.sampling import Sample
from rlvr_entropy.training.evaluation.saved_models import SavedModel

_ENVIRONMENT = {
    "VLLM_LOGGING_STREAM": "ext://sys.stderr",  # stdout is for the figures
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",  # so that the batches, and with them the samples, repeat
    "VLLM_HOST_IP": "127.0.0.1",
}


@dataclass(frozen=True)
class VllmSampler:
    """Samples from softmax(logits / temperature)."""

    engine: Any
    tokenizer: Any
    max_new_tokens: int
    seed: int

    def __call__(self, prompts: list[list[int]], temperature: float) -> list[Sample]:
        from vllm import SamplingParams

        params = SamplingParams(temperature=temperature, max_tokens=self.max_new_tokens, detokenize=False)
        answers = self.engine.generate(
            [{"prompt_token_ids": prompt} for prompt in prompts],
            seeded(params, np.random.default_rng(abs(self.seed)), len(prompts)),
        )
        samples = []
        for (output,) in (answer.outputs for answer in answers):
            truncated = output.finish_reason == "length"
            tokens = output.token_ids if truncated else output.token_ids[:-1]
            samples.append(Sample(self.tokenizer.decode(tokens, skip_special_tokens=True), truncated))
        return samples


@contextmanager
def vllm_sampler(saved: SavedModel, longest_prompt: int, new_tokens: int, seed: int) -> Iterator[VllmSampler]:
    require_vllm()
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    from vllm import LLM

    # vLLM's LoRA loader refuses an adapter that carries the scaled final norm.
    with saved.merged() as model:
        engine = LLM(model, max_model_len=longest_prompt + new_tokens)
        yield VllmSampler(engine, saved.tokenizer, new_tokens, seed)
