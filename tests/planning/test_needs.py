import json
from pathlib import Path

import pytest
from transformers import AutoConfig

from rlvr_entropy.cli import main
from rlvr_entropy.planning.cards import CARDS, find_card

SIZES = ("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers")
SIZES += ("num_attention_heads", "num_key_value_heads", "head_dim")
QWEN_1_5B = dict(zip(SIZES, (151_936, 1536, 8960, 28, 12, 2, 128), strict=True), tie_word_embeddings=True)
SMOLLM2_135M = dict(zip(SIZES, (49_152, 576, 1536, 30, 9, 3, 64), strict=True), tie_word_embeddings=True)
LARGE = {
    "per_device_train_batch_size": 16,
    "gradient_accumulation_steps": 16,
    "max_completion_length": 512,
    "activation_checkpointing": True,
    "dataset_name": "p.jsonl",
}


@pytest.fixture
def large(dry_run, model):
    """Qwen2.5-1.5B's shape, and 32 prompts of about GSM8K's length in a step."""
    model(**QWEN_1_5B)
    rows = [{"problem": "What is " + "1 + " * (n // 2) + f"{n}?", "answer": "2"} for n in range(64)]
    Path("p.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def run(**fields):
        fields = LARGE | {"gpu": "H100", "entropy_actuator": "clip_cov"} | fields  # which is not simulated
        status, result = dry_run(" ".join(f"--{key} {value}" for key, value in fields.items()))
        assert status == (not result["fits"])
        return result

    return run


@pytest.mark.parametrize(("fields", "gib", "seconds"), [({}, 28.7, 25.0), ({"use_vllm": True}, 51.7, 15.3)])
def test_a_large_shape_is_as_an_h100_measured_it(large, fields, gib, seconds):
    result = large(**fields)
    assert 100 < result["tokens"]["longest_prompt"] < 256
    assert result["memory_gib"] == pytest.approx(gib, rel=0.2)
    assert result["hours"][0] < seconds * result["steps"] / 3600 < result["hours"][1]


@pytest.mark.parametrize(("words", "gib"), [("", 2.5), ("--fast_paths false", 9.5)])
def test_the_quickstarts_shape_is_as_an_h100_measured_it(dry_run, model, words, gib):
    model(**SMOLLM2_135M)
    result = dry_run(f"--gpu H100 {words}")[1]
    assert result["memory_gib"] == pytest.approx(gib, rel=0.2)
    assert result["hours"][0] < 0.57 * 100 / 3600 < result["hours"][1]


def test_kept_activations_fill_only_the_room_that_is_left(large):
    def kept(**fields):
        return large(experimental_gpu_paths=True, **fields)["memory_gib"] - large(**fields)["memory_gib"]

    assert kept() > 10 and kept(use_vllm=True) <= 0


def test_what_stays_on_the_card_follows_the_recipe(large):
    def weights(**fields):
        """In 32-bit copies of the model."""
        return large(**fields)["memory_parts_gib"]["resident"] * 2**30 / (4 * 1.544e9)

    assert weights() == pytest.approx(3, rel=0.01)
    assert weights(beta=0.1) == weights(num_processes=2) == pytest.approx(4, rel=0.01)
    assert weights(algorithm="ppo", critic="model") == pytest.approx(6, rel=0.01)
    assert weights(use_peft=True, dtype="bfloat16", beta=0.1) == pytest.approx(0.5, rel=0.02)
    assert weights(num_processes=2, accelerate="zero2") == pytest.approx(2, rel=0.01)
    assert 1.5 < weights(num_processes=2, accelerate="fsdp2") < 1.8


def test_the_largest_micro_batch_fits_and_the_next_does_not(large):
    def fits(size):
        sizes = {"per_device_train_batch_size": size, "gradient_accumulation_steps": 256 // size}
        return large(activation_checkpointing=False, **sizes)

    largest = fits(256)["largest_micro_batch"]
    assert fits(largest)["fits"] and not fits(2 * largest)["fits"]
    assert large(gpu="T4")["largest_micro_batch"] is None


def test_vllms_share_must_hold_the_weights(large):
    assert not large(use_vllm=True, vllm_gpu_memory_utilization=0.02)["fits"]


@pytest.mark.parametrize("family", ["gpt2", "qwen3_moe", "gemma3", "mamba"])
def test_other_architectures_are_sized(dry_run, family):
    AutoConfig.for_model(family).save_pretrained("model")
    result = dry_run("--gpu H100 --entropy_actuator clip_cov")[1]
    assert result["memory_gib"] > 4 / 3 * result["checkpoint_gib"] > 1 and result["hours"][0] > 0


def test_evaluations_take_time(dry_run):
    Path("r.yaml").write_text("max_steps: 10\neval_sets: {a: small_sums}")
    once, often = (dry_run(f"--gpu L4 --eval_every {every}", "r.yaml")[1]["hours"][0] for every in (10, 1))
    assert often > 2 * once


def test_a_checkpoint_takes_the_disk_that_was_said(dry_run, miniature):
    words = f"--model_name_or_path {miniature} --max_steps 1 --output_dir run"
    said = dry_run(words)[1]["checkpoint_gib"] * 2**30
    assert main(["train", "quickstart", *words.split()]) == 0
    assert sum(path.stat().st_size for path in Path("run/checkpoint-1").rglob("*")) == pytest.approx(
        said, rel=0.03
    )


def test_cards_are_found_as_people_write_them():
    assert all(find_card(card.name.lower()) is card for card in CARDS)
    written = {"NVIDIA A100 40GB": "A100-40GB", "a100": "A100-80GB", "4090": "RTX4090", "A10G": "A10"}
    assert {name: find_card(name).name for name in written} == written
