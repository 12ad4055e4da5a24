"""A recipe's tokenizer, and its prompts' lengths."""

import math
from contextlib import suppress
from typing import Any

from jinja2 import TemplateError
from transformers import AutoTokenizer

from rlvr_entropy.data.prompts import Messages, render
from rlvr_entropy.errors import InputError

_BYTES_A_TOKEN = 3
_AT_ONCE = 1024  # prompts


def load_tokenizer(model: Any, args: Any) -> Any:
    """`model` is TRL's ModelConfig."""
    return AutoTokenizer.from_pretrained(
        model.model_name_or_path,
        revision=model.model_revision,
        trust_remote_code=args.trust_remote_code,
        padding_side="left",
        truncation_side="left",
    )


def find_tokenizer(model: Any, args: Any) -> Any:
    """None where only the model's config is at hand, which is enough to plan a job."""
    with suppress(OSError, ValueError, TypeError):
        # From a config alone, transformers makes a tokenizer that knows no words.
        if (tokenizer := load_tokenizer(model, args)).encode("1 a", add_special_tokens=False):
            return tokenizer
    return None


def count_tokens(prompts: list[Messages], system_prompt: str | None, tokenizer: Any, args: Any) -> list[int]:
    """With no tokenizer, lengths are guessed from bytes."""
    chat, counts = bool(tokenizer and tokenizer.chat_template), []
    for start in range(0, len(prompts), _AT_ONCE):
        rendered = [render(prompt, system_prompt, chat) for prompt in prompts[start : start + _AT_ONCE]]
        counts += _count(rendered, tokenizer, args)
    return counts


def _count(prompts: list[Any], tokenizer: Any, args: Any) -> list[int]:
    if tokenizer is None:
        return [math.ceil(len(text.encode(errors="replace")) / _BYTES_A_TOKEN) for text in prompts]
    if not tokenizer.chat_template:
        return [len(ids) for ids in tokenizer(prompts, verbose=False)["input_ids"]]
    options = {"add_generation_prompt": True, "tokenize": False, **(args.chat_template_kwargs or {})}
    try:
        texts = tokenizer.apply_chat_template(prompts, **options)
    except TemplateError as error:
        raise InputError(f"the model's chat template refuses the prompts: {error}") from error
    return [len(ids) for ids in tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]]
