"""From a dataset's name to its usable problems, with a note on every row left out."""

import re
from collections import defaultdict
from collections.abc import Iterable

from rlvr_entropy.data import tasks
from rlvr_entropy.data.cells import UnusableRow, tolerance_of
from rlvr_entropy.data.layouts import is_header, named_roles, recognise
from rlvr_entropy.data.problems import ProblemSet
from rlvr_entropy.data.rows import Layout
from rlvr_entropy.data.sources import open_rows, split_spans
from rlvr_entropy.errors import InputError
from rlvr_entropy.tables import Row

TASK_KIND = "last_number"
_ROWS_NAMED = 20


def load_problems(
    name: str,
    *,
    split: str | None = None,
    config: str | None = None,
    columns: dict[str, str] | None = None,
    seed: int = 0,
    limit: int | None = None,
    relative_tolerance: float | None = None,
) -> ProblemSet:
    """Loads a file, a Hub dataset or a generated task.

    `split` takes `datasets` slices, on files too. `columns` maps roles (prompt, context, answer, solution,
    options, kind) to column names. `seed` orders GPQA's options. `limit` keeps the first so many usable
    problems. `relative_tolerance` lets a number miss its gold by that share, for sets with rounded golds.
    """
    name = str(name)
    if limit is not None and limit < 1:
        raise InputError(f"limit must be at least 1, not {limit}")
    tolerance = tolerance_of(relative_tolerance)
    if name in tasks.TASKS:
        if config or columns or tolerance:
            raise InputError(f"{name} is a generated task, which takes no config, columns or tolerance")
        loaded = ProblemSet(name, _generated(name, split or "train")[:limit], reward=tasks.last_number_reward)
    else:
        named = named_roles(columns)
        table, rows = open_rows(name, split, config, lambda header: is_header(header, named))
        layout, remarks = recognise(name, table, named)
        problems, notes = _usable(layout, rows, seed, limit, "[" in (split or ""))
        if tolerance is not None:
            for problem in problems:
                problem["relative_tolerance"] = tolerance
        loaded = ProblemSet(name, problems, [f"{name}: {note}" for note in remarks + notes])
    if not loaded.problems:
        part = f" in split {split!r}" if split else ""
        raise InputError("\n".join([f"{name} has no usable problem{part}", *loaded.notes]))
    return loaded


def _generated(name: str, split: str) -> list[Row]:
    part = re.fullmatch(r"(train|test)(\[[^\]]*\])?", split)
    if part is None:
        raise InputError(f"{name} has the splits train and test, not {split!r}")
    rows = tasks.generate(name, "train" if part[1] == "train" else "test")
    ((start, stop),) = split_spans(split if part[2] else None, len(rows))
    return [{**row, "kind": TASK_KIND, "options": None} for row in rows[start:stop]]


def _usable(
    layout: Layout, rows: Iterable[tuple[int, Row]], seed: int, limit: int | None, sliced: bool
) -> tuple[list[Row], list[str]]:
    problems: list[Row] = []
    distinct: dict[str, Row] = {}
    unusable: dict[str, list[int]] = defaultdict(list)
    twins: list[int] = []
    for number, row in rows:
        if len(distinct) == limit:
            break
        try:
            problem = layout.problem(row, seed)
        except UnusableRow as fault:
            unusable[str(fault)].append(number)
            continue
        first = distinct.setdefault(repr((problem["prompt"], problem["answer"])), problem)
        # Past a point the repeats are dropped below; sharing one record keeps DAPO's out of memory.
        problems.append(problem if len(problems) < 2 * len(distinct) else first)
        if _right_option_repeats(problem):
            twins.append(number)

    notes = [f"left out {_rows(numbers)}: {fault}" for fault, numbers in unusable.items()]
    if twins:
        notes.append(f"a wrong option has the same text as the right one in {_rows(twins)}")
    if len(problems) > 2 * len(distinct):
        if sliced:
            raise InputError(
                f"the slice's {len(problems):,} rows repeat {len(distinct):,} problems, so other slices "
                "would hold them too. Take the whole split, and evaluate on another dataset"
            )
        # Copies made to fill a trainer's epoch would count as independent problems in every interval.
        notes.append(f"{len(problems):,} rows repeat {len(distinct):,} problems; kept one of each")
        problems = list(distinct.values())
    return problems[:limit], notes


def _right_option_repeats(problem: Row) -> bool:
    options, letter = problem["options"], problem["answer"].strip("().").upper()
    if problem["kind"] != "choice" or not options or len(letter) != 1:
        return False
    return bool(options.count(options[ord(letter) - ord("A")]) > 1)


def _rows(numbers: list[int]) -> str:
    listed = ", ".join(map(str, numbers[:_ROWS_NAMED])) + (", ..." if len(numbers) > _ROWS_NAMED else "")
    return f"{len(numbers):,} row{'s' * (len(numbers) > 1)} ({listed}; the first is 1)"
