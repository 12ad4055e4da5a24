"""Generated problems, so that a first run needs no dataset."""

import random
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import product
from typing import Any

_TEST_SHARE = 0.2
_NUMBER = re.compile(r"(?:(?<![\w)])-)?\d+(?:,\d{3})*(?:\.\d+)?")


def _arithmetic() -> Iterator[tuple[object, str, int]]:
    for a, b in product(range(10, 100), repeat=2):
        yield (min(a, b), max(a, b)), f"What is {a} + {b}?", a + b


def _word_problems() -> Iterator[tuple[object, str, int]]:
    things = ["apples", "marbles", "books", "coins", "stamps"]
    for start, change in product(range(12, 60), range(2, 12)):
        thing = things[(start + change) % len(things)]
        for event, end in ((f"add {change} more", start + change), (f"take out {change}", start - change)):
            question = f"A box holds {start} {thing}. We {event}. How many {thing} are in the box now?"
            yield (start, change), question, end


def _small_sums() -> Iterator[tuple[object, str, int]]:
    for a, b in product(range(12), repeat=2):
        yield (min(a, b), max(a, b)), f"What is {a} + {b}?", a + b


# Each yields (family, question, answer). A family, such as a + b and b + a, stays within one split.
TASKS: dict[str, Callable[[], Iterator[tuple[object, str, int]]]] = {
    "arithmetic": _arithmetic,
    "word_problems": _word_problems,
    "small_sums": _small_sums,
}


def generate(name: str, split: str = "train", count: int | None = None) -> list[dict[str, Any]]:
    """The task's problems in a fixed, shuffled order. The splits `train` and `test` share none."""
    rows = list(TASKS[name]())
    shuffler = random.Random(name)
    families = list(dict.fromkeys(family for family, _, _ in rows))
    held_out = set(shuffler.sample(families, round(_TEST_SHARE * len(families))))
    shuffler.shuffle(rows)
    wanted = {"train": False, "test": True}[split]
    return [
        {"prompt": [{"role": "user", "content": question}], "answer": str(answer)}
        for family, question, answer in rows
        if (family in held_out) == wanted
    ][:count]


def last_number_reward(completions: list[Any], answer: list[Any], **_: Any) -> list[float | None]:
    """1 where the last number in a completion is the answer. Small models do not box theirs.

    None where the answer is not a number.
    """
    texts = [text if isinstance(text, str) else text[-1]["content"] for text in completions]
    golds = [str(gold).strip() for gold in answer]
    return [
        float(last_number(text) == last_number(gold)) if _NUMBER.fullmatch(gold) else None
        for text, gold in zip(texts, golds, strict=True)
    ]


def last_number(text: str) -> Decimal | None:
    numbers = _NUMBER.findall(text)
    return Decimal(numbers[-1].replace(",", "")) if numbers else None
