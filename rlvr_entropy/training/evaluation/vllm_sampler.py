"""Generation for `rlvr-entropy eval --vllm`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from peft import get_peft_model_state_dict
from safetensors.torch import save_file
from trl.generation.vllm_generation import round_lora_rank, validate_lora_for_vllm_sync

from rlvr_entropy.training.adapter.loading import processor_files
from rlvr_entropy.training.adapter.vllm_requests import require_vllm, seeded
from rlvr_entropy.training.evaluation.sampling import Sample
from rlvr_entropy.training.evaluation.saved_models import SavedModel

_ENVIRONMENT = {
    "VLLM_LOGGING_STREAM": "ext://sys.stderr",  # stdout is for the figures
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",  # so that the batches, and with them the samples, repeat
    "VLLM_HOST_IP": "127.0.0.1",
}
_UNKNOWN_TO_VLLM = ("rank_pattern", "alpha_pattern", "lora_bias", "trainable_token_indices")


@dataclass(frozen=True)
class VllmSampler:
    """Samples from softmax(logits / temperature)."""

    engine: Any
    adapter: Any  # vLLM's LoRARequest, or None
    saved: SavedModel
    max_new_tokens: int
    seed: int
    top_p: float = 1.0

    def __call__(self, prompts: list[list[int]], temperature: float) -> list[Sample]:
        from vllm import SamplingParams

        ends = self.saved.stop_tokens
        params = SamplingParams(
            temperature=temperature,
            top_p=self.top_p,
            max_tokens=self.max_new_tokens,
            stop_token_ids=ends,
            detokenize=False,
        )
        answers = self.engine.generate(
            [{"prompt_token_ids": prompt} for prompt in prompts],
            seeded(params, np.random.default_rng(abs(self.seed)), len(prompts)),
            lora_request=self.adapter,
        )
        return [Sample.of(answer.outputs[0].token_ids, ends, self.saved.tokenizer) for answer in answers]


@contextmanager
def vllm_sampler(
    saved: SavedModel, longest_prompt: int, new_tokens: int, seed: int, top_p: float = 1.0
) -> Iterator[VllmSampler]:
    require_vllm()
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    from vllm import LLM
    from vllm.lora.request import LoRARequest

    with TemporaryDirectory(prefix="rlvr-vllm-") as folder:
        options, adapter = export_for_vllm(saved, Path(folder))
        engine = LLM(max_model_len=longest_prompt + new_tokens, **options)
        request = LoRARequest("policy", 1, str(adapter)) if adapter else None
        yield VllmSampler(engine, request, saved, new_tokens, seed, top_p)


def export_for_vllm(saved: SavedModel, folder: Path) -> tuple[dict[str, Any], Path | None]:
    """The engine's options and the adapter that it is to apply, with their files in `folder`.

    Merged into 16-bit weights, most of a small update would be rounded away. So vLLM gets the low-rank part
    as an adapter, and a base with the modules that were saved whole, such as the scaled final norm.
    """
    if saved.base is None:
        return {"model": saved.name}, None
    model, base, adapter = saved.load_as("auto"), folder / "base", folder / "adapter"
    config = model.active_peft_config
    config.modules_to_save = None
    if rank := _servable_rank(model):
        weights = get_peft_model_state_dict(model, save_embedding_layers=False)
        config.save_pretrained(adapter)
        low_rank = {name: weight for name, weight in weights.items() if ".lora_" in name}
        save_file(low_rank, adapter / "adapter_model.safetensors")
        for weight in low_rank.values():
            weight.zero_()  # so that merging leaves them out
        options: dict[str, Any] = {"enable_lora": True, "max_lora_rank": rank}
    else:
        model, options = model.float(), {"dtype": "float32"}
    model = model.merge_and_unload()
    model.save_pretrained(base)
    saved.tokenizer.save_pretrained(base)
    for name, content in processor_files(model, saved.revision).items():
        (base / name).write_bytes(content)
    return {"model": str(base), **options}, adapter if rank else None


def _servable_rank(model: Any) -> int | None:
    """None for an adapter that vLLM cannot apply, such as DoRA or one on a mixture's experts."""
    try:
        config = validate_lora_for_vllm_sync(model)
        return None if any(getattr(config, name) for name in _UNKNOWN_TO_VLLM) else round_lora_rank(config.r)
    except ValueError:
        return None
