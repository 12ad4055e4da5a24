import numpy as np
import pytest

from rlvr_entropy.cli import main
from rlvr_entropy.recipe import recipe_yaml
from rlvr_entropy.simulate.plant import Plant
from rlvr_entropy.simulate.tuning import tune


def test_tuning_turns_gains_that_ring_into_gains_that_hold():
    plant = Plant(gain=1.5, lag=3, noise=0.03, kick=0.002, shake=0.005)
    result = tune(plant, "pid", actuator="capped_bonus", target=0.5, steps=100, fixed={"kd": 0.0})
    assert result.tuned.worst_held > max(result.default.worst_held, 0.8)
    assert result.tuned.gains["kd"] == 0


def test_the_worst_plant_decides_not_the_usual_one(run_on):
    usual = {"lag": 5, "noise": 0.02, "kick": 0.001, "shake": 0.002, "drift": 0}
    setting = {"actuator": "capped_bonus", "target": 0.5, "steps": 80, "fixed": {"kd": 0.0}}
    touchy = Plant(**usual, gain=5.0)
    mixed = Plant(**usual, gain=np.array([0.5, 0.5, 0.5, 5.0]))
    held = [
        run_on(touchy, "pid", "capped_bonus", steps=80, **tune(plant, "pid", **setting).tuned.gains)
        .held()
        .mean()
        for plant in (Plant(**usual, gain=0.5), mixed)
    ]
    assert held[1] > held[0]


@pytest.mark.parametrize("law", ["decaying_gain", "constant", "sac_temperature"])
def test_what_tune_prints_is_a_recipe(capsys, law):
    assert (
        main(["tune", "--controller", law, "--steps", "40", "--target", "0.4", "--gain", "coef_max=0.3"]) == 0
    )
    fields = recipe_yaml.load(capsys.readouterr().out, "the output")
    assert (fields["entropy_controller"], fields["entropy_target"], fields["entropy_coef_max"]) == (
        law,
        0.4,
        0.3,
    )
    assert "entropy_coef" in fields if law == "constant" else fields["entropy_controller_kwargs"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--controller none", "no gain"),
        ("--controller variance_linear", "reads a variance"),
        ("--steps 30", "more than 30"),
        ("--steps 5000", "at most"),
    ],
)
def test_what_cannot_be_tuned_is_refused(refusal, words, cause):
    assert cause in refusal("tune", *words.split())
