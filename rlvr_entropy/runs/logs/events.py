"""TensorBoard's event files. Those in one folder are one run and its restarts."""

from pathlib import Path

from rlvr_entropy.errors import InputError
from rlvr_entropy.runs.logs.columns import Row, plain

_EVENT_FILES = "*.tfevents.*"


def event_files(path: Path) -> list[Path]:
    """Oldest first, as their names begin with the time."""
    return sorted(path.glob(_EVENT_FILES)) if path.is_dir() else [path] if path.match(_EVENT_FILES) else []


def read_events(path: Path) -> list[Row]:
    from google.protobuf.message import DecodeError
    from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
    from tensorboard.util.tensor_util import make_ndarray

    rows: list[Row] = []
    try:
        for event in (event for file in event_files(path) for event in EventFileLoader(str(file)).Load()):
            for value in event.summary.value:
                figure = make_ndarray(value.tensor)
                if figure.ndim or figure.dtype.kind not in "fiu":  # text, an image or a histogram
                    continue
                if not rows or rows[-1]["global_step"] != event.step or value.tag in rows[-1]:
                    rows.append({"global_step": event.step})
                if plain(value.tag) != "global_step":
                    rows[-1][value.tag] = float(figure)
    except DecodeError:
        raise InputError(f"{path} is damaged: TensorBoard cannot decode its events") from None
    if not rows:
        raise InputError(f"TensorBoard finds no scalars in {path}: none was logged, or the file is damaged")
    return rows
