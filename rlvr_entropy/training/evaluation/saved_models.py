"""Loads a model, a checkpoint or a LoRA adapter for evaluation, the cheap parts first."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import cached_file

from rlvr_entropy.errors import InputError


@dataclass(frozen=True)
class SavedModel:
    name: str
    base: str | None  # an adapter's base model
    tokenizer: Any
    context: int | None  # the most tokens that prompt and completion may have together

    @classmethod
    def open(cls, name: str) -> "SavedModel":
        """Everything but the weights."""
        folder = Path(name)
        if folder.is_dir() and not any(
            (folder / file).exists() for file in ("config.json", "adapter_config.json")
        ):
            inside = sorted(str(found.parent) for found in folder.glob("*/*config.json"))
            hint = f"give one of {', '.join(dict.fromkeys(inside))}" if inside else "it has no config.json"
            raise InputError(f"{name} holds no model; {hint}")
        with _reported(name):
            adapter = _file(name, "adapter_config.json")
            base = json.loads(Path(adapter).read_text())["base_model_name_or_path"] if adapter else None
            config = AutoConfig.from_pretrained(base or name, trust_remote_code=False).get_text_config()
            vocabulary = name if base is None or _file(name, "tokenizer_config.json") else base
            tokenizer = AutoTokenizer.from_pretrained(vocabulary, trust_remote_code=False)
        return cls(name, base, tokenizer, getattr(config, "max_position_embeddings", None))

    def load(self) -> Any:
        """On the GPU in its saved precision, or on the CPU in float32, as most CPUs are slow at bf16."""
        placement = (
            {"device_map": "auto", "dtype": "auto"} if torch.cuda.is_available() else {"dtype": "float32"}
        )
        return self._load(**placement)

    @contextmanager
    def merged(self) -> Iterator[str]:
        """The name of a whole model. An adapter is merged into its base, in a temporary folder."""
        if self.base is None:
            yield self.name
            return
        with TemporaryDirectory(prefix="rlvr-merged-") as folder:
            self._load(dtype="auto").merge_and_unload().save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)
            yield folder

    def _load(self, **placement: str) -> Any:
        with _reported(self.name):
            model = AutoModelForCausalLM.from_pretrained(
                self.base or self.name, trust_remote_code=False, **placement
            )
            if self.base is None:
                return model
            from peft import PeftModel

            return PeftModel.from_pretrained(model, self.name)


def _file(name: str, file: str) -> str | None:
    if Path(name).is_dir():
        return str(Path(name, file)) if Path(name, file).exists() else None
    found: str | None = cached_file(name, file, _raise_exceptions_for_missing_entries=False)
    return found


@contextmanager
def _reported(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"cannot load the model {name!r}, a folder or a Hub id: {cause}") from None
