"""Reads CSV, JSON, JSON Lines and Parquet a row at a time, whatever the columns mean."""

from rlvr_entropy.tables.delimited import HeaderScore, Sheet, is_total, read_sheet
from rlvr_entropy.tables.files import SUFFIXES, Row, Table, arrow_table, column_key, read_table

__all__ = [
    "SUFFIXES",
    "HeaderScore",
    "Row",
    "Sheet",
    "Table",
    "arrow_table",
    "column_key",
    "is_total",
    "read_sheet",
    "read_table",
]
