"""`rlvr-entropy train`, on the miniature."""

import json
import os
import shutil
from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import yaml
from huggingface_hub.utils import filter_repo_objects
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel, TrainerCallback
from transformers.integrations import INTEGRATION_TO_CALLBACK

from rlvr_entropy import EntropyGRPOConfig
from rlvr_entropy.cli import main
from rlvr_entropy.recipe.reading import shipped_recipes
from rlvr_entropy.runs.history import read_history
from rlvr_entropy.training.evaluation.sampling import TransformersSampler
from rlvr_entropy.training.job.recipe import Recipe


@pytest.fixture
def train(miniature, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small = {"model_name_or_path": miniature, "dataset_name": "small_sums", "per_device_train_batch_size": 16}

    def run(**fields):
        fields = small | {"max_steps": 2, "output_dir": "run"} | fields
        words = [
            word for key, value in fields.items() if value is not None for word in (f"--{key}", str(value))
        ]
        return main(["train", "quickstart", *words])

    return run


def rows(folder="run"):
    return [row | {"seconds": None} for row in read_history(Path(folder) / "history.jsonl")]


def write_problems(path, count=4, answer="4"):
    lines = [json.dumps({"problem": f"What is {n} + 2?", "answer": answer}) for n in range(count)]
    Path(path).write_text("\n".join(lines))
    return path


def test_a_run_leaves_its_model_history_recipe_and_report(train, capsys):
    assert train(output_dir=None) == 0
    (folder,) = Path("runs").iterdir()
    assert f"Report: {folder / 'report.html'}" in capsys.readouterr().out
    assert "<svg" in (folder / "report.html").read_text()
    assert yaml.safe_load((folder / "recipe.yaml").read_text())["max_steps"] == 2
    assert all(
        {"step", "entropy", "entropy_target", "entropy_coef", "reward"} <= set(row) for row in rows(folder)
    )
    assert AutoModelForCausalLM.from_pretrained(folder).num_parameters() > 1e6

    assert train(output_dir=None, max_steps=3, logging_steps=1) == 0
    assert list(Path("runs").iterdir()) == [folder]
    assert [row["step"] for row in rows(folder)] == [1, 2, 3]


def test_more_steps_equal_one_longer_run(train):
    assert [train(output_dir="whole", max_steps=4), train(), train(max_steps=4), train(max_steps=4)] == [
        0
    ] * 4
    assert rows() == rows("whole")
    resumed, whole = (AutoModelForCausalLM.from_pretrained(name).state_dict() for name in ("run", "whole"))
    assert all(torch.equal(resumed[key], whole[key]) for key in whole)


def test_the_stored_recipe_resumes_its_run(train):
    train()
    assert main(["train", "run/recipe.yaml", "--max_steps", "3"]) == 0
    assert [row["step"] for row in rows()] == [1, 2, 3]


@pytest.mark.parametrize("output_dir", ["run", None])
def test_a_resumed_run_keeps_the_defaults_that_it_began_with(train, monkeypatch, capsys, output_dir):
    fields = {"output_dir": output_dir, "adam_beta2": 0.95}
    assert train(max_steps=1, **fields) == 0
    (folder,) = (path.parent for path in Path().rglob("recipe.yaml"))
    # As after an upgrade. The second default is now what the command has always asked for.
    for name, default in {"temperature": 0.5, "adam_beta2": 0.95}.items():
        monkeypatch.setattr(EntropyGRPOConfig.__dataclass_fields__[name], "default", default)
    assert train(**fields) == 0
    assert "the run keeps its own: temperature 1.0\n" in capsys.readouterr().err and len(rows(folder)) == 2
    repeated = Recipe.load(str(folder / "recipe.yaml"), [])
    assert (repeated.values["temperature"], repeated.trainer_config().adam_beta2) == (1.0, 0.95)
    assert Recipe.load("quickstart", []).values["temperature"] == 0.5
    assert Recipe.load(str(folder / "recipe.yaml"), ["--algorithm=ppo"]).values["num_generations"] == 1


def test_each_start_logs_to_the_same_wandb_run(train, monkeypatch):
    seen = []

    class Logger(TrainerCallback):
        def on_train_begin(self, *_, **__):
            seen.append((os.environ["WANDB_RUN_ID"], os.environ["WANDB_RESUME"]))

    monkeypatch.setitem(INTEGRATION_TO_CALLBACK, "wandb", Logger)
    for fields in ({"max_steps": 1}, {"max_steps": 2}, {"max_steps": 1, "output_dir": "other"}):
        assert train(report_to="wandb", **fields) == 0
    assert seen[0] == seen[1] != seen[2] and seen[0][1] == "allow"


def test_a_different_run_is_never_overwritten(train, capsys):
    train(dataset_name=write_problems("mine.jsonl"))
    before = rows()
    assert train(dataset_name="mine.jsonl", learning_rate=0.001) == 2
    assert "learning_rate" in capsys.readouterr().err
    assert train(dataset_name=write_problems("mine.jsonl", answer="5")) == 2
    assert "dataset_digest" in capsys.readouterr().err
    assert rows() == before


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"entropy_taget": 0.3}, "did you mean 'entropy_target'"),
        ({"entropy_controller": "pdi"}, "Did you mean 'pid'"),
        ({"entropy_controller_kwargs": "{kpp: 1}"}, "Did you mean 'kp'"),
        ({"entropy_target": 0}, "above 0"),
        ({"entropy_target": 50}, "uniform choice"),
        ({"entropy_target": "high"}, "is not one of"),
        ({"dataset_name": "missing.jsonl"}, "missing.jsonl"),
        ({"dataset_split": "train[:1]"}, "one batch needs 2"),
        ({"per_device_train_batch_size": 12}, "divisible"),
        ({"per_device_train_batch_size": 0}, "at least 1"),
        ({"num_generations": 0}, "at least 1"),
        ({"max_steps": 0}, "max_steps"),
        ({"max_steps": "many"}, "whole number"),
        ({"loss_type": "dpao"}, "loss_type"),
        ({"model_name_or_path": "./no/such/model"}, "cannot load the model"),
        ({"reward_funcs": "nowhere:reward"}, "cannot load the reward"),
        ({"eval_sets": "{a: {split: test}}"}, "needs a name"),
        ({"save_strategy": "best"}, "through eval_sets"),
        ({"eval_strategy": "steps"}, "through eval_sets"),
    ],
    ids=str,
)
def test_bad_input_gets_one_message_before_weights_load(train, monkeypatch, capsys, fields, message):
    monkeypatch.setattr(
        PreTrainedModel, "from_pretrained", lambda *_, **__: pytest.fail("weights were loaded")
    )
    assert train(**fields) == 2
    assert message in capsys.readouterr().err
    assert not Path("run").exists()


