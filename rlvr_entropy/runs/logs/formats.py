"""The log formats.

Each is a function of a file's text and path. It returns None if the file is not its own, and otherwise each
run's rows by the run's name, or all rows under "", to be split by any columns that name runs.
"""

import io
import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rlvr_entropy.errors import InputError
from rlvr_entropy.runs.history import parse_rows
from rlvr_entropy.runs.logs.columns import Row, Tables, is_evaluation
from rlvr_entropy.runs.logs.csv_export import read_csv

# JSON under a comment or a code fence goes to its reader, which names the line.
_JSON_START = r"\s*(?:(?:#|//|```).*\n\s*){0,9}"
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_VERL_STEP = re.compile(r"(?<![\w/])step:(\d+) - ")
_WRAPPER = re.compile(r"^(np\.\w+\(|tensor\(|')|[\s,)'].*")  # what stands around a printed number
_PRINTED_PAIR = re.compile(r"'([^']{1,200})': ([^,}]*)")
_OPENRLHF_STEP = re.compile(r"Global step (\d{1,15}): $")


def read_trainer_state(text: str, path: Path) -> Tables | None:
    """transformers' trainer_state.json, or a JSON list of rows such as its log_history."""
    if not re.match(_JSON_START + r'(\[\s*\{|\{.*"log_history"|\{\s*\n)', text):
        return None
    try:
        state = json.loads(text)
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a log") from None
    rows = state.get("log_history") if isinstance(state, dict) else state
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise InputError(f"{path} has no log_history list of rows; give TRL's trainer_state.json")
    return {"": [*map(_flat, rows)]}


def read_json_lines(text: str, path: Path) -> Tables | None:
    if not re.match(_JSON_START + r'\{\s*"', text):
        return None
    return {"": [*map(_flat, parse_rows(io.StringIO(text, newline=None), path))]}


def read_verl_console(text: str, path: Path) -> Tables | None:
    rows = []
    for line in text.splitlines():
        line = _COLOUR.sub("", line)
        if start := _VERL_STEP.search(line):
            row: Row = {}
            for pair in line[start.end() :].split(" - "):
                key, _, value = pair.partition(":")
                row |= _figure(key, value)
            rows.append(_verl_row(int(start[1]), row))
    return {"": rows} if rows else None


def read_printed_rows(text: str, path: Path) -> Tables | None:
    """The Python dicts that TRL prints, and that OpenRLHF prints after `Global step N:`."""
    rows: list[Row] = []
    for line in text.splitlines():
        before, brace, rest = _COLOUR.sub("", line).rstrip().partition("{'")
        row: Row = {}
        for key, value in _PRINTED_PAIR.findall(brace + rest) if rest.endswith("}") else []:
            row |= _figure(key, value)
        if step := _OPENRLHF_STEP.search(before):
            rows.append(row | {"step": int(step[1])})
        elif "loss" in row or "entropy" in row:
            rows.append(row)
        elif rows:  # TRL prints no step, and an evaluation follows the step that it belongs to
            rows[-1] |= {key: value for key, value in row.items() if is_evaluation(key)}
    return {"": rows} if rows else None


def _figure(key: str, printed: str) -> Row:
    with suppress(ValueError):
        return {key: float(_WRAPPER.sub("", printed.strip()))}
    return {}


def _flat(row: Row) -> Row:
    """verl's file logger writes {"step": 1, "data": {...}}."""
    is_nested = row.keys() == {"step", "data"} and isinstance(row["data"], dict)
    return _verl_row(row["step"], row["data"]) if is_nested else row


def _verl_row(step: int, figures: Row) -> Row:
    figures.pop("training/global_step", None)  # the same as step, but absent from validation rows
    return figures | {"step": step}


FORMATS: dict[str, Callable[[str, Path], Tables | None]] = {
    "TRL's trainer_state.json": read_trainer_state,
    "JSON lines": read_json_lines,
    "verl's console log": read_verl_console,
    "TRL's or OpenRLHF's console log": read_printed_rows,
    "CSV": read_csv,
}
