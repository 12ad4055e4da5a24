"""`examples/plain_loop.py`: the loop in a trainer that knows nothing of TRL."""

from statistics import fmean

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from examples import plain_loop
from rlvr_entropy.data.tasks import generate


def train(miniature, folder, steps):
    return plain_loop.train(str(miniature), folder, "small_sums", target=0.8, steps=steps, rate=1e-4)


def test_it_holds_entropy(miniature, tmp_path):
    history = train(miniature, tmp_path, 45)
    assert fmean(row["entropy"] for row in history[-20:]) == pytest.approx(0.8, rel=0.1)
    assert any(row["bonus"] for row in history)


def test_it_resumes_exactly(miniature, tmp_path):
    whole = train(miniature, tmp_path / "whole", 6)
    train(miniature, tmp_path / "cut", 3)
    assert train(miniature, tmp_path / "cut", 6) == whole
    found, expected = (load_file(tmp_path / name / "model.safetensors") for name in ("cut", "whole"))
    assert all(torch.equal(found[key], expected[key]) for key in expected)


def test_a_completion_ends_at_any_of_the_models_end_tokens(miniature):
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(miniature),
        AutoTokenizer.from_pretrained(miniature),
    )
    model.generation_config.eos_token_id = list(range(0, model.config.vocab_size, 2))
    torch.manual_seed(0)
    ids, _, mask = plain_loop.sample(model, tokenizer, generate("small_sums")[:1] * 32)
    ends = (ids[:, -mask.size(1) :] % 2 == 0) & mask
    assert not mask.all() and (ends.sum(1) <= 1).all()
