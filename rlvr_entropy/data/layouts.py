"""Recognises a dataset by its columns, and turns each row into a problem."""

import json
import random
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

from rlvr_entropy.data.prompts import Messages, with_instruction, with_options
from rlvr_entropy.errors import InputError
from rlvr_entropy.tables import Row, column_key
from rlvr_verifiers import KINDS, gold_fault, last_box

# The columns that can play each role, best first. A new layout is usually one more name here.
ROLES = {
    "prompt": ("prompt", "problem", "question"),
    "answer": (
        "reward_model.ground_truth",
        "answer",
        "correct_answer",
        "ground_truth",
        "final_answer",
        "gold",
    ),
    "solution": ("solution",),
    "options": ("options", "choices"),
    "kind": ("kind",),
}
# Names that TRL reads as inputs or passes to reward functions itself, and open-r1's model-written answers.
_NOT_KEPT = {"prompts", "completion", "completions", "completion_ids", "trainer_state", "image", "images"}
_NOT_KEPT |= {"messages", "generations", "prompt", "answer", "kind", "options"}


class UnusableRow(ValueError):
    pass


@dataclass(frozen=True)
class Layout:
    roles: dict[str, str]  # role -> column, with dots for nested fields
    wrong_options: tuple[str, ...]  # GPQA's
    kept: tuple[str, ...]

    def problem(self, row: Row, seed: int) -> Row:
        cells = {role: _field(row, column) for role, column in self.roles.items()}
        messages = _messages(cells["prompt"])
        options: list[str] | None
        if self.wrong_options:
            texts = [_text(cells.get("answer")), *(_text(row.get(column)) for column in self.wrong_options)]
            question = unicodedata.normalize("NFC", " ".join(messages[-1]["content"].split()))
            options, gold = _shuffled(texts, f"{seed}:{question}")
        else:
            options, gold = option_list(cells.get("options")), _gold(cells)
        kind = _text(cells.get("kind")).lower() or ("choice" if options else "math")
        if kind not in KINDS:
            raise UnusableRow(f"its kind is not {' or '.join(KINDS)}")
        if fault := gold_fault(gold, kind, options):
            raise UnusableRow(fault)
        if options and (self.wrong_options or not _lists(messages, options)):
            messages[-1]["content"] = with_options(messages[-1]["content"], options)
        problem = {
            "prompt": with_instruction(messages, kind),
            "answer": gold,
            "kind": kind,
            "options": options,
        }
        return problem | {column: _tidy(row.get(column)) for column in self.kept}


def named_roles(columns: Mapping[str, str] | None) -> dict[str, str]:
    """The user's own choice of columns, checked before any data is fetched."""
    if unknown := [role for role in columns or {} if role not in ROLES]:
        raise InputError(f"columns: {unknown[0]!r} is not a role; the roles are {', '.join(ROLES)}")
    return {role: column_key(column) for role, column in (columns or {}).items()}


def find_roles(columns: Sequence[str], named: Mapping[str, str]) -> dict[str, str] | None:
    """The column for each role, or None if these columns hold no question and gold."""
    roles = {}
    for role, usual in ROLES.items():
        choices = [named[role]] if role in named else usual
        if found := [name for name in choices if name in columns or name.split(".")[0] in columns]:
            roles[role] = found[0]
        elif role in named:
            return None
    if "solution" in named and "answer" not in named:
        roles.pop("answer", None)
    return roles if "prompt" in roles and {"answer", "solution"} & roles.keys() else None


def recognise(name: str, columns: Sequence[str], named: Mapping[str, str]) -> Layout:
    roles = find_roles(columns, named)
    if roles is None:
        absent = [column for column in named.values() if column.split(".")[0] not in columns]
        cause = f"has no column {absent[0]!r}" if absent else "has no known pair of question and gold columns"
        raise InputError(
            f"{name} {cause}; its columns are {list(columns)!r:.400}. Name them with "
            "`--columns prompt=NAME answer=NAME`, or `dataset_columns` in a recipe"
        )
    wrong = tuple(sorted(column for column in columns if column.startswith("incorrect_answer")))
    if wrong and "answer" not in named and "correct_answer" in columns:
        roles["answer"] = "correct_answer"
    used = {column for role, column in roles.items() if role != "solution"} | set(wrong) | _NOT_KEPT
    return Layout(roles, wrong, tuple(column for column in columns if column not in used))


