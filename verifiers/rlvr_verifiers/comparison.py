"""Step two: decide whether two normalised answers are equal, by the cheapest sure means."""

import re
from collections.abc import Callable
from fractions import Fraction

from rlvr_verifiers import structure
from rlvr_verifiers.estimate import TooLarge, clearly_differ, estimate
from rlvr_verifiers.naming import is_name, is_variable, labelled, unquantified
from rlvr_verifiers.notation import squashed
from rlvr_verifiers.numerals import exact_latex, plain_number, without_e_notation
from rlvr_verifiers.units import has_variables, split_unit
from rlvr_verifiers.verdict import Reason, Refusal

_BASE = re.compile(r"(-?[0-9][0-9A-Za-z.]*|[A-F][0-9A-F]+)_\{\(?(\w+)\)?\}")
_COMPUTES = re.compile(r"^-|(?<!_\{)\d|\\(?:pi|sqrt|ln|log|exp)|[!|^]|⟦(?:not|no)⟧")
_ONE_UNKNOWN = re.compile(r"(?:\W|\\frac)*([a-z])(?:(?:\W|\\frac|\\cdot)*\1)+\W*")  # x + x
_CLOCK = re.compile(r"\d{1,2}(?::[0-5]\d){1,2}")


class Comparison:
    """Every method takes the gold first. `symbolic` decides what text and arithmetic cannot."""

    def __init__(self, symbolic: Callable[[str, str], bool], tolerance: float = 0) -> None:
        self.symbolic, self.tolerance = symbolic, tolerance

    def answers(self, gold: str, answer: str) -> bool:
        """`equal` for whole answers, which may carry an option's letter or a closing `for all x`."""
        if gold == answer or (gold.isdecimal() and answer.isdecimal()):
            return self.equal(gold, answer)
        (gold_letter, gold_text), (letter, text) = labelled(gold), labelled(answer)
        if gold_letter and letter:
            return gold_letter == letter and (not gold_text or not text or self.equal(gold_text, text))
        (gold, gold_range), (answer, given) = unquantified(gold_text or gold), unquantified(text or answer)
        return all(given.get(key, own) == own for key, own in gold_range.items()) and self.equal(gold, answer)

    def equal(self, gold: str, answer: str) -> bool:
        if not gold or not answer:
            return False
        if gold == answer or _same_text(gold, answer):
            return True
        if (a := plain_number(gold)) is not None and (b := plain_number(answer)) is not None:
            return self._close(a, b)
        gold_range, answer_range = structure.as_intervals(gold), structure.as_intervals(answer)
        if gold_range and answer_range and len({gold_range[0], answer_range[0]} - {None}) > 1:
            return False
        gold, answer = gold_range[1] if gold_range else gold, answer_range[1] if answer_range else answer
        golds, answers = structure.items(gold), structure.items(answer)
        if golds == [gold] and answers == [answer]:
            return self._item(gold, answer)
        golds, answers = _solutions(golds), _solutions(answers)
        gold_point, answer_point = _coordinates(golds), _coordinates(answers)
        if gold_point and not answer_point:
            return self.equal(gold_point, f"({', '.join(answers)})" if len(answers) > 1 else answer)
        if answer_point and not gold_point and len(golds) == 1:
            return self.equal(gold, answer_point)
        if len(golds) != len(answers):  # x \in \{1, 2\} against 1, 2
            return 1 in (len(golds), len(answers)) and self._named_list(golds, answers)
        return self._unordered(golds, answers)

    def _close(self, gold: Fraction, answer: Fraction) -> bool:
        if not self.tolerance:
            return gold == answer
        return abs(gold - answer) <= Fraction(str(self.tolerance)) * abs(gold)

    def _named_list(self, golds: list[str], answers: list[str]) -> bool:
        lone = golds if len(golds) == 1 else answers
        sides = structure.split(lone[0], structure.EQUALS)
        if len(sides) != 2 or not is_variable(sides[0]):
            return False
        members = structure.items(sides[1])
        return self._unordered(members, answers) if lone is golds else self._unordered(golds, members)

    def _unordered(self, golds: list[str], answers: list[str]) -> bool:
        if len(golds) != len(answers):
            return False
        left = list(answers)
        for gold in golds:
            left.sort(key=lambda answer: answer != gold)  # a twin first spares the symbolic comparisons
            match = next((answer for answer in left if self.equal(gold, answer)), None)
            if match is None:
                return False
            left.remove(match)
        return True

    def _item(self, gold: str, answer: str) -> bool:
        golds, answers = _sides(gold), _sides(answer)
        if golds != [gold] or answers != [answer]:
            return self._equation(golds, answers)
        golds, answers = structure.split(gold, structure.UNION), structure.split(answer, structure.UNION)
        if len(golds) > 1 or len(answers) > 1:
            return self._unordered(golds, answers) or self._union(golds, answers)
        gold_entries, answer_entries = structure.ordered(gold), structure.ordered(answer)
        if gold_entries and answer_entries:
            (gold_shape, golds), (answer_shape, answers) = gold_entries, answer_entries
            return (gold_shape, len(golds)) == (answer_shape, len(answers)) and all(
                map(self.equal, golds, answers)
            )
        if gold_entries or answer_entries:  # a multiple of a matrix, or a difference of sets
            both = all("\\begin" in side for side in (gold, answer)) or "\\setminus" in gold + answer
            return both and self.symbolic(exact_latex(gold), exact_latex(answer))
        return self._quantity(gold, answer)

    def _union(self, golds: list[str], answers: list[str]) -> bool:
        sets = all(structure.ordered(part) or "\\{" in part for part in golds + answers)
        return sets and self.symbolic(*(exact_latex(r"\cup ".join(parts)) for parts in (golds, answers)))

    def _equation(self, golds: list[str], answers: list[str]) -> bool:
        if len(golds) > 1 and len(answers) > 1:
            if _same_text(_bare_name(golds[0]), _bare_name(answers[0])):
                return all(self.equal(golds[-1], value) for value in answers[1:])
            if len(golds) > 2 or len(answers) > 2 or _is_unsolved(golds, answers):
                return False
            return self.symbolic(exact_latex("=".join(golds)), exact_latex("=".join(answers)))
        if len(golds) > 1:
            worked_out = plain_number(golds[-1]) is not None and estimate(exact_latex(golds[0])).is_finite()
            named = is_variable(golds[0]) or (is_name(golds[0]) and not is_name(golds[-1]))  # not AB = CD
            return (named or worked_out) and self.equal(golds[-1], answers[0])
        # The left side may name the answer, as in a + b = 7. Anything else in the chain must equal it too.
        if len(answers) == 2 and is_variable(answers[1]) and not is_variable(answers[0]):
            answers = answers[::-1]
        named = len(answers) > 1 and _names_the_answer(answers[0])
        return all(self.equal(golds[0], value) for value in answers[named:])

    def _quantity(self, gold: str, answer: str) -> bool:
        # The m of `6 m` is a unit in an answer to a number, and in a gold only if the answer has a unit too.
        given = split_unit(answer, bare_letter=True)
        gold, gold_scale, gold_unit = split_unit(gold, bare_letter=bool(given[2].known))
        answer, answer_scale, answer_unit = split_unit(answer) if has_variables(gold) else given
        if not gold_unit.agrees_with(answer_unit):
            return False
        # Against a bare number, 25% is both 25, as in MATH, and 0.25.
        factors = [(gold_scale, answer_scale)]
        if gold_unit.percent != answer_unit.percent:
            factors.append((gold_scale * 100**answer_unit.percent, answer_scale * 100**gold_unit.percent))
        if (a := plain_number(gold)) is not None and (b := plain_number(answer)) is not None:
            return any(self._close(a * left, b * right) for left, right in factors)
        gold, answer = without_e_notation(gold, answer), without_e_notation(answer, gold)
        return any(
            self._value(gold, answer)
            if left == right
            else self._value(rf"{left}\cdot({gold})", rf"{right}\cdot({answer})")
            for left, right in factors
        )

    def _value(self, gold: str, answer: str) -> bool:
        if _same_text(gold, answer):
            return True
        a, b = squashed(gold), squashed(answer)
        if structure.is_relation(gold) != structure.is_relation(answer):
            return False
        gold_base, answer_base = _BASE.fullmatch(a), _BASE.fullmatch(b)
        if gold_base or answer_base:
            return _same_numeral(
                gold_base.groups() if gold_base else (a, "10"),
                answer_base.groups() if answer_base else (b, None),
            )
        if _CLOCK.fullmatch(a):
            return a.lstrip("0") == b.lstrip("0")
        if (a.isalpha() and b.isalpha() and (len(a) > 2 or sorted(a) != sorted(b))) or re.search(
            r"⟦[^⟧]{2}", (gold + answer).replace("⟦to⟧", "")
        ):
            return False  # words are not products: tea is not eat
        golds, answers = structure.split(gold, structure.RATIO), structure.split(answer, structure.RATIO)
        if len(golds) > 2 or len(answers) > 2:
            ratios = [[rf"\frac{{{part}}}{{{parts[0]}}}" for part in parts[1:]] for parts in (golds, answers)]
            return len(golds) == len(answers) and all(map(self.equal, *ratios))
        if len(golds) == 2 or len(answers) == 2:
            return self.equal(*(rf"\frac{{{p[0]}}}{{{p[1]}}}" if p[1:] else p[0] for p in (golds, answers)))
        return self._expression(exact_latex(gold), exact_latex(answer))

    def _expression(self, gold: str, answer: str) -> bool:
        try:
            expected = estimate(gold)
        except TooLarge:
            return self.symbolic(gold, answer)
        try:
            given = estimate(answer)
        except TooLarge:
            raise Refusal(Reason.SIZE_LIMIT) from None
        return not clearly_differ(expected, given, self.tolerance) and self.symbolic(gold, answer)


