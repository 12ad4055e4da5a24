"""Keeping the training data out of a push to the Hub, which takes a run's whole folder."""

from contextlib import AbstractContextManager
from typing import Any

from transformers.utils.hub import hf_api

from rlvr_entropy.runs.history import REPORT_FILE, SAMPLES_FILE, SUCCESS_RATES_FILE
from rlvr_entropy.training.adapter.overriding import overriding

# These quote prompts, which may be gated or private. `completions` is TRL's own log of them.
_WITHHELD = (SAMPLES_FILE, SUCCESS_RATES_FILE, REPORT_FILE, "completions/*", "earlier-*")


def withholding_prompts() -> AbstractContextManager[None]:
    """transformers has no setting for what a push leaves out."""
    upload = hf_api().upload_folder

    def upload_folder(*, ignore_patterns: Any = (), **more: Any) -> Any:
        return upload(ignore_patterns=[*ignore_patterns, *_WITHHELD], **more)

    return overriding(hf_api(), upload_folder=upload_folder)
