"""The files that hold evaluations: `eval`'s completions, and counts from anywhere else."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from rlvr_entropy.errors import InputError
from rlvr_entropy.runs.history import parse_rows
from rlvr_entropy.runs.tallies import Tally, tally

_HEAD = 2**16  # characters
_KEYS = ({"problem", "greedy"}, {"run", "right"})
_SAVED_FIGURES = re.compile(
    r'(?s)\{\s*"model":.*"completions": ("(?:[^"\\]|\\u[0-9a-f]{4})+\.jsonl")\s*\}\s*$'
)
_SAMPLING = ("model", "dataset", "top_p", "max_new_tokens", "greedy", "temperature")


def eval_files(path: Path) -> list[Path]:
    """The path itself, the file that its saved `eval --json` names, or those in a folder and its `eval`."""
    if path.is_file() and (named := _SAVED_FIGURES.match(_head(path))):
        completions = Path(json.loads(named[1], strict=False))
        for found in (completions, path.parent / completions, path.with_name(completions.name)):
            if found.is_file() and _is_evaluation(found):
                return [found]
        raise InputError(f"{path} holds only an evaluation's means; give its completions, {completions}")
    files = sorted([*path.glob("*.jsonl"), *path.glob("eval/*.jsonl")]) if path.is_dir() else [path]
    return [file for file in files if file.is_file() and _is_evaluation(file)]


def read_eval_file(path: Path) -> dict[str, list[Tally]]:
    """The tallies of each model or run."""
    found = defaultdict(list)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        rows = parse_rows(file, path)
        first = next(rows, {})
        try:
            for model, each in (_counts if "right" in first else _completions)(chain([first], rows), path):
                found[model].append(each)
        except KeyError as error:
            raise InputError(f"{path} is not a whole evaluation: a row has no {error}") from None
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(f"{path} is not a whole evaluation: {error}") from None
    return found


def _is_evaluation(path: Path) -> bool:
    first_line = _head(path).partition("\n")[0]
    names = set(re.findall(r'"(\w{1,9})" ?:', first_line))
    return first_line.startswith("{") and any(keys <= names for keys in _KEYS)


def _head(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(_HEAD).lstrip()


def _completions(rows: Iterable[dict[str, Any]], path: Path) -> list[tuple[str, Tally]]:
    groups = defaultdict(list)
    for row in rows:
        row.pop("completion", None)
        if not isinstance(row["correct"], bool):
            raise ValueError(f"correct must be true or false, not {row['correct']!r:.40}")
        groups[tuple(map(row.get, _SAMPLING))].append(row)
    found = []
    for (model, dataset, top_p, length, greedy, _), group in groups.items():
        name = re.sub(r"\.(jsonl?|[ct]sv|parquet)$", "", Path(dataset or "evaluation").name)
        counted = tally(group, set=name, top_p=1.0 if greedy else top_p or 1.0, max_new_tokens=length)
        found.append((str(model or path.stem), _checked(vars(counted), path)))
    return found


def _counts(rows: Iterable[dict[str, Any]], path: Path) -> list[tuple[str, Tally]]:
    found = [(str(row["run"]), _checked(row, path)) for row in rows]
    by_name = all(re.fullmatch(r"[^_]+_.+_\d+", run) for run, _ in found)  # SET_SETTING_SEED
    return [
        (run, replace(each, set=each.set or (run.partition("_")[0] if by_name else path.stem)))
        for run, each in found
    ]


def _checked(fields: dict[str, Any], path: Path) -> Tally:
    try:
        return Tally.read(fields)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
