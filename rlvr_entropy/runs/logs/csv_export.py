"""CSV files: W&B's and TensorBoard's exports, and whatever a spreadsheet made of them."""

import io
import re
from collections import Counter
from pathlib import Path

from rlvr_entropy.errors import InputError
from rlvr_entropy.runs.logs import columns
from rlvr_entropy.runs.logs.columns import Row, Tables
from rlvr_entropy.tables import is_total, read_sheet

_MISSING = {"-", "na", "n/a", "#n/a", "null", "none"}


def read_csv(text: str, path: Path) -> Tables | None:
    sheet = read_sheet(io.StringIO(text, newline=None), path, _header_score)
    if not sheet.recognised:
        return None
    header, body = sheet.header, list(sheet.rows)
    if twice := [name for name, count in Counter(filter(None, header)).items() if count > 1]:
        raise InputError(f"{path} has two columns named {twice[0]!r}; rename or delete one")
    labels = [index for index, name in enumerate(header) if columns.plain(name) in columns.RUN]
    runs = Counter(cells[index] for cells in body for index in labels)
    rows = _rows(header, [cells for cells in body if not _is_footer(cells, runs)])
    if [columns.plain(name) for name in header] == ["wall_time", "step", "value"] and _tag_is_entropy(path):
        return {"": [row | {"entropy": row.get(header[2])} for row in rows]}
    if any(" - " in name and "entropy" in name.lower().rpartition(" - ")[2] for name in header):
        return _split_wide(header, rows)
    return {"": rows}


def _header_score(cells: list[str]) -> int:
    """A step column is the surest sign. A lone cell that only mentions entropy is a title."""
    if sum(map(bool, cells)) == 1:
        return columns.find(cells, columns.ENTROPY) is not None
    return 2 if columns.find(cells, columns.STEP) else any("entropy" in cell.lower() for cell in cells)


def _is_footer(cells: list[str], runs: Counter[str]) -> bool:
    first, *rest = filter(None, cells)
    names_a_run = runs[first] > 1 and "total" not in first.lower()  # a run can be called mean or sum
    return (is_total(first) and not names_a_run) or (not rest and " " in first)


def _tag_is_entropy(path: Path) -> bool:
    """TensorBoard names the series only in the file's name, run-RUN-tag-TAG, with _ for each /."""
    tag = re.sub(r" \(\d+\)$", "", path.stem).rpartition("-tag-")[2]  # a browser numbers a second download
    return tag.lower().removeprefix("train_") in [name.replace("/", "_") for name in columns.ENTROPY]


def _rows(header: list[str], body: list[list[str]]) -> list[Row]:
    # No entropy is in the thousands, so a comma in one settles what commas mean in this file.
    entropies = [index for index, name in enumerate(header) if "entropy" in name.lower()]
    decimal_comma = any("," in cells[i] for cells in body for i in entropies)
    labels = {name for name in header if columns.plain(name) in columns.RUN}
    rows = (
        {
            name: cell if name in labels else _number(cell, decimal_comma)
            for name, cell in zip(header, cells, strict=True)
            if name and not name.endswith(("__MIN", "__MAX"))
            if cell and (name in labels or cell.lower() not in _MISSING)  # a run can be called none
        }
        for cells in body
    )
    return [row for row in rows if row]


def _number(cell: str, decimal_comma: bool) -> float | str:
    """The cell's number, or its text if it holds none."""
    if cell.lower() in ("true", "false"):
        return float(cell.lower() == "true")
    group = "." if decimal_comma else ","
    text = cell.replace("−", "-")
    if re.match(rf"-?[1-9]\d{{0,2}}([{group}\s']\d{{3}})+(?![\d{group}])", text):
        text = re.sub(rf"[{group}\s']", "", text)
    if decimal_comma:
        text = text.replace(",", ".")
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return cell


def _split_wide(header: list[str], rows: list[Row]) -> Tables:
    """W&B's chart export: columns `<run> - <metric>` beside a shared step."""
    parts = {name: name.rpartition(" - ") for name in header}
    tables = {}
    for run in dict.fromkeys(owner for owner, _, _ in parts.values() if owner):
        names = {name: metric for name, (owner, _, metric) in parts.items() if owner in ("", run)}
        own = [row for row in rows if any(name in row for name in names if parts[name][0])]
        if own:
            tables[run] = [
                {metric: row[name] for name, metric in names.items() if name in row} for row in own
            ]
    return tables or {"": rows}
