"""The entry points: one verdict, a batch of them, and the check on a gold."""

import re
from collections.abc import Sequence

from rlvr_verifiers import limits
from rlvr_verifiers.choice import choice_gold_fault, grade_choice
from rlvr_verifiers.mathematics import grade_math, math_gold_fault, same_value
from rlvr_verifiers.reply import reply_of
from rlvr_verifiers.verdict import Reason, Refusal, Verdict
from rlvr_verifiers.workers import MOST_WORKERS

KINDS = ("math", "choice")
SPREADSHEET_ERROR = re.compile(r"#(?:N/?[ADV]|[¡¿]?[^\W\d][\w/]*[!?]|#{2,})|Err:\d+")
_POOLED_FROM = 64  # a smaller batch does not repay a second worker's start


def grade(
    completion: str,
    gold: object,
    kind: str = "math",
    options: Sequence[str] | None = None,
    relative_tolerance: float | None = None,
) -> Verdict:
    """Finds the completion's final answer and compares it with the gold, within the limits in `limits`.

    The gold is LaTeX or a number for `math`, and a letter for `choice`, whose `options` are in letter order.
    With a `relative_tolerance`, a number may miss a math gold by that share of it.
    """
    if relative_tolerance and not 0 < relative_tolerance < 1:
        raise ValueError(f"relative_tolerance must be at least 0 and below 1, not {relative_tolerance}")
    if gold_fault(gold, kind, options):
        return Verdict(False, None, Reason.BAD_GOLD)
    try:
        reply = reply_of(completion)
        if kind == "choice":
            return grade_choice(reply, _text(gold), options)
        return grade_math(reply, _text(gold), relative_tolerance or 0)
    except Refusal as refusal:
        return Verdict(False, None, refusal.reason)
    except RecursionError:
        return Verdict(False, None, Reason.SIZE_LIMIT)


def grade_many(
    completions: Sequence[str],
    golds: Sequence[object],
    kinds: Sequence[str] | None = None,
    options: Sequence[Sequence[str] | None] | None = None,
    relative_tolerances: Sequence[float | None] | None = None,
) -> list[Verdict]:
    """`grade` for each row. A large batch spreads its symbolic comparisons over the pool of workers."""
    count = len(completions)
    unset = [None] * count
    columns = (golds, kinds or ["math"] * count, options or unset, relative_tolerances or unset)
    rows = list(zip(completions, *columns, strict=True))
    if count < _POOLED_FROM or MOST_WORKERS == 1:
        return [grade(*row) for row in rows]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(MOST_WORKERS) as threads:
        return list(threads.map(lambda row: grade(*row), rows))


def same_answer(a: str | None, b: str | None, kind: str = "math") -> bool:
    """Whether two extracted answers, such as two verdicts' `answer`, are one. None equals nothing."""
    if not a or not b:
        return False
    return a == b or (kind == "math" and same_value(a, b))


def gold_fault(gold: object, kind: str = "math", options: Sequence[str] | None = None) -> str | None:
    """Why no completion could be graded against this gold, or None if it is sound."""
    if kind not in KINDS:
        raise ValueError(f"kind must be {' or '.join(KINDS)}, not {kind!r}")
    if isinstance(gold, list | tuple | dict | set):
        return "the gold is a list or a record, not one answer"
    text = _text(gold)
    if not text:
        return "the gold is empty"
    if SPREADSHEET_ERROR.fullmatch(text):
        return "the gold is a spreadsheet's error, such as #DIV/0!"
    if len(text) > limits.ANSWER_CHARACTERS:
        return f"the gold is over {limits.ANSWER_CHARACTERS:,} characters"
    return choice_gold_fault(text, options) if kind == "choice" else math_gold_fault(text)


def _text(gold: object) -> str:
    return "" if gold is None else str(gold).strip()