def _same_text(gold: str, answer: str) -> bool:
    if "⟦" not in gold + answer or re.match(r"\d[^_]*$", gold):
        return squashed(gold) == squashed(answer)
    # Words, and labels such as \text{(C)}, have no case and need no brackets or quotes.
    a, b = (re.sub(r"^[(\"']([a-z]+)[)\"']$", r"\1", squashed(text).lower()) for text in (gold, answer))
    return a == b or (a.startswith("no") and len(a) > 6 and a.rstrip("s") == b.rstrip("s"))  # no solution(s)


def _sides(text: str) -> list[str]:
    """The sides of an equation. In `1/3 ≈ 0.33` the exact value is the answer."""
    exact, *rounded = structure.split(text, structure.APPROXIMATELY)
    if rounded and (len(rounded) > 1 or plain_number(split_unit(rounded[0], bare_letter=True)[0]) is None):
        return [text]
    if rounded and (not exact or is_name(exact)):
        exact = f"{exact} = {rounded[0]}"
    return [side for side in structure.split(exact, structure.EQUALS) if side] or [""]


def _names_the_answer(left: str) -> bool:
    return not _ONE_UNKNOWN.fullmatch(left) and (is_name(left) or not _COMPUTES.search(left))


def _is_unsolved(golds: list[str], answers: list[str]) -> bool:
    """Against x = 3, `2x + 1 = 7` may only repeat the question. `x - 3 = 0` is how a line is written."""
    name, value = golds
    if not is_variable(name) or has_variables(value) or name in answers:
        return False
    offset = squashed(answers[0]).removeprefix(name)
    return not (answers[1] == "0" and offset != squashed(answers[0]) and plain_number(offset) is not None)


