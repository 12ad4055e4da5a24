"""Plants as JSON files."""

import json
from collections import Counter
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from rlvr_entropy.errors import InputError
from rlvr_entropy.runs.atomic import replacing
from rlvr_entropy.simulate.plant import PARAMETERS, USUAL_VOCABULARY, Plant

VERSION = 1
# By name: the model and the task that each was fitted to.
SHIPPED = {
    "llm": ("HuggingFaceTB/SmolLM2-135M-Instruct", "addition"),
    "reasoning": ("HuggingFaceTB/SmolLM2-360M-Instruct", "GSM8K"),
}
MAX_BYTES = 4_000_000
_OPTIONAL = {"learning_rate": (1e-12, 10), "batch_size": (1, 1e9), "fitted_steps": (1, 1e9)}
_KEYS = ("version", "sources", "notes", "vocabulary", *_OPTIONAL, "parameters")


def save_plant(plant: Plant, path: Path) -> None:
    def rounded(name: str) -> Any:
        return np.vectorize(lambda value: float(f"{value:.4g}"))(getattr(plant, name)).tolist()

    head = {"version": VERSION, **{key: getattr(plant, key) for key in _KEYS[1:-1]}}
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}," for key, value in head.items()]
    parameters = ",\n".join(f'    "{name}": {json.dumps(rounded(name))}' for name in PARAMETERS)
    with replacing(path) as file:
        print("{", *lines, '  "parameters": {', parameters, "  }", "}", sep="\n", file=file)


def load_plant(name_or_path: str | Path) -> Plant:
    """A file that `calibrate` wrote, or a shipped plant by its name."""
    path = Path(__file__).with_name(f"{name_or_path}.json") if name_or_path in SHIPPED else Path(name_or_path)
    if not path.is_file():
        raise InputError(
            f"there is no plant file {path}; give one that `calibrate` wrote, or one of: {', '.join(SHIPPED)}"
        )
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is not a plant file: it is larger than {MAX_BYTES:,} bytes")
    try:
        return _plant(json.loads(path.read_bytes(), object_pairs_hook=_without_repeats))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, RecursionError, OverflowError) as error:
        raise InputError(
            f"{path} is not a plant's JSON ({error}); `calibrate` makes one from a log"
        ) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if twice := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise InputError(f"{twice[0]} is set twice; keep one")
    return dict(pairs)


def _plant(stored: Any) -> Plant:
    if not isinstance(stored, dict) or not isinstance(stored.get("parameters"), dict):
        raise InputError("not a plant file: it has no `parameters`; `calibrate` makes one from a log")
    if stored.get("version") != VERSION:
        raise InputError(f"its version is {stored.get('version')!r:.20}, and this program reads {VERSION}")
    for given, known in ((stored, _KEYS), (stored["parameters"], PARAMETERS)):
        for key in given.keys() - set(known):
            hint = "".join(f"; did you mean {near!r}?" for near in get_close_matches(key.lower(), known, n=1))
            raise InputError(f"unknown key {key!r:.40}{hint}")
    values = {name: _numbers(name, v, *PARAMETERS[name]["range"]) for name, v in stored["parameters"].items()}
    if len(lengths := {len(value) for value in values.values() if np.ndim(value)}) > 1:
        raise InputError(f"its lists must be equally long, not {min(lengths)} and {max(lengths)}")
    for key in _OPTIONAL:
        values[key] = None if stored.get(key) is None else _number(key, stored[key], *_OPTIONAL[key])
    return Plant(
        **values,
        vocabulary=int(_number("vocabulary", stored.get("vocabulary", USUAL_VOCABULARY), 2, 1e7)),
        sources=_texts("sources", stored.get("sources", [])),
        notes=_texts("notes", stored.get("notes", [])),
    )


def _numbers(name: str, value: Any, low: float, high: float) -> Any:
    if isinstance(value, list) and value:
        return np.array([_number(name, item, low, high) for item in value])
    return _number(name, value, low, high)


def _number(name: str, value: Any, low: float, high: float) -> float:
    if type(value) not in (int, float) or not low <= value <= high:
        raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value!r:.40}")
    return float(value)


def _texts(name: str, value: Any) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise InputError(f"{name} must be a list of texts, not {value!r:.40}")
    return tuple(value)