def test_a_recipe_can_bring_its_own_reward_and_system_prompt(train):
    Path("polite_rewards.py").write_text(
        "def polite(prompts, answer, **_):\n"
        "    return [3.0 * (p[0]['content'] == 'Be brief.') for p in prompts]\n"
        "def always(prompts, **_):\n"
        "    return [1.0] * len(prompts)\n"
    )
    sets = "{sums: {name: small_sums, limit: 2, samples: 0, reward: 'polite_rewards:always'}}"
    assert train(reward_funcs="polite_rewards:polite", system_prompt="Be brief.", eval_sets=sets) == 0
    assert rows()[0]["reward"] == 3 and rows()[-1]["eval/sums/greedy"] == 1


def test_a_base_model_with_no_chat_template_trains(train, miniature):
    AutoModelForCausalLM.from_pretrained(miniature).save_pretrained("base")
    AutoTokenizer.from_pretrained(miniature, chat_template=None).save_pretrained("base")
    Path("base/chat_template.jinja").unlink(missing_ok=True)
    assert train(model_name_or_path="base") == 0
    assert len(rows()) == 2


def test_evaluation_goes_into_the_history_and_leaves_training_as_it_was(train, capsys):
    sets = "{unseen: {name: small_sums, limit: 6}, seen: {name: small_sums, split: train, limit: 3}}"
    assert train(max_steps=3, eval_sets=sets, eval_every=2, eval_samples=2, use_peft=True) == 0
    assert "3 of seen's 3 problems are also trained on" in capsys.readouterr().err
    assert ["eval/unseen/pass@2" in row and "eval/seen/greedy" in row for row in rows()] == [
        False,
        True,
        True,
    ]
    train(max_steps=3, output_dir="plain", use_peft=True)
    assert [row["entropy"] for row in rows()] == [row["entropy"] for row in rows("plain")]


