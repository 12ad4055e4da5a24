"""Grades multiple choice: a letter, or the text of one option."""

import re
from collections.abc import Sequence
from functools import partial
from string import ascii_uppercase

from rlvr_verifiers import limits
from rlvr_verifiers.commitment import is_abandoned
from rlvr_verifiers.comparison import Comparison
from rlvr_verifiers.extraction import Reader, Reading, final_answers
from rlvr_verifiers.notation import normalise, squashed
from rlvr_verifiers.statements import Candidate, Form
from rlvr_verifiers.verdict import Reason, Refusal, Verdict

_USUAL_LETTERS = "ABCDEFGHIJK"  # the ACT letters every other question F to K
_MARKUP = re.compile(
    r"\\(?:text\w*|math[a-z]+|mbox|boxed|bf|rm|left|right|boldsymbol)\b|\\[()\[\]]|[${}*_`\"“”‘’']"
)
_LETTER = re.compile(
    r"(?:(?:the )?(?:final |correct )?(?:option|choice|letter|answer)(?: is)?:? ?)?"
    r"(?P<open>[(\[<] ?)?(?P<letter>[a-z])(?P<close> ?[)\]>]|[.:,;!](?= |$)|(?= |/|$))(?P<rest>.*)",
    re.I,
)
# After a bare capital, any other word makes it an article or a name: "A catalyst", "B cells".
_GOES_ON = re.compile(
    r"$| (?:[-–—(]|(?:and|because|since|as|here|is (?:the )?(?:correct|right|best|answer))\b|only$)"
)
_ITS_VALUE = re.compile(r" \d\S*(?<!%)(?: \S+)?$")  # B 4.2 kJ
# Something else is offered with the letter: "A or none of these", "I and III", "B and T cells".
_NOT_ALONE = re.compile(r"[ ,(]*(?:[/&]|or\b|and\b(?! \(?[A-K]\)? is (?:a|not|wrong|too|incorrect)\b))")
_ANOTHER = re.compile(
    r"(?:^(?:[ ,;/&+(|–-]|\\(?:lor|vee)|\b(?:and|or|[Aa]lso|as well as|plus|then|else)\b)*+"
    r"|\b(?:or|and/or|maybe|perhaps|possibly|alternatively) (?:option )?\(?)"
    r"(?:option )?(?P<letter>[A-Za-z])(?:\)|(?=$|[,;/.]| (?:and|or|[A-Z])\b| \())"
    r"|[ (](?P<label>[A-Z])\)"
)
# Numbered statements, as in "(C) I and III only". Their I is no option.
_NUMERALS = re.compile(r"(?:[ ,;.()–-]|\b(?:i{1,3}|iv|and|only)\b)++", re.I)
_RULED_OUT = re.compile(r" (?:is|was) (?:not|wrong|incorrect|false|ruled out)")
_ENDORSED = re.compile(
    r"(?:^|(?<=[.!?,\n])|(?<=\b[Ss]o)|(?<=\b[Tt]hus)|(?<=\b[Hh]ence)|(?<=\b[Tt]herefore))[ *]*+"
    r"(?:[Oo]ption |[Cc]hoice )?[*(]*+([A-J])[*)]*+ is (?:the )?(?:correct|right|best|answer)"
    r"(?: answer| option| choice| one)?(?=[.!]|$| because)",
    re.M,
)

_CONCLUDED = re.compile(
    r"\b(?:(?:[Ss]o|[Tt]hus|[Hh]ence|[Tt]herefore),? (?:it is |it's )?|(?<!not )(?:corresponds to|matches) )"
    r"\**(?:[Oo]ption |[Cc]hoice |(?=\())[*(]*([A-J])[*).]*$"
)
# The last sentence, if it names an option as what something is: "So the net force is (C) 6 N."
_NAMED_LAST = re.compile(
    r"(?:^|(?<=[.!?] )|(?<=\n))(?P<lead>(?:[^\n.!?]|\.\d){1,200}? (?:is|are|(?:would|must|will) be)"
    r"(?: therefore| thus)?|(?:So|Thus|Hence|Therefore),)[:\s*$]++"
    r"(?P<option>(?:[Oo]ption |[Cc]hoice )?(?:\([A-K]\)|[A-HJK](?=[).]|\**$)|I[).] \S)[^\n?]*)\Z"
)
_CONCLUDES = re.compile(r"^\W*(?:so|based on|overall)\b|\b(?:thus|hence|therefore|in conclusion)\b", re.I)
_PREFERS = re.compile(r"\b(?:best|correct|closest|most (?:likely|appropriate|accurate|suitable|plausible))\b")
# Talk of the options, and not of the problem, chooses one only if it prefers it.
_OF_OPTIONS = re.compile(r"\b(?:option|choice|answer|one|match|fit|candidate|alternative|error|I|we)s?\b")
_NOT_CHOSEN = re.compile(
    r"n't|\b(?:not|no|never|cannot|if|whether|maybe|perhaps|out|one of|false|least|worst|next|another|other)"
    r"\b|\b(?:eliminat|exclud|discard|reject|wrong|incorrect|invalid|unlikely|distract|tempt|trap|mistake"
    r"|mislead|fail|second.best)",
    re.I,
)
_TRAILING = re.compile(
    r"(?!.*\b(?:not|or|and|except|than|[A-J])\b.*[ (]\w\)?$)(.+?),? (?:\((?:option )?|option )([A-J])\)?"
)


