"""Read training logs, ours and other frameworks', into one shape."""

import codecs
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from rlvr_entropy.errors import InputError
from rlvr_entropy.runs.history import HISTORY_FILE, SAMPLES_FILE
from rlvr_entropy.runs.logs.columns import Tables
from rlvr_entropy.runs.logs.events import event_files, read_events
from rlvr_entropy.runs.logs.formats import FORMATS
from rlvr_entropy.runs.logs.run_log import RunLog, assemble
from rlvr_entropy.runs.logs.splitting import split_runs

__all__ = ["FORMATS", "RunLog", "logs_under", "read_all", "read_runs"]

MAX_BYTES = 512 * 2**20
_TRAINER_STATE = "trainer_state.json"


def read_runs(
    path: Path | str, entropy_column: str | None = None, *, allow_unread: bool = False
) -> list[RunLog]:
    """The runs in a log file, a run's folder or a folder of such folders.

    `allow_unread` lets through a run that logged its entropy as null at every step.
    """
    return read_all([Path(path)], entropy_column, allow_unread=allow_unread)


def read_all(
    paths: Iterable[Path], entropy_column: str | None, *, allow_unread: bool = False
) -> list[RunLog]:
    """Each run once, however many of `paths` lead to it."""
    files = {file.resolve(): file for path in paths for file in _log_files(Path(path))}
    return [run for file in files.values() for run in _read_file(file, entropy_column, allow_unread)]


def _read_file(path: Path, entropy_column: str | None, allow_unread: bool) -> list[RunLog]:
    if (sum(file.stat().st_size for file in event_files(path)) or path.stat().st_size) > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB; keep only its lines of metrics")
    tables = {"": read_events(path)} if event_files(path) else _read_text(path)
    if "" in tables:
        tables = split_runs(tables[""])
    runs = []
    for name, rows in tables.items():
        try:
            runs.append(assemble(name or _name(path), path, rows, entropy_column, allow_unread))
        except InputError as error:
            raise InputError(f"{path}, run {name}: {error}" if name else f"{path}: {error}") from None
    if path.name == HISTORY_FILE and path.with_name(SAMPLES_FILE).is_file():
        return [replace(run, samples=path.with_name(SAMPLES_FILE)) for run in runs]
    return runs


def _read_text(path: Path) -> Tables:
    content = path.read_bytes()
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8 (from a spreadsheet, as CSV UTF-8)")
    text = content.decode("utf-8-sig", errors="replace")
    if "\0" in text[:1000]:
        raise InputError(
            f"{path} is a binary file, not UTF-8 text or TensorBoard's events.out.tfevents.*; "
            "unpack it, or export its figures as CSV"
        )
    if not text.strip():
        raise InputError(f"{path} is empty: no step has been logged")
    for read in FORMATS.values():
        if (tables := read(text, path)) is not None:
            return tables
    raise InputError(f"{path} has no entropy column in a format that we read ({', '.join(FORMATS)})")


def _log_files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist; give a run's folder or a log file")
    if not path.is_dir():
        return [path]
    if found := logs_under(path):
        return found
    raise InputError(
        f"{path} holds no {HISTORY_FILE}, {_TRAINER_STATE} or TensorBoard events; name the log file itself"
    )


def logs_under(folder: Path, depth: int = 3) -> list[Path]:
    """A folder's own log, or else those of the folders in it."""
    if not folder.is_dir():
        return []
    if own := _log_in(folder):
        return [own]
    inner = sorted(folder.glob("[!.]*")) if depth else []
    return [log for each in inner for log in logs_under(each, depth - 1)]


def _log_in(folder: Path) -> Path | None:
    saved = folder.glob(f"checkpoint-[0-9]*/{_TRAINER_STATE}")
    newest_first = sorted(saved, key=lambda file: (len(file.parent.name), file.parent.name), reverse=True)
    candidates = [folder / HISTORY_FILE, folder / _TRAINER_STATE, *newest_first]
    return next((file for file in candidates if file.is_file()), folder if event_files(folder) else None)


def _name(path: Path) -> str:
    if path.is_dir():
        return path.resolve().name
    if path.name not in (HISTORY_FILE, _TRAINER_STATE) and not event_files(path):
        return path.stem
    folder = path.resolve().parent
    return (folder.parent if folder.name.startswith("checkpoint-") else folder).name
