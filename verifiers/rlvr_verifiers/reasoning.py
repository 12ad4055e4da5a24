"""The marks that models put around their reasoning. Nothing between them is an answer."""

import re

from rlvr_verifiers.verdict import Reason, Refusal

_MAY_COME_SECOND = ("reason", "reasoning", "analysis")  # some formats give the answer first
_TAGS = ("think", "thinking", "thought", "thoughts", "scratchpad", *_MAY_COME_SECOND)
_SPELLED = [spell(tag) for tag in _TAGS for spell in (str.lower, str.title, str.upper)]
MARKS = {f"<{tag}>": f"</{tag}>" for tag in (*_SPELLED, "seed:think", "mm:think", "longcat_think")} | {
    "[THINK]": "[/THINK]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|channel|>analysis": "<|channel|>final",  # gpt-oss
    "assistantanalysis": "assistantfinal",  # the same, decoded without special tokens
    "<|channel>thought": "<channel|>",  # Gemma
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|content_thinking|>": "<|content_text|>",
    "<|think|>": "<|content|>",
    "<start_working_out>": "<end_working_out>",
    "<|inner_prefix|>": "<|inner_suffix|>",
    "to=self<|message|>": "to=user<|message|>",
}
_TAG = re.compile(r"<[/|a-zARST]")
_BARE_ANALYSIS = re.compile(r"analysis(?:[^a-z\s:,.]|\s+[A-Z])")


def after_reasoning(completion: str) -> str:
    """The text after the last closing mark. The opening one may have been in the prompt."""
    text = f"assistant{completion}" if _BARE_ANALYSIS.match(completion) else completion
    if not (_TAG.search(text) or "THINK]" in text or "◁" in text or "assistant" in text):
        return text
    # The outermost first: other marks within it are only mentioned.
    used = sorted(
        (at, opening)
        for opening in MARKS
        for mark in (opening, MARKS[opening])
        if (at := text.find(mark)) >= 0
    )
    for _, opening in used:
        before, _, after = text.rpartition(MARKS[opening])
        if opening in after:
            raise Refusal(Reason.UNCLOSED_THINK)
        stated = before.partition(opening)[0]
        if opening[1:-1].lower() in _MAY_COME_SECOND and "</answer>" in stated.lower():
            after = stated + after
        text = after
    return text


def opened_reasoning(prompt: str) -> str:
    """The mark with which a rendered prompt opens the reasoning for the model to close, or an empty text."""
    ending = prompt.rstrip().removesuffix("<|message|>")
    return next((opening for opening in MARKS if ending.endswith(opening)), "")
