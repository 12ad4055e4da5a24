"""The evidence for the default's floor, on policies whose best entropy is known."""

from itertools import combinations
from statistics import fmean

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rlvr_entropy.loop import EntropyLoop, LoopSettings, Tokens


def gains(rewards, size):
    return EntropyLoop().outcomes(torch.tensor(rewards), torch.ones(len(rewards), 1), size)["gains"].tolist()


@given(rewards=st.lists(st.sampled_from([0.0, 1.0]) | st.floats(-5, 5, width=32), min_size=2, max_size=9))
def test_a_gain_is_what_a_completion_adds_to_the_best_of_most_of_its_group(rewards):
    others = max(3 * len(rewards) // 4, 2) - 1
    expected = [
        fmean(max(own - max(rest), 0) for rest in combinations(rewards[:at] + rewards[at + 1 :], others))
        for at, own in enumerate(rewards)
    ]
    assert gains(rewards, len(rewards)) == pytest.approx(expected, abs=1e-5)


def test_groups_of_one_are_pooled_and_a_missing_reward_gains_nothing():
    assert gains([1.0, 0.0, float("nan")], size=1) == [1, 0, 0]
    assert gains([float("nan")] * 4, size=4) == [0] * 4


@pytest.mark.parametrize("kind", [bool, int])
def test_rewards_need_not_be_floats(kind):
    assert gains([kind(1), kind(0), kind(0), kind(0)], size=4) == [1, 0, 0, 0]


def history(payoffs, group_size=8, updates=1, epochs=1):
    """One-token completions from a fixed policy. Each prompt has one row of `payoffs`, by token."""
    torch.manual_seed(0)
    loop, rows = EntropyLoop(LoopSettings(updates_per_rollout=updates, epochs=epochs)), []
    payoffs = torch.tensor(payoffs).repeat(64 // len(payoffs), 1).repeat_interleave(group_size, dim=0)
    for _ in range(60):
        policy = torch.distributions.Categorical(logits=loop.start_rollout() * torch.tensor([3.0, 0.0, 0.0]))
        drawn = policy.sample((len(payoffs), 1))
        rewards, mask = payoffs.gather(1, drawn)[:, 0], drawn >= 0
        outcomes = loop.outcomes(rewards, mask, group_size)
        for update in range(updates):
            logps = policy.log_prob(drawn) + update * (
                2 * rewards[:, None] * (epochs > 1) - 1
            )  # the policy moves on
            loop.loss(Tokens(logps, policy.entropy().expand_as(logps), mask, rewards[:, None], outcomes))
            rows.append(loop.finish_step())
    return rows


SOMETIMES_WRONG = [[1.0, 0.0, 0.0]] * 3 + [[0.0, 1.0, 0.0]]


@pytest.mark.parametrize(
    "payoffs, options, rises",
    [
        ([[1.0, 0.0, 0.0]], {}, False),
        (SOMETIMES_WRONG, {}, True),
        (SOMETIMES_WRONG, {"updates": 3, "epochs": 3}, True),
        ([[1.0, 0.0, 0.0]] * 3 + [[0.0] * 3], {"updates": 3, "group_size": 2}, False),
        (SOMETIMES_WRONG, {"group_size": 1}, False),  # the mean reward would fall
        ([[0.0, 1.0, 0.0]], {"group_size": 1}, True),
        ([[7.3, 7.9, 7.1]], {}, True),
        ([[7.9, 7.3, 7.1]], {}, False),
        ([[1.0, 1.0, 1.0]], {}, False),
    ],
    ids=str,
)
def test_the_floor_rises_where_more_entropy_would_lift_a_groups_best(payoffs, options, rises):
    rows = history(payoffs, **options)
    share = rows[-1]["entropy_target"] / rows[0]["entropy"]
    assert share > 0.5 if rises else share < 0.45  # it begins at 0.4
    assert (fmean(row["floor_evidence"] for row in rows) > 0.3) == rises
