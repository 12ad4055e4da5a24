"""The trainer only calls the loop, and a user's law or actuator serves as ours do."""

import json
import sys
from dataclasses import dataclass

import pytest
import torch
from transformers import PreTrainedModel, TrainerCallback

from examples import plain_loop
from rlvr_entropy.cli import main
from rlvr_entropy.control import Law
from rlvr_entropy.loop import Actuator, EntropyLoop, LoopSettings, Tokens
from rlvr_entropy.loop.logit_scale import LogitScale
from tests.training import processes
from tests.training.helpers import history, relative_gap, step_gradients

PLUGINS = """
from dataclasses import dataclass
import numpy as np
from rlvr_entropy.control import Law
from rlvr_entropy.loop import Actuator

@dataclass(frozen=True, kw_only=True)
class Summing(Law):
    size: float = 0.01
    def step(self, state, reading):
        return {"coef": self.bounded(state["coef"] + self.size * np.sign(reading.error))}

class Branching(Law):
    def step(self, state, reading):
        return {"coef": 0.01 if reading.error > 0 else 0.0}

@dataclass(frozen=True, kw_only=True)
class Counting(Actuator):
    weight: float = 1.0
    def initial_state(self):
        return {"count": 0}
    def loss(self, tokens, state, coef):
        return -coef * self.weight * state["count"] * tokens.entropies
    def update(self, state, controller, readings):
        return {"count": state["count"] + 1}
    def applied(self, state, coef):
        return {"count": state["count"]}
"""


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    (tmp_path / "my_control.py").write_text(PLUGINS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("my_control", None)


def test_the_examples_control_gradient_is_the_trainers(make_trainer, load_miniature):
    # At a rate of 0 the weights stay the miniature's, while the scale and the bonus build up.
    trainer = make_trainer(entropy_target=1.2, learning_rate=0.0, max_steps=3, max_grad_norm=0)
    batches, states, compute_loss = [], [], trainer.compute_loss

    def without_policy_gradient(model, batch, **more):
        batches.append(batch)
        states.append(trainer.loop.state_dict())
        return compute_loss(model, batch | {"advantages": batch["advantages"] * (len(batches) < 3)}, **more)

    trainer.compute_loss = without_policy_gradient
    expected, batch = step_gradients(trainer)[-1], batches[-1]

    model, loop = load_miniature(), EntropyLoop(LoopSettings(target=1.2))
    loop.load_state_dict(states[-1])
    LogitScale(model).value = loop.scale
    ids, attention = (torch.cat([batch[f"prompt_{x}"], batch[f"completion_{x}"]], 1) for x in ("ids", "mask"))
    mask = batch["completion_mask"].bool()
    outcomes = loop.outcomes(batch["rewards"], mask, group_size=4)
    scores = plain_loop.score(model, ids, attention, mask.size(1))
    loop.loss(Tokens(*scores, mask, torch.zeros(len(mask), 1), outcomes)).backward()
    assert loop.scale < 1 and expected.any()
    assert relative_gap(torch.cat([p.grad.flatten() for p in model.parameters()]), expected) < 1e-3


def test_a_users_law_and_actuator_resume_and_are_reported(plugins, miniature, tmp_path):
    recipe = processes.write_recipe(
        tmp_path / "own.yaml",
        miniature,
        entropy_target=2.0,
        entropy_controller="my_control:Summing",
        entropy_controller_kwargs={"size": 0.02},
        entropy_actuator="my_control:Counting",
        entropy_actuator_kwargs={"weight": 0.5},
    )
    assert processes.train(recipe, "whole") == 0
    assert processes.train(recipe, "cut", "--max_steps", 2) == processes.train(recipe, "cut") == 0
    processes.assert_same_run(tmp_path / "cut", tmp_path / "whole")
    last = processes.rows(tmp_path / "whole")[-1]
    assert (last["controller"], last["actuator"]) == ("my_control:Summing", "my_control:Counting")
    assert (last["entropy_coef"], last["count"]) == (pytest.approx(0.06), 3)
    assert "my_control:Summing" in (tmp_path / "whole" / "report.html").read_text()


def test_a_users_law_is_simulated_and_tuned(plugins, capsys):
    setting = ["--plant", "llm", "--target", "0.5", "--steps", "40", "--json"]
    assert main(["simulate", "--controller", "my_control:Summing", *setting]) == 0
    assert json.loads(capsys.readouterr().out)["controller"] == "my_control:Summing"
    assert main(["tune", "--controller", "my_control:Summing", *setting]) == 0
    assert "size" in capsys.readouterr().out
    assert main(["simulate", "--controller", "my_control:Branching", *setting]) == 2
    assert "np.where" in capsys.readouterr().err


def test_a_class_can_be_passed_as_it_is(make_trainer):
    @dataclass(frozen=True, kw_only=True)
    class Half(Law):
        def step(self, state, reading):
            return {"coef": 0.5}

    class Dump(TrainerCallback):
        def on_train_begin(self, args, *_, **__):
            args.to_json_string()  # as the loggers do

    trainer = make_trainer(entropy_controller=Half, entropy_target=0.5, max_steps=2, save_strategy="steps")
    trainer.add_callback(Dump())
    trainer.train()
    assert [row["bonus"] for row in history(trainer)] == [0, 0.5]


def test_an_actuators_trial_gets_every_outcome_that_training_would():
    names = EntropyLoop().outcomes(torch.zeros(2), torch.ones(2, 1), group_size=2)

    class ReadsAll(Actuator):
        def loss(self, tokens, state, coef):
            return coef * tokens.entropies * sum(tokens.outcomes[name][:, None] for name in names)

    assert isinstance(EntropyLoop(LoopSettings(actuator=ReadsAll)).actuator, ReadsAll)


class NoOutput(Law):
    def step(self, state, reading):
        return {"output": 0.0}


class NotFinite(Law):
    def step(self, state, reading):
        return {"coef": float("nan")}


class Averaged(Actuator):
    def loss(self, tokens, state, coef):
        return tokens.entropies.mean()


class Detached(Actuator):
    def loss(self, tokens, state, coef):
        return tokens.entropies.detach()


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"entropy_controller": "no_such_module:Law"}, "cannot load"),
        ({"entropy_controller": "json:JSONDecoder"}, "subclass of rlvr_entropy.control.Law"),
        ({"entropy_actuator": NoOutput}, "subclass of rlvr_entropy.loop.Actuator"),
        ({"entropy_controller": Law}, "NotImplementedError"),
        ({"entropy_controller": NoOutput}, "KeyError.'coef'"),
        ({"entropy_controller": NotFinite}, "not finite"),
        ({"entropy_actuator": Averaged}, "for each token"),
        ({"entropy_actuator": Detached}, "with a gradient"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_one_is_refused_before_weights_load(make_trainer, monkeypatch, fields, message):
    monkeypatch.setattr(
        PreTrainedModel, "from_pretrained", lambda *_, **__: pytest.fail("weights were loaded")
    )
    with pytest.raises(ValueError, match=message):
        make_trainer(**fields)
