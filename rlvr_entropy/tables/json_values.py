"""The items of one JSON array, or values one after another, without holding the file in memory.

The standard decoder does the parsing: streaming parsers refuse the NaN that Python writes for an empty cell.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from rlvr_entropy.errors import InputError
from rlvr_entropy.tables.limits import ROW_CHARACTERS

_CHUNK = 2**20
_LONGEST_LITERAL = len("-Infinity")
_NOT_SPACE = re.compile(r"\S")
_DECODER = json.JSONDecoder()


def json_values(file: TextIO, path: Path) -> Iterator[Any]:
    window = _Window(file, path)
    while window.peek():
        if not window.take("["):
            yield window.value()
        elif not window.take("]"):
            yield window.value()
            while window.take(","):
                yield window.value()
            if not window.take("]"):
                raise window.error("not valid JSON (Expecting ',' or ']')")


class _Window:
    """The part of a file that is being decoded."""

    def __init__(self, file: TextIO, path: Path) -> None:
        self.file, self.path = file, path
        self.text, self.position, self.lines_before = "", 0, 0

    def peek(self) -> str:
        """Moves to the next character that is not a space. Empty at the end of the file."""
        while not (found := _NOT_SPACE.search(self.text, self.position)):
            self.position = len(self.text)
            if not self._advance():
                return ""
        self.position = found.start()
        return found[0]

    def take(self, mark: str) -> bool:
        found = self.peek() == mark
        self.position += found
        return found

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, self.position = _DECODER.raw_decode(self.text, self.position)
                return value
            except json.JSONDecodeError as fault:
                cut = fault.msg.startswith("Unterminated") or len(self.text) - fault.pos <= _LONGEST_LITERAL
                if not (cut and self._advance()):
                    self.position = fault.pos
                    raise self.error(f"not valid JSON ({fault.msg})") from None
            except (RecursionError, ValueError):
                raise self.error("a value is too deep or too long") from None

    def error(self, cause: str) -> InputError:
        line = self.lines_before + self.text.count("\n", 0, self.position) + 1
        return InputError(f"{self.path}, line {line}: {cause}")

    def _advance(self) -> bool:
        """Drops what is decoded and reads on. The window doubles, so a long row is decoded few times."""
        kept = len(self.text) - self.position
        if kept >= ROW_CHARACTERS:
            raise self.error(
                f"a row is over {ROW_CHARACTERS:,} characters; give a list of rows, or one a line"
            )
        if more := self.file.read(min(max(_CHUNK, kept), ROW_CHARACTERS - kept)):
            self.lines_before += self.text.count("\n", 0, self.position)
            self.text, self.position = self.text[self.position :] + more, 0
        return bool(more)
