"""Golds that a spreadsheet has rewritten."""

import re
from pathlib import Path

from rlvr_entropy.errors import InputError
from rlvr_entropy.tables import HeaderScore, Table, read_table

_GOLDS = ("answer", "gold", "final_answer", "ground_truth", "label", "target")
_DECIMAL_POINT = re.compile(r"-?\d+\.(?:\d{1,2}|\d{4,})|-?0\.\d+")
_DECIMAL_COMMA = re.compile(r"-?[\d.]+,(?:\d{1,2}|\d{4,})|-?0,\d+")


def read_with_golds(path: Path, is_header: HeaderScore) -> Table:
    table = read_table(path, is_header)
    if table.separator == ";":
        _refuse_decimal_commas(path, table)
    return table


def _refuse_decimal_commas(path: Path, table: Table) -> None:
    """Spreadsheets that separate with semicolons write 0.75 as 0,75, which would be graded as a list."""
    doubt = None
    for number, row in enumerate(table.rows(), 1):
        for gold in (row[column] for column in _GOLDS if column in row):
            if _DECIMAL_POINT.fullmatch(gold):
                return  # this file writes decimal points
            if doubt is None and _DECIMAL_COMMA.fullmatch(gold):
                doubt = f"{path}, row {number}: {gold!r} may be a list or have a decimal comma"
    if doubt:
        raise InputError(f"{doubt}; write a decimal as 0.75 and a list as 0, 75")
