"""One GPU, the miniature, no network. On a GPU, TRL's fused head runs other code: its Triton kernels."""

import json
from importlib.util import find_spec
from statistics import fmean

import pytest
import torch
from transformers import AutoModelForCausalLM

from rlvr_entropy.cli import main
from rlvr_entropy.data.tasks import last_number_reward
from rlvr_entropy.training.job.prepare import Job
from rlvr_entropy.training.job.recipe import Recipe
from tests.training.helpers import Spy, relative_gap, step_gradients
from tests.training.processes import rows, train, write_recipe

pytestmark = pytest.mark.gpu

# What a recipe gets on a GPU when it says nothing.
DEFAULTS = {"bf16": torch.cuda.is_available(), "gradient_checkpointing": True}


@pytest.fixture
def recipe(miniature, tmp_path, monkeypatch):
    monkeypatch.setattr("rlvr_entropy.report.page.write_report", lambda *_: None)
    return lambda **fields: write_recipe(tmp_path / "recipe.yaml", miniature, **fields)


def trainer_for(recipe, folder):
    trainer = Job.prepare(Recipe.load(str(recipe), ["--output_dir", str(folder)])).trainer()
    assert trainer.args.device.type == "cuda"
    return trainer


@pytest.mark.parametrize("fields, tolerance", [({}, 2e-3), (DEFAULTS, 5e-2)], ids=["float32", "defaults"])
def test_the_reading_equals_a_direct_computation(recipe, tmp_path, fields, tolerance):
    trainer = trainer_for(recipe(temperature=0.7, entropy_target=1.5, **fields), tmp_path / "run")
    trainer.reward_funcs[0] = spy = Spy(last_number_reward)
    spy.trainer = trainer
    trainer.train()
    history = rows(tmp_path / "run")
    assert history[-1]["logit_scale"] < 0.95
    direct = [spy.entropies(step).mean().item() for step in range(len(history))]
    assert [row["entropy"] for row in history] == pytest.approx(direct, rel=tolerance)


@pytest.mark.parametrize("fields", [{}, {"entropy_coef": 1.0}], ids=["default", "bonus"])
def test_the_fast_paths_give_the_plain_gradient(recipe, tmp_path, fields):
    def gradient(fast):
        path = recipe(fast_paths=fast, max_steps=1, per_device_train_batch_size=32, **fields)
        return step_gradients(trainer_for(path, tmp_path / str(fast)))[0]

    assert relative_gap(gradient(True), gradient(False)) < 1e-2


def no_reward(prompts, **_):
    return [0.0] * len(prompts)


def test_a_bonus_alone_moves_entropy_the_way_of_its_sign(recipe, tmp_path):
    bonus = {"entropy_coef_min": -1.0, "reward_funcs": [f"{__name__}:no_reward"]}
    path, last = recipe(max_steps=10, per_device_train_batch_size=32, **bonus, **DEFAULTS), {}
    for coef in ("1", "-1"):
        assert train(path, tmp_path / coef, f"--entropy_coef={coef}") == 0
        last[coef] = rows(tmp_path / coef)[-1]["entropy"]
    assert last["1"] > last["-1"] + 0.1


def test_entropy_falls_without_control_and_holds_with_it(recipe, tmp_path):
    path, late = recipe(entropy_target=0.8, max_steps=60, per_device_train_batch_size=32, **DEFAULTS), {}
    for law in ("none", "auto"):
        assert train(path, tmp_path / law, "--entropy_controller", law) == 0
        late[law] = fmean(row["entropy"] for row in rows(tmp_path / law)[-20:])
    assert late["none"] < 0.6
    assert late["auto"] == pytest.approx(0.8, rel=0.1)


@pytest.mark.parametrize(
    "fields",
    [
        {"num_iterations": 2},
        {"use_peft": True, "beta": 0.05},
        {"algorithm": "ppo", "critic_warmup_steps": 1},
        {"algorithm": "ppo", "critic_warmup_steps": 1, "critic": "model"},
    ],
    ids=["reused rollouts", "lora", "ppo", "ppo with its own critic"],
)
def test_a_run_resumes_evaluates_and_saves(recipe, tmp_path, capsys, fields):
    evaluation = {
        "eval_sets": {"sums": {"name": "small_sums", "split": "train", "limit": 8}},
        "eval_samples": 2,
    }
    path = recipe(entropy_target=0.2, max_steps=5, save_steps=3, **evaluation, **DEFAULTS, **fields)
    folder = tmp_path / "run"
    assert train(path, folder) == 0
    whole = rows(folder)
    assert train(path, folder, "--resume_from_checkpoint", folder / "checkpoint-3") == 0
    # A GPU's backward pass is not deterministic, so only the first step after the resume must be the same.
    for key in ("entropy", "entropy_coef", "logit_scale", "reward", "length"):
        assert rows(folder)[3][key] == pytest.approx(whole[3][key], rel=1e-3)

    capsys.readouterr()
    words = ["--limit=8", "--samples=0", "--max-new-tokens=10", "--json", f"--output={tmp_path}/out.jsonl"]
    assert main(["eval", str(folder), "small_sums", "--split=train", *words]) == 0
    greedy = json.loads(capsys.readouterr().out)["greedy"]
    assert greedy == pytest.approx(rows(folder)[-1]["eval/sums/greedy"], abs=0.26)


def test_a_saved_model_carries_the_scale(recipe, miniature, tmp_path):
    assert train(recipe(entropy_target=0.2, learning_rate=1e-6, **DEFAULTS), tmp_path / "run") == 0
    scale = rows(tmp_path / "run")[-1]["logit_scale"]
    saved, start = (AutoModelForCausalLM.from_pretrained(path) for path in (tmp_path / "run", miniature))
    assert scale > 1.1
    torch.testing.assert_close(saved.model.norm.weight, scale * start.model.norm.weight, rtol=1e-3, atol=0)


@pytest.mark.skipif(not find_spec("liger_kernel"), reason="needs Liger")
def test_with_liger_control_changes_the_gradient_as_without(recipe, tmp_path):
    def gradient(liger):
        bonus = {"entropy_coef": 1.0, "reward_funcs": [f"{__name__}:no_reward"]}
        path = recipe(use_liger_kernel=liger, max_steps=1, **bonus)
        return step_gradients(trainer_for(path, tmp_path / str(liger)))[0]

    plain = gradient(False)  # first, since Liger patches transformers for good
    assert plain.norm() > 0 and relative_gap(gradient(True), plain) < 2e-2
