import torch
from transformers import AutoConfig, AutoModelForCausalLM


def random_model(architecture, vocabulary, **changes):
    size = {"hidden_size": 256, "num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 64}
    config = AutoConfig.for_model(
        architecture,
        vocab_size=vocabulary,
        num_hidden_layers=2,
        eos_token_id=1,
        bos_token_id=None,
        **size | changes,
    )
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(config)