def grade_choice(reply: str, gold: str, options: Sequence[str] | None) -> Verdict:
    right = gold_letter(gold)
    read = partial(_read, right, [str(option) for option in options or ()])
    try:
        answers = final_answers(reply, read)
    except Refusal as refusal:
        if refusal.reason is not Reason.NO_ANSWER or not (answers := _concluded(reply, read)):
            raise
    letters = sorted(set("".join(answers)))
    reason = Reason.SEVERAL if len(letters) > 1 else Reason.EQUAL if letters == [right] else Reason.DIFFERENT
    return Verdict(reason is Reason.EQUAL, ", ".join(letters), reason)


def gold_letter(gold: str) -> str:
    return _plain(gold).strip("(). ").upper()


def choice_gold_fault(gold: str, options: Sequence[str] | None) -> str | None:
    if options and len(options) > len(ascii_uppercase):
        return "there are more options than letters"
    letters = _letters(options)
    return None if gold_letter(gold) in list(letters) else f"the gold is not a letter from A to {letters[-1]}"


def _concluded(reply: str, read: Reader) -> list[str]:
    """The last resort, since "Option B is correct" also judges statements along the way."""
    reply = reply[-limits.ANSWER_CHARACTERS :]
    endorsed = list(_ENDORSED.finditer(reply))
    if endorsed and is_abandoned(reply, Candidate(*endorsed[-1].span(1), "", Form.SENTENCE)):
        raise Refusal(Reason.ABANDONED)
    answers = [found[1] for found in endorsed] + _CONCLUDED.findall(reply)
    named = _NAMED_LAST.search(reply, max(0, len(reply) - 600))
    if (
        named
        and _chooses(named["lead"])
        and (reading := read(Candidate(0, 0, named["option"], Form.SENTENCE)))
    ):
        answers.append(reading.answer)
    return answers


def _chooses(lead: str) -> bool:
    chosen = _PREFERS.search(lead) or (_CONCLUDES.search(lead) and not _OF_OPTIONS.search(lead))
    return bool(chosen) and not _NOT_CHOSEN.search(lead)


def _letters(options: Sequence[str] | None) -> str:
    return ascii_uppercase[: len(options)] if options else _USUAL_LETTERS


def _plain(text: str) -> str:
    return " ".join(_MARKUP.sub("", re.sub(r"\\[ ,;:!]|\\q?quad|~", " ", text)).split())


def _read(right: str, options: list[str], candidate: Candidate) -> Reading | None:
    """The letters that a candidate names."""
    if len(candidate.text) > limits.ANSWER_CHARACTERS:
        return None
    letters = _letters(options)
    label = _LETTER.fullmatch(_plain(candidate.text))
    if label and label["letter"].upper() not in letters:
        label = None
    if candidate.form is Form.ALONE and candidate.start and re.fullmatch(r"\w[).]", candidate.text.strip()):
        return None  # an item of a list that was cut off
    if label and not label["rest"].strip(" ."):  # before option text, as the options may be letters too
        return Reading(label["letter"].upper())
    if candidate.form is Form.ALONE and candidate.start:
        return None  # the end of a list of options looks the same
    if named := _option(candidate.text, right, options):
        return Reading(named, firm=candidate.form is not Form.SENTENCE)
    trailing = label is None and candidate.form is not Form.ALONE and len(candidate.text) < 200
    if trailing and (after := _TRAILING.fullmatch(_plain(candidate.text))) and after[2] in letters:
        return Reading(after[2] + (_option(after[1], after[2], options) or ""))  # 25 m (B)
    if label is None or _RULED_OUT.match(label["rest"]):
        return None
    letter, rest = label["letter"].upper(), label["rest"]
    quoted = _option(rest.strip(" .:,-–—"), letter, options)
    if quoted:
        return Reading(letter + quoted)  # two letters, if the text is another option's
    if _NUMERALS.fullmatch(rest) and re.search(r"\b(?:i+|iv)\b", rest, re.I):
        if letter == "I":
            return None
        if label["close"].strip() in (")", ".", ":") and rest.startswith((" I", " i")):
            return Reading(letter)
    others = {(other["letter"] or other["label"]).upper() for other in _ANOTHER.finditer(rest)}
    others &= set(letters + _USUAL_LETTERS)
    bare = not (label["open"] or label["close"])
    if not others:
        pronoun = letter == "I" and (bare or label["close"] == ",") and not rest.startswith(" (")
        goes_on = _GOES_ON.match(rest) or (_ITS_VALUE.match(rest) and not options)
        hedged = _NOT_ALONE.match(rest) or ((options or bare) and re.search(r"\b(?:or|if|maybe)\b", rest))
        if pronoun or hedged or (bare and (label["letter"].islower() or not goes_on)):
            return None
    if candidate.form is Form.ALONE and (bare or label["close"] == ","):
        return None
    return Reading(letter + "".join(sorted(others)))


def _option(text: str, preferred: str, options: list[str]) -> str | None:
    """The letter of the one option that this text spells. Twins count as the preferred letter."""
    if not options or not 0 < len(text) <= 60 + 3 * max(map(len, options)):
        return None
    given = normalise(text)
    spelled = [normalise(option[: limits.ANSWER_CHARACTERS]) for option in options]
    tests = (
        lambda option: squashed(option) == squashed(given),
        lambda option: _loose(option) == _loose(given),
        lambda option: "," not in option and Comparison(lambda *_: False).equal(option, given),
    )
    for test in tests:
        try:
            found = {
                letter: option
                for letter, option in zip(ascii_uppercase, spelled, strict=False)
                if test(option)
            }
        except Refusal:
            return None
        if found:
            twins = len(set(found.values())) == 1
            return preferred if twins and preferred in found else "".join(found)
    return None


def _loose(text: str) -> str:
    return squashed(re.sub(r"^⟦?(?:the|an?)⟧? ", "", text.lower()))
