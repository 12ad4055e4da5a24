"""`examples/plain_loop.py`: the loop in a trainer that knows nothing of TRL."""

from statistics import fmean

import pytest
import torch
from safetensors.torch import load_file

from examples import plain_loop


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
