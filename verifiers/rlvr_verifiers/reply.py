"""The part of a completion that is searched for an answer, in the plain form that the patterns expect."""

import json
import re
from itertools import islice
from typing import Any

from rlvr_verifiers import limits
from rlvr_verifiers.boxes import find_boxes
from rlvr_verifiers.notation import EMOJI
from rlvr_verifiers.reasoning import after_reasoning
from rlvr_verifiers.verdict import Reason, Refusal

# What stands for each pattern. Cues in other languages become English, so that one set of rules reads both.
_PLAIN = {
    r"[\u00a0\u2000-\u200a\u202f\u205f\u3000]": " ",
    r"[\u200b-\u200f\u2060\ufe0e\ufe0f\ufeff]": "",
    r"[❌❎✗✘🚫]": ". That is wrong.",
    r"[？❓🤔]|吗": "? ",
    EMOJI: " ",
    r"错误的?答案[是为]?|不(?:认为|觉得|确定)答案[是为]?|不(?:应该?|能)?选": " not ",
    r"(?:最终|最后)的?(?:答案|结果)(?=[*】]*[:：\n])": "\nfinal answer",
    r"(?:正确)?(?:答案|选项(?<=正确选项)|答え?|정답|Ответ)(?=\**[:：\n])|【答案(?=】)": "\nanswer",
    r"[：】]": ": ",
    r"答案(?:可能|也许|大概)[是为]": " maybe the answer is ",
    r"(?:最终|最后)的?(?:答案|结果)[是为]": " the final answer is ",
    r"(?:答案|正确的?选项)(?:应该?|就)?(?:[是为选]|等于)(?!不是|否)|答えは": " the answer is ",
    r"(?:故|应|所以|因此|本题)选择?(?!项)|(?<![^\n，。])选(?= ?[A-K]\b)": " the answer is ",
    r"不对|不正确|错了|有误|是错误?的": " that is wrong ",
    r"而?不是|并非": " not ",
    r"也(?:有?可能|可以|许)是?": " or maybe ",
    r"或者?是?": " or ",
    r"可能|也许|猜测?": " maybe ",
    r"如果|假设|假如": " if ",
    r"所以|因此": " so ",
    r"因为": " because ",
    r"等等|等一下|更正": " wait, ",
    r"应该是|应为": " it should be ",
    r"(?:です)?[。！]": ". ",
    r"检查|验算": " let me check ",
    r"．(?!\d)": ". ",
    r"[，；]": ", ",
    r"（": "(",
    r"）": ")",
}
_FOREIGN = re.compile(r"(?=[^\0-\x7f])(?:" + "|".join(f"({pattern})" for pattern in _PLAIN) + ")")
# Spares that search for text with nothing but the likes of ’, ×, π and €.
_MAY_BE_FOREIGN = re.compile(r"[^\0-\x9f\xa1-\u03ff\u2010-\u2027\u20a0-\u220d\u220f-\u22ff]")
_REPLACEMENTS = ["", *_PLAIN.values()]

_JSON_START = re.compile(r'\{\s*"')
_JSON = json.JSONDecoder(strict=False, parse_int=str, parse_float=str)
# Models write LaTeX into JSON strings with single backslashes, and `\frac` is no form feed.
_ESCAPE = re.compile(r'(\\(?:[\\"/]|u[0-9a-fA-F]{4}|n(?![a-z])))|\\')
_BACKSLASH = "\ue000"  # a private-use character stands in, so that positions stay as they are
_ANSWER_KEYS = ("finalanswer", "correctanswer", "answer", "finalresult", "result")


def reply_of(completion: str) -> str:
    text = _bounded(after_reasoning(completion))
    if "\r" in text:  # one character is found many times faster than two
        text = text.replace("\r\n", "\n")
    if not text.isascii() and _MAY_BE_FOREIGN.search(text):
        text = _in_english(text)
    if "|" in text:
        text = re.sub(r"<\|(?:message|(?:begin|end)_of_box)\|>", " ", text)
    if text.lstrip().startswith("{'") and '"' not in text:  # as Python prints it
        text = text.replace("'", '"')
    if '"' in text:
        text = _json_as_lines(text)
    return text.strip()


def _bounded(text: str) -> str:
    """Cut down so that the patterns cost the same however long the text is."""
    size = limits.SEARCHED_CHARACTERS
    if len(text) > size:
        box = max(text.rfind("\\boxed"), text.rfind("\\fbox"))
        anchor = box if box >= 0 else max(text.rfind("Answer"), text.rfind("answer"))
        start = max(0, (anchor if anchor >= 0 else len(text)) - size // 2)
        text = text[start : start + size] + text[max(start + size, len(text) - size) :]
        if box >= 0 and len(text) >= size and not any(box.content for box in find_boxes(text)):
            raise Refusal(Reason.SIZE_LIMIT)
    return text


def _in_english(text: str) -> str:
    """Boxes stay as they were written, since they may quote an option."""

    def plain(part: str) -> str:
        return _FOREIGN.sub(lambda found: _REPLACEMENTS[found.lastindex or 0], part)

    parts, position = [], 0
    for box in find_boxes(text):
        if box.content and box.start >= position:
            parts += [plain(text[position : box.start]), text[box.start : box.end]]
            position = box.end
    return re.sub(" {2,}", " ", "".join([*parts, plain(text[position:])]))


def _json_as_lines(text: str) -> str:
    """A JSON object with an answer field becomes the line `Answer: ...`; its other fields are reasoning."""
    openings = [found.start() for found in islice(_JSON_START.finditer(text), limits.CANDIDATES)]
    escaped = _ESCAPE.sub(lambda escape: escape[1] or _BACKSLASH, text) if openings else ""
    parts, position = [], 0
    for start in openings:
        if start < position:
            continue
        try:
            record, end = _JSON.raw_decode(escaped, start)
        except ValueError:
            continue
        fields = {re.sub(r"[ _-]", "", name.lower()): value for name, value in record.items()}
        if key := next((key for key in _ANSWER_KEYS if key in fields), None):
            parts += [text[position:start], "\nAnswer: ", _written(fields[key]), "\n"]
            position = end
    return "".join([*parts, text[position:]])


def _written(value: Any) -> str:
    if isinstance(value, list):
        return _written(value[0]) if len(value) == 1 else f"[{', '.join(map(_written, value))}]"
    if isinstance(value, dict):
        return _written(value.get("value"))
    return "unknown" if value is None else str(value).replace(_BACKSLASH, "\\")