def _bare_name(name: str) -> str:
    """PQ, |PQ| and \\overline{PQ} name one length, and m\\angle C is \\angle C."""
    return re.sub(r"^m ?(?=\\angle)|^(?:\||\\overline\{)([A-Z] ?[A-Z])[|}]$", r"\1", name)


def _solutions(items: list[str]) -> list[str]:
    """`a = 2, b = 3; a = 8, b = 1` as two pairs, so that no value can move to the other solution."""
    names = [_sides(item)[0] for item in items]
    size = len(set(names))
    if not 1 < size < len(items) or len(items) % size:
        return items
    starts = range(0, len(items), size)
    points = [_coordinates(items[start : start + size]) for start in starts]
    if not all(points):
        return items
    return [f"({', '.join(sorted(set(names)))}) = {point}" for point in points]


def _coordinates(items: list[str]) -> str | None:
    """`x = 1, y = 2` as the tuple it stands for. Roots x_1 and x_2 have no order."""
    pairs = sorted(_sides(item) for item in items)
    if len(pairs) < 2 or any(len(pair) != 2 or not is_name(pair[0]) for pair in pairs):
        return None
    distinct = len({name.partition("_")[0] for name, _ in pairs}) == len(pairs)
    return f"({', '.join(value for _, value in pairs)})" if distinct else None


def _same_numeral(gold: tuple[str, ...], answer: tuple[str, str | None] | tuple[str, ...]) -> bool:
    """The question names the base, so an answer may leave it out."""
    return gold[0].lstrip("0").upper() == answer[0].lstrip("0").upper() and answer[1] in (gold[1], None)
