"""What one cell holds: text, a nested value or a gold."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from rlvr_entropy.errors import InputError
from rlvr_entropy.tables import Row, column_key
from rlvr_verifiers import gold_fault, last_box, same_answer

_LITERAL_CHARACTERS = 100_000
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DATE_OR_FORMULA = re.compile(
    rf"\d\d?-{_MONTH}(?:-\d+)?|{_MONTH}-\d\d|[\d-]{{10}}[ T]00:00:00|=.*(?:[A-Z]\$?\d|\").*"
)


class UnusableRow(InputError):
    pass


def field(row: Row, column: str) -> Any:
    """A column's cell. Dots lead into nested fields."""
    if column in row:
        return row[column]
    value: Any = row
    for name in column.split("."):
        value = nested(value)
        if not isinstance(value, dict):
            return None
        value = {column_key(str(key)): item for key, item in value.items()}.get(name)
    return value


def nested(cell: Any) -> Any:
    """A list or a record that a CSV cell holds as JSON, or as pandas prints it. Any other cell as it is."""
    if not isinstance(cell, str) or not (written := cell.strip()).startswith(("[", "{")):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(written)
    # NumPy prints no commas, and Python would join such strings into one.
    if len(written) < _LITERAL_CHARACTERS and "'" in written and not re.search(r"['\"]\s+['\"]", written):
        faults = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
        with suppress(*faults), warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(written)
    return cell


def tidy(cell: Any) -> Any:
    return cell.replace("\r\n", "\n").strip() if isinstance(cell, str) else cell


def text_of(cell: Any) -> str:
    return "" if cell is None or cell != cell else tidy(str(cell))  # NaN is pandas' empty cell


def tolerance_of(cell: Any) -> float | None:
    with suppress(ValueError):
        if not (written := text_of(cell)) or 0 <= float(written) < 1:
            return float(written) if written else None
    raise UnusableRow("relative_tolerance must be a number from 0 to below 1, such as 0.01 for 1%")


def gold_of(cell: Any, is_solution: bool = False) -> str:
    if isinstance(cell, str) and re.match(r"\s*\[\s*['\"]", cell):
        cell = nested(cell)
    if isinstance(cell, dict) and "target" in cell:
        cell = cell["target"]
    if isinstance(cell, dict):
        raise UnusableRow("the gold is a record, not one answer")
    if isinstance(cell, list):
        return _list_gold(cell, is_solution)
    text = text_of(cell)
    if _DATE_OR_FORMULA.fullmatch(text):
        raise UnusableRow("a spreadsheet made the gold a date or a formula; format its column as text")
    if "####" in (last_line := text.rpartition("\n")[2]):  # higher up, it is a Markdown heading
        text = last_line.rpartition("####")[2].strip()
    elif is_solution and last_box(text) is None and _is_worked(text):
        raise UnusableRow("its solution has no \\boxed{} answer")
    boxed = last_box(text)
    return text if boxed is None else boxed


def vector_of(items: list[Any]) -> str:
    entries = [gold_of(item) for item in items]
    if not entries or any(map(gold_fault, entries)):
        raise UnusableRow("the gold is a list with an empty or unusable entry")
    return f"[{', '.join(entries)}]" if entries[1:] else entries[0]


def _list_gold(items: list[Any], is_solution: bool) -> str:
    """Numbers are a vector, as in TheoremQA. Texts are spellings of one value, as in Minerva Math."""
    if len(items) > 1 and all(isinstance(item, int | float | None) for item in items):
        return vector_of(items)
    if any(isinstance(item, list | dict) for item in items):
        raise UnusableRow("the gold is a list of lists or records, not one answer")
    first, *others = [gold for item in items if (gold := gold_of(item, is_solution))] or [""]
    if not all(same_answer(first, other) for other in others):
        raise UnusableRow(
            "the gold lists different values, which may be parts or alternatives; give one text"
        )
    return first


def _is_worked(solution: str) -> bool:
    """Some datasets keep a bare answer in that column, and an answer may hold a word or two."""
    words = re.findall(r"(?<![\\\w])[^\W\d_]{2,}", solution)
    return len(words) >= (2 if solution.endswith(".") else 5)
