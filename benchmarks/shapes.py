"""The workloads of `step.py`. All but the quickstart are made up on the spot, and need no network."""

import math
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

GROUP = 8
_PAD, _END, _START = 0, 1, 2  # each prompt closes with _START
_QWEN_1_5B = {
    "vocab_size": 151_936,
    "hidden_size": 1536,
    "intermediate_size": 8960,
    "num_hidden_layers": 28,
    "num_attention_heads": 12,
    "num_key_value_heads": 2,
}
# The head's share of the weights, and the MLP's of a layer, stay about the same.
_SCALED_DOWN = {
    "vocab_size": 4096,
    "hidden_size": 256,
    "intermediate_size": 1504,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 1,
}


@dataclass(frozen=True)
class Shape:
    model: dict[str, int] | str  # the sizes of a random Qwen2, or a trained model's name
    prompts: int  # in a step
    longest: int  # completion
    shortest: int | None = None  # unset: the model decides, and a random one never stops
    equal_rewards: float = 0.0  # the share of such groups
    micro_batch: int = 16
    checkpointing: bool = True
    prompt_length: int = 100  # on average

    def save_model(self, folder: Path) -> str:
        if isinstance(self.model, str):
            return self.model
        import torch
        from tokenizers import Tokenizer, models, pre_tokenizers
        from transformers import PreTrainedTokenizerFast, Qwen2Config, Qwen2ForCausalLM

        torch.manual_seed(0)
        config = Qwen2Config(**self.model, eos_token_id=_END, tie_word_embeddings=self.shortest is None)
        model = Qwen2ForCausalLM(config).requires_grad_(False)
        if self.shortest is not None:
            _spread_lengths(model, self.shortest, mean_extra=0.4 * self.longest)
        model.save_pretrained(folder)
        words = Tokenizer(
            models.WordLevel({f"<{token}>": token for token in range(config.vocab_size)}, "<0>")
        )
        words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        tokenizer = PreTrainedTokenizerFast(
            tokenizer_object=words, pad_token=f"<{_PAD}>", eos_token=f"<{_END}>"
        )
        tokenizer.save_pretrained(folder / "tokenizer")
        return str(folder)

    def tokenizer(self, model: str) -> str:
        """Beside a Qwen2 model, transformers would take any tokenizer for Qwen2's."""
        return model if isinstance(self.model, str) else f"{model}/tokenizer"

    def problems(self, steps: int) -> list[dict[str, Any]]:
        from rlvr_entropy.data import load_problems

        count, rng = self.prompts * steps, random.Random(0)
        if isinstance(self.model, str):
            prompts = load_problems("arithmetic", limit=count).prompts()
        else:
            lengths = [
                rng.randint(self.prompt_length // 2, 3 * self.prompt_length // 2) for _ in range(count)
            ]
            words = range(_START + 1, self.model["vocab_size"])
            prompts = [" ".join(f"<{w}>" for w in [*rng.choices(words, k=n), _START]) for n in lengths]
        return [
            {"prompt": prompt, "equal": index % 5 < round(5 * self.equal_rewards)}
            for index, prompt in enumerate(prompts)
        ]


SHAPES = {
    "quickstart": Shape("HuggingFaceTB/SmolLM2-135M-Instruct", 4, 12, micro_batch=32, checkpointing=False),
    "large": Shape(_QWEN_1_5B, 32, 512),
    "realistic": Shape(_QWEN_1_5B, 32, 1024, shortest=50, equal_rewards=0.6),
    "realistic-cpu": Shape(_SCALED_DOWN, 10, 128, shortest=6, equal_rewards=0.6, prompt_length=12),
}


def reward(equal: list[bool], **_: Any) -> list[float]:
    return [0.0 if same else float(row % 2) for row, same in enumerate(equal)]


def _spread_lengths(model: Any, shortest: int, mean_extra: float) -> None:
    """Set weights so that, under any sampler, a completion has `shortest` tokens and a geometric number more.

    Each word has a stage, which the head reads from its embedding, and is followed by any word of the next.
    The last stage is followed by itself or, now and then, by the end token.
    """
    import torch

    words, last = torch.arange(model.config.vocab_size), shortest - 1
    stages = (words - _START) % shortest
    model.model.embed_tokens.weight[words, stages] = 1000.0  # which drowns what the layers add
    logits = torch.full((len(words), shortest), -30.0)  # of each word, after each stage
    logits[stages > 0, stages[stages > 0] - 1] = logits[stages == last, last] = 0.0
    logits[[_PAD, _END]] = -30.0
    logits[_END, last] = math.log((stages == last).sum() / mean_extra)
    model.lm_head.weight[:, :shortest] = logits / math.sqrt(model.config.hidden_size)
