"""Each law against its published equation, worked out by hand."""

import math

import numpy as np
import pytest

from rlvr_entropy.control import ControlError, make_controller

BAND = {"low": 0.1, "high": 0.2, "coef": 0.05}


@pytest.mark.parametrize(
    "name, gains, expected",
    [
        ("none", {}, [0, 0, 0]),
        ("constant", {"coef": 0.3}, [0.3, 0.3, 0.3]),
        ("fixed_gain", {"gain": 2}, [0.4, -0.2, 0.2]),
        ("decaying_gain", {"gain": 2, "decay": 0.4}, [0.36, -0.16, 0.14]),
        ("adaptive_target", {"gain": 2}, [0.3, -0.3, 0.1]),
        ("pid", {"kp": 1, "ki": 0.1, "kd": 0.5}, [0.22, -0.24, 0.22]),
        ("augmented_lagrangian", {"dual_rate": 0.2, "dual_weight": 0.5, "penalty": 1}, [0.22, -0.09, 0.12]),
        ("linear_schedule", {"coef": 0.4}, [0.3, 0.2, 0.1]),
        ("linear_schedule", {"coef": 0.4, "decay": 0.15}, [0.25, 0.1, 0]),
        ("exponential_schedule", {"coef": 1, "rate": 0.1}, np.exp([-0.1, -0.2, -0.3])),
        ("exponential_schedule", {"coef": 1, "rate": 0.1, "compounding": True}, np.exp([0, -0.1, -0.3])),
        ("variance_linear", {**BAND, "beta": 0.1}, [0.06, 0.06, 0.04]),
        ("variance_linear", {**BAND, "beta": 0.1, "raise_when": "high"}, [0.04, 0.04, 0.06]),
        ("variance_exponential", {**BAND, "beta": 2}, 0.05 * np.exp([0.2, 0.2, -0.2])),
        ("variance_multiplicative", {**BAND, "increase": 1.5, "decrease": 0.5}, [0.075, 0.075, 0.0375]),
        ("sac_temperature", {"coef": 0.05, "rate": 1}, 0.05 * np.exp([0.2, 0.1, 0.2])),
        ("skywork", {"coef": 0.02, "delta": 0.01}, [0.03, 0, 0.03]),
    ],
)
def test_a_law_follows_its_equation(name, gains, expected):
    controller = make_controller(name, target=0.5, total_steps=4, **gains)
    steps = [(0.3, 0.4, 0.0), (0.6, 0.4, 0.15), (0.4, 0.4, 0.4)]
    assert [controller.update(*step) for step in steps] == pytest.approx(list(expected))


def test_sac_takes_a_negative_target():
    assert make_controller("sac_temperature", target=-3.0).update(entropy=-4.0) > 0.01


def test_each_run_can_have_its_own_gain():
    controller = make_controller("fixed_gain", target=0.5, gain=np.array([1.0, 2.0]))
    np.testing.assert_allclose(controller.update(entropy=0.4), [0.1, 0.2])


def test_a_share_is_of_the_first_reading_unless_that_is_said_to_be_small():
    controller = make_controller("fixed_gain", target={"share": 0.5}, gain=1)
    assert math.isnan(controller.target)
    assert [controller.update(entropy=h) for h in (0.8, 0.1)] == pytest.approx([-0.4, 0.3])


def test_in_the_middle_half_of_a_band_there_is_no_error():
    controller = make_controller("fixed_gain", target=[0.3, 0.5], gain=1)
    assert [controller.update(entropy=h) for h in (0.2, 0.42, 0.7)] == pytest.approx([0.15, 0, -0.25])


@pytest.mark.parametrize(
    "schedule, expected", [("linear", [0.8, 0.6, 0.4, 0.4]), ("cosine", [0.85, 0.55, 0.4, 0.4])]
)
def test_a_schedule_moves_the_target(schedule, expected):
    target = {"schedule": schedule, "start": 1.0, "end": 0.4}
    controller = make_controller("fixed_gain", target, total_steps=3, gain=1)
    assert [controller.update(entropy=0.0) for _ in expected] == pytest.approx(expected)


@pytest.mark.parametrize(
    "name, keywords, message",
    [
        ("pdi", {}, "Did you mean 'pid'"),
        ("pid", {"k_p": 1}, "Did you mean 'kp'"),
        ("pid", {"kp": "fast"}, "needs a number for kp"),
        ("pid", {"kp": -1}, "kp must not be negative"),
        ("pid", {"kp": math.nan}, "kp must be finite"),
        ("pid", {"target": 0}, "above 0"),
        ("pid", {"target": [0.5, 0.3]}, "low end first"),
        ("pid", {"target": {"schedule": "steps", "start": 1, "end": 2}}, "is not one of"),
        ("pid", {"coef_min": 1, "coef_max": 0}, "must not exceed"),
        ("pid", {"coef": 3}, "outside its bounds"),
        ("none", {"coef": 0.1}, "use `constant`"),
        ("variance_multiplicative", {"coef_min": 0}, "must be above 0"),
    ],
)
def test_a_mistake_is_named(name, keywords, message):
    with pytest.raises(ControlError, match=message):
        make_controller(name, **keywords)


def test_a_law_says_what_it_lacks():
    with pytest.raises(ControlError, match="reads variance"):
        make_controller("variance_linear").update(entropy=0.5)
    with pytest.raises(ControlError, match="total_steps"):
        make_controller("decaying_gain", 0.5).update(entropy=0.5)
