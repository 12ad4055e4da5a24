"""Tiny random models of real architectures, each with its family's chat template."""

import json
from importlib.resources import files

import torch
import transformers
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

_TEXT = {
    "vocab_size": 288,
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 8,
    "initializer_range": 0.3,
    "pad_token_id": 0,
    "eos_token_id": 1,
    "bos_token_id": 2,
}
_LINEAR_ATTENTION = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 1,
    "linear_num_value_heads": 2,
}
_VISION = {"hidden_size": 8, "intermediate_size": 8}
_QWEN_VISION = _VISION | {"depth": 1, "num_heads": 1, "out_hidden_size": 16, "patch_size": 2}
_SIGLIP = _VISION | {"num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 4, "patch_size": 2}
_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 8}

# The class, its config, TRL's name for the template, and the token that ends a turn in it.
FAMILIES = {
    "llama": ("LlamaForCausalLM", _TEXT, "llama3", "<|eot_id|>"),
    "qwen2": ("Qwen2ForCausalLM", _TEXT | {"tie_word_embeddings": True}, "qwen2_5", "<|im_end|>"),
    "qwen3": ("Qwen3ForCausalLM", _TEXT, "qwen3", "<|im_end|>"),
    "qwen3.5": (
        "Qwen3_5ForConditionalGeneration",
        {"text_config": _TEXT | _LINEAR_ATTENTION, "vision_config": _QWEN_VISION},
        "qwen3_5_think",
        "<|im_end|>",
    ),
    "gemma3": (
        "Gemma3ForConditionalGeneration",
        {"text_config": _TEXT, "vision_config": _SIGLIP, "mm_tokens_per_image": 4},
        "gemma3",
        "<end_of_turn>",
    ),
    "moe": ("Qwen3MoeForCausalLM", _TEXT | _EXPERTS, "qwen3", "<|im_end|>"),
}
PROCESSOR = "preprocessor_config.json"


def build(family, folder, dtype=torch.float32):
    """As in a base model, neither its config nor its tokenizer stops at the end of a turn."""
    name, config, template, end_of_turn = FAMILIES[family]
    architecture = getattr(transformers, name)
    torch.manual_seed(0)
    architecture(architecture.config_class(**config)).to(dtype).save_pretrained(folder)
    if "vision_config" in config:
        (folder / PROCESSOR).write_text(json.dumps({"do_resize": False}))

    special = ["<pad>", "<eos>", "<bos>", end_of_turn]
    vocabulary = [*special, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(vocabulary)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
    tokenizer.add_special_tokens(special)
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        **dict(zip(("pad_token", "eos_token", "bos_token"), special, strict=False)),
        chat_template=(files("trl") / "chat_templates" / f"{template}.jinja").read_text(),
    ).save_pretrained(folder)
    return folder


def adapt(model, folder, size=0.3, **options):
    """Saves an adapter whose update is not zero, and returns the live model."""
    model = get_peft_model(model, LoraConfig(r=2, **{"target_modules": "all-linear"} | options))
    for weight in model.parameters():
        if weight.requires_grad and not weight.any():
            weight.data.normal_(0, size)
    model.save_pretrained(folder)
    return model


def uneven_reward(completion_ids, **_):
    """A random model is never right, and equal rewards would teach it nothing."""
    return [float(sum(ids) % 7) for ids in completion_ids]
