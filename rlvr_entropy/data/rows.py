"""Turns one row into a problem."""

import random
import re
import unicodedata
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

from rlvr_entropy.data.cells import (
    UnusableRow,
    field,
    gold_of,
    nested,
    text_of,
    tidy,
    tolerance_of,
    vector_of,
)
from rlvr_entropy.data.options import (
    Options,
    Pointer,
    letter_of,
    listed_options,
    read_options,
    refuse_several,
    right_letter,
)
from rlvr_entropy.data.prompts import Messages, with_instruction, with_options
from rlvr_entropy.tables import Row, is_total
from rlvr_verifiers import KINDS, gold_fault
from rlvr_verifiers.grading import SPREADSHEET_ERROR

# Rarer letter golds, such as MATH's three in 7,500, keep their set's instruction and are graded as math.
_STRAY_SHARE = 0.005
_PICTURES = ("image", "images", "image_1", "decoded_image", "picture")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Which column holds what. Dots in a name lead into nested fields."""

    prompt: str
    contexts: tuple[str, ...]  # what the question refers to, such as SVAMP's body
    gold: str
    gold_is_solution: bool
    keys: tuple[str, ...]  # columns that may hold the right option's letter
    kind: str  # empty if there is no such column
    options: str
    option_columns: tuple[str, ...]
    wrong_options: tuple[str, ...]  # GPQA's
    pointer: Pointer = Pointer.LABEL
    letter_share: float = 0  # of the file's golds, those that are one capital letter
    kept: tuple[str, ...]

    def problem(self, row: Row, seed: int) -> Row:
        messages = self._messages(row)
        question = messages[-1]["content"]
        kind = text_of(field(row, self.kind)).lower()
        if kind and kind not in KINDS:
            raise UnusableRow(f"its kind is not {' or '.join(KINDS)}")
        options: list[str] | None
        if self.wrong_options:
            texts = [text_of(field(row, column)) for column in (self.gold, *self.wrong_options)]
            stem = unicodedata.normalize("NFC", " ".join(question.split()))
            kind, (options, gold) = kind or "choice", _shuffled(texts, f"{seed}:{stem}")
        else:
            kind, options, gold = self._answer(row, kind, question)
        if fault := gold_fault(gold, kind, options):
            raise UnusableRow(fault)
        if any(map(SPREADSHEET_ERROR.fullmatch, [*question.split("\n\n"), *(options or ())])):
            raise UnusableRow("the question or an option is a spreadsheet's error, such as #REF!")
        if options and (self.wrong_options or not _lists(question, options)):
            messages[-1]["content"] = with_options(question, options)
        problem = {
            "prompt": with_instruction(messages, kind),
            "answer": gold,
            "kind": kind,
            "options": options,
        }
        return problem | {
            column: (tolerance_of if column == "relative_tolerance" else tidy)(row.get(column))
            for column in self.kept
        }

    def given_options(self, row: Row) -> Options | None:
        if not self.option_columns:
            return read_options(field(row, self.options))
        cells = [text_of(row.get(column)) for column in self.option_columns]
        while cells and not cells[-1]:
            cells.pop()
        return read_options(cells)

    def written_gold(self, row: Row, options: Options | None) -> str:
        """Among options, a letter in any of the columns is surer than an answer in words."""
        for column in (self.gold, *self.keys) if options else ():
            if letter_of(text := text_of(field(row, column))) == text:
                return text
        cell = field(row, self.gold)
        if isinstance(cell, list) and text_of(row.get("answer_type")).startswith("list"):  # TheoremQA's
            return vector_of(cell)
        return gold_of(cell, self.gold_is_solution)

    def _answer(self, row: Row, kind: str, question: str) -> tuple[str, list[str] | None, str]:
        """The kind, the options and the gold."""
        given = self.given_options(row)
        if kind == "math":
            return kind, given and given.texts, self.written_gold(row, None)
        if given:
            return "choice", given.texts, right_letter(self.written_gold(row, given), given, self.pointer)
        if listed := listed_options(question):
            gold = self.written_gold(row, listed)
            if gold in listed.labels and not (kind or self.keys) and 0 < self.letter_share < _STRAY_SHARE:
                return "math", None, gold
            if (letter := letter_of(gold)) in listed.labels:
                return "choice", listed.texts if listed.labels[0] in "Aa" else None, str(letter).upper()
            refuse_several(gold, listed)
        gold = self.written_gold(row, None)
        if kind or (self.letter_share == 1 and letter_of(gold)):
            return "choice", None, letter_of(gold) or gold
        return "math", None, gold

    def _messages(self, row: Row) -> Messages:
        if any(row.get(column) and text_of(row[column]).lower() not in ("", "none") for column in _PICTURES):
            raise UnusableRow("it comes with a picture, which a text prompt cannot show")
        cell = field(row, self.prompt)
        if isinstance(cell, str) and re.match(r"\s*\[\s*\{", cell):
            cell = nested(cell)
        turns = cell if isinstance(cell, list) else [{"role": "user", "content": cell}]
        if not all(
            isinstance(turn, dict) and not isinstance(turn.get("content"), list | dict) for turn in turns
        ):
            raise UnusableRow("the prompt is neither text nor a list of text messages")
        messages = [
            {"role": text_of(turn.get("role")).lower(), "content": text_of(turn.get("content"))}
            for turn in turns
        ]
        if not any(message["role"] == "user" and message["content"] for message in messages):
            said = any(message["content"] for message in messages)
            raise UnusableRow(
                "no message with the role user asks anything" if said else "the question is empty"
            )
        question = messages[-1]["content"]
        if is_total(question):
            raise UnusableRow("it is a row of totals")
        if not isinstance(cell, list):  # messages are a finished prompt
            contexts = [_context(field(row, column), column) for column in self.contexts]
            if "body" in self.contexts and not text_of(row.get("body")):
                raise UnusableRow("its body is empty")
            # A context may end in the question already, or be a part of it.
            whole = next((text for text in contexts if text.endswith(question)), question)
            messages[-1]["content"] = "\n\n".join([*(text for text in contexts if text not in whole), whole])
        return messages


def _context(cell: Any, column: str) -> str:
    parts = cell if isinstance(cell, list) else [cell]
    if any(isinstance(part, list | dict) for part in parts):
        raise UnusableRow(f"its {column} is not text; to leave that out, name the role context as empty")
    return "\n".join(map(text_of, parts))


def _lists(question: str, options: list[str]) -> bool:
    listed = listed_options(question)
    return (
        listed is not None
        and len(listed.texts) == len(options)
        and all(
            "".join(shown.split()).startswith("".join(option.split()))
            for shown, option in zip(listed.texts, options, strict=True)
        )
    )


def _shuffled(texts: list[str], seed: str) -> tuple[list[str], str]:
    """The options in an order fixed by the seed, and the letter on which the first, the right one, lands."""
    if not all(texts):
        raise UnusableRow("an option is empty")
    order = random.Random(seed).sample(range(len(texts)), len(texts))
    return [texts[index] for index in order], ascii_uppercase[order.index(0)]
