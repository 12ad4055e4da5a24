"""A run's folder: its name, its lock, and the recipe that says which run it holds."""

import hashlib
import json
import re
import secrets
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import distributions
from itertools import islice
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic_core import to_jsonable_python

from rlvr_entropy.errors import InputError
from rlvr_entropy.recipe import recipe_yaml
from rlvr_entropy.recipe.reading import RECORD_KEY, VERSION, VERSION_KEY, Record, read_fields, read_record
from rlvr_entropy.runs.atomic import replacing
from rlvr_entropy.runs.progress import say

RECIPE_FILE = "recipe.yaml"

_LIBRARIES: tuple[str, ...] = (
    "rlvr-entropy",
    "torch",
    "transformers",
    "trl",
    "peft",
    "accelerate",
    "vllm",
    "deepspeed",
)
_LIBRARIES += ("datasets", "math-verify", "sympy", "numpy", "gymnasium", "mujoco")
_WRITTEN_BY_A_RUN = re.compile(
    r"recipe\.yaml|(history|samples|success_rates)\.jsonl|report\.html|README\.md|final|model|completions"
    r"|(checkpoint|tokenizer|chat_template).*|(.*_)?config\.json|trainer_state\.json|.*\.(safetensors|bin|pt)"
)
# Not every *_token: eos_token and pad_token define the run.
_SECRET = re.compile(r"((.*_)?(hub|hf|auth|access|api)_)?token|(.*_)?(api_key|secret|password)", re.I)
_URL_LOGIN = re.compile(r"^(\w+://)[^/@\s]+@")


def default_output_dir(name: str, fields: Mapping[str, Any], may_differ: Collection[str]) -> Path:
    identity = json.dumps(_identity(fields, may_differ), sort_keys=True)
    return Path("runs") / f"{name}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"


@contextmanager
def claim_folder(
    path: Path | str,
    fields: Mapping[str, Any],
    may_differ: Collection[str],
    check: Callable[[], None] = lambda: None,
    defaults: Mapping[str, Any] | None = None,
) -> Iterator[Path]:
    """Hold `path` for the run that `fields` define, new or resumed. `check` can refuse before any write."""
    path = Path(path)
    _check_not_a_file(path)
    path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"another job is writing to {path}; wait for it or set another output_dir") from None
    try:
        _check_same_run(path, fields, may_differ)
        check()
        stored = {VERSION_KEY: VERSION, **fields, RECORD_KEY: _record(path, defaults or {})}
        with replacing(path / RECIPE_FILE) as file:
            file.write(recipe_yaml.dump(_storable(stored)))
        yield path
    finally:
        lock.release()


def check_folder(path: Path, fields: Mapping[str, Any], may_differ: Collection[str]) -> None:
    """Refuse what `claim_folder` would, except a folder in use, and write nothing."""
    _check_not_a_file(path)
    if path.exists():
        _check_same_run(path, fields, may_differ)


def _record(path: Path, defaults: Mapping[str, Any]) -> Record:
    before = read_record(path / RECIPE_FILE)
    now = {name: found.version for name in _LIBRARIES for found in islice(distributions(name=name), 1)}
    last = before.versions[-1] if before.versions else now
    if changes := [f"{name} {was} to {now[name]}" for name, was in last.items() if now.get(name, was) != was]:
        say(f"Libraries have changed since {path} last ran: {', '.join(changes)}. Results may differ.")
    versions = before.versions if now in before.versions[-1:] else [*before.versions, now]
    return Record(before.run_id or secrets.token_hex(8), versions, dict(defaults))


def _check_not_a_file(path: Path) -> None:
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file; set output_dir to a folder")


def _check_same_run(path: Path, fields: Mapping[str, Any], may_differ: Collection[str]) -> None:
    stored = read_fields(path / RECIPE_FILE) if (path / RECIPE_FILE).is_file() else {}
    if VERSION_KEY not in stored:
        if foreign := sorted(file.name for file in path.iterdir() if _WRITTEN_BY_A_RUN.fullmatch(file.name)):
            raise InputError(
                f"{path} holds files that this run would overwrite ({', '.join(foreign[:5])}); "
                "set another output_dir"
            )
        return
    there, here = _identity(stored, may_differ), _identity(fields, may_differ)
    differences = [
        f"{key} is {_show(there, key)} there and {_show(here, key)} here"
        for key in sorted(there | here)
        if (key in there, there.get(key)) != (key in here, here.get(key))
    ]
    if differences:
        raise InputError(f"{path} holds a different run: {'; '.join(differences)}. Set another output_dir")


def _show(fields: dict[str, Any], key: str) -> str:
    return f"{fields[key]!r:.60}" if key in fields else "unset"


def _identity(fields: Mapping[str, Any], may_differ: Collection[str]) -> dict[str, Any]:
    ignored = {*may_differ, "output_dir", VERSION_KEY}
    return {key: value for key, value in _storable(fields).items() if key not in ignored}


def _storable(fields: Mapping[str, Any]) -> dict[str, Any]:
    return _without_secrets(to_jsonable_python(dict(fields)))


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_secrets(item) for key, item in value.items() if not _SECRET.fullmatch(key)}
    if isinstance(value, list):
        return [_without_secrets(item) for item in value]
    return _URL_LOGIN.sub(r"\1", value) if isinstance(value, str) else value
