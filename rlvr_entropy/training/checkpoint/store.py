"""Telling a complete checkpoint from one that a kill or a full disk cut short."""

import json
import re
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from rlvr_entropy.errors import InputError
from rlvr_entropy.runs.atomic import drafting, fsync

STATE_FILE = "entropy_state.json"
VERSION = 1


def seal(checkpoint: Path, state: dict[str, Any]) -> None:
    """Write our state last, with the size of every other file. Only that makes a checkpoint complete."""
    sizes = {}
    for path in checkpoint.rglob("*"):
        if path.is_file() and not path.name.startswith(STATE_FILE):
            fsync(path)
            sizes[path.relative_to(checkpoint).as_posix()] = path.stat().st_size
    with drafting(checkpoint / STATE_FILE, f"{STATE_FILE}.partial") as draft:
        draft.write_text(json.dumps({"version": VERSION, **state, "files": sizes}, indent=2))
    # The new names must reach the disk before an older checkpoint is deleted. Not every system can do that.
    for folder in (checkpoint, checkpoint.parent):
        with suppress(OSError):
            fsync(folder)


def read_state(checkpoint: Path) -> dict[str, Any] | None:
    """Our state, or None if the checkpoint is not complete."""
    try:
        state = json.loads((checkpoint / STATE_FILE).read_bytes())
        if state["version"] > VERSION:
            raise InputError(f"{checkpoint} was written by a later rlvr-entropy; upgrade to resume it")
        whole = all((checkpoint / name).stat().st_size == size for name, size in state["files"].items())
    except (FileNotFoundError, json.JSONDecodeError):
        return None
    return state if whole else None


def check_can_start(checkpoint: Path, learning_rate: float, processes: int | None) -> dict[str, Any]:
    """Returns its state. `processes` is None where their number is not known yet."""
    if (state := read_state(checkpoint)) is None:
        beside = all_checkpoints(checkpoint if checkpoint.is_dir() else checkpoint.parent).values()
        if others := ", ".join(map(str, filter(read_state, beside))):
            raise InputError(f"{checkpoint} is not a checkpoint, but these are: {others}")
        raise InputError(
            f"{checkpoint} is missing, incomplete or lacks the controller's state ({STATE_FILE}). "
            "Resume from another checkpoint, or give this one as the model of a new run."
        )
    if processes not in (None, state["processes"]):
        raise InputError(f"{checkpoint} was saved by {state['processes']} processes; resume with as many")
    if state["weights_only"]:
        raise InputError(
            f"{checkpoint} was saved with save_only_model, so it has no optimizer state to resume"
        )
    if state["learning_rate"] != learning_rate:  # transformers would go on with the saved one
        raise InputError(
            f"{checkpoint} has learning_rate {state['learning_rate']}, not {learning_rate}. "
            "To change it, give this checkpoint as the model of a new run."
        )
    return state


def all_checkpoints(folder: Path) -> dict[int, Path]:
    """By step, oldest first."""
    found = (path for path in folder.glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name))
    return dict(sorted((int(path.name.partition("-")[2]), path) for path in found))


def newest_complete(folder: Path) -> Path | None:
    return next((path for path in reversed(all_checkpoints(folder).values()) if read_state(path)), None)


def delete_old(folder: Path, step: int, keep: int, spare: str | None) -> None:
    """Up to `step`, leave the newest `keep` complete checkpoints and `spare`. Cut ones count for nothing."""
    found = [path for at, path in all_checkpoints(folder).items() if at <= step]
    kept = [path for path in found if read_state(path)][-keep:]
    for path in found:
        if path not in kept and (spare is None or path != Path(spare)):
            shutil.rmtree(path, ignore_errors=True)


def archive_later(folder: Path, step: int) -> Path | None:
    """A run taken back to `step` must neither overwrite its later checkpoints nor resume from them."""
    later = [path for at, path in all_checkpoints(folder).items() if at > step and read_state(path)]
    return archive(folder, later[::-1]) if later else None


def archive(folder: Path, paths: list[Path]) -> Path:
    """Move `paths` to a new folder within `folder`, and return it."""
    earlier = next(path for n in count(1) if not (path := folder / f"earlier-{n}").exists())
    earlier.mkdir()
    for path in paths:
        path.rename(earlier / path.name)
    return earlier
