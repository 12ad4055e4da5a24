"""MaxRL and the quantile baseline, against their papers' definitions."""

import math
from statistics import fmean, stdev

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rlvr_entropy.training.rollouts.advantages import maxrl, quantile
from tests.training.helpers import trained_batches

GROUPS = st.lists(st.integers(0, 8).map(lambda n: n / 4), min_size=2, max_size=16)


@given(GROUPS)
def test_maxrl_divides_by_the_mean(rewards):
    mean = fmean(rewards)
    expected = [(reward - mean) / mean if mean else 0 for reward in rewards]
    assert maxrl(torch.tensor([[*rewards, math.nan]]))[0].tolist() == pytest.approx([*expected, 0], abs=1e-5)


@given(GROUPS, st.floats(0, 5))
def test_maxrl_keeps_the_order_of_negative_rewards(rewards, shift):
    found = maxrl(torch.tensor([rewards]) - shift)[0]
    assert found.isfinite().all() and found.argsort(stable=True).equal(
        torch.tensor(rewards).argsort(stable=True)
    )


@given(GROUPS, st.integers(1, 9))
def test_the_baseline_is_the_groups_quantile(rewards, tenths):
    baseline = min(b for b in rewards if 10 * sum(r <= b for r in rewards) >= tenths * len(rewards))
    expected = [(reward - baseline) / (stdev(rewards) + 1e-4) for reward in rewards]
    found = quantile(torch.tensor([[math.nan, *rewards]]), tenths / 10)[0]
    assert found.tolist() == pytest.approx([0, *expected], rel=1e-4)


def test_a_hard_problem_trains_on_successes_and_an_easy_one_on_failures():
    hard, easy = quantile(torch.tensor([[1.0] * 6 + [0.0] * 4, [1.0] * 7 + [0.0] * 3]), 0.4).sign().tolist()
    assert (hard, easy) == ([1] * 6 + [0] * 4, [0] * 7 + [-1] * 3)


@pytest.mark.parametrize(
    "advantage, right, wrong", [("maxrl", 3, -1), ("quantile", 2, 0), ("grpo", 1.5, -0.5)]
)
def test_the_loss_gets_them(make_trainer, advantage, right, wrong):
    trainer = make_trainer(reward=lambda **_: [1.0, 0.0, 0.0, 0.0] * 4, advantage=advantage, max_steps=1)
    batches = trained_batches(trainer)
    trainer.train()
    expected = torch.where(batches[0]["rewards"] > 0, right, wrong).tolist()
    assert batches[0]["advantages"].tolist() == pytest.approx(expected, abs=1e-3)
