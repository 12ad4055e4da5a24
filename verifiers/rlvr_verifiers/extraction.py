"""Step one: find the final answer of a completion."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from rlvr_verifiers import limits
from rlvr_verifiers.boxes import Box, find_boxes
from rlvr_verifiers.commitment import SENTENCE_END, SUPPOSING, is_abandoned, is_remark
from rlvr_verifiers.statements import Candidate, Form, find_statements
from rlvr_verifiers.verdict import Reason, Refusal


class Reading(NamedTuple):
    answer: str
    firm: bool = True  # a loose remark does not replace an earlier firm answer, unless it corrects it


# What a candidate answers for one kind of problem, or None if it is no answer of that kind.
Reader = Callable[[Candidate], Reading | None]

_CORRECTION = (
    r"wait|sorry|oops|actually|mistake\w*|wrong|incorrect|error|correct\w*|instead|rather|i meant?|no[,.!:]"
    r"|re-?(?:check|comput|calculat|consider|do|think|vis|examin|evaluat)\w*"
    r"|second thought|hold on|forgot|missed"
    r"|overlook\w*|scratch that|fix\w*|should (?:be|have)|misread|miscount\w*|miscalculat\w*"
    r"|on reflection|double.count\w*|(?:right|true|real) (?:answer|value|count|total|result)"
)
_CONCLUSION = r"so|therefore|thus|hence|final\w*|giv(?:es|ing)|yield\w*|we (?:get|have|obtain|find)|total"
_DOUBT = (
    r"or(?= *[$\\(\[{ a-z=]{0,24}$)|^\W*or|(?<=[.!?] )or"
    r"|alternativ\w+|either|maybe|perhaps|possibl[ey]|possibility"
    r"|might|could|may|otherwise|equally|depending"
    r"|(?:can|would|is) also|also be|guess|candidate|would say|another,"
)
_CUE = re.compile(
    rf"(?<![a-z])(?:(?P<correction>{_CORRECTION})|(?P<conclusion>{_CONCLUSION})|(?P<doubt>{_DOUBT}))(?![a-z])"
)
_WORDS = re.compile(r"(?<![\\a-z{])(?!(?:and|the|answer|option|choice|two|three|four)\b)[a-z]{3,}")
_BRANCH = re.compile(
    r"(?:^\W*|[.!?\n]\W{0,4})(?:or(?!,? (?:rather|actually|wait|no)\b)|alternatively|otherwise)\b[^.!?\n]*$"
)
_OTHER_READING = re.compile(r"\b(?:alternatively|(?:another|other) (?:possib|interpret|reading))")
_CONDITION = re.compile(rf"\b(?:{SUPPOSING}|case)\b[^.!?\n]*$")
_ALSO = re.compile(r"[\s$*\\)\]]*(?:(?:is|would|could|might|may) (?:also|equally)|also \w+|as well|too\b)")
_DENIED = re.compile(
    r"(?:\bnot|n't|\bcannot|\bnever|rather than|instead of|\\neq?|≠"
    r"|(?:(?:common|typical) (?:mistake|error|slip)|(?:wrong|incorrect) answer) (?:is|would be|gives|yields)"
    r"|(?:mistakenly|wrongly|incorrectly) (?:get|got|give|answer|write|obtain)s?)"
    r"(?: be| equal| equal to)?[\s$*\\(\[]*$"
)
_DISOWNED = re.compile(r"[\s$*\\)\]]*(?:by mistake|is a common (?:mistake|error|slip|trap))")
_ECHO = re.compile(r"\b(?:in|within|inside|into|using|use|with)(?: a| the)?[\s$`\\(]*$")

_OOPS = r"(?:wait|actually|oops|sorry|hmm+|hold on)"
_IS_WRONG = (
    r"(?:(?:that|this|it|which|my|the above)(?: answer| result| value)? ?)?"
    r"(?:(?:is|was|'s|seems|must be) (?:wrong|incorrect|mistaken|a mistake|not (?:right|correct|the answer))"
    r"|(?:isn't|can't be|cannot be) (?:right|correct))|i made an? (?:mistake|error)|i was wrong|scratch that"
    r"|i (?:retract|withdraw|take (?:that|it) back)"
)
_RETRACTION = re.compile(
    rf"^\W*(?:(?:{_OOPS}|no|but|however)\W+){{0,3}}(?:{_IS_WRONG})|\b{_OOPS}\W{{1,4}}(?:no\W{{1,4}})?(?:{_IS_WRONG})"
    r"|answer[:* ]+(?:is )?(?:none|unknown|unclear|i (?:do not|don't|cannot|can't))\b"
)
_VALUE = r"(?:option )?(?P<value>\$[^$\n]{1,80}\$|\\\(.{1,80}?\\\)|-?\d+(?:[.,/]\d+)*%?|\(?(?-i:[A-J])\b\)?)"
_ASIDES = (
    re.compile(rf"^(?:[\s$*,(.]|\\[)\]]|\\text\{{)*or[\s:}}]+(?:[a-z] ?= ?)?{_VALUE}", re.I),
    re.compile(
        r"\b(?:(?:or|but|though) (?:maybe|perhaps|possibly|else)|alternatively|or it(?:'s| is)"
        r"|in which case|otherwise"
        rf"|(?:it|answer) (?:could|might|may)(?: also| equally| instead| well)* be),? "
        rf"(?:it(?:'s| is) )?{_VALUE}"
        r"(?! ?[-+*/=^])",
        re.I,
    ),
    re.compile(
        rf"{_VALUE} (?:is (?:also|equally) (?:possible|plausible|likely|correct)|(?:could|might) also be)",
        re.I,
    ),
)
_AFTERTHOUGHT = re.compile(
    r"\b(?:(?:it|(?:right|true|real) \w+)(?: is|'s| should be| must be)(?: really| actually)?"
    r"|wait,|no,|actually,?)"
    rf" \**{_VALUE}\**(?: is (?:right|correct))?[.!]?$",
    re.I,
)
_OFFERED_BEFORE = re.compile(
    r"(?:\bis|\bbe|\beither|:) [$\\(]*(?P<value>-?\d+(?:[.,/]\d+)*|(?-i:[A-J]))[$\\)]*"
    r",? or (?:maybe |perhaps )?[$\\(]*$",
    re.I,
)


def final_answers(text: str, read: Reader) -> list[str]:
    """The final answer of a reply. Several, if they stand side by side: a list's items, or alternatives."""
    boxes = [box for box in find_boxes(text) if box.content != "" or not _before(_ECHO, text, box.start)]
    found = _readings(text, boxes, read)
    last_end = found[-1][0].end if found else 0
    if boxes and boxes[-1].start >= last_end and not boxes[-1].content:
        raise Refusal(Reason.UNCLOSED_BOX if boxes[-1].content is None else Reason.NO_ANSWER)
    if not found:
        raise Refusal(Reason.NO_ANSWER)

    tail = text[last_end : last_end + 400]
    goes_on = bool(text[last_end:].strip(" \n.$*\\)]"))
    if goes_on and (reading := _afterthought(text, last_end, read)):
        return [reading.answer]

    answers = [found[-1][1]]
    for (later, _), (earlier, answer) in pairwise(reversed(found)):
        if not _side_by_side(text, earlier, later):
            break
        answers.append(answer)
    answers.reverse()
    start = found[-1][0].start
    asides = [_before(_OFFERED_BEFORE, text, start)] if " or " in text[max(0, start - 40) : start] else []
    if goes_on:
        if _RETRACTION.search(tail.lower().replace("’", "'")):
            raise Refusal(Reason.RETRACTED)
        if is_abandoned(text, found[-1][0]):
            raise Refusal(Reason.ABANDONED)
        asides += [pattern.search(tail) for pattern in _ASIDES]
    for aside in asides:
        if aside and (reading := read(Candidate(0, 0, aside["value"], Form.ASIDE))):
            answers.append(reading.answer)
    answers = list(dict.fromkeys(answers))
    if len(answers) > limits.ANSWERS:
        raise Refusal(Reason.SEVERAL)
    return answers


