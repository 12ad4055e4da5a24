import json
from dataclasses import replace

import numpy as np
import pytest

from rlvr_entropy.cli import main
from rlvr_entropy.simulate.forecast import Forecast
from rlvr_entropy.simulate.plant import Plant
from rlvr_entropy.simulate.setting import SCHEDULES, Training, schedule
from rlvr_entropy.simulate.tuning import Trial

STEPS = np.arange(80)


def write_log(folder, curve, noise=0.05):
    entropy = curve * np.random.default_rng(0).lognormal(0, noise, len(curve))
    (folder / "a.jsonl").write_text(
        "\n".join(json.dumps({"step": s + 1, "entropy": h}) for s, h in enumerate(entropy))
    )
    return "calibrate", str(folder / "a.jsonl"), "--output", str(folder / "p.json")


@pytest.mark.parametrize(
    ("curve", "noise", "warning"),
    [
        (np.interp(STEPS, [30, 36], [0.2, 0.0002]), 0.05, "does not reproduce a:"),
        (0.25 * 1.012**STEPS, 0.05, "rose from"),
        (0.5 + 0 * STEPS, 0.7, "off by a factor"),
    ],
)
def test_a_doubtful_fit_is_warned_of_wherever_the_plant_is_used(command, tmp_path, curve, noise, warning):
    assert warning in command(*write_log(tmp_path, curve, noise))["warnings"][0]
    assert warning in command("simulate", "--plant", tmp_path / "p.json", "--steps", 5)["notes"][0]


def test_a_good_fit_leads_with_a_plain_forecast(tmp_path, capsys):
    assert main([*write_log(tmp_path, 0.2 + 0.7 * 0.96**STEPS)]) == 0
    out = capsys.readouterr().out
    assert out.startswith("With no control, entropy goes from") and len(out.splitlines()) < 12


def test_the_band_widens_past_the_fitted_steps(run_on):
    plant = Plant(noise=0.01, kick=0, shake=0.001, fitted_steps=50)
    bands = [Forecast.of(run_on(plant, "none", steps=n)).final_entropy_range for n in (50, 150, 450)]
    within, thrice, far = (high / low for low, high in bands)
    assert within < 1.1 and 2 < thrice < far


def test_the_default_leaves_a_run_alone_until_it_reaches_the_floor(run_on):
    alone, floored = (run_on(Plant(), law, target=None, steps=300) for law in ("none", "auto"))
    forecast = Forecast.of(floored)
    assert 20 < forecast.acts_from < 150 and not forecast.fails
    assert np.array_equal(alone.entropy[:, :5], floored.entropy[:, :5])
    assert floored.target[:, -1].min() < 0.2 * 0.8 and floored.target[:, -1].max() > 0.5 * 0.8
    assert (Forecast.of(alone).target, Forecast.of(alone).held) == (None, None)


def test_simulate_takes_a_floor_and_the_ways_to_train(command):
    def final(*words):
        return command("simulate", "--plant", "llm", "--steps", 80, "--seeds", 40, *words)["final_entropy"]

    assert final("--target", "{min: 0.3}") == pytest.approx(0.3, rel=0.2)
    alone = ("--controller", "none")
    assert final(*alone, "--lr_scheduler_type", "linear", "--warmup_steps", 70) > 1.3 * final(*alone)


def test_a_larger_batch_reads_with_less_noise_and_a_reused_one_with_the_same(run_on):
    plant = Plant(pull=0, kick=0, shake=0, batch_size=32)

    def readings(**training):
        return np.log(run_on(plant, "none", options={"training": Training(**training)}).entropy)

    assert readings(batch_size=512).std() == pytest.approx(readings().std() / 4, rel=0.01)
    assert not np.ptp(readings(steps_per_rollout=3, epochs=3).reshape(50, -1, 3), axis=-1).any()


@pytest.mark.parametrize("name", SCHEDULES)
def test_schedules_are_transformers_own(name):
    import torch
    from transformers import get_scheduler

    (share,) = get_scheduler(name, torch.optim.SGD([torch.zeros(1)]), 7, 40).lr_lambdas
    assert schedule(name, 7, 40) == pytest.approx([share(step) for step in range(40)])


def test_gains_that_hold_less_than_the_defaults_are_not_offered(run_on):
    default = Trial({}, score=0.5, worst_held=0.8, forecast=Forecast.of(run_on(Plant(), "auto", steps=40)))
    better = replace(default, score=0.6)
    lower = replace(default.forecast, held=default.forecast.held - 0.01)
    worse = (replace(default, score=0.4), replace(better, worst_held=0.7), replace(better, forecast=lower))
    assert better.beats(default) and not any(trial.beats(default) for trial in worse)
