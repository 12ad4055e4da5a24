import json
from dataclasses import replace

import numpy as np
import pytest

from rlvr_entropy.runs.logs import RunLog, read_runs
from rlvr_entropy.simulate.calibration import POWERS, SPREADS, calibrate, intervals
from rlvr_entropy.simulate.evidence import Evidence
from rlvr_entropy.simulate.forecast import Forecast
from rlvr_entropy.simulate.likelihood import predictions
from rlvr_entropy.simulate.plant import Plant
from rlvr_entropy.simulate.plant_file import SHIPPED, load_plant

RINGING = {"kp": 0.08, "ki": 0.08}


def write_log(path, steps=range(1, 41), **columns):
    rng = np.random.default_rng(0)
    rows = [{"step": s, "entropy": 0.9 * 0.98**s * rng.lognormal(0, 0.05), **columns} for s in steps]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_known_parameters_are_recovered_within_the_stated_intervals(run_on, as_logs):
    """Each truth is up to a prior's width from the prior's centre, so the prior alone would not do."""
    rng, inside, narrowed = np.random.default_rng(0), [], []
    for seed in range(4):
        offsets = {name: spread * rng.uniform(-1, 1) for name, spread in SPREADS.items()}
        truth = {
            k: getattr(Plant, k) + v if k in POWERS else getattr(Plant, k) * np.exp(v)
            for k, v in offsets.items()
        }
        options = {"steps": 100, "runs": 2, "options": {"seed": seed}}
        logs = as_logs(run_on(Plant(**truth), "pid", **RINGING, **options), "mid_ranging")
        logs += as_logs(
            run_on(Plant(**truth), "skywork", delta=0.02, **options | {"options": {"seed": seed + 9}}),
            "bonus",
        )
        for name, fit in intervals(calibrate(Evidence.of(logs, 100))).items():
            if fit["from_logs"]:
                narrowed.append(name)
                inside.append(fit["low"] <= truth[name] <= fit["high"])
    assert all(narrowed.count(name) == 4 for name in ("gain", "scale_gain", "noise"))
    assert np.mean(inside) >= 0.8


def test_the_filter_knows_its_own_error_on_the_true_plant(run_on, as_logs):
    evidence = Evidence.of(as_logs(run_on(Plant(), "pid", **RINGING, runs=100), "mid_ranging"), 150)
    expected, variance = np.moveaxis(list(predictions(Plant(), evidence)), 1, 0)[:, :, 0]
    errors = (np.log(evidence.entropy[1:]) - expected) / np.sqrt(variance)
    assert abs(errors.mean()) < 0.03 and errors.std() == pytest.approx(1, abs=0.03)
    assert abs(np.mean(errors[1:] * errors[:-1])) < 0.03


@pytest.mark.parametrize("columns", [{}, {"entropy_coef": 0.01}])
def test_a_steady_coefficient_leaves_a_wide_prior_and_says_so(command, tmp_path, columns):
    result = command("calibrate", write_log(tmp_path / "a.jsonl", **columns), "--output", tmp_path / "p.json")
    gain = result["parameters"]["gain"]
    assert not gain["from_logs"] and gain["high"] / gain["low"] > 50
    assert "never varied" in result["notes"][0] and "train identify" in result["notes"][0]
    assert result["runs"][0]["entropy_column"] == "entropy"
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    assert command("simulate", "--plant", tmp_path / "p.json", "--steps", 5)["notes"][0] == result["notes"][0]


def test_a_fast_collapse_without_control_does_not_condemn_the_default_law(run_on):
    entropy = (0.03 + 0.87 * 0.93 ** np.arange(30)) * np.random.default_rng(0).lognormal(0, 0.04, 30)
    plant = calibrate(Evidence.of([RunLog("a", np.arange(30) + 1, entropy)], 30))
    assert Forecast.of(run_on(plant, "none", runs=200)).fails
    assert not Forecast.of(run_on(plant, "auto", runs=200)).fails