def _afterthought(text: str, answer_end: int, read: Reader) -> Reading | None:
    """A closing correction with no box, such as `Wait, it is really 12.`"""
    if afterthought := _AFTERTHOUGHT.search(text, max(answer_end, len(text) - 150)):
        gap = text[answer_end : afterthought.start("value")].lower()
        if _corrects(gap) and not re.search(
            r"\b(?:or|maybe|perhaps|possibly|unless|if)\b[^.!?]*$", gap[-200:]
        ):
            return read(Candidate(0, 0, afterthought["value"], Form.ASIDE))
    return None


def _readings(text: str, boxes: list[Box], read: Reader) -> list[tuple[Candidate, str]]:
    closed = [
        Candidate(box.start, box.end, box.content, Form.BOX)
        for box in boxes[-limits.CANDIDATES :]
        if box.content
    ]
    found: list[tuple[Candidate, str]] = []
    settled = False
    for candidate in sorted([*closed, *find_statements(text)], key=lambda candidate: candidate.start):
        if found and candidate.start < found[-1][0].end:
            continue
        if candidate.form is Form.ALONE and candidate.start and found:
            continue
        if candidate.form is Form.BOX and (
            _before(_DENIED, text, candidate.start) or _DISOWNED.match(text, candidate.end)
        ):
            continue
        reading = read(candidate)
        corrects = bool(found) and _corrects(text[found[-1][0].end : candidate.start])
        if reading is None:
            if corrects and candidate.form is Form.BOX:
                found, settled = [], False
        elif found and is_remark(text, found[-1][0], candidate, corrects):
            continue
        elif reading.firm or not settled or corrects:
            found.append((candidate, reading.answer))
            settled = settled or reading.firm
    return found


def _before(pattern: re.Pattern[str], text: str, position: int) -> re.Match[str] | None:
    return pattern.search(text[max(0, position - 40) : position].replace("NOT", "not"))


def _corrects(gap: str) -> bool:
    return any(cue.lastgroup == "correction" for cue in _CUE.finditer(gap[-400:].lower()))


def _side_by_side(text: str, earlier: Candidate, later: Candidate) -> bool:
    """Whether the later answer joins the earlier one. If not, it replaces it."""
    gap = text[max(earlier.end, later.start - 400) : later.start].lower()
    cues = list(_CUE.finditer(gap))
    kinds = {cue.lastgroup for cue in cues}
    if _ALSO.match(text[later.end : later.end + 40].lower()) or _BRANCH.search(gap):
        return True
    if (
        cues
        and cues[-1].lastgroup == "doubt"
        and not SENTENCE_END.search(gap.rstrip(" \n$\\[("), cues[-1].end())
    ):
        return True
    if "correction" in kinds or (later.form is Form.BOX and earlier.form is not Form.BOX):
        return False
    if "final" not in gap and (_CONDITION.search(gap) or _OTHER_READING.search(gap)):
        return True
    return "conclusion" not in kinds and not (SENTENCE_END.search(gap) and _WORDS.search(gap))