def test_a_start_that_fails_after_its_baseline_leaves_the_folder_to_a_corrected_recipe(train):
    Path("broken_rewards.py").write_text("def reward(**_):\n    raise MemoryError\n")
    baseline = {"eval_sets": "{sums: {name: small_sums, limit: 2, samples: 0}}", "eval_on_start": True}
    with pytest.raises(MemoryError):
        train(reward_funcs="broken_rewards:reward", **baseline)
    assert train(max_steps=1, **baseline) == 0
    assert [(row["step"], "eval/sums/greedy" in row) for row in rows()] == [(0, True), (1, True)]


def test_evaluation_prompts_a_model_as_its_training_did(train, miniature, monkeypatch):
    shutil.copytree(miniature, "base")
    template = Path("base/chat_template.jinja")
    template.write_text("{{ 'What ' if eager else '' }}" + template.read_text())
    seen, sample = [], TransformersSampler.__call__

    def spy(self, prompts, temperature):
        seen.append(self.tokenizer.decode(prompts[0]).replace(" ", ""))
        return sample(self, prompts, temperature)

    monkeypatch.setattr(TransformersSampler, "__call__", spy)
    prompting = {"system_prompt": "is is", "chat_template_kwargs": "{eager: true}"}
    sets = {"eval_sets": "{unseen: {name: small_sums, limit: 1}}", "eval_samples": 0}
    assert train(model_name_or_path="base", **prompting, **sets) == 0
    for model in ("run", "run/checkpoint-2"):
        assert main(["eval", model, "small_sums", "--limit=1", "--samples=0", "--max-new-tokens=2"]) == 0
    assert seen == [seen[0]] * 3 and seen[0].startswith("Whatisis")


def test_a_finished_run_is_neither_shortened_nor_overwritten(train, capsys):
    assert train() == 0
    kept = {name: Path("run", name).read_bytes() for name in ("recipe.yaml", "model.safetensors")}
    assert train(max_steps=1) == 2
    assert "already at step 2" in capsys.readouterr().err
    shutil.rmtree("run/checkpoint-2")
    assert train(max_steps=3) == 2
    assert "no checkpoint to resume" in capsys.readouterr().err
    assert kept == {name: Path("run", name).read_bytes() for name in kept}


def test_a_push_to_the_hub_has_whole_checkpoints_and_no_prompts(train, monkeypatch):
    pushes = []

    def upload_folder(*, folder_path, ignore_patterns=None, **_):
        files = [path.relative_to(folder_path).as_posix() for path in Path(folder_path).rglob("*.*")]
        pushes.append(set(filter_repo_objects(files, ignore_patterns=ignore_patterns)))
        done = Future()
        done.set_result(None)
        return done

    hub = SimpleNamespace(
        upload_folder=upload_folder, create_repo=lambda *_, **__: SimpleNamespace(repo_id="a/b")
    )
    monkeypatch.setattr("transformers.utils.hub._hf_api", hub)
    assert train(push_to_hub=True, hub_strategy="checkpoint") == 0
    assert len(pushes) == 3 and all("model.safetensors" in files for files in pushes)
    assert {"entropy_state.json", "rollout_0.pt"} <= pushes[1]
    quoting = {"samples.jsonl", "report.html"}
    assert quoting <= {path.name for path in Path("run").iterdir()} and not quoting & set.union(*pushes)


def test_every_real_problem_file_trains(train, test_data):
    files = sorted((test_data / "problems").iterdir())
    assert len(files) >= 10
    for file in files:
        assert (
            train(dataset_name=file, dataset_split="train[:8]", max_steps=1, output_dir=file.name + "-run")
            == 0
        )
        assert rows(file.name + "-run")[0]["entropy"] > 0


@pytest.mark.parametrize("name", shipped_recipes())
def test_every_shipped_recipe_loads(name):
    recipe = Recipe.load(name, [])
    assert recipe.trainer_config().output_dir.startswith(f"runs/{name}-")
    assert recipe.model_config().model_name_or_path
