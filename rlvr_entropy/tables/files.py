"""A file's rows as records, by its type."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TextIO

from rlvr_entropy.errors import InputError
from rlvr_entropy.tables.delimited import HeaderScore, is_total, read_sheet
from rlvr_entropy.tables.json_values import json_values

Row = dict[str, Any]
SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet")
_BATCH_ROWS = 256
_FIGURE = re.compile(r"\W{0,3}(?:\d[\d.,'/\s]*+(?:E[-+]\d+)?[%)€]?\w*)?", re.I)  # 1,200 or 12 problems


@dataclass(frozen=True)
class Table:
    columns: list[str]
    length: int
    rows: Callable[[], Iterator[Row]]  # each call reads from the top: DAPO's file has 1.8 million
    separator: str | None = None


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """`Correct Answer` and `correct_answer` are one column, and a valid keyword for a reward function."""
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def read_table(path: Path, is_header: HeaderScore) -> Table:
    """`is_header` tells a CSV file's header from the titles above it. A text file is checked to its end."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: cannot read this type of file; save it as one of {', '.join(SUFFIXES)}")
    if suffix == ".parquet":
        return _parquet(path)
    if suffix not in (".csv", ".tsv"):
        return _surveyed(path, partial(_json_rows, path))

    def score(cells: list[str]) -> int:
        return is_header([column_key(cell[:200]) for cell in cells])

    with _opened(path) as file:
        separator = read_sheet(file, path, score).separator
    return _surveyed(path, partial(_csv_rows, path, score), separator)


def arrow_table(name: str, columns: list[str], length: int, batches: Callable[[], Iterable[Any]]) -> Table:
    keys = _keys(name, columns)

    def rows() -> Iterator[Row]:
        for batch in batches():
            yield from batch.rename_columns(keys).to_pylist()

    return Table(keys, length, rows)


def _keys(where: str, names: Iterable[str]) -> list[str]:
    keys = [column_key(name) for name in names]
    if len(set(keys)) < len(keys) and (twice := [k for k, count in Counter(keys).items() if k and count > 1]):
        raise InputError(f"{where}: two columns are named {twice[0]!r}; rename or remove one")
    return keys


def _surveyed(path: Path, rows: Callable[[], Iterator[Row]], separator: str | None = None) -> Table:
    columns: Row = {}
    length = 0
    for row in rows():
        columns |= dict.fromkeys(row)
        length += 1
    if not length:
        raise InputError(f"{path}: holds no rows")
    return Table(list(columns), length, rows, separator)


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save the file as UTF-8") from None


def _json_rows(path: Path) -> Iterator[Row]:
    with _opened(path) as file:
        for number, value in enumerate(json_values(file, path), 1):
            where = f"{path}, row {number}"
            if not isinstance(value, dict):
                raise InputError(f"{where}: expected a JSON object, found {value!r:.40}")
            if value:
                yield dict(zip(_keys(where, value), value.values(), strict=True))


def _csv_rows(path: Path, score: HeaderScore) -> Iterator[Row]:
    with _opened(path) as file:
        sheet = read_sheet(file, path, score)
        keys = _keys(str(path), sheet.header)
        for cells in sheet.rows:
            first, *rest = filter(None, cells)
            if not is_total(first) or not all(map(_FIGURE.fullmatch, rest)):  # a topic can be "mean"
                yield {key: cell for key, cell in zip(keys, cells, strict=True) if key}


def _parquet(path: Path) -> Table:
    import pyarrow
    from pyarrow import parquet

    @contextmanager
    def opened() -> Iterator[Any]:
        try:
            with parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
                yield file
        except pyarrow.ArrowException as error:
            raise InputError(f"{path}: not a readable Parquet file ({error})") from None

    def batches() -> Iterator[Any]:
        with opened() as file:
            yield from file.iter_batches(_BATCH_ROWS, use_threads=False)

    with opened() as file:
        return arrow_table(str(path), file.schema_arrow.names, file.metadata.num_rows, batches)
