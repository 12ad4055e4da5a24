"""Grades a file of saved completions."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlvr_entropy.data.cells import UnusableRow, text_of, tolerance_of
from rlvr_entropy.data.loading import TASK_KIND
from rlvr_entropy.data.options import read_options
from rlvr_entropy.data.spreadsheets import read_with_golds
from rlvr_entropy.data.tasks import last_number, last_number_reward
from rlvr_entropy.errors import InputError
from rlvr_entropy.tables import Row
from rlvr_verifiers import KINDS, Reason, Verdict, grade_many

_BATCH_ROWS = 1024
_BATCH_CHARACTERS = 2**21
_LABELS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False, "": None}


@dataclass(frozen=True)
class SavedCompletion:
    id: str
    completion: str
    gold: Any
    kind: str
    options: list[str] | None
    label: bool | None  # the file's own column `correct`
    relative_tolerance: float | None = None


class CompletionFile:
    """Every row is checked on opening, and read again for grading, so that none stays in memory."""

    def __init__(self, path: Path, relative_tolerance: float | None = None) -> None:
        self.tolerance = tolerance_of(relative_tolerance)
        self.path, self.table = path, read_with_golds(path, _has_columns)
        if not _has_columns(columns := self.table.columns):
            raise InputError(f"{path} needs the columns completion and gold; it has {columns!r:.400}")
        self.longest_id = max((len(row.id) for row in self), default=0)

    def __iter__(self) -> Iterator[SavedCompletion]:
        gold = "gold" if "gold" in self.table.columns else "answer"
        for number, row in enumerate(self.table.rows(), 1):
            try:
                yield _saved(row, number, gold, self.tolerance)
            except UnusableRow as fault:
                raise InputError(f"{self.path}, row {number}: {fault}") from None

    def graded(self) -> Iterator[tuple[SavedCompletion, Verdict]]:
        for batch in _batches(self):
            yield from zip(batch, grade_completions(batch), strict=True)


class Tally:
    """Rows whose gold cannot be graded are counted, and left out of the accuracy."""

    def __init__(self) -> None:
        self.reasons: Counter[Reason] = Counter()
        self.outcomes: Counter[tuple[bool | None, bool]] = Counter()  # the label, then the verdict

    def add(self, row: SavedCompletion, verdict: Verdict) -> None:
        self.reasons[verdict.reason] += 1
        self.outcomes[row.label, verdict.correct] += verdict.reason is not Reason.BAD_GOLD

    def summary(self) -> dict[str, Any]:
        graded, correct = self.outcomes.total(), self.reasons[Reason.EQUAL]
        summary = {
            "rows": self.reasons.total(),
            "graded": graded,
            "correct": correct,
            "accuracy": correct / graded if graded else None,
            "reasons": dict(self.reasons.most_common()),
        }
        if any(label is not None for label, _ in self.outcomes):
            summary["false_accepts"] = self.outcomes[False, True]
            summary["false_rejects"] = self.outcomes[True, False]
        return summary


def grade_completions(saved: list[SavedCompletion]) -> list[Verdict]:
    verified = [
        (row.completion, row.gold, row.kind, row.options, row.relative_tolerance)
        for row in saved
        if row.kind != TASK_KIND
    ]
    verdicts = iter(grade_many(*zip(*verified, strict=True)) if verified else [])
    return [_task_verdict(row) if row.kind == TASK_KIND else next(verdicts) for row in saved]


def _batches(rows: Iterable[SavedCompletion]) -> Iterator[list[SavedCompletion]]:
    batch, characters = [], 0
    for row in rows:
        batch.append(row)
        characters += len(row.completion)
        if len(batch) == _BATCH_ROWS or characters > _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    yield batch


def _has_columns(columns: list[str]) -> bool:
    return "completion" in columns and ("gold" in columns or "answer" in columns)


def _saved(row: Row, number: int, gold: str, tolerance: float | None) -> SavedCompletion:
    def text(column: str) -> str:
        return text_of(row.get(column))

    if isinstance(row.get("completion"), list | dict):
        raise UnusableRow("the completion must be text")
    given = read_options(row.get("options"))
    options = given.texts if given else None
    kind = text("kind").lower() or ("choice" if options else "math")
    if kind not in (*KINDS, TASK_KIND):
        raise UnusableRow(f"kind is {kind!r:.40}, and must be {', '.join(KINDS)} or {TASK_KIND}")
    if text("correct").lower() not in _LABELS:
        raise UnusableRow(f"correct is {text('correct')!r:.40}, and must be true, false or empty")
    label = _LABELS[text("correct").lower()]
    if tolerance is None:
        tolerance = tolerance_of(row.get("relative_tolerance"))
    name = text("id") or str(number)
    return SavedCompletion(name, text("completion"), row.get(gold), kind, options, label, tolerance)


def _task_verdict(row: SavedCompletion) -> Verdict:
    (reward,) = last_number_reward([row.completion], [row.gold])
    reason = {1.0: Reason.EQUAL, 0.0: Reason.DIFFERENT, None: Reason.BAD_GOLD}[reward]
    number = last_number(row.completion)
    return Verdict(reward == 1, None if number is None else str(number), reason)
