"""A model's sizes, from a copy that has no weights."""

from dataclasses import dataclass
from typing import Any, Self

import torch
import transformers
from peft import get_peft_model
from torch import nn

from rlvr_entropy.errors import InputError
from rlvr_entropy.training.fast import eligibility

_QUANTIZED_BYTES = {4: 0.56, 8: 1.0}  # for each weight, with its share of the scales


@dataclass(frozen=True)
class Network:
    count: int  # of weights
    active: float  # those that one token uses, fewer in a mixture of experts
    trained: int
    embedding: int  # the weights of the embedding, or of the head
    stored_bytes: float  # of all weights
    weight_size: int  # bytes, of one weight and of one activation outside autocast
    trained_size: int
    file_size: int
    layers: int
    width: int
    mlp_width: int
    query_width: int
    key_width: int
    heads: int
    vocabulary: int
    adapter_inputs: float  # the widths that LoRA reads, summed over one layer
    eager: bool  # attention keeps its whole matrix
    can_share: bool
    has_fast_sampler: bool

    @property
    def has_adapter(self) -> bool:
        return self.trained < self.count

    @classmethod
    def of(
        cls, config: Any, dtype: Any, adapter: Any = None, bits: int | None = None, **options: Any
    ) -> Self:
        """`adapter` is PEFT's config, and `options` are `from_config`'s."""
        model, text = _without_weights(config, adapter, options), config.get_text_config()
        in_file = config.dtype or torch.float32
        dtype = in_file if dtype in ("auto", None) else dtype
        size = (getattr(torch, dtype) if isinstance(dtype, str) else dtype).itemsize
        sizes = {name: weight.numel() for name, weight in model.named_parameters()}
        count, trained = sum(sizes.values()), sum(w.numel() for w in model.parameters() if w.requires_grad)
        frozen, trained_size = count - trained, 4 if adapter else size  # PEFT keeps adapters in 32 bits
        embedding = model.get_input_embeddings().weight.numel()
        ends = embedding * (1 if getattr(text, "tie_word_embeddings", False) else 2)
        saved = max(frozen - ends, 0) * (size - _QUANTIZED_BYTES[bits]) if bits else 0

        width, layers = text.hidden_size, _first(text, "num_hidden_layers") or 1
        heads = _first(text, "num_attention_heads") or 1
        head_width = _first(text, "head_dim") or width // heads
        chosen = _first(text, "num_experts_per_tok") or 1
        experts = _first(text, "num_experts", "num_local_experts", "n_routed_experts") or 1
        in_experts = sum(numel for name, numel in sizes.items() if ".experts." in name)
        inner = _first(text, "moe_intermediate_size", "intermediate_size", "ffn_dim", "n_inner") or 4 * width
        adapted = (m for name, m in model.named_modules() if isinstance(m, nn.Linear) and "lora_A" in name)
        return cls(
            count=count,
            active=count - in_experts * (1 - chosen / experts),
            trained=trained,
            embedding=embedding,
            stored_bytes=frozen * size + trained * trained_size - saved,
            weight_size=size,
            trained_size=trained_size,
            file_size=in_file.itemsize,
            layers=layers,
            width=width,
            mlp_width=inner * chosen,
            query_width=heads * head_width,
            key_width=(_first(text, "num_key_value_heads") or heads) * head_width,
            heads=heads,
            vocabulary=text.vocab_size,
            adapter_inputs=sum(module.in_features for module in adapted) / layers,
            eager=options.get("attn_implementation") == "eager",
            can_share=eligibility.can_share(model),
            has_fast_sampler=not (eligibility.why_not_sampled(model, True) or eligibility.has_dropout(model)),
        )


def _without_weights(config: Any, adapter: Any, options: dict[str, Any]) -> Any:
    # The kernels of another attention may not be installed here, and they hold no weights.
    trust = {"trust_remote_code": options.get("trust_remote_code", False)}
    named = getattr(transformers, (config.architectures or [""])[0], None)  # the class that TRL trains
    try:
        with torch.device("meta"):
            model = named(config) if named else transformers.AutoModelForCausalLM.from_config(config, **trust)
            return get_peft_model(model, adapter) if adapter else model
    except ValueError as error:
        raise InputError(f"cannot build the model: {str(error).splitlines()[0]}") from error


def _first(config: Any, *names: str) -> int | None:
    return next((value for name in names if isinstance(value := getattr(config, name, None), int)), None)
