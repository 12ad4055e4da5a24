"""Reads plain numbers exactly: integers, decimals, fractions, mixed and repeating ones, powers of ten."""

import re
from fractions import Fraction

GROUPED = r"[1-9]\d{0,2}(?:,\d{3})+(?!\d)"
_DECIMAL = rf"(?:(?:{GROUPED}|\d+)(?:\.\d*)?|\.\d+)"
_SIGNED = rf"[-+]?{_DECIMAL}"
_SCIENTIFIC = re.compile(
    rf"({_DECIMAL})(?:[eE]([-+]?\d{{1,4}})|(?:\\cdot|x)10\^\{{([-+]?\d{{1,4}})\}})?", re.ASCII
)
_POWER_OF_TEN = re.compile(r"10\^\{([-+]?\d{1,4})\}", re.ASCII)
_EULER = re.compile(r"e[-+]? ")  # 2e - 1 is not 2e-1
_E_NOTATION = re.compile(r"([-+]?[\d.]+)[eE]\+?(-?\d+)")
_QUOTIENT = re.compile(rf"\\frac\{{({_SIGNED})\}}\{{({_SIGNED})\}}|({_DECIMAL})/({_SIGNED})", re.ASCII)
MIXED = re.compile(r"(?<![\d.])(\d+)(?: ?\\frac\{(\d+)\}\{(\d+)\}| (\d+)/(\d+))", re.ASCII)
REPEATING = re.compile(
    r"(?<!\d)(\d*)\.(\d*)(?:\\(?:overline|bar|dot) ?(?:\{(\d+)\}|(\d))|\((\d+)\))", re.ASCII
)
_NAMES = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
)
NUMBER_WORDS = {name: value for value, name in enumerate(_NAMES.split())}


def plain_number(text: str) -> Fraction | None:
    """The value of normalised text, or None if it is anything but one plain number."""
    if text.isascii() and text.isdigit():
        return Fraction(int(text))
    if ", " in text or _EULER.search(text):
        return None
    text = re.sub(r"(?<!\d) | (?!\d)", "", text)
    sign = -1 if text.startswith("-") else 1
    text = text[text.startswith(("-", "+")) :]
    try:
        if number := _SCIENTIFIC.fullmatch(text):
            return sign * _decimal(number[1]) * Fraction(10) ** int(number[2] or number[3] or 0)
        if number := _POWER_OF_TEN.fullmatch(text):
            return sign * Fraction(10) ** int(number[1])
        if number := _QUOTIENT.fullmatch(text):
            return sign * _decimal(number[1] or number[3]) / _decimal(number[2] or number[4])
        if number := MIXED.fullmatch(text):
            return sign * mixed_value(number)
    except ZeroDivisionError:
        return None
    if number := REPEATING.fullmatch(text):
        return sign * repeating_value(number)
    word = NUMBER_WORDS.get(text.strip("⟦⟧").lower())
    return None if word is None else Fraction(sign * word)


def mixed_value(number: re.Match[str]) -> Fraction:
    return int(number[1]) + Fraction(int(number[2] or number[4]), int(number[3] or number[5]))


def repeating_value(number: re.Match[str]) -> Fraction:
    fixed, cycle = number[2], number[3] or number[4] or number[5]
    return (int(number[1] + fixed or 0) + Fraction(int(cycle), 10 ** len(cycle) - 1)) / 10 ** len(fixed)


def without_e_notation(text: str, other: str) -> str:
    """`2e-1` as a power of ten, unless the text that it is compared with shows e to be Euler's number."""
    number = _E_NOTATION.fullmatch(text)
    euler = re.fullmatch(r"-?[2-9]e[-+][1-9]", text) and re.search(
        r"(?<![a-zA-Z\\])e(?![a-zA-Z])", _E_NOTATION.sub("", other)
    )
    return rf"{number[1]}\cdot10^{{{number[2]}}}" if number and not euler else text


def exact_latex(text: str) -> str:
    """Spells out what math-verify would round or misread: it takes 0.333333 for 1/3."""

    def quotient(value: Fraction) -> str:
        return rf"(\frac{{{value.numerator}}}{{{value.denominator}}})"

    def mixed(number: re.Match[str]) -> str:
        proper = 0 < int(number[2] or number[4]) < int(number[3] or number[5])
        return quotient(mixed_value(number)) if proper else number[0]

    text = re.sub(r"⟦(.)⟧", r" \1", text)
    text = re.sub(rf"(?<![\d,(\[]){GROUPED}", lambda number: number[0].replace(",", ""), text)
    text = REPEATING.sub(lambda number: quotient(repeating_value(number)), MIXED.sub(mixed, text))
    text = re.sub(r"(?<![\d./^])(\d+)/(\d+) (?=[a-z]|\\pi|\\sqrt)", r"\\frac{\1}{\2}", text)
    text = re.sub(r"(?<!\d)\d*\.\d+", lambda number: quotient(Fraction(number[0])), text)
    text = re.sub(r"(?<!\d)(\d+|\([^()]*\)) ?°", r"(\\frac{\1\\cdot\\pi}{180})", text)
    return re.sub(r"\\pi ?(?=\()", r"\\pi\\cdot", text)


def _decimal(text: str) -> Fraction:
    return Fraction(text.replace(",", ""))
