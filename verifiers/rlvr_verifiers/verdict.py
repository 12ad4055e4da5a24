"""What grading returns."""

from dataclasses import dataclass
from enum import StrEnum


class Reason(StrEnum):
    EQUAL = "equals the gold"
    DIFFERENT = "differs from the gold"
    NO_ANSWER = "no final answer"
    UNCLOSED_THINK = "unclosed think block"
    UNCLOSED_BOX = "unclosed box"
    RETRACTED = "answer withdrawn"
    ABANDONED = "a guess, never concluded"
    SEVERAL = "several answers"
    UNREADABLE = "not readable as mathematics"
    SIZE_LIMIT = "over the size limit"
    TIME_LIMIT = "over the time limit"
    BAD_GOLD = "gold cannot be graded"


@dataclass(frozen=True)
class Verdict:
    correct: bool
    answer: str | None
    reason: Reason


class Refusal(Exception):
    """Ends grading early: the completion earns nothing, for this reason."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason
