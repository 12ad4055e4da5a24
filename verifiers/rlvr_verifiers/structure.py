"""Takes normalised text apart: lists, sets, tuples, intervals, matrices and equations."""

import re
from itertools import product

from rlvr_verifiers.naming import is_variable
from rlvr_verifiers.numerals import GROUPED

_BRACKET = r"(?P<open>\\begin\{\w+\}|\\\{|[({\[])|(?P<close>\\end\{\w+\}|\\\}|[)}\]])"


def _separator(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?P<cut>{pattern})|{_BRACKET}")


_COMMA = _separator("[,;]")
UNION = _separator(r"\\cup(?![a-z])|(?<=[)\]]) ?(?:U|⟦U⟧) ?(?=[(\[])")
EQUALS = _separator(r"=|\\in(?![a-z])")
APPROXIMATELY = _separator(r"\\approx")
RATIO = _separator(r":|⟦to⟧")
_ITEM = _separator(r"[,;]? ?⟦(?i:and|or)⟧|[,;]")
_ORDER = _separator(r"[<>]|\\[lg]e(?![a-z])")
_ROW = _separator(r"\\\\")
_CELL = _separator("&")
_MATRIX = re.compile(
    r"[(\[]? ?\\begin\{([pbB]?matrix|smallmatrix|array)\}(?:\{[lcr ]+\})?(.*)\\end\{\1\} ?[)\]]?"
)
_LINE = r"(-\infty,\infty)"


def split(text: str, separator: re.Pattern[str]) -> list[str]:
    """Cuts at separators outside all brackets."""
    return [part.strip() for part in _pieces(text, separator)[::2]]


def bracketed(text: str) -> tuple[str, str] | None:
    """The pair of brackets around the whole text, such as `[)`, and what they hold."""
    depth = 0
    for bracket in re.finditer(_BRACKET, text):
        if depth == 0 and (bracket.start() or bracket["close"] or bracket[0].startswith("\\begin")):
            return None
        depth += 1 if bracket["open"] else -1
        if depth == 0:
            opening = text[: 1 + text.startswith("\\")]
            whole = bracket.end() == len(text)
            return (opening + bracket[0], text[len(opening) : bracket.start()].strip()) if whole else None
    return None


def items(text: str) -> list[str]:
    """The members of a bare list or a set, with ± written out. Any other answer is a list of one."""
    around = bracketed(text)
    is_set = around is not None and around[0] == r"\{\}"
    if around and (is_set or around[0] == "{}"):
        text = around[1]
    spaced = ", " in text or "⟦" in text
    # A comma groups digits in a lone number, and in a list whose other commas have a space after them.
    if spaced or (not is_set and len(re.findall(",", re.sub(GROUPED, "", text))) == 0):
        text = _ungrouped(text)
    members = [signed for item in split(text, _ITEM) if item for signed in _both_signs(item)]
    return list(dict.fromkeys(members)) if is_set else members


def ordered(text: str) -> tuple[str, list[str]] | None:
    """The shape and the entries of a tuple, an interval or a matrix. A column vector is a tuple."""
    if (matrix := _MATRIX.fullmatch(text)) and "\\begin" not in matrix[2]:
        rows = [split(row, _CELL) for row in split(matrix[2], _ROW) if row]
        widths = [len(row) for row in rows]
        return "()" if set(widths) == {1} else f"matrix {widths}", [cell for row in rows for cell in row]
    if around := bracketed(text):
        entries = split(_ungrouped(around[1]) if ", " in around[1] else around[1], _COMMA)
        vector = len(entries) > 2 and around[0] == "[]"  # two entries may be an interval
        return ("()" if vector else around[0], entries) if len(entries) > 1 else None
    return None


def is_relation(text: str) -> bool:
    return bool(re.search(r"[=<>]|\\(?:[lgn]e|in|approx|equiv)(?![a-z])", text))


def as_intervals(text: str) -> tuple[str | None, str] | None:
    """The variable and the intervals that an answer such as `x < 1 or x > 3` describes."""
    if re.fullmatch(r"\\mathbb ?\{R\}|(?:⟦all⟧ )?⟦real(?:s|⟧ ⟦numbers)⟧", text, re.I):
        return None, _LINE
    if builder := re.fullmatch(r"\\\{ ?[a-z] ?(?:\\in ?\\mathbb\{R\} ?)?[|:](.*)\\\}", text):
        text = builder[1]
    parts = [_interval(part.strip(" ,")) for part in text.split("⟦or⟧")]
    found = [part for part in parts if part]
    if len(found) < len(parts) or len({variable for variable, _ in found}) > 1:
        return None
    return found[0][0], r"\cup".join(interval for _, interval in found)


def _interval(text: str) -> tuple[str, str] | None:
    if excluded := re.fullmatch(r"([a-zA-Z]) ?\\ne(?![a-z])([^,]+)", text):
        return excluded[1], rf"(-\infty, {excluded[2]})\cup({excluded[2]}, \infty)"
    pieces = [piece.strip() for piece in _pieces(text, _ORDER)]
    terms, signs = pieces[::2], pieces[1::2]
    if signs and all(sign in (">", r"\ge") for sign in signs):
        terms, signs = terms[::-1], signs[::-1]
    elif not signs or any(sign in (">", r"\ge") for sign in signs):
        return None
    if any(term[:1] == "-" and is_variable(term[1:]) for term in terms) and not any(map(is_variable, terms)):
        terms, signs = [_negated(term) for term in terms[::-1]], signs[::-1]
    if len(terms) == 2 and is_variable(terms[0]) != is_variable(terms[1]):
        below = is_variable(terms[0])
        terms, signs = (
            ([r"-\infty", *terms], ["<", *signs]) if below else ([*terms, r"\infty"], [*signs, "<"])
        )
    if len(terms) != 3 or not is_variable(terms[1]):
        return None
    return terms[1], f"{'(['[len(signs[0]) > 1]}{terms[0]}, {terms[2]}{')]'[len(signs[1]) > 1]}"


def _negated(term: str) -> str:
    return term[1:] if term[:1] == "-" and is_variable(term[1:]) else f"-({term})"


def _pieces(text: str, separator: re.Pattern[str]) -> list[str]:
    pieces, depth, start = [], 0, 0
    for token in separator.finditer(text):
        if token["cut"] is None:
            depth += 1 if token["open"] else -1
        elif depth == 0:
            pieces += [text[start : token.start()], token[0]]
            start = token.end()
    return [*pieces, text[start:]]


def _ungrouped(text: str) -> str:
    # Not next to a bracket: (4,125) is a pair.
    pattern = rf"(?<![\d.,(\[]){GROUPED}(?![)\]]|,\d)"
    return re.sub(pattern, lambda number: number[0].replace(",", ""), text) if "," in text else text


def _both_signs(item: str) -> list[str]:
    parts = re.split(r"\\(pm|mp)(?![a-z])", item)
    marks = parts[1::2]
    if not 0 < len(marks) <= 3 or "\\{" in item:
        return [item]
    # With ∓ the signs move together; without it each ± is free.
    choices = (
        [(flip,) * len(marks) for flip in (0, 1)] if "mp" in marks else product((0, 1), repeat=len(marks))
    )
    written = []
    for flips in choices:
        parts[1::2] = ["+-"[flip ^ (mark == "mp")] for flip, mark in zip(flips, marks, strict=True)]
        written.append("".join(parts))
    return written
