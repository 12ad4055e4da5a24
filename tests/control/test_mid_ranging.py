"""The loop inside the default actuator."""

from types import SimpleNamespace

import numpy as np
import pytest

from rlvr_entropy.control.mid_ranging import MidRangingLoop
from rlvr_entropy.control.targets import parse_target

STEADY = {"change": 0.0, "entropy": 0.5, "logp_variance": 1.5, "signal": 1.0, "parked": 0.3}


def run(*steps, updates=1):
    loop = MidRangingLoop().at_pace(updates)
    state = loop.initial_state()
    for changes in steps:
        readings = STEADY | changes
        controller = SimpleNamespace(coef=readings.pop("change"), target=0.5, side=1, goal=parse_target(0.5))
        state = loop.step(state, controller, readings)
    return state


def test_the_scale_moves_by_the_change_over_the_variance():
    assert run({"change": 0.03})["log_scale"] == pytest.approx(-0.02)
    assert run({"change": 0.03}, updates=4)["log_scale"] == pytest.approx(-0.005)


def test_the_scale_is_bounded_and_leaves_its_bound_at_once():
    pushed = [{"change": -1.0}] * 200
    assert MidRangingLoop().on_bound(run(*pushed))
    assert np.exp(run(*pushed)["log_scale"]) == pytest.approx(8)
    assert not MidRangingLoop().on_bound(run(*pushed, {"change": 0.01}))


def test_the_bonus_answers_at_once_where_the_scale_must_wait_for_the_next_rollout():
    rises = [run({"change": 0.03}, updates=n)["bonus"] - run({}, updates=n)["bonus"] for n in (1, 16)]
    assert rises[1] > 5 * rises[0] > 0


def test_the_bonus_works_against_the_scale():
    flattened, sharpened = (run({"change": change}, *[{}] * 20)["bonus"] for change in (0.1, -0.1))
    assert flattened > run({})["bonus"] > sharpened


def test_the_bonus_gives_way_gently_while_the_scale_is_above_one():
    rise, fall = (run({"change": change})["bonus"] - run({})["bonus"] for change in (0.1, -0.1))
    assert rise > -2 * fall > 0


def test_the_loss_terms_are_in_proportion_to_the_rewards_signal():
    whole, tenth = (run(*[{"signal": size}] * 5, {"signal": size, "parked": 0.6}) for size in (1.0, 0.1))
    for term in ("bonus", "tail_penalty"):
        assert 0 < tenth[term] == pytest.approx(whole[term] / 10)


def test_the_starting_models_own_forks_are_not_penalised():
    assert run(*[{}] * 50)["tail_penalty"] == pytest.approx(0, abs=1e-12)
    assert run(*[{}] * 5, *[{"parked": 0.5}] * 5)["tail_penalty"] > 0.1
