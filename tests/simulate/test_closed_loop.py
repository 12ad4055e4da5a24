from dataclasses import replace

import numpy as np
import pytest

from rlvr_entropy.control import make_controller
from rlvr_entropy.simulate.forecast import Forecast
from rlvr_entropy.simulate.plant import Plant
from rlvr_entropy.simulate.plant_file import load_plant
from rlvr_entropy.simulate.setting import Training

QUIET = Plant(noise=0, kick=0, shake=0, drift=0, scale_error=0, variance_noise=0)


def test_a_step_applies_the_coefficient_decided_after_the_step_before(run_on):
    gains = {"kp": 0.2, "ki": 0.05, "coef_min": -1, "coef_max": 1}
    runs = run_on(Plant(), "pid", "bonus", runs=1, steps=40, **gains)
    controller = make_controller("pid", 0.5, **gains)
    decided = [controller.update(entropy) for entropy in runs.entropy[0]]
    assert runs.bonus[0] == pytest.approx([0, *decided[:-1]], abs=1e-5)


def test_the_scale_delivers_the_change_at_once(run_on):
    first, second = run_on(replace(QUIET, pull=0), "constant", "mid_ranging", coef=-0.02, steps=2).entropy[0]
    assert second - first == pytest.approx(-0.02, rel=0.05)


def test_a_bonus_acts_late(run_on):
    rises = np.diff(np.log(run_on(replace(QUIET, pull=0, feed=0), "constant", coef=0.01).entropy[0]))
    assert 0 < rises[0] < 0.2 * rises[30]


def test_a_plain_bonus_runs_away_above_some_coefficient_and_a_cap_slows_it(run_on):
    coefs = np.array([[0.0], [0.05], [0.3]])
    plain, capped = (
        run_on(QUIET, "constant", name, coef=coefs, runs=1) for name in ("bonus", "capped_bonus")
    )
    assert [label == "runs away" for (label,) in plain.verdicts()] == [False, False, True]
    assert plain.verdicts()[0, 0] == "collapses"
    assert capped.entropy[2, 0, 30] < plain.entropy[2, 0, 30]


def test_the_scale_can_run_away_too(run_on):
    assert Forecast.of(run_on(Plant(), "constant", "mid_ranging", coef=0.5)).verdict == "runs away"


@pytest.mark.parametrize("actuator", ["bonus", "mid_ranging"])
@pytest.mark.parametrize("coef", [-1e6, 1e6])
def test_entropy_stays_between_0_and_log_vocabulary(run_on, actuator, coef):
    entropy = run_on(Plant(vocabulary=1000, noise=0.5), "constant", actuator, coef=coef, steps=300).entropy
    assert entropy.min() > 0 and entropy.max() <= np.float32(np.log(1000))


def test_the_scale_moves_only_between_rollouts(run_on):
    scale = (
        run_on(Plant(), "auto", steps=12, options={"training": Training(steps_per_rollout=4)})
        .logit_scale[0]
        .reshape(3, 4)
    )
    assert (np.ptp(scale, axis=1) == 0).all() and len(set(scale[:, 0])) == 3


def test_weights_stand_still_at_a_learning_rate_of_0(run_on):
    entropy = run_on(
        replace(Plant(), noise=0), "constant", coef=1.0, options={"training": Training(speed=0.0)}
    ).entropy
    assert entropy == pytest.approx(0.8)


def test_a_band_is_judged_by_its_ends(run_on):
    assert Forecast.of(run_on(replace(QUIET, pull=0), "none", target=[0.1, 0.9])).verdict == "holds"


def test_long_runs_with_drifting_gain_and_delay_stay_bounded(run_on):
    fitted = load_plant("llm")
    kick = fitted.kick * (1 + fitted.lag) / 17  # a kick lasts as long as the lag, and is to move no further
    runs = run_on(replace(fitted, drift=0.7, lag=16, kick=kick), "auto", steps=5000, runs=20)
    by_hundreds = runs.entropy.reshape(20, -1, 100).mean(axis=-1)
    assert by_hundreds.min() > 0.25 and by_hundreds.max() < 1.0
    assert not Forecast.of(runs).fails


def test_lasting_saturation_is_reported(run_on):
    plant = Plant(rest=0.3, pull=0.1, lag=16, drift=0.7, kick=0.001)
    forecast = Forecast.of(run_on(plant, "pid", "bonus", coef_max=0.02, steps=2000, runs=20))
    assert forecast.verdict == "saturates" and forecast.on_bound > 0.9
    assert any("sat on a bound" in line for line in forecast.lines())


def test_a_setting_that_mostly_fails_either_way_is_not_called_sound(run_on):
    plant = replace(QUIET, start=0.5, pull=0.2, tipping=100, rest=np.repeat([0.5, 0.05, 4.0], [4, 3, 3]))
    forecast = Forecast.of(run_on(plant, "none"))
    assert forecast.verdict_shares["holds"] == 0.4 and forecast.fails


def test_the_shipped_plant_sees_the_danger_in_the_studys_best_gains(command):
    gains = ["dual_rate=0.02", "dual_weight=0.05", "penalty=0.03", "coef_min=-1", "coef_max=1"]
    setting = ["simulate", "--controller", "augmented_lagrangian", "--gain", *gains]
    assert command(*setting)["stability"] > 0.99
    assert command(*setting, "--plant", "llm", "--actuator", "bonus", "--target", 0.5)["held"] < 0.3
