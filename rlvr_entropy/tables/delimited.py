"""CSV and TSV as people and spreadsheets save them: any usual separator, titles, blank rows and totals."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

from rlvr_entropy.errors import InputError
from rlvr_entropy.tables.limits import ROW_CHARACTERS

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 30
_HEAD_CHARACTERS = 1_000_000
_TOTAL = re.compile(
    r"((grand |sub-?)?totals?|sum|mean|average|summe|gesamt|totale|итого|合计|总计)( \([^()]*\))?:?", re.I
)

# How surely a row of cells is the header; 0 or False if it is not.
HeaderScore = Callable[[list[str]], int]


@dataclass(frozen=True)
class Sheet:
    separator: str
    header: list[str]
    recognised: bool  # if not, the header is only the first row
    rows: Iterator[list[str]]  # stripped, and as wide as the header


def read_sheet(file: TextIO, path: Path, score: HeaderScore) -> Sheet:
    """Finds the header near the top of `file`, which is then read as the rows are asked for."""
    csv.field_size_limit(max(csv.field_size_limit(), ROW_CHARACTERS))
    head = file.read(_HEAD_CHARACTERS)
    candidates = []
    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
        for cells in islice(filter(any, map(_stripped, reader)), _TITLE_ROWS):
            fit, width = score(cells), sum(map(bool, cells))
            rank = (fit, width, -reader.line_num) if fit else (0, -reader.line_num, width)
            candidates.append((rank, separator, cells, reader.line_num))
    if not candidates:
        return Sheet(",", [], False, iter(()))
    rank, separator, header, lines = max(candidates, key=lambda found: found[0])
    return Sheet(separator, header, rank[0] > 0, _rows(file, path, separator, header, lines))


def is_total(cell: str) -> bool:
    """Whether this is how a spreadsheet's row of totals begins."""
    return bool(_TOTAL.fullmatch(cell))


def _stripped(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells]


def _rows(file: TextIO, path: Path, separator: str, header: list[str], skipped: int) -> Iterator[list[str]]:
    file.seek(0)
    reader = csv.reader(islice(file, skipped, None), delimiter=separator, skipinitialspace=True, strict=True)
    width, lower = len(header), [name.lower() for name in header]
    try:
        for cells in filter(any, map(_stripped, reader)):
            if any(cells[width:]):
                raise InputError(
                    f"{path}, line {skipped + reader.line_num}: {len(cells)} cells under {width} headers; "
                    f"put quotes around cells that hold {separator!r}"
                )
            cells = cells[:width] + [""] * (width - len(cells))
            if "".join(cells) != "```" and [cell.lower() for cell in cells] != lower:
                yield cells
    except csv.Error as error:
        raise InputError(
            f"{path}, line {skipped + reader.line_num}: not valid CSV ({error}); check its quotes"
        ) from None
