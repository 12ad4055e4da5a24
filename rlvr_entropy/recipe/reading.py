"""Read a recipe, apply command-line overrides and check the values' types."""

import dataclasses
import math
import re
import types
import typing
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from rlvr_entropy.errors import InputError
from rlvr_entropy.recipe import recipe_yaml

VERSION_KEY = "recipe_version"
VERSION = 1
RECORD_KEY = "recorded"
MAX_BYTES = 1_000_000


@dataclasses.dataclass(frozen=True)
class Record:
    """What a run depends on beside its fields."""

    run_id: str | None = None  # under which a logger finds the run again
    versions: list[dict[str, str]] = dataclasses.field(default_factory=list)  # one more after each upgrade
    defaults: dict[str, Any] = dataclasses.field(default_factory=dict)  # as they were at its start


def read_recipe(
    name_or_path: str,
    words: list[str],
    known: Collection[str],
    subfolder: str = "",
    mistakes: list[str] | None = None,
) -> tuple[str, dict[str, Any]]:
    """The recipe's name and its fields, with the `--field value` overrides in `words` applied.

    Given `mistakes`, an unknown field is noted there and left out.
    """
    path = find_recipe(name_or_path, subfolder)
    fields = read_fields(path)
    fields.pop(VERSION_KEY, None)
    overrides = parse_overrides(words)
    for source, keys in ((str(path), fields), ("the command line", overrides)):
        for key in keys:
            if key not in known:
                message = f"unknown field {key!r} in {source}{_suggestion(key, known)}"
                if mistakes is None:
                    raise InputError(message)
                mistakes.append(message)
    return path.stem, {key: value for key, value in (fields | overrides).items() if key in known}


def shipped_recipes(subfolder: str = "") -> dict[str, Path]:
    """Each shipped recipe's name and file, sorted by name."""
    return {path.stem: path for path in sorted((shipped_folder("recipes") / subfolder).glob("*.yaml"))}


def shipped_folder(name: str) -> Path:
    """`recipes` or `slurm`: beside the package in a checkout, and inside it in a wheel."""
    package = Path(__file__).resolve().parents[1]
    return package / name if (package / name).is_dir() else package.parent / name


def read_fields(path: Path) -> dict[str, Any]:
    """One recipe file's fields, as they are written."""
    return {key: value for key, value in _read(path).items() if key != RECORD_KEY}


def read_record(path: Path) -> Record:
    """What a run has added to its recipe file. It is empty for any other recipe, and for no file."""
    try:
        return TypeAdapter(Record).validate_python(_read(path).get(RECORD_KEY, {}) if path.is_file() else {})
    except ValidationError:
        raise InputError(
            f"{path}: `{RECORD_KEY}` is not as a run wrote it; restore it or delete it"
        ) from None


def _read(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is not a recipe: it is larger than {MAX_BYTES:,} bytes")
    try:
        fields = recipe_yaml.load(content.decode("utf-8-sig"), str(path))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    if not isinstance(fields, dict):
        raise InputError(f"{path} is not a recipe: it should have one `field: value` on each line")
    if fields.get(VERSION_KEY, VERSION) != VERSION:
        raise InputError(f"{path} has {VERSION_KEY} {fields[VERSION_KEY]}; upgrade rlvr-entropy to read it")
    return {str(key): value for key, value in fields.items()}


def check_types(fields: dict[str, Any], *dataclass_types: type) -> dict[str, Any]:
    """The fields, each coerced to its annotation in the first dataclass that declares it, if any does."""
    annotations: dict[str, Any] = {}
    for cls in reversed(dataclass_types):
        hints = typing.get_type_hints(cls)
        for field in dataclasses.fields(cls):
            annotations[field.name] = hints[field.name]
    return {
        key: _coerce(key, value, annotations[key]) if key in annotations else value
        for key, value in fields.items()
    }


def _coerce(key: str, value: Any, annotation: Any) -> Any:
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    options = typing.get_args(annotation) if is_union else (annotation,)
    kinds = {typing.get_origin(option) or option for option in options}
    adapter: TypeAdapter = TypeAdapter(
        list[annotation],  # a list, because pydantic takes no config for a bare dataclass
        config=ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=not isinstance(value, float)),
    )
    attempts = [value]
    if isinstance(value, bool) and not kinds & {bool, Any, object, typing.Literal}:
        attempts = []  # pydantic would read a flag that lost its value as the number 1
    elif kinds & {list, tuple} and value is not None and not isinstance(value, list):
        attempts.append([value])
    for attempt in attempts:
        try:
            (checked,) = adapter.validate_python([attempt])
        except ValidationError:
            continue
        if not (isinstance(checked, float) and math.isnan(checked)):
            return checked
    expected = " or ".join(dict.fromkeys(_describe(option) for option in options))
    advice = "; put it in quotes" if str in kinds and isinstance(value, float) else ""
    raise InputError(f"{key} must be {expected}, not {value!r:.80}{advice}")


def _describe(annotation: Any) -> str:
    kind, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if kind is typing.Literal:
        return " or ".join(map(repr, arguments))
    if kind in (list, tuple):
        return f"a list (each {_describe(arguments[0])})" if arguments else "a list"
    names = {bool: "true or false", int: "a whole number", float: "a number", str: "text", dict: "a mapping"}
    return "null" if kind is type(None) else names.get(kind, getattr(kind, "__name__", str(annotation)))


def find_recipe(name_or_path: str, subfolder: str = "") -> Path:
    path, shipped = Path(name_or_path).expanduser(), shipped_recipes(subfolder)
    if path.exists() and not path.is_dir():
        return path
    if name_or_path in shipped:
        return shipped[name_or_path]
    if (path / "recipe.yaml").is_file():
        raise InputError(f"{path} is a run's folder; its recipe is {path / 'recipe.yaml'}")
    raise InputError(
        f"{name_or_path!r} is neither a recipe file nor a shipped recipe ({', '.join(shipped)})"
        + _suggestion(path.stem, shipped)
    )


def parse_overrides(words: list[str]) -> dict[str, Any]:
    """Several words after one flag make a list, as on TRL's command line."""
    given: dict[str, list[str]] = {}
    values: list[str] | None = None
    for word in words:
        if flag := re.fullmatch(r"--(\w[\w.-]*)(?:=(.*))?", word, re.DOTALL):
            key = flag[1].replace("-", "_")
            if key in given:
                raise InputError(f"--{key} is given twice; keep one")
            values = given[key] = [] if flag[2] is None else [flag[2]]
        elif values is None:
            raise InputError(f"unexpected {word!r}: write overrides as --field value")
        else:
            values.append(word)
    overrides = {}
    for key, texts in given.items():
        parsed = [recipe_yaml.parse_word(text, f"--{key}") for text in texts] or [True]
        overrides[key] = parsed[0] if len(parsed) == 1 else parsed
    return overrides


def _suggestion(word: str, choices: Collection[str]) -> str:
    if "floor" in word.lower() and "entropy_actuator" in choices:  # the nearest name would remove the floor
        return "; a floor of your own is written `entropy_target: {min: 0.3}`"
    nearest = get_close_matches(word.lower(), list(choices), n=1, cutoff=0.5)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""
