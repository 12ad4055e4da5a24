"""Loads a model, a checkpoint or a LoRA adapter for evaluation, the cheap parts first."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from peft import PeftConfig, PeftModel, load_peft_weights
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig
from trl.chat_template_utils import get_chat_template_end_of_turn_token_id
from trl.trainer.utils import create_model_from_path

from rlvr_entropy.errors import InputError
from rlvr_entropy.training.adapter.loading import model_file, with_local_kernels


@dataclass(frozen=True)
class SavedModel:
    name: str
    base: str | None  # an adapter's base model
    revision: str | None  # the base model's
    config: Any
    tokenizer: Any
    stop_tokens: list[int]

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
            adapter = PeftConfig.from_pretrained(name) if model_file(name, "adapter_config.json") else None
            base, revision = (adapter.base_model_name_or_path, adapter.revision) if adapter else (None, None)
            source, options = base or name, {"revision": revision, "trust_remote_code": False}
            config = AutoConfig.from_pretrained(source, **options)
            if model_file(name, "tokenizer_config.json"):
                tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            else:
                tokenizer = AutoTokenizer.from_pretrained(source, **options)
            if model_file(source, "generation_config.json", revision):
                generation = GenerationConfig.from_pretrained(source, revision=revision)
            else:
                generation = GenerationConfig.from_model_config(config)
        return cls(name, base, revision, config, tokenizer, _stop_tokens(generation, tokenizer))

    @property
    def context(self) -> int | None:
        """The most tokens that prompt and completion may have together."""
        return getattr(self.config.get_text_config(), "max_position_embeddings", None)

    def load(self) -> Any:
        """On the GPU in its saved precision, or on the CPU in float32, as most CPUs are slow at bf16."""
        return self.load_as("auto", "auto") if torch.cuda.is_available() else self.load_as("float32")

    def load_as(self, dtype: str, device_map: str | None = None) -> Any:
        options = with_local_kernels({"dtype": dtype, "device_map": device_map, "revision": self.revision})
        with _reported(self.name):
            model = create_model_from_path(
                self.base or self.name, self._architecture(), trust_remote_code=False, **options
            )
            model.generation_config.eos_token_id = self.stop_tokens
            return self._adapted(model) if self.base else model

    def _architecture(self) -> Any:
        """None for the class that the config names, which TRL trains: for a vision model, the whole of it."""
        if self.config.get_text_config() is self.config:
            return AutoModelForCausalLM
        # A script can also give TRL the language model alone, whose layers have other names.
        names = load_peft_weights(self.name, device="cpu") if self.base else ()
        alone = any(name.startswith("base_model.model.model.layers.") for name in names)
        return AutoModelForCausalLM if alone else None

    def _adapted(self, model: Any) -> Any:
        with warnings.catch_warnings():
            # peft would leave such layers untrained and go on.
            warnings.filterwarnings("error", "Found missing adapter keys")
            try:
                return PeftModel.from_pretrained(model, self.name)
            except UserWarning:
                raise ValueError(f"its weights do not fit the layers of {self.base}") from None


def _stop_tokens(generation: Any, tokenizer: Any) -> list[int]:
    """As in TRL's training: the tokenizer's, the model's, and the one that ends a turn of the chat."""
    own = generation.eos_token_id
    end_of_turn = get_chat_template_end_of_turn_token_id(tokenizer) if tokenizer.chat_template else None
    tokens = [tokenizer.eos_token_id, *(own if isinstance(own, list) else [own]), end_of_turn]
    return [token for token in dict.fromkeys(tokens) if token is not None]


@contextmanager
def _reported(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"cannot load the model {name!r}, a folder or a Hub id: {cause}") from None