def test_a_sparse_log_keeps_its_time_scale(tmp_path):
    logs = read_runs(write_log(tmp_path / "a.jsonl", range(5, 200, 5), learning_rate=1e-6))
    evidence = Evidence.of(logs, 100)
    assert np.flatnonzero(np.isfinite(evidence.entropy[:, 0])).tolist() == list(range(0, 100, 5))
    assert evidence.learning_rate == 1e-6
    assert "--steps" in evidence.describe()[0]["notes"][-1]


def test_a_runaways_plateau_is_left_out_with_a_note():
    entropy = np.minimum(0.5 * 1.1 ** np.arange(100), 11)
    evidence = Evidence.of([RunLog("a", np.arange(100) + 1, entropy)], 1000)
    assert 3 < evidence.entropy.max() < 5
    assert "had run away" in evidence.describe()[0]["notes"][0]


def test_the_bonus_is_the_applied_weight_not_the_laws_output(tmp_path):
    (log,) = read_runs(write_log(tmp_path / "a.jsonl", entropy_coef=-0.3, bonus=0.1, logit_scale=1.0))
    evidence = Evidence.of([log, replace(log, columns={})], 40)
    assert evidence.bonus[0].tolist() == [0.1, -0.3] and evidence.actuators.tolist() == [
        "mid_ranging",
        "bonus",
    ]


def test_every_outside_log_is_fitted(test_data):
    paths = [path for path in (test_data / "logs").iterdir() if path.suffix not in (".md", ".txt")]
    logs = [log for path in paths for log in read_runs(path)]
    assert len(logs) > len(paths) >= 13
    for fit in intervals(calibrate(Evidence.of(logs, 30))).values():
        assert fit["low"] < fit["median"] < fit["high"]


@pytest.mark.parametrize(
    ("columns", "words", "cause"),
    [
        ({"entropy": 0}, [], "0 at every step"),
        ({"entropy": -0.4}, [], "negative"),
        ({}, ["--entropy-column", "H"], "no column 'H'"),
        ({}, ["--steps", 5], "a fit needs 10"),
        ({"actuator": "kl_cov"}, [], "kl_cov"),
        ({"algorithm": "dsac"}, [], "DSAC"),
        ({"logit_scale": 0}, [], "logit_scale must be above 0"),
        ({"entropy": 3}, ["--vocabulary", 10], "vocabulary of 10"),
    ],
)
def test_a_log_that_cannot_be_fitted_is_refused(refusal, tmp_path, columns, words, cause):
    log = write_log(tmp_path / "a.jsonl", **columns)
    assert cause in refusal("calibrate", log, "--output", tmp_path / "p.json", *words)
    assert not (tmp_path / "p.json").exists()


def test_a_fit_that_is_too_large_is_refused(refusal, tmp_path):
    log = write_log(tmp_path / "a.jsonl", range(0, 9000, 100))
    assert "lower --steps" in refusal("calibrate", log, "--steps", 9000, "--output", tmp_path / "p.json")


def test_only_an_earlier_fit_is_replaced(command, refusal, tmp_path):
    log, plant = write_log(tmp_path / "a.jsonl"), tmp_path / "p.json"
    (picture := tmp_path / "mine.png").write_bytes(b"\x89PNG of mine")
    before = log.read_bytes()
    for words in ([log], [tmp_path / "mine.json"], [plant, "--plot", log]):
        assert "exists and is not" in refusal("calibrate", log, "--output", *words)
    assert (log.read_bytes(), picture.read_bytes()) == (before, b"\x89PNG of mine")
    assert command("calibrate", log, "--output", plant) == command("calibrate", log, log, "--output", plant)


def test_an_actuator_that_had_to_be_assumed_is_named(tmp_path):
    (log,) = read_runs(write_log(tmp_path / "a.jsonl", bonus=0.1))
    assert "taken as a `bonus`" in Evidence.of([log], 100).describe()[0]["notes"][-1]


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_plant_reproduces_its_logs_and_knows_a_bonuss_gain(name):
    plant = load_plant(name)
    assert not plant.notes and intervals(plant)["gain"]["from_logs"]
