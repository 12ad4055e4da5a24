"""Floors, the default's search for one, and the start that a share rests on."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlvr_entropy.control import LAWS, ControlError, Sample, make_controller
from rlvr_entropy.control.mid_ranging import MidRangingLoop
from rlvr_entropy.control.plan import ControlSettings, plan_controller

FEEDBACK = [name for name, law in LAWS.items() if "entropy" in law().reads]
MORE_HELPS = Sample(prompts=4, tokens=200, votes=2.0, squared_votes=2.0)
MORE_HURTS = Sample(prompts=4, tokens=200, votes=-2.0, squared_votes=2.0)


def applied(target, entropies):
    """The default actuator's log(scale), bonus and tail penalty after each reading."""
    (controller, _), loop = plan_controller(ControlSettings(target=target)), MidRangingLoop()
    state, rows = loop.initial_state(), []
    for step, entropy in enumerate(entropies):
        controller.update(entropy)
        readings = {
            "entropy": entropy,
            "logp_variance": 2 * entropy,
            "signal": 1.0,
            "parked": 0.5 * (step > 5),
        }
        state = loop.step(state, controller, readings)
        rows.append((loop.log_scale(state), state["bonus"], state["tail_penalty"]))
    return np.array(rows).T


def after(*stretches):
    controller = make_controller("auto")
    controller.update(1.0)
    for steps, entropy, sample in stretches:
        for _ in range(steps):
            controller.update(entropy, sample=sample)
    return controller


@pytest.mark.parametrize("name", FEEDBACK)
@given(entropies=st.lists(st.floats(0.3, 2), min_size=1, max_size=30))
def test_between_floor_and_ceiling_no_law_acts(name, entropies):
    controller = make_controller(name, {"min": 0.29, "max": 2.01}, total_steps=50)
    assert not any([controller.coef, *(controller.update(entropy, reward=0.0) for entropy in entropies)])
    assert not controller.on_bound


@pytest.mark.parametrize("name", FEEDBACK)
@given(entropies=st.lists(st.floats(0, 12), min_size=1, max_size=30))
def test_under_a_floor_no_law_presses_down_and_each_lifts(name, entropies):
    controller = make_controller(name, {"min": 0.3}, total_steps=100)
    assert all(controller.update(entropy, reward=0.0) >= 0 for entropy in entropies)
    assert [controller.update(0.01, reward=0.0) for _ in range(40)][-1] > 0


@given(entropies=st.lists(st.floats(0.01, 12), min_size=1, max_size=60))
def test_under_a_floor_the_actuator_never_sharpens(entropies):
    log_scale, bonus, tail_penalty = applied({"min": 0.3}, entropies)
    assert (log_scale <= 0).all() and (bonus >= 0).all() and not tail_penalty[bonus == 0].any()


@pytest.mark.parametrize("recovered", [0.31, 0.6])
def test_control_lets_go_once_entropy_stays_above_the_floor(recovered):
    effort = applied({"min": 0.3}, [0.5] * 10 + [0.1] * 20 + [recovered] * 40)
    assert not effort[:, :10].any() and effort[:, 29].all() and not effort[:, -1].any()


def test_one_odd_batch_does_not_end_control():
    log_scale, _, _ = applied({"min": 0.3}, [0.2] * 20 + [0.9] + [0.28] * 5)
    assert (log_scale[-6:] < 0).all()


def test_the_default_leaves_a_healthy_rise_alone_and_stops_a_runaway():
    assert not applied(None, np.linspace(0.3, 1.2, 60)).any()
    log_scale, bonus, _ = applied(None, np.linspace(0.3, 6, 60))
    assert log_scale[-1] > 1 and bonus[-1] < 0 and (log_scale >= 0).all()


def test_the_floor_rises_on_evidence_and_sinks_without_it():
    assert after((60, 0.5, MORE_HELPS)).target > 0.5
    for sample in (MORE_HURTS, Sample(prompts=16, tokens=20_000, votes=0.0)):
        assert after((60, 0.5, MORE_HELPS), (500, 0.01, sample)).target < 0.05


def test_evidence_against_a_high_entropy_leaves_a_floor_far_below_it():
    assert after((100, 1.0, MORE_HURTS)).target == after().target


def test_evidence_from_before_a_collapse_is_soon_forgotten():
    loud = Sample(prompts=4, tokens=200, votes=-20.0, squared_votes=200.0)
    assert after((15, 1.0, loud), (30, 0.2, MORE_HELPS)).row()["floor_evidence"] > 0.3


@pytest.mark.parametrize("best_reward, drops", [(1.0, True), (0.0, False)], ids=["all solved", "all failed"])
def test_old_evidence_holds_no_floor_up_once_every_group_succeeds(best_reward, drops):
    exploring = replace(MORE_HELPS, best_reward=1.0, solved=0.25)
    later = Sample(prompts=4, tokens=200, votes=0.0, best_reward=best_reward, solved=1.0)
    floor = after((60, 0.5, exploring), (40, 0.5, later)).target
    assert floor < 0.4 if drops else floor > 0.7


