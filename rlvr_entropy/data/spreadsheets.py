"""Golds that a spreadsheet has rewritten."""

import re
from pathlib import Path

from rlvr_entropy.errors import InputError
from rlvr_entropy.tables import HeaderScore, Table, read_table

_GOLDS = ("answer", "gold", "final_answer", "ground_truth", "label", "target")
_DECIMAL_POINT = re.compile(r"-?\d+\.(?:\d{1,2}|\d{4,})|-?0\.\d+")
_DECIMAL_COMMA = re.compile(r"-?[\d.]+,(?:\d{1,2}|\d{4,})|-?0,\d+")
_BRACKETED = re.compile(r"\([\d,]*\.\d+\)|\(\d+\)")


def read_with_golds(path: Path, is_header: HeaderScore) -> Table:
    """Refuses a CSV file whose way of writing numbers would be graded as other values."""
    table = read_table(path, is_header)
    if table.separator is None:
        return table
    comma, points = None, False
    for number, row in enumerate(table.rows(), 1):
        for gold in (row[column] for column in _GOLDS if column in row):
            where = f"{path}, row {number}: {gold!r:.40}"
            if _BRACKETED.fullmatch(gold):
                raise InputError(f"{where} may be a negative number; write a minus sign or drop the brackets")
            points = points or bool(_DECIMAL_POINT.fullmatch(gold))
            comma = comma or (where if _DECIMAL_COMMA.fullmatch(gold) else None)
    # Spreadsheets that separate with semicolons write 0.75 as 0,75, which would be graded as a list.
    if comma and not points and table.separator == ";":
        raise InputError(
            f"{comma} may be a list or have a decimal comma; write a decimal as 0.75 and a list as 0, 75"
        )
    return table
