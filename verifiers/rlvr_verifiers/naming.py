"""What stands around a value without being part of it: its name, an option's letter, `for all x`."""

import re

_SUBSCRIPT = r"(?:_\{(?:[^{}]|\{[^{}]*\})*\})?"
_SYMBOL = rf"(?:[a-zA-Z]|\\(?!pi|infty)[a-zA-Z]+|⟦[^⟧]+⟧){_SUBSCRIPT}'?"
_VARIABLE = re.compile(rf"{_SYMBOL}(?:\^\{{-1\}})?(?: ?\([\w, ]+\))?|\({_SYMBOL}(?:, ?{_SYMBOL})+\)")
_POINTS = rf"(?:⟦?(?:[A-Z]{_SUBSCRIPT}'? ?){{1,5}}⟧?)"
_SEGMENT = rf"(?:{_POINTS}|\\(?:overline|overrightarrow|vec|hat|bar|widehat) ?\{{(?:{_POINTS}|{_SYMBOL})\}})"
_ANGLE = rf"(?:m ?)?\\angle ?(?:{_POINTS}|\d)"
_QUANTITY = re.compile(
    rf"(?:{_SEGMENT}|\| ?(?![A-Z] ?\|){_SEGMENT} ?\||\[{_POINTS}\]|{_ANGLE}|(?:d ?|\\Delta ?)?{_SYMBOL}"
    rf"|\\(?:sin|cos|tan|cot) ?(?:{_ANGLE}|{_SYMBOL})|(?:⟦[^⟧]+⟧ ?)+|(?:[PE]|⟦[^⟧]+⟧) ?[(\[][^()]+[)\]]"
    rf"|{_SYMBOL}'* ?\(-?\w\))"
)
_QUOTIENT = re.compile(r"\\frac\{(.+?)\}\{(.+)\}")
_QUALIFIED = re.compile(r"⟦(?:not|no|or|least|most|than|if|maybe)⟧", re.I)

_LETTER = re.compile(r"(?:⟦(?i:option|choice)⟧ )?\(? ?⟦?([A-K])⟧? ?\)?")
_LABELLED = re.compile(r"(?:\( ?⟦?([A-K])⟧? ?\)|⟦?([A-K])⟧?(?:\)|[.:](?= )))[.:]?(?: |(?=[-\d\\⟦]))(.+)")
_LABEL_LAST = re.compile(r"([^⟦]+) \(⟦([A-E])⟧\)")
# After a label, these make a hedge, a denial or a formula of it.
_NOT_ITS_TEXT = re.compile(
    r"^(?:[,;/+=^_<>]|- |\\cdot|⟦(?:or|and|is|was|not|wrong|incorrect|maybe)⟧|⟦?[A-K]⟧?$)"
    r"|(?<![\w\\])⟦?[A-K]⟧?\)|⟦(?:or|and|maybe|else|no)⟧,? ⟦?[A-K]\b|^(?:⟦?[A-K]⟧?[., ]+){2}⟦?[A-K]⟧?$"
)

_NUMBERS = (
    r"⟦(?:the|positive|non⟧-⟦negative|nonnegative|natural|rational|constant|(?:real|integer|number)s?)⟧"
)
_FOR_ALL = rf"(?:⟦for⟧ ⟦(?:all|any|every|each|some(?=⟧ ⟦constant))⟧|\\forall) ?(?:{_NUMBERS} ?)*"
_SET = (
    r"(?:\\in|⟦in⟧) ?(?:(?:\\mathbb ?\{?[NZQR]\}?|⟦?[NZQR]⟧?)(?:[_^]\{?(?:[+0]|(?:>|\\ge) ?0|\\cdot ?)\}?)?"
    r"|\(0, ?\+?\\infty ?\))|⟦is⟧ ⟦(?:an?|any)⟧ (?:⟦(?:arbitrary|real)⟧ )*⟦constant⟧"
)
_QUANTIFIER = re.compile(
    rf"(?:\(? ?{_FOR_ALL}|(?:[,;(]|⟦where⟧) ?(?=\w ?\\in|⟦?\w⟧? ⟦is⟧))"
    rf"⟦?(?P<variable>[a-z])⟧?(?: ?, ?⟦?[a-z]⟧?){{0,3}} ?"
    rf"(?:(?P<set>{_SET})|(?P<bound>(?:>|\\ge|\\ne) ?[01]))? ?\)?(?=$| ?[,:]| ?⟦(?:or|and)⟧)"
)


def is_variable(text: str) -> bool:
    return bool(_VARIABLE.fullmatch(text))


def is_name(text: str) -> bool:
    """A variable, or a quantity as geometry and physics name it: PQ, |MN|, \\angle C, AD/DB, dy/dx."""
    if is_variable(text):
        return True
    parts = quotient.groups() if (quotient := _QUOTIENT.fullmatch(text)) else re.split("[:/]", text)
    return not _QUALIFIED.search(text) and all(len(p) < 60 and _QUANTITY.fullmatch(p.strip()) for p in parts)


def labelled(text: str) -> tuple[str | None, str | None]:
    """An option's letter and its text, as in `(B) 17`. Either may be missing."""
    if letter := _LETTER.fullmatch(text):
        return letter[1], None
    if (label := _LABELLED.fullmatch(text)) and not _NOT_ITS_TEXT.search(label[3]):
        return label[1] or label[2], label[3]
    if label := _LABEL_LAST.fullmatch(text):
        return label[2], label[1]
    return None, text


def unquantified(text: str) -> tuple[str, dict[str, str]]:
    """The text without its `for all real x`, and what that says of x: a bound such as `>0`, or a set."""
    found = list(_QUANTIFIER.finditer(text)) if "\\in" in text or "for" in text or "⟦is⟧" in text else []
    if not found:
        return text, {}
    formula = _QUANTIFIER.sub("", text).strip(" ,;:")
    letters = re.sub(r"\\[a-zA-Z]+|⟦[^⟧]+⟧", "", formula)
    if any(quantifier["variable"] not in letters for quantifier in found):
        return text, {}
    numbers = re.sub(r"Z.*(?:[+>]|\\ge).*", "N", found[-1]["set"] or "")  # the positive integers
    stated = {"bound": (found[-1]["bound"] or "").replace(" ", ""), "set": re.sub("[^NZQR]", "", numbers)}
    return formula, {key: value for key, value in stated.items() if value}
