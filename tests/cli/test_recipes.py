"""What a recipe can say about its data and rewards, on one rank and two, and the recipes that we ship."""

import json
from collections import Counter

import pytest
import torch
import yaml

from rlvr_entropy.cli import main
from rlvr_entropy.errors import InputError
from rlvr_entropy.recipe.reading import find_recipe, shipped_recipes
from rlvr_entropy.training.job.prepare import Job
from rlvr_entropy.training.job.recipe import Recipe
from tests.training.processes import assert_same_run, rows, run, train, write_recipe


@pytest.fixture
def mixed(tmp_path):
    """A set of each kind of gold."""
    files = {
        "math": [{"problem": f"What is {n} + 2?", "answer": str(n + 2)} for n in range(6)],
        "choice": [{"question": f"Is {n} 1?", "choices": ["yes", "no"], "answer": "B"} for n in (2, 3)],
    }
    for name, problems in files.items():
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, problems)))
    return {name: {"name": str(tmp_path / f"{name}.jsonl")} for name in files} | {
        "sums": {"name": "small_sums"}
    }


@pytest.fixture
def prepare(miniature, tmp_path):
    def build(**fields):
        return Job.prepare(Recipe.load(str(recipe_with(tmp_path, miniature, **fields)), []))

    return build


def recipe_with(folder, model, **fields):
    several = {"dataset_name": "arithmetic"} if "train_sets" in fields else {}  # the default, so unset
    return write_recipe(folder / "recipe.yaml", model, **several | fields)


def test_each_set_is_graded_by_its_own_kind_of_gold(prepare, mixed):
    job = prepare(train_sets=mixed)
    assert job.args.train_set_weights == Counter(each["train_set"] for each in job.problems.problems)
    data = job.problems.to_dataset()[[8, 2, 0, 3]]  # the recipe lists its sets by name
    said = [f"It makes {data['answer'][0]}", "\\boxed{4/2}", "The answer is (B).", "It makes 3 or so, then"]
    assert job.rewards[0](completions=said, prompts=data.pop("prompt"), **data) == [1, 1, 1, 0]


def logs_its_golds(answer, log_extra, **_):
    log_extra("gold", answer)
    return [0.0] * len(answer)


def test_a_sets_own_reward_logs_into_its_own_rows(prepare):
    job, logged = (
        prepare(
            train_sets={
                "a": "small_sums",
                "b": {"name": "small_sums", "reward": f"{__name__}:logs_its_golds"},
            }
        ),
        {},
    )
    given = {"completions": ["1"] * 3, "answer": ["1", "2", "3"], "train_set": ["a", "b", "a"]}
    assert job.rewards[0](**given, log_extra=logged.__setitem__) == [1, 0, 0]
    assert logged == {"gold": [None, "2", None]}


def test_long_prompts_are_left_out_and_counted(prepare, tmp_path):
    problems = [{"problem": "What is 1" + " + 1" * n + "?", "answer": str(n + 1)} for n in range(10)]
    (file := tmp_path / "growing.jsonl").write_text("\n".join(map(json.dumps, problems)))
    job = prepare(dataset_name=str(file))
    encoded = job.tokenizer().apply_chat_template(job.problems.prompts(), add_generation_prompt=True)
    limit = len(encoded["input_ids"][6])
    kept = prepare(dataset_name=str(file), max_prompt_length=limit)
    assert kept.problems.problems == job.problems.problems[:7]
    assert kept.notes == [f"max_prompt_length {limit} left out 3 of 10 problems"]
    with pytest.raises(InputError, match=r"no problem of train_sets\.words"):
        prepare(train_sets={"sums": "small_sums", "words": "word_problems"}, max_prompt_length=10)


@pytest.mark.parametrize("buffer, expected", [(4, [0, 0, -0.5, -1]), (None, [0, 0, 0, -1])])
def test_the_overlong_penalty_is_dapos(prepare, buffer, expected):
    own, penalty = prepare(reward_funcs=["overlong_penalty"], overlong_buffer=buffer).rewards
    assert own.__name__ == "last_number_reward"
    assert penalty(completion_ids=[[1] * length for length in (1, 6, 8, 10)]) == expected


@pytest.mark.parametrize(
    "fields, cause",
    [
        ({"train_sets": {"a": "small_sums"}, "dataset_split": "test"}, "takes the place of dataset_split"),
        ({"train_sets": {"a": {"name": "small_sums", "weight": 1}, "b": "arithmetic"}}, "b has no weight"),
        ({"train_sets": {"a": {"name": "small_sums", "weight": -1}}}, "above 0"),
        ({"train_sets": {"a": {"name": "small_sums", "weight": "much"}}}, "weight"),
        ({"train_sets": {"a": {"path": "small_sums"}}}, "needs a name"),
        ({"max_prompt_length": 2}, "the shortest prompt has"),
        ({"overlong_buffer": 4}, "add that to reward_funcs"),
        ({"overlong_buffer": 11, "reward_funcs": ["overlong_penalty"]}, "from 1 to max_completion_length"),
        ({"dynamic_sampling": True, "success_reward": "acc"}, "the rewards are: last_number_reward"),
    ],
    ids=str,
)
def test_a_mistake_shows_before_any_weights_load(prepare, fields, cause):
    with pytest.raises(InputError, match=cause):
        prepare(**fields)


def by_first_token(completion_ids, answer, **_):
    """Only a problem whose answer is even can have a signal."""
    return [
        float(gold.isdigit() and int(gold) % 2 == 0 and ids[0] % 2)
        for ids, gold in zip(completion_ids, answer, strict=True)
    ]


