"""The marks that models put around their reasoning. Nothing between them is an answer."""

import re

from rlvr_verifiers.verdict import Reason, Refusal

_TAGS = "think Think THINK thinking thought reasoning analysis scratchpad seed:think mm:think longcat_think"
MARKS = {f"<{tag}>": f"</{tag}>" for tag in _TAGS.split()} | {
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
_TAG = re.compile(r"<[/|a-zT]")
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
        if opening in ("<reasoning>", "<analysis>") and "</answer>" in (
            stated := before.partition(opening)[0]
        ):
            after = stated + after  # these formats may give their reasons second
        text = after
    return text


def opened_reasoning(prompt: str) -> str:
    """The mark with which a rendered prompt opens the reasoning for the model to close, or an empty text."""
    ending = prompt.rstrip().removesuffix("<|message|>")
    return next((opening for opening in MARKS if ending.endswith(opening)), "")
