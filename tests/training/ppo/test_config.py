import shutil

import pytest
from transformers import AutoTokenizer

from rlvr_entropy import EntropyPPOConfig, EntropyPPOTrainer
from rlvr_entropy.errors import InputError
from rlvr_entropy.training.job.recipe import Recipe


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"gamma": 1.5}, "gamma must be between 0 and 1"),
        ({"gae_lambda": float("nan")}, "gae_lambda must be between"),
        ({"num_generations": 0}, "num_generations must be above 0"),
        ({"num_generations": 3}, "must be divisible"),
        ({"per_device_train_batch_size": 1}, "at least 2 completions"),
        ({"critic_warmup_steps": -1}, "0 or more"),
        ({"critic": "Qwen/Qwen2.5-0.5B"}, "goes in critic_model_name_or_path"),
        ({"critic_lora_r": 8}, "set critic: model"),
        ({"critic": "model", "critic_backbone_weight": 1.0}, "is for critic: head"),
        (
            {"critic_distributional": False, "entropy_variance_source": "critic"},
            "needs critic_distributional",
        ),
        ({"entropy_variance_source": "value"}, "offers: reward, loss, critic, td_error"),
        ({"scale_rewards": "group"}, "compares no groups"),
        ({"multi_objective_aggregation": "normalize_then_sum"}, "weighted sum"),
        ({"importance_sampling_level": "sequence"}, "as a whole"),
        ({"critic": "model", "fsdp": True}, "cannot train under FSDP or DeepSpeed"),
        ({"deepspeed": "zero2.json"}, "critic_warmup_steps: 0"),
        ({"fp16": True}, "critic_warmup_steps: 0"),
        ({"fp16": True, "critic": "model", "critic_warmup_steps": 0}, "would underflow"),
    ],
    ids=str,
)
def test_bad_fields_are_named(tmp_path, fields, message):
    with pytest.raises(InputError, match=message):
        EntropyPPOConfig(str(tmp_path), **fields)


@pytest.mark.parametrize("plugin", ["FSDP", "DEEPSPEED"])
def test_sharding_by_the_launcher_is_seen(tmp_path, monkeypatch, plugin):
    monkeypatch.setenv(f"ACCELERATE_USE_{plugin}", "true")
    with pytest.raises(InputError, match="cannot train under FSDP or DeepSpeed"):
        EntropyPPOConfig(str(tmp_path), critic="model")


def test_a_named_critic_must_exist_and_read_the_policys_tokens(make_ppo, miniature, tmp_path):
    other = shutil.copytree(miniature, tmp_path / "other")
    named = {"critic": "model", "critic_model_name_or_path": str(other)}
    assert make_ppo(**named).critic.backbone.name_or_path == str(other)

    (other / "model.safetensors").unlink()  # what follows is found before any weights load
    AutoTokenizer.from_pretrained(other).train_new_from_iterator(["other words"], 270).save_pretrained(other)
    with pytest.raises(InputError, match="another tokenizer"):
        make_ppo(**named)
    (other / "config.json").unlink()
    with pytest.raises(InputError, match="cannot load the critic"):
        make_ppo(**named)


@pytest.mark.parametrize("name", ["ppo_quickstart", "ppo_math"])
def test_the_recipes_leave_steps_for_the_policy(name):
    recipe = Recipe.load(name, [])
    args = recipe.trainer_config()
    assert recipe.trainer_type is EntropyPPOTrainer
    assert type(args.num_generations) is int and args.num_generations == 1
    assert 0 < args.critic_warmup_steps < args.max_steps