def test_the_floor_never_passes_the_start():
    assert after((500, 2.0, MORE_HELPS)).target < 1


def test_reused_completions_do_not_move_the_floor():
    reused = Sample(prompts=0, tokens=0, votes=0.0)
    assert after((5, 0.5, MORE_HELPS), (50, 0.5, reused)).target == after((5, 0.5, MORE_HELPS)).target


@given(seed=st.integers(0, 1000), unit=st.floats(1e-3, 1e3))
def test_the_floor_does_not_depend_on_the_rewards_unit(seed, unit):
    votes = np.random.default_rng(seed).normal(0.5, 1, 40)
    floors = [after(*((1, 0.5, Sample(4, 200, v, v**2)) for v in k * votes)).target for k in (1, unit)]
    assert floors[0] == pytest.approx(floors[1])


def floors_under_noise(prompts, tokens):
    """(200 rollouts, 200 runs) that start at 1 nat and then rest on the floor."""
    rng, controller, floors = np.random.default_rng(0), make_controller("auto"), []
    controller.update(np.ones(200))
    for _ in range(200):
        votes = rng.standard_normal((prompts, 200))
        sample = Sample(prompts, tokens, votes.sum(0), np.square(votes).sum(0))
        controller.update(0.99 * controller.target, sample=sample)
        floors.append(controller.target)
    return np.array(floors)


def test_the_noise_of_a_small_batch_moves_the_floor_slowly():
    floors = floors_under_noise(prompts=4, tokens=400)
    assert np.quantile(np.abs(np.log(floors[50:] / floors[:-50])), 0.9) < np.log(1.5)


def test_long_completions_that_show_no_gain_lose_their_floor():
    assert np.quantile(floors_under_noise(prompts=16, tokens=20_000)[-1], 0.9) < 0.2


def test_a_share_waits_for_enough_prompts_and_tokens():
    controller = make_controller("auto", {"share": 0.5})
    for entropy in (2.0, 0.5, 0.5):
        assert controller.update(entropy, sample=Sample(prompts=4, tokens=900)) == 0
        assert math.isnan(controller.target)
    assert controller.update(1.0, sample=Sample(prompts=4, tokens=900)) < 0
    assert controller.target == pytest.approx(0.5)


def test_a_share_waits_ten_steps_at_most():
    controller = make_controller("auto", {"share": 0.5})
    outputs = [controller.update(1.0, sample=Sample(prompts=1, tokens=5)) for _ in range(10)]
    assert not any(outputs[:9]) and outputs[9] < 0


def test_version_1s_unset_target_is_kept_through_later_saves():
    terms = {"coef": -0.1, "proportional": -0.05, "integral": -0.05}
    saved = {"version": 1, "law": "auto", "steps": 7, "start_entropy": 0.9, "state": terms}
    for _ in range(2):
        controller = make_controller("auto")
        controller.load_state_dict(saved)
        assert controller.band == pytest.approx((0.54, 0.54)) and controller.coef < 0
        controller.update(0.8)
        saved = json.loads(json.dumps(controller.state_dict()))


def test_version_1s_start_is_not_measured_again():
    terms = {"coef": 0.0, "proportional": 0.0, "integral": 0.0}
    controller = make_controller("auto", {"share": 0.5})
    controller.load_state_dict(
        {"version": 1, "law": "auto", "steps": 7, "start_entropy": 0.9, "state": terms}
    )
    controller.update(0.1)
    assert controller.target == pytest.approx(0.45)


@pytest.mark.parametrize(
    "target",
    [{"min": 0}, {"min": 0.5, "max": 0.3}, {"min": 0.3, "max": 0.3}, {"max": 1}, {"min": "low"}],
    ids=str,
)
def test_a_floor_that_means_nothing_is_refused(target):
    with pytest.raises(ControlError):
        make_controller("auto", target)


@pytest.mark.parametrize("first", [0.5, {"min": 0.3}, {"share": 0.8}, None], ids=str)
@pytest.mark.parametrize("second, target", [({"share": 0.5}, 1.0), (None, 0.8), (0.7, 0.7)], ids=str)
def test_a_run_can_resume_with_another_kind_of_target(first, second, target):
    few = Sample(prompts=4, tokens=200)
    saving, resumed = make_controller("auto", first), make_controller("auto", second)
    saving.update(2.0, sample=few)
    resumed.load_state_dict(saving.state_dict())
    for _ in range(5):
        resumed.update(2.0, sample=few)
    assert resumed.target == pytest.approx(target)
    assert [resumed.update(0.1) for _ in range(10)][-1] > 0
