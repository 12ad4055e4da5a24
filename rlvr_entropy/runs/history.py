"""history.jsonl and samples.jsonl: one JSON object a line, each with its step."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from rlvr_entropy.errors import InputError
from rlvr_entropy.runs.atomic import replacing

HISTORY_FILE = "history.jsonl"
REPORT_FILE = "report.html"
SAMPLES_FILE = "samples.jsonl"
SUCCESS_RATES_FILE = "success_rates.jsonl"
VERSION = 1


class History:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)

    def append(self, row: Mapping[str, Any]) -> None:
        line = json.dumps({"version": VERSION} | _plain(row))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            file.write(line + "\n")

    def trim(self, step: int) -> None:
        """Drop the rows after `step` and a line that a kill cut short. Call it before a run (re)starts."""
        if self.path.exists():
            with replacing(self.path) as file:
                file.writelines(
                    json.dumps(row) + "\n" for row in iter_history(self.path) if row["step"] <= step
                )


def read_history(path: Path | str) -> list[dict[str, Any]]:
    """Every whole row; none if the file does not exist yet."""
    return list(iter_history(Path(path)))


def iter_history(path: Path) -> Iterator[dict[str, Any]]:
    if not path.exists():
        return
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for row in parse_rows(file, path):
            if not isinstance(row.get("step"), int | float):
                raise InputError(f"{path} is not a run's history: a row has no step")
            yield row


def parse_rows(lines: Iterable[str], source: Path) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except (ValueError, RecursionError):
            if not line.endswith("\n"):
                return  # the writer was killed, or is still writing
            row = None
        if not isinstance(row, dict):
            raise InputError(f"{source}, line {number}: not a JSON object; repair or delete that line")
        if isinstance(row.get("version"), int) and row["version"] > VERSION:
            raise InputError(f"{source} has format version {row['version']}; upgrade rlvr-entropy to read it")
        yield row


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy and torch values
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
