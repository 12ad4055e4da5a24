"""Tells an answer that a completion stands by from a remark after it, and from a guess along the way."""

import re

from rlvr_verifiers.statements import Candidate, Form

SENTENCE_END = re.compile(r"[.!?][$*)\]]*\s|\n")
SUPPOSING = r"if|when|assuming|without|had|unless|ignoring|general(?:ly)?|long as"
_SUPPOSES = re.compile(rf"\b(?:{SUPPOSING}|otherwise)\b")
_REVISES = re.compile(r"\b(?:wait|oops|sorry|hold on|i (?:forgot|made|mis\w+|was))\b|(?<![a-z] )actually")
_CONCLUDES = re.compile(r"\b(?:so|therefore|thus|hence|final\w*|overall|altogether|conclu\w+|summary)\b")
_PLAIN_LEAD = re.compile(r"\W*(?:(?:the|my|our|then|and|but|i think)\W+)*")
_GUESSES = re.compile(
    r"\b(?:maybe|perhaps|possibly|might|guess\w*|tentative\w*|preliminary|suspect|so far|for now|at first"
    r"|(?:a|one|first) candidate|first (?:try|attempt|glance))\b"
)
_DOUBTS = re.compile(
    r"\b(?:wait|hmm+|hold on|not (?:yet )?(?:sure|certain|checked|verified)|still (?:to be|need)"
    r"|(?:i|we) (?:need to|have to|should|must) (?:double.)?(?:check|verify|test|confirm|make sure))\b"
)
_GOES_ON = re.compile(
    r"\b(?:let me(?! know)|let's|let us|alternatively|another (?:way|route|approach|method))\b"
)
_CONFIRMS = re.compile(
    r"\b(?:yes|works|correct|right|confirm\w+|agrees?|holds|checks out|match\w*|consistent)\b"
)
_NEXT_PROBLEM = re.compile(r"\n[ *#]{0,8}(?:question|problem|q):")  # a base model goes on to invent one
_MID_SENTENCE = re.compile(r"[\w,;:=+\-/({\[\\^]")
_COMPLETE_LINE = re.compile(r"\s*(?:[-*•]|\(?\w[).]) |.*\b(?:helps?|questions?|help you|thanks?|you)$")


def is_remark(text: str, earlier: Candidate, later: Candidate, corrects: bool) -> bool:
    """Whether a stated answer only comments on an earlier one: `Without that rule the answer would be 60`."""
    if later.form is not Form.SENTENCE or _REVISES.search(text[earlier.end : later.end][-400:].lower()):
        return False
    lead = _lead(text, later, earlier.end)
    sentence = lead + text[later.start : later.end].lower()
    if earlier.form is Form.SENTENCE:
        return "would" in sentence and bool(_SUPPOSES.search(sentence))
    if _SUPPOSES.search(sentence):
        return True
    return not _CONCLUDES.search(lead) and (
        "would" in sentence or not (corrects or _PLAIN_LEAD.fullmatch(lead))
    )


def is_abandoned(text: str, answer: Candidate) -> bool:
    """Whether the reasoning went on after this answer and never came back to it."""
    tail = _NEXT_PROBLEM.split(text[answer.end :].lower(), 1)[0]
    if len(tail) < 16:
        return False
    returned = bool(answer.text) and tail.rstrip(" .$\\)*").endswith(answer.text.strip("$*").lower())
    cut_off = bool(_MID_SENTENCE.match(tail[-1])) and not _COMPLETE_LINE.match(tail.rpartition("\n")[2])
    if returned or (not cut_off and _CONFIRMS.search(tail[-100:])):
        return False
    lead = _lead(text, answer, 0)
    doubted = bool(_DOUBTS.search(tail))
    checking = doubted or bool(_GOES_ON.search(tail))
    if tail.lstrip("$\\)").startswith("?") or (_GUESSES.search(lead) and not _REVISES.search(lead)):
        return cut_off or checking
    if answer.form is not Form.SENTENCE or "final" in lead:
        return cut_off and doubted
    if cut_off:
        return checking or (len(tail) > 60 and bool(SENTENCE_END.search(tail)))
    return doubted or (checking and len(tail) > 400)


def _lead(text: str, candidate: Candidate, earliest: int) -> str:
    """The candidate's sentence, up to the candidate."""
    return SENTENCE_END.split(text[max(earliest, candidate.start - 200) : candidate.start])[-1].lower()