def run_whole_resumed_and_branched(recipe, folder):
    branch = ["--branch_from", folder / "whole" / "checkpoint-3", "--entropy_controller", "none"]
    runs = [("whole",), ("resumed", "--max_steps", 3), ("resumed",), ("branch", *branch)]
    return max(train(recipe, folder / name, *words) for name, *words in runs)


def check_each_step_has_whole_groups(recipe, folder):
    trainer = Job.prepare(
        Recipe.load(str(recipe), ["--output_dir", str(folder), "--max_steps", "2"])
    ).trainer()
    trainer.recorder.finish, finish = lambda: None, trainer.after_rollout

    def checked(rollout):
        rollout = finish(rollout)
        groups = trainer.accelerator.gather(rollout["rewards"]).view(-1, 4)
        assert (groups.std(dim=1) > 0).all()
        expected = groups / groups.mean(dim=1, keepdim=True) - 1
        assert torch.allclose(trainer.accelerator.gather(rollout["advantages"]), expected.flatten())
        prompts = trainer.processing_class.batch_decode(rollout["prompt_ids"], skip_special_tokens=True)
        everyones = [None, None]
        torch.distributed.all_gather_object(everyones, prompts)
        assert all(len(set((everyones[0] + everyones[1])[at : at + 4])) == 1 for at in (0, 4, 8))
        return rollout

    trainer.after_rollout = checked
    trainer.train()


def test_all_of_it_on_two_ranks_that_share_a_group(miniature, tmp_path, mixed):
    fields = {
        "train_sets": {name: each | {"weight": 4 if name == "sums" else 1} for name, each in mixed.items()},
        "reward_funcs": [f"{__name__}:by_first_token"],
        "dynamic_sampling": True,
        "dynamic_sampling_limit": 100,
        "problem_selection": True,
        "advantage": "maxrl",
        "per_device_train_batch_size": 3,  # so a rank holds one group and a half
        "steps_per_generation": 2,
        "save_steps": 3,
        "max_steps": 5,
        "use_cpu": True,
    }
    recipe = recipe_with(tmp_path, miniature, **fields)
    assert run(run_whole_resumed_and_branched, recipe, tmp_path, ranks=2)[0] == [0, 0]
    assert_same_run(tmp_path / "resumed", tmp_path / "whole")
    assert [row["controller"] for row in rows(tmp_path / "branch")] == ["none"] * 2
    assert all({"set/choice/reward", "set/sums/entropy"} <= set(row) for row in rows(tmp_path / "whole"))
    assert "set/sums/reward" in (tmp_path / "whole" / "report.html").read_text()

    recipe = recipe_with(tmp_path, miniature, **fields | {"fast_paths": False})
    assert run(check_each_step_has_whole_groups, recipe, tmp_path / "plain", ranks=2)[0] == [0, 0]


def test_a_branch_gets_a_folder_of_its_own(miniature, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    recipe = str(write_recipe(tmp_path / "r.yaml", miniature, max_steps=1))
    assert main(["train", recipe]) == 0
    (checkpoint,) = tmp_path.glob("runs/*/checkpoint-1")

    def branch(words, start=checkpoint, steps="2"):
        return main(["train", recipe, "--branch_from", str(start), "--max_steps", steps, *words.split()])

    for mistake, cause in [
        (("", checkpoint.parent), f"but these are: {checkpoint}"),
        (("", checkpoint, "1"), "needs max_steps above"),
        (("--learning_rate 1 --dry-run",), "has learning_rate"),
        (("--num_processes 2 --dry-run",), "saved by 1 processes"),
    ]:
        assert branch(*mistake) == 2 and cause in capsys.readouterr().err
    assert branch("--entropy_controller none") == 0
    steps = [[row["step"] for row in rows(path.parent)] for path in tmp_path.glob("runs/*/history.jsonl")]
    assert sorted(steps) == [[1], [2]]


@pytest.mark.parametrize("name", shipped_recipes())
def test_a_shipped_recipe_trains_with_a_small_model_and_data(miniature, tmp_path, mixed, monkeypatch, name):
    monkeypatch.setattr("rlvr_entropy.report.page.write_report", lambda *_: None)
    fields = yaml.safe_load(find_recipe(name).read_text())
    data = mixed["choice" if name == "gpqa" else "math"]
    for each in fields.get("eval_sets", {}).values():
        each |= data | {"config": None, "split": None, "limit": 1}
        each.pop("max_new_tokens", None)
    updates = 2 if fields.get("steps_per_generation", 0) > fields.get("gradient_accumulation_steps", 1) else 1
    small = {
        "model_name_or_path": str(miniature),
        "dataset_name": data["name"],
        "dataset_config": None,
        "dataset_split": None,
        "max_steps": 2,
        "max_completion_length": 8,
        "per_device_train_batch_size": max(fields.get("num_generations", 1), 2),
        "gradient_accumulation_steps": 1,
        "steps_per_generation": updates,
        "use_vllm": False,  # tests/cluster tries vLLM
    }
    fewer = {key: 1 for key in ("overlong_buffer", "critic_warmup_steps") if key in fields}
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(fields | small | fewer))
    assert train(tmp_path / "recipe.yaml", tmp_path / "run") == 0
    last = rows(tmp_path / "run")[-1]
    assert last["step"] == 2 and all(f"eval/{each}/greedy" in last for each in fields.get("eval_sets", {}))
