"""Grades answers that are numbers, expressions, sets and the like."""

import re
from functools import lru_cache, partial

from rlvr_verifiers import limits
from rlvr_verifiers.comparison import Comparison
from rlvr_verifiers.extraction import Reading, final_answers
from rlvr_verifiers.notation import normalise
from rlvr_verifiers.numerals import NUMBER_WORDS, plain_number
from rlvr_verifiers.statements import Candidate, Form
from rlvr_verifiers.verdict import Reason, Refusal, Verdict
from rlvr_verifiers.workers import Budget

_STARTS_AS_A_VALUE = re.compile(
    r"[-+−±√π∞∠¼-¾.$€£¥|(\[{\d\\]|(?!yes|no$)[a-zA-Z]{1,3}(?:$|[\d^_(\\]| ?[-+*/=<>≤≥∈])|sqrt|pi\b"
)
_OPTION_LABEL = re.compile(r"[A-K][):] ")
_ROUGHLY = re.compile(r"(?:approximately|about|roughly|around|≈|\$?\\approx) ?(.+)", re.I)
_IN_A_SENTENCE = re.compile(
    r"(?!.*\b(?:not|no|if|might|could|maybe|cannot)\b)[A-Za-z][^\d]{0,200}? "
    r"(?:is|are|equals|was|were|be|has|have|makes|needs|costs|pays|earns) \**([-$\\\d].*)"
    r"|(?!.*[不没非至于过])[\u4e00-\u9fff]{1,40} ?([-$\\\d].*)"
)
_COMMENT = re.compile(
    r"(?:correct|right|unique|valid|consistent|verified|confirmed|reasonable|the|an?|in|not|as)\b"
)
_LABEL_IN_A_BOX = re.compile(r"^(\\text\w*\{)? ?(?:(?:the )?(?:final )?answer(?: is:?|:)) ?", re.I)
_PLACEHOLDERS = {"nan", "null", "n/a", "proof", "notfound", "tbd", "todo", "?", "-"}


def grade_math(reply: str, gold: str, tolerance: float) -> Verdict:
    expected = normalise(gold)
    in_words = "⟦" in expected[:2] or expected.isalpha()
    answers = final_answers(reply, partial(_read, in_words))
    if sum(map(len, answers)) > limits.ANSWER_CHARACTERS:
        raise Refusal(Reason.SIZE_LIMIT)
    reason = _compare(expected, tuple(answers), tolerance)
    return Verdict(reason is Reason.EQUAL, ", ".join(answers), reason)


def same_value(a: str, b: str) -> bool:
    """Either may stand as the gold, so their order does not matter."""
    if max(len(a), len(b)) > limits.ANSWER_CHARACTERS:
        return False
    return any(_compare(normalise(gold), (answer,)) is Reason.EQUAL for gold, answer in ((a, b), (b, a)))


@lru_cache(maxsize=4096)
def math_gold_fault(gold: str) -> str | None:
    text = normalise(gold)
    if not text:
        return "the gold is empty"
    if gold.lower() in _PLACEHOLDERS:
        return "the gold is a placeholder, such as 'proof' or 'NaN'"
    bare = re.sub(r"\\.", "", gold) if "\\" in gold else gold
    if bare.count("{") != bare.count("}"):
        return "the gold's braces do not match"
    if text.endswith(("-", "+", "=", "/")) and text[-2:-1].isdigit():
        return "the gold ends in an operator"
    if text.count("⟦") > 12:
        return "the gold is prose, not a final answer"
    return None


def _read(in_words: bool, candidate: Candidate) -> Reading | None:
    text = candidate.text
    if candidate.form is Form.BOX:
        return Reading(_LABEL_IN_A_BOX.sub(r"\1", text))
    text = text.strip('*_`" ')
    if candidate.form is Form.ALONE:  # the whole reply, and a bare number
        bare = candidate.start == 0 and len(text) < 100 and plain_number(normalise(text)) is not None
        return Reading(text) if bare else None
    if candidate.form is Form.ASIDE:
        return None if text.strip("()").isalpha() and not in_words else Reading(text)
    if rough := _ROUGHLY.fullmatch(text):
        return Reading(rough[1], firm=False)
    if _OPTION_LABEL.match(text):
        return Reading(text)
    if _STARTS_AS_A_VALUE.match(text) or text.lower() in NUMBER_WORDS:
        return Reading(text, firm=in_words or not text.isalpha() or text.lower() in NUMBER_WORDS)
    if candidate.form is Form.LABEL and (sentence := _IN_A_SENTENCE.fullmatch(text)):
        return Reading(sentence[1] or sentence[2], firm=False)
    return Reading(text) if in_words and text.count(" ") < 6 and not _COMMENT.match(text) else None


@lru_cache(maxsize=4096)  # the rollouts of one prompt repeat their answers
def _compare(gold: str, answers: tuple[str, ...], tolerance: float = 0) -> Reason:
    budget = Budget(limits.SYMBOLIC_SECONDS, tolerance)
    equal = Comparison(budget.equal, tolerance).answers
    try:
        given = [normalise(answer) for answer in answers]
        # Several answers are right as one value written several ways, or as the items of the gold's list.
        if all(equal(gold, answer) for answer in given) or (len(given) > 1 and equal(gold, ", ".join(given))):
            return Reason.EQUAL
    except Refusal as refusal:
        return refusal.reason
    except RecursionError:
        return Reason.SIZE_LIMIT
    if len(given) > 1:
        return Reason.SEVERAL
    return Reason.UNREADABLE if budget.unreadable else Reason.DIFFERENT
