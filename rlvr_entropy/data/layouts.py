"""Recognises a dataset by its columns and, where names leave it open, by what they hold."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, takewhile
from string import ascii_lowercase

from rlvr_entropy.data.cells import UnusableRow, field, text_of
from rlvr_entropy.data.options import Options, Pointer
from rlvr_entropy.data.rows import Layout
from rlvr_entropy.errors import InputError
from rlvr_entropy.tables import Table, column_key

# The columns that can play each role, best first. A new layout is usually one more name here.
ROLES = {
    "prompt": ("prompt", "problem", "question", "input"),
    "context": (
        "instruction",
        "context",
        "passage",
        "article",
        "story",
        "paragraph",
        "body",
        "table",
        "input",
    ),
    "answer": (
        "reward_model.ground_truth",
        "answer",
        "correct_answer",
        "ground_truth",
        "final_answer",
        "gold",
    ),
    "solution": ("solution",),
    "options": ("options", "choices", "answer_options", "answer_choices", "endings"),
    "kind": ("kind",),
}
# These may hold the right option's letter beside an answer in words, or the gold if no other column does.
_KEYS = ("choice_answer", "answerkey", "answer_key", "correct_option", "label", "target", "correct")
_SURVEYED_ROWS = 10_000
_OPTION_PREFIXES = ("option_", "option", "choice_", "choice", "op", "")
# Names that TRL reads as inputs or passes to reward functions itself, and open-r1's model-written answers.
_NOT_KEPT = {"prompts", "completion", "completions", "completion_ids", "trainer_state", "image", "images"}
_NOT_KEPT |= {"messages", "generations", "prompt", "answer", "kind", "options"}


def named_roles(columns: Mapping[str, str] | None) -> dict[str, str]:
    """The user's own choice of columns, checked before any data is fetched. An empty name means none."""
    if unknown := [role for role in columns or {} if role not in ROLES]:
        raise InputError(f"columns: {unknown[0]!r} is not a role; the roles are {', '.join(ROLES)}")
    return {role: column_key(str(column or "")) for role, column in (columns or {}).items()}


def is_header(columns: Sequence[str], named: Mapping[str, str]) -> bool:
    found = _candidates(columns, named)
    complete = all(found[role] for role in named if named[role])
    return complete and bool(found["prompt"] and _gold_columns(found))


def recognise(name: str, table: Table, named: Mapping[str, str]) -> tuple[Layout, list[str]]:
    """The layout, and a note on each choice that the user might not expect."""
    columns = table.columns
    if not is_header(columns, named):
        absent = [column for column in named.values() if column and column.split(".")[0] not in columns]
        cause = f"has no column {absent[0]!r}" if absent else "has no known pair of question and gold columns"
        raise InputError(
            f"{name} {cause}; its columns are {columns!r:.400}. Every problem needs both, "
            "whatever the reward. Name them with `dataset_columns: {prompt: NAME, answer: NAME}` in a "
            "recipe, or `--columns prompt=NAME answer=NAME` for eval"
        )
    found = _candidates(columns, named)
    roles = {role: next(iter(found[role]), "") for role in ("prompt", "options", "kind")}
    wrong = tuple(sorted(column for column in columns if column.startswith("incorrect_answer")))
    if wrong and "answer" not in named and "correct_answer" in columns:
        found["answer"] = ["correct_answer"]
    golds = _gold_columns(found)
    gold = next((column for column in golds if _is_filled(table, column)), golds[0])
    used = {*roles.values(), *wrong, *_NOT_KEPT, *({gold} - {*found["solution"]})}
    layout = Layout(
        prompt=roles["prompt"],
        options=roles["options"],
        kind=roles["kind"],
        gold=gold,
        gold_is_solution=gold in found["solution"] and gold not in found["answer"],
        keys=tuple(found["key"]),
        contexts=tuple(
            column for column in found["context"] if column not in used and _is_filled(table, column)
        ),
        option_columns=() if roles["options"] or "options" in named else _option_columns(columns),
        wrong_options=wrong,
        kept=tuple(column for column in columns if column not in used),
    )
    notes = [
        f"column {column!r} is put before each question; to leave it out, name the role context as empty"
        for column in layout.contexts
        if column in ("instruction", "context", "input") and "context" not in named
    ]
    if gold != golds[0] and not layout.options:
        notes.append(f"column {golds[0]!r} is empty, so the golds are taken from {gold!r}")
    return _with_pointer(name, layout, table, notes), notes


def _candidates(columns: Sequence[str], named: Mapping[str, str]) -> dict[str, list[str]]:
    usual = {**ROLES, "key": _KEYS}
    if named.get("answer") or named.get("solution"):
        usual |= {"answer": (), "solution": (), "key": ()}
    return {
        role: [
            column
            for column in ([named[role]] if role in named else names)
            if column and (column in columns or column.split(".")[0] in columns)
        ]
        for role, names in usual.items()
    }


def _gold_columns(found: Mapping[str, list[str]]) -> list[str]:
    """Without options, a column `correct` is a verdict on some model's answer."""
    keys = [column for column in found["key"] if column != "correct" or found["options"]]
    return found["answer"] + found["solution"] + keys


def _is_filled(table: Table, column: str) -> bool:
    return any(text_of(field(row, column)) for row in table.rows())


def _option_columns(columns: Sequence[str]) -> tuple[str, ...]:
    """One column for each option: A, B, C, D; MedMCQA's opa, opb; or option_1, option_2 and so on."""
    for prefix in _OPTION_PREFIXES:
        for labels in (ascii_lowercase, "0123456789", "123456789")[: 1 if prefix in ("op", "") else 3]:
            run = tuple(takewhile(columns.__contains__, (prefix + label for label in labels)))
            if len(run) > 1:
                return run
    return ()


def _with_pointer(name: str, layout: Layout, table: Table, notes: list[str]) -> Layout:
    """Settles from the whole file how its golds point at options, since one row seldom shows it."""
    if layout.wrong_options:
        return layout
    fits: Counter[Pointer] = Counter()
    rows = 0
    if layout.options or layout.option_columns:
        for gold, options in _golds(layout, table):
            if gold and options:
                rows += 1
                fits.update(way for way in Pointer if way.position(gold, options) is not None)
    if layout.option_columns in (("a", "b"), ("a", "b", "c")) and not fits[Pointer.LABEL]:
        return replace(layout, option_columns=())  # the numbers in the problem, more likely
    best = [way for way in Pointer if rows < 2 * fits[way] == 2 * max(fits.values())]
    if not best or Pointer.LABEL in best:
        golds = [gold for gold, _ in islice(_golds(layout, table), _SURVEYED_ROWS) if gold]
        letters = sum(bool(re.fullmatch(r"\(?[A-K]\)?", gold)) for gold in golds)
        return replace(layout, letter_share=letters / max(len(golds), 1))
    if len(best) > 1:
        ways = " or ".join(way.value for way in best)
        if Pointer.FROM_0 not in best or layout.options != "choices" or Pointer.TEXT in best:
            raise InputError(f"{name}: the golds may be {ways}; give the right option's letter instead")
        notes.append(f"the golds may be {ways}; they are counted from 0, as in MMLU")
    return replace(layout, pointer=best[0])


def _golds(layout: Layout, table: Table) -> Iterator[tuple[str, Options | None]]:
    for row in table.rows():
        with suppress(UnusableRow):
            options = layout.given_options(row)
            yield layout.written_gold(row, options), options
