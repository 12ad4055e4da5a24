"""The options of a multiple-choice problem, however they are stored, and the one that a gold points at."""

import re
from enum import Enum
from string import ascii_uppercase
from typing import Any, NamedTuple

from rlvr_entropy.data.cells import UnusableRow, nested, text_of

# Neither f(a) nor the end of a word is a marker, but "or equal(D)" has one.
_MARKER = re.compile(
    r"(?:(?<![A-Za-z\\_^(（])|(?=\([A-K]))(?P<open>[(（]?)(?P<letter>[A-Ka-k]) ?(?P<close>[).:）．、：])"
)
_MARKERS_READ = 200
_ALPHABETS = ("ABCDEFGHIJK", "abcdefghijk", "FGHJK")  # the last is the ACT's, for every other question
_LETTER = re.compile(r"\$?\(?([A-Z])\)?\.?\$?|\(([a-z])\)|\(?([A-Z])[).:．、](?!.*\b[A-Z][).]) ?\S.*", re.S)
_LETTERS = re.compile(r"[A-K](?:[ ,;]*[A-K])+")


class Options(NamedTuple):
    texts: list[str]
    labels: list[str]


class Pointer(Enum):
    """How a file's golds point at an option."""

    LABEL = "labels"
    TEXT = "the options' texts"
    FROM_0 = "positions counted from 0"
    FROM_1 = "positions counted from 1"

    def position(self, gold: str, options: Options) -> int | None:
        if self is Pointer.LABEL:
            key, keys = (letter_of(gold) or gold).upper(), [label.upper() for label in options.labels]
        elif self is Pointer.TEXT:
            key, keys = gold.strip("$"), [text.strip("$") for text in options.texts]
        else:
            first = self is Pointer.FROM_1
            key, keys = gold.removesuffix(".0"), [str(first + index) for index in range(len(options.texts))]
        return keys.index(key) if key and key in keys else None


def letter_of(gold: str) -> str | None:
    """The letter in `B`, `(b)` or `B. 45`."""
    found = _LETTER.fullmatch(gold)
    return found and found[found.lastindex or 0]


def right_letter(gold: str, options: Options, pointer: Pointer) -> str:
    for way in (pointer, Pointer.LABEL, Pointer.TEXT):
        if (position := way.position(gold, options)) is not None:
            return ascii_uppercase[position]
    refuse_several(gold, options)
    raise UnusableRow("the gold is none of the options" if gold else "the gold is empty")


def refuse_several(gold: str, options: Options) -> None:
    if _LETTERS.fullmatch(gold) and set(re.findall(r"\w", gold)) <= set(options.labels):
        raise UnusableRow("several options are right, and only one can be graded")


def read_options(cell: Any) -> Options | None:
    """A list, a mapping from labels, ARC's labels beside texts, or one text such as `A) 4 B) 5`."""
    cell = nested(cell)
    if not (cell if isinstance(cell, list | dict) else text_of(cell)):
        return None
    if isinstance(cell, str) and _MARKER.match(cell.strip()) and (listed := listed_options(cell)):
        return listed
    if isinstance(cell, list) and all(
        isinstance(item, dict) and {"label", "text"} <= set(item) for item in cell
    ):
        cell = {key: [item[key] for item in cell] for key in ("label", "text")}
    if isinstance(cell, dict) and all(isinstance(cell.get(key), list) for key in ("label", "text")):
        labels, cell = [text_of(label) for label in cell["label"]], cell["text"]
    elif isinstance(cell, dict) and all(len(str(key)) == 1 for key in cell):
        # Arrow gives every row the keys of the longest.
        keys = sorted((key for key in cell if cell[key] is not None), key=str)
        labels, cell = [str(key) for key in keys], [cell[key] for key in keys]
    else:
        labels = list(ascii_uppercase[: len(cell)]) if isinstance(cell, list) else []
    if not isinstance(cell, list) or any(isinstance(item, list | dict) for item in cell):
        raise UnusableRow("its options are not a list of texts")
    if len(cell) != len(labels) or len(cell) > len(ascii_uppercase):
        raise UnusableRow("there are more options than letters")
    return Options(_unlettered([text_of(item) for item in cell]), labels) if cell else None


def listed_options(text: str) -> Options | None:
    """The longest run of like markers in alphabetical order, and the text after each."""
    markers = list(_MARKER.finditer(text))[-_MARKERS_READ:]
    best: list[re.Match[str]] = []
    for index, first in enumerate(markers):
        for alphabet in (alphabet for alphabet in _ALPHABETS if alphabet[0] == first["letter"]):
            run = [first]
            for marker in markers[index + 1 :]:
                alike = marker.group("open", "close") == first.group("open", "close")
                if alike and alphabet.startswith(marker["letter"], len(run)):
                    run.append(marker)
            best = max(run, best, key=len)
    if len(best) < 2:
        return None
    ends = [marker.start() for marker in best[1:]] + [len(text)]
    texts = [text[marker.end() : end].strip(" \t\n,;") for marker, end in zip(best, ends, strict=True)]
    return Options(texts, [marker["letter"] for marker in best])


def _unlettered(texts: list[str]) -> list[str]:
    """Without the letters that AQuA and AGIEval put before each option, at times twice."""
    rests = []
    for letter, text in zip(ascii_uppercase, texts, strict=False):
        marker = _MARKER.match(text)
        if not marker or marker["letter"].upper() != letter or marker.end() == len(text):
            return texts
        rests.append(text[marker.end() :].strip())
    return _unlettered(rests) if rests else rests
