import numpy as np
import pytest

from rlvr_entropy.runs.history import read_history
from rlvr_entropy.runs.measures import held, jitter, parked, verdict

STEPS = np.arange(200)
CURVES = {
    "runs away": 0.8 + STEPS * 0.01,
    "collapses": 0.8 * 0.95**STEPS,
    "holds": 0.5 + 0.3 * 0.8**STEPS,
    "oscillates": 0.5 + 0.2 * np.sin(STEPS / 8),
    "sluggish": 0.5 + 0.3 * 0.99**STEPS,
    "no reading": np.full(200, np.nan),
}


def test_held_and_jitter_follow_their_definitions_step_by_step():
    rng = np.random.default_rng(0)
    target = np.linspace(0.6, 0.4, 120)
    runs = target * rng.lognormal(0, 0.3, (4, 120))
    runs[rng.random(runs.shape) < 0.1] = np.nan
    for run, share, spread in zip(runs, held(runs, target), jitter(runs), strict=True):
        means = np.array([np.nanmean(run[step - 9 : step + 1]) for step in range(30, 120)])
        assert 0 < share == np.mean(abs(means - target[30:]) <= 0.1 * target[30:]) == held(run, target)
        assert spread == pytest.approx(np.nanstd(run[30:] / means))


def test_each_verdict_for_one_run_and_for_many():
    assert [verdict(curve, 0.5, False) for curve in CURVES.values()] == list(CURVES)
    assert verdict(np.array([list(CURVES.values())]), 0.5, False).tolist() == [list(CURVES)]


def test_a_bound_counts_for_over_half_the_steps_and_after_holding():
    assert verdict(CURVES["oscillates"], 0.5, STEPS <= 100) == "saturates"
    assert verdict(CURVES["oscillates"], 0.5, STEPS < 100) == "oscillates"
    assert verdict(CURVES["holds"], 0.5, True) == "holds"


def test_starting_outside_the_band_is_not_leaving_it():
    levels = [0.7, 0.3, 0.7, 0.3]
    assert verdict(np.repeat(levels, 30), 0.5) == "sluggish"
    assert verdict(np.repeat([*levels, 0.7], 30), 0.5) == "oscillates"


def test_a_band_replaces_the_ten_percent():
    low = np.full(60, 0.15)
    assert (held(low, 0.5), verdict(low, 0.5)) == (0, "collapses")
    assert (held(low, 0.5, (0.1, 0.9)), verdict(low, 0.5, band=(0.1, 0.9))) == (1, "holds")


def test_a_floor_holds_from_a_tenth_below_it_to_a_tenth_above_its_ceiling():
    runs = np.repeat([[0.26], [0.28], [1.0], [2.15], [2.25]], 60, axis=1)
    assert held(runs, 0.3, (0.3, 2), floor=True).tolist() == [0, 1, 1, 1, 0]
    for band in (None, (0.3, np.nan), (0.3, np.inf)):
        assert held(runs, 0.3, band, floor=True).tolist() == [0, 1, 1, 1, 1]
        assert verdict(runs[1:], 0.3, band=band, floor=True).tolist() == ["holds"] * 4


def test_a_run_can_fail_at_its_second_step():
    assert verdict([0.7] + [11] * 50, 0.5) == "runs away"
    assert verdict([0.7] + [0.01] * 50, 0.5, steered=False) == "collapses"
    assert verdict([3] + [0.5] * 50, 0.2, steered=False) == "no control"


def test_a_runaway_that_masks_every_completion_is_still_one():
    assert verdict(np.r_[CURVES["runs away"], np.full(40, np.nan)], 0.5) == "runs away"
    assert held(np.r_[np.full(30, 0.5), np.full(90, np.nan)], 0.5) == 0.1


@pytest.mark.filterwarnings("error")
def test_a_short_run_has_no_held_but_can_still_fail():
    assert np.isnan([held([0.5] * 30, 0.5), jitter([0.5] * 30), parked([0.1] * 30), held([], 0.5)]).all()
    assert [verdict(run, 0.5) for run in ([], [0.5], [0.5] * 30, [0.5] * 31, [0.5, 9])] == [
        "no reading",
        "too short",
        "too short",
        "holds",
        "runs away",
    ]


def test_parked_for_tokens_and_for_a_run():
    assert parked([1] * 30 + [0.1, np.nan, 0.3]) == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("name", "figures"), [("mid_ranging", (0.76, 0.13)), ("trl_rule", (0.16, 0.29)), ("none", (0, 0.01))]
)
def test_real_runs_score_what_an_independent_script_gave(test_data, name, figures):
    rows = read_history(test_data / "logs" / f"smollm2_{name}.jsonl")
    scored = held([row["entropy"] for row in rows], 0.5), parked([row["parked"] for row in rows])
    assert scored == pytest.approx(figures, abs=0.005)
