"""Finds answers that are stated without a box: `Answer: 5`, `the answer is (B)`, `#### 5`."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from rlvr_verifiers import limits
from rlvr_verifiers.boxes import BOX


class Form(Enum):
    BOX = auto()
    LABEL = auto()  # Answer: 5
    SENTENCE = auto()  # the answer is 5
    ALONE = auto()  # a last line with nothing to announce it
    ASIDE = auto()  # ... or maybe 6


class Candidate(NamedTuple):
    start: int
    end: int
    text: str
    form: Form


# Each pattern starts with a literal, which lets the engine skip through a long completion.
_ANSWER = re.compile(
    r"answer(?:(?P<label>>|[*_\"' }]{0,4}(?:[:=]|-(?= \(?[a-j]\)?\.?$)|\n))"
    r"|[*_ ]{1,3}(?:(?:to|for) (?:the|this|your) \w+ |here |, ?\w+, )?"
    r"(?:is|(?:must|should|would|will|has to) be)\b)"
)
_OTHER_LEADS = (
    re.compile(r"ans(?<![a-z]ans)\.?:"),
    re.compile(r"correct (?:option|choice|letter|value|result|count|total|one)\**(?: is\b|:)"),
    re.compile(r"best (?:option|choice|match)\**(?: is\b|:)"),
    re.compile(r"final (?:option|choice|result)\**(?: is\b|:)"),
    re.compile(r"i (?<![a-z]i )(?:will |would )?(?:choose|pick|select|go with)\b"),
    re.compile(r"'(?<=\bi')(?:ll|d) (?:choose|pick|select|go with)\b"),
    re.compile(
        r", (?:(?<=wait, )|(?<=actually, )|(?<=sorry, )|(?<=oops, )|(?<=\bno, ))"
        r"(?:(?:it|that)(?: should be| must be| is|'s)(?: actually)?|i meant?|make that)\b"
    ),
)
_NOT_ASSERTED = re.compile(
    r"\b(?:if|whether|unless|suppose|assum\w+|check\w*|verif\w+|confirm\w*|test\w*|not|\w+n't|never|wrong|incorrect"
    r"|previous|earlier|original|tempting|expected|example|format|doubt|some say)\b[^.,:;!?\n]{0,24}$"
    r"|\b(?:this|that|each|any|an|whose) $"
)
_LABEL_START = re.compile(r"(?:^|[\n.!?:,#*_>{<\"(]|\b(?:final|correct|best|right|my|the|our|so)) *$")
_GSM8K_LEAD = re.compile(r"(A:)|.*?(####)")
_FILLER = re.compile(
    r"(?:[\s:*_>]|\}|,|[-–—] (?=[(*A-Z])"
    r"|(?:therefore|thus|then|clearly|simply|just|exactly|indeed|actually|still"
    r"|probably|(?:most )?likely|equal to)\b)*+"
)
_DISPLAY = re.compile(r"\\\[.{1,2000}?\\\]|\$\$.{1,2000}?\$\$", re.S)
_END = re.compile(
    r"\n|</\w+>|<\||(?<!\bsq)(?<!\b[ap]\.m)(?<!\.\.)\.(?=[*_\"]*(?:\s|$))|, (?=[\u4e00-\u9fff])"
    r"|!(?=\**$|\**\n| +[A-Z])"
    r"|[,;]? \(?(?:because|since|(?<!well )as(?! well)|which|but|though|although|however"
    r"|so|given|not|rather than|i\.e)\b"
    r"|[,;] (?!or\b|and\b|maybe\b|perhaps\b|possibly\b)(?=[a-z]{2,} [a-z])| and (?=it\b|th\w+ |we\b|I [a-z])"
)
# The full stops in `A. and B.` end no sentence.
_LABELS = re.compile(r"[A-K]\.(?: (?:(?i:and|also) )?(?:[A-K]|III?|IV)\b[.,]?)+ *$", re.M)
_LETTER_LINE = re.compile(r"(?:^|\n)[-*( ]*[A-J][*). ]*(?:\n+or)?\n+$")
_LISTED = re.compile(r"[-* ]*\(?([A-J])[).] ")


def find_statements(text: str) -> list[Candidate]:
    lower = text.encode("ascii", "replace").lower().decode()  # unlike str.lower, keeps every position
    leads = sorted([*_answer_leads(lower), *_other_leads(lower)], key=lambda lead: lead[0])
    found = [
        statement
        for start, end, form in leads[-limits.CANDIDATES :]
        if not _NOT_ASSERTED.search(lower[max(0, start - 40) : start])
        and (statement := _statement(text, start, end, form))
    ]
    if not found or found[-1].end <= text.rfind("\n"):
        found += _last_line(text)
    return found


def _answer_leads(lower: str) -> Iterator[tuple[int, int, Form]]:
    for lead in _ANSWER.finditer(lower):
        before = lower[max(0, lead.start() - 12) : lead.start()]
        if not lead["label"]:
            yield lead.start(), lead.end(), Form.SENTENCE
        elif _LABEL_START.search(before) and not (lead["label"][-1] == "\n" and before.endswith("the ")):
            yield lead.start(), lead.end(), Form.LABEL


def _other_leads(lower: str) -> Iterator[tuple[int, int, Form]]:
    for pattern in _OTHER_LEADS:
        for lead in pattern.finditer(lower):
            yield lead.start(), lead.end(), Form.SENTENCE


def _last_line(text: str) -> list[Candidate]:
    start = text.rfind("\n") + 1
    # Only here: further up, `####` is a Markdown heading and `A:` an item in a list.
    if lead := _GSM8K_LEAD.match(text, start):
        statement = _statement(text, *lead.span(lead.lastindex or 0), Form.LABEL)
        return [statement] if statement else []
    marked = text.rfind("#### ")
    if marked >= 0 and (number := re.match(r"#### (-?\$?[\d,./]*\d) *\n", text[marked : marked + 80])):
        return [Candidate(marked, marked + number.end(1), number[1], Form.LABEL)]
    if BOX.search(text, start) or _LETTER_LINE.search(text[max(0, start - 12) : start]):
        return []
    return [Candidate(start, len(text), text[start:], Form.ALONE)]


def _statement(text: str, start: int, lead_end: int, form: Form) -> Candidate | None:
    begin = _FILLER.match(text, lead_end).end()  # type: ignore[union-attr]
    rest = text[begin : begin + 2100]
    if whole := _DISPLAY.match(rest) or _LABELS.match(rest):
        end = whole.end()
    else:
        end = stop.start() if (stop := _END.search(rest)) else len(rest)
    stated = rest[:end].strip()
    if not stated or BOX.search(stated) or stated.rstrip("*_").endswith("?"):
        return None
    if (
        "\n" in text[lead_end:begin]
        and _LISTED.match(rest)
        and (more := _LISTED.match(rest.partition("\n")[2]))
    ):
        stated += f" or {more[1]}"  # the options were listed again, not chosen from
    return Candidate(start, begin + end, stated, form)