def option_list(cell: Any) -> list[str] | None:
    """Options as a list, a mapping from letters, or either as JSON in a CSV cell."""
    if isinstance(cell, str):
        cell = _from_json(cell) if cell.strip() else None
    if isinstance(cell, dict) and "".join(sorted(cell)).upper() == ascii_uppercase[: len(cell)]:
        cell = [cell[letter] for letter in sorted(cell)]
    if cell is not None and not isinstance(cell, list):
        raise UnusableRow("its options are not a list")
    return [_text(option) for option in cell] if cell else None


def _field(row: Row, column: str) -> Any:
    if column in row:
        return row[column]
    value: Any = row
    for name in column.split("."):
        value = _from_json(value) if isinstance(value, str) else value
        value = (
            {column_key(key): item for key, item in value.items()}.get(name)
            if isinstance(value, dict)
            else None
        )
    return value


def _from_json(cell: str) -> Any:
    try:
        return json.loads(cell)
    except ValueError:
        return cell


def _tidy(cell: Any) -> Any:
    return cell.replace("\r\n", "\n").strip() if isinstance(cell, str) else cell


def _text(cell: Any) -> str:
    return "" if cell is None or cell != cell else _tidy(str(cell))  # NaN is pandas' empty cell


def _messages(cell: Any) -> Messages:
    if isinstance(cell, str) and cell.lstrip().startswith("[{"):
        cell = _from_json(cell)
    turns = cell if isinstance(cell, list) else [{"role": "user", "content": cell}]
    if not all(isinstance(turn, dict) and not isinstance(turn.get("content"), list | dict) for turn in turns):
        raise UnusableRow("the prompt is neither text nor a list of text messages")
    messages = [{"role": _text(turn.get("role")), "content": _text(turn.get("content"))} for turn in turns]
    if not any(message["role"] == "user" and message["content"] for message in messages):
        raise UnusableRow("the question is empty")
    return messages


def _lists(messages: Messages, options: Sequence[str]) -> bool:
    text = " ".join(messages[-1]["content"].split())
    return all(
        any(f"{letter}{mark} {' '.join(option.split())}" in text for mark in ").:")
        for letter, option in zip(ascii_uppercase, options, strict=False)
    )


def _gold(cells: Mapping[str, Any]) -> str:
    cell = cells["answer"] if "answer" in cells else cells["solution"]
    if isinstance(cell, dict) and "target" in cell:
        cell = cell["target"]
    if isinstance(cell, list) and len(cell) == 1:
        cell = cell[0]
    if isinstance(cell, list | dict):
        raise UnusableRow("the gold is a list or a record, not one answer")
    text = _text(cell)
    if "####" in (last_line := text.rpartition("\n")[2]):  # higher up, it is a Markdown heading
        text = last_line.rpartition("####")[2].strip()
    elif "answer" not in cells and last_box(text) is None and _is_worked(text):
        raise UnusableRow("its solution has no \\boxed{} answer")
    boxed = last_box(text)
    return text if boxed is None else boxed


def _is_worked(solution: str) -> bool:
    """Some datasets keep a bare answer in that column, and an answer may hold a word or two."""
    words = re.findall(r"(?<![\\\w])[^\W\d_]{2,}", solution)
    return len(words) >= (2 if solution.endswith(".") else 5)


def _shuffled(texts: list[str], seed: str) -> tuple[list[str], str]:
    """The options in an order fixed by the seed, and the letter on which the first, the right one, lands."""
    if not all(texts):
        raise UnusableRow("an option is empty")
    order = random.Random(seed).sample(range(len(texts)), len(texts))
    return [texts[index] for index in order], ascii_uppercase[order.index(0)]
