"""The situations in which `outcomes.py` judges a setting: a model, problems, a reward and a way to train."""

import os
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import accumulate, product
from pathlib import Path
from typing import Any

from transformers import AutoModelForCausalLM, AutoTokenizer

from rlvr_entropy.data import ProblemSet, load_problems
from rlvr_entropy.data.tasks import last_number_reward
from rlvr_entropy.training.miniature import build_miniature, pretrain

Fields = dict[str, Any]
_GROUP = 8
_SMALL = {
    "max_steps": 150,
    "learning_rate": 5.5e-5,
    "lr_scheduler_type": "constant",
    "per_device_train_batch_size": 32,
    "num_generations": _GROUP,
    "max_completion_length": 10,
    "bf16": False,
    "activation_checkpointing": False,
}


def _texts(completions: list[Any]) -> list[str]:
    return [text if isinstance(text, str) else text[-1]["content"] for text in completions]


def rare_opening_reward(completions: list[Any], **columns: Any) -> list[float]:
    right = last_number_reward(completions, **columns)
    return [r * text.startswith("So we get") for r, text in zip(right, _texts(completions), strict=True)]


def variety_reward(completions: list[Any], **columns: Any) -> list[float]:
    """A right answer's reward, divided by its copies in the group."""
    keys = [(at // _GROUP, text) for at, text in enumerate(_texts(completions))]
    copies = Counter(keys)
    return [r / copies[key] for r, key in zip(last_number_reward(completions, **columns), keys, strict=True)]


def _sums() -> ProblemSet:
    return load_problems("small_sums")


def _rare_sums() -> ProblemSet:
    return replace(_sums(), reward=rare_opening_reward)


def _sums_and_word_problems() -> ProblemSet:
    sums = _sums()
    words = load_problems("word_problems", limit=len(sums) // 4)
    return replace(sums, problems=sums.problems + words.problems)


def _chains(part: slice) -> ProblemSet:
    terms = list(product(range(1, 20), repeat=4))
    random.Random(0).shuffle(terms)
    template = _sums()
    problems = [
        template.problems[0]
        | {
            "prompt": [{"role": "user", "content": f"What is {' + '.join(map(str, row))}?"}],
            "answer": str(sum(row)),
        }
        for row in terms[part]
    ]
    return replace(template, name="chains", problems=problems)


def _gsm8k(split: str, limit: int | None) -> ProblemSet:
    """From the Hub or, for a machine with no network, from the files GSM8K_TRAIN and GSM8K_TEST."""
    file = os.environ.get(f"GSM8K_{split.upper()}")
    source = {"name": file} if file else {"name": "openai/gsm8k", "config": "main", "split": split}
    return replace(load_problems(**source, limit=limit), reward=last_number_reward)


def _build_sharp(folder: Path) -> None:
    """The miniature with doubled logits, so that it starts near 0.37 nats."""
    source = model_folder("miniature", folder.parent)
    model = AutoModelForCausalLM.from_pretrained(source)
    model.model.norm.weight.data *= 2
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(source).save_pretrained(folder)


def _build_reasoner(folder: Path) -> None:
    """Adds four numbers step by step, and stops its lessons while it still gets most chains wrong."""
    rng = random.Random(0)

    def lesson(progress: float) -> tuple[str, str]:
        terms = [rng.randint(1, 19) for _ in range(4)]
        return f"What is {' + '.join(map(str, terms))}?", ", then ".join(
            map(str, list(accumulate(terms))[1:])
        )

    pretrain(folder, lesson, steps=300)


_BUILDERS = {"miniature": build_miniature, "sharp": _build_sharp, "reasoner": _build_reasoner}


def model_folder(name: str, cache: Path) -> str:
    if name not in _BUILDERS:
        return name
    if not (cache / name / "tokenizer.json").exists():
        _BUILDERS[name](cache / name)
    return str(cache / name)


@dataclass(frozen=True)
class Regime:
    model: str = "miniature"
    fields: Fields = field(default_factory=lambda: _SMALL)
    train: Callable[[], ProblemSet] = _sums
    test: Callable[[], ProblemSet] = _sums  # the miniature knows its sums by heart, and fails all others
    reward: Callable[..., Any] | None = None  # in training; unset: the problems' own
    ppo: bool = False
    marks: tuple[int, ...] = ()  # sampled tokens, after which greedy accuracy is measured on the way


ON_THE_MINIATURE = {
    "sums": Regime(),
    "sparse": Regime(
        "sharp", _SMALL | {"max_steps": 200}, _rare_sums, _rare_sums, marks=(10_000, 15_000, 20_000)
    ),
    "reuse": Regime(fields=_SMALL | {"steps_per_generation": 16, "max_steps": 160}),
    "variety": Regime(reward=variety_reward),
    "mixed": Regime(fields=_SMALL | {"per_device_train_batch_size": 8}, train=_sums_and_word_problems),
    "ppo": Regime(fields=_SMALL | {"num_generations": 1, "max_steps": 170}, ppo=True),
    "chains": Regime(
        "reasoner",
        _SMALL | {"learning_rate": 1e-5},
        lambda: _chains(slice(256, 4256)),
        lambda: _chains(slice(256)),
    ),
}
REGIMES = ON_THE_MINIATURE | {
    "frozen": Regime(fields=_SMALL | {"learning_rate": 0.0, "max_steps": 50}),
    "reuse_4": Regime(fields=_SMALL | {"steps_per_generation": 4, "max_steps": 160}),
    "addition": Regime(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        _SMALL | {"max_steps": 400, "learning_rate": 2e-5, "max_completion_length": 12, "bf16": True},
        lambda: load_problems("arithmetic"),
        lambda: load_problems("arithmetic", split="test", limit=300),
        marks=(18_000, 36_000, 72_000),  # about an eighth, a quarter and half of the run
    ),
    "gsm8k": Regime(
        "HuggingFaceTB/SmolLM2-360M-Instruct",
        _SMALL
        | {"max_steps": 250, "learning_rate": 1e-5, "max_completion_length": 224, "bf16": True}
        | {"per_device_train_batch_size": 16, "gradient_accumulation_steps": 8},
        lambda: _gsm8k("train", None),
        lambda: _gsm8k("test", 512),
    ),
}
