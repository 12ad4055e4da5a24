"""Replace a file so that a kill or a full disk leaves the old one whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    with (
        drafting(path, f".{path.name}.{os.getpid()}.tmp") as draft,
        # Model output can hold lone surrogates, which UTF-8 cannot encode.
        draft.open("w", encoding="utf-8", errors="replace", newline="\n") as file,
    ):
        yield file


@contextmanager
def drafting(path: Path, name: str) -> Iterator[Path]:
    """A file beside `path` to write and close. Once it is on the disk, it takes the place of `path`."""
    draft = path.with_name(name)
    try:
        yield draft
        fsync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def fsync(path: Path) -> None:
    """A file's contents, or a folder's names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
