"""A chat model of a million parameters, made on the spot, on which real training steps take milliseconds.

It is for tests and many-seed sweeps. It learns the task `small_sums` from a teacher who is often wrong and
words answers in several ways, which leaves both reward to gain and entropy to lose. It knows its sums by
heart, so it fails the task's test split.

    python -m rlvr_entropy.training.miniature FOLDER
"""

import random
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from rlvr_entropy.data.tasks import generate

TASK = "small_sums"
_TEMPLATE = (
    "{% for m in messages %}{{ m.content }}{{ '<end>' if m.role == 'assistant' else '<reply>' }}{% endfor %}"
)
# How often the teacher is right after each opening, commonest first.
_OPENINGS = {
    "It is": 0.4,
    "The sum is": 0.9,
    "I think it is": 0.2,
    "That is": 0.7,
    "We get": 0.8,
    "So we get": 0.3,
}
_CLOSINGS = [".", "", "!", " in all.", ", I think."]
_SLIPS = [-4, -3, -2, -1, 1, 2, 3, 4]


def build_miniature(folder: Path, steps: int = 700) -> Path:
    rng, problems = random.Random(0), generate(TASK)

    def lesson(progress: float) -> tuple[str, str]:
        problem = rng.choice(problems)
        opening, answer = _zipf(rng, list(_OPENINGS)), int(problem["answer"])
        # The sums come first: from a sloppy teacher alone they take many times as long to learn.
        if progress > 0.6 and rng.random() > _OPENINGS[opening]:
            answer = abs(answer + rng.choice(_SLIPS))
        return problem["prompt"][0]["content"], f"{opening} {answer}{_zipf(rng, _CLOSINGS)}"

    return pretrain(folder, lesson, steps)


def pretrain(folder: Path, lesson: Callable[[float], tuple[str, str]], steps: int) -> Path:
    """`lesson` gives a question and its reply, for the share of the steps that is done."""

    def texts(progress: float, count: int) -> list[str]:
        return ["{}<reply>{}<end>".format(*lesson(progress)) for _ in range(count)]

    tokenizer = _tokenizer(texts(1.0, 3000))
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=128,
        intermediate_size=448,
        num_hidden_layers=4,
        num_attention_heads=4,
        max_position_embeddings=8192,
        initializer_range=0.05,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = LlamaForCausalLM(config)
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.95), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 1e-3, total_steps=steps, pct_start=0.1, cycle_momentum=False
    )
    for step in range(steps):
        ids = tokenizer(texts(step / steps, 32), padding=True, return_tensors="pt")["input_ids"]
        in_reply = (ids == tokenizer.convert_tokens_to_ids("<reply>")).cumsum(1).roll(1, 1).bool()
        model(ids, labels=ids.masked_fill(~in_reply | (ids == tokenizer.pad_token_id), -100)).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def _zipf(rng: random.Random, phrases: list[str]) -> str:
    return rng.choices(phrases, [rank**-1.5 for rank in range(1, len(phrases) + 1)])[0]


def _tokenizer(texts: list[str]) -> Any:
    """Byte-level, so that it reads any text, with a token for each of the task's words and numbers."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<pad>", "<end>", "<reply>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<end>", pad_token="<pad>", chat_template=_TEMPLATE
    )


if __name__ == "__main__":
    build_miniature(Path(sys.argv[1]))
