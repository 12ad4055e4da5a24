"""Two CPU ranks under DDP."""

import os
import resource
import signal

import pytest
import torch

from rlvr_entropy.data.tasks import last_number_reward
from rlvr_entropy.runs.folder import claim_folder
from rlvr_entropy.runs.signals import catching_stops
from rlvr_entropy.training.checkpoint.store import all_checkpoints, read_state
from rlvr_entropy.training.job.prepare import Job
from rlvr_entropy.training.job.recipe import Recipe
from tests.training.helpers import relative_gap, step_gradients
from tests.training.processes import assert_same_run, rows, run, train, write_recipe

ROWS = 16


def train_on_given_completions(recipe, folder):
    """The first half of each rollout is short and the second long, wherever it is generated."""
    ranks = int(os.environ.get("WORLD_SIZE", 1))
    words = ["--output_dir", str(folder), "--per_device_train_batch_size", str(ROWS // 2 // ranks)]
    trainer = Job.prepare(Recipe.load(str(recipe), words)).trainer()
    trainer.recorder.finish = lambda: None
    tokenizer, rank = trainer.processing_class, trainer.args.process_index

    def generate(input_ids, **_):
        numbers = range(rank * len(input_ids), (rank + 1) * len(input_ids))
        texts = [
            f"It is {n}<end>" if n < ROWS // 2 else f"So we get {n}, I think so, in all." for n in numbers
        ]
        completions = tokenizer(texts, padding=True, padding_side="right", return_tensors="pt")["input_ids"]
        return torch.cat([input_ids, completions], dim=1)

    trainer.model.generate = generate
    torch.save((step_gradients(trainer), trainer.saved_state()), folder / f"{rank}.pt")


def by_the_number(completion_ids, **_):
    return [float(sum(ids) % 3) for ids in completion_ids]


@pytest.mark.parametrize(
    "fields",
    [
        {},
        # The second rank's completions never end, so it has no token in the loss.
        {"entropy_controller": "pid", "entropy_actuator": "bonus", "mask_truncated_completions": True},
        {"entropy_target": None, "num_generations": 16},
    ],
    ids=["unequal", "one rank masked", "the floor, with a group on both ranks"],
)
def test_two_ranks_equal_one_process_on_the_same_completions(miniature, tmp_path, fields):
    # Adam would blow rounding errors up into whole steps.
    plain = {"optim": "sgd", "learning_rate": 1e-2, "max_grad_norm": 0.0, "gradient_accumulation_steps": 2}
    reward = {"reward_funcs": [f"{__name__}:by_the_number"], "use_cpu": True, "entropy_target": 2.0}
    recipe = write_recipe(tmp_path / "recipe.yaml", miniature, **plain | reward | fields)
    one, two = tmp_path / "one", tmp_path / "two"
    assert run(train_on_given_completions, recipe, one)[0] == [0]
    assert run(train_on_given_completions, recipe, two, ranks=2)[0] == [0, 0]

    (expected, _), *ranks = (torch.load(path) for path in (one / "0.pt", two / "0.pt", two / "1.pt"))
    assert ranks[0][1] == ranks[1][1]
    for gradients, _ in ranks:
        assert max(relative_gap(*pair) for pair in zip(gradients, expected, strict=True)) < 1e-3
    assert [row["step"] for row in rows(two)] == [1, 2, 3, 4]
    assert rows(two)[-1].get("floor_evidence", rows(two)[-1]["entropy_coef"]) != 0
    for found, alone in zip(rows(two), rows(one), strict=True):
        # Quantiles come from bins, between which rounding can move them.
        figures = {k: v for k, v in alone.items() if isinstance(v, float) and not k.startswith("entropy_q")}
        assert {key: found[key] for key in figures} == pytest.approx(figures, rel=1e-3, abs=1e-5)


def signalling_reward(trainer_state, **columns):
    if os.environ.get("SIGNAL_AT") == f"rank {os.environ['RANK']} step {trainer_state.global_step + 1}":
        os.kill(os.getpid(), signal.SIGTERM)
    return last_number_reward(**columns)


@pytest.mark.parametrize(
    "fields",
    [
        {"eval_sets": {"odd": {"name": "small_sums", "limit": 3}}, "eval_every": 2, "eval_samples": 1},
        {"algorithm": "ppo", "critic_warmup_steps": 1, "num_iterations": 2, "use_peft": True},
    ],
    ids=["grpo", "ppo"],
)
def test_a_signal_to_one_rank_stops_both_after_one_save(miniature, tmp_path, monkeypatch, fields):
    reward = {"reward_funcs": [f"{__name__}:signalling_reward"], "use_cpu": True}
    recipe = write_recipe(tmp_path / "recipe.yaml", miniature, max_steps=5, **reward, **fields)
    folder, whole = tmp_path / "run", tmp_path / "whole"
    assert run(train, recipe, whole, ranks=2)[0] == [0, 0]

    monkeypatch.setenv("SIGNAL_AT", "rank 1 step 3")
    assert run(train, recipe, folder, ranks=2)[0] == [75, 75]
    assert list(all_checkpoints(folder)) == [3]
    assert run(train, recipe, folder, ranks=2)[0] == [0, 0]
    assert_same_run(folder, whole)
    ends = [read_state(each / "checkpoint-5") for each in (folder, whole)]
    assert ends[0]["controller"] == ends[1]["controller"] and ends[0]["actuator"] == ends[1]["actuator"]


def train_with_a_signal_while_loading(recipe, folder):
    load = Job.trainer

    def signalled(job):
        if job.args.process_index == 1:
            os.kill(os.getpid(), signal.SIGUSR1)
        return load(job)

    Job.trainer = signalled
    return train(recipe, folder)


def test_a_signal_to_one_rank_before_training_stops_both(miniature, tmp_path):
    recipe = write_recipe(tmp_path / "recipe.yaml", miniature, use_cpu=True)
    assert run(train_with_a_signal_while_loading, recipe, tmp_path / "run", ranks=2)[0] == [75, 75]
    assert not rows(tmp_path / "run")


def train_after_a_signal(recipe, folder):
    with catching_stops():
        os.kill(os.getpid(), signal.SIGTERM)
        return train(recipe, folder)


def test_a_signal_caught_before_the_recipe_is_read_is_not_forgotten(miniature, tmp_path):
    recipe = write_recipe(tmp_path / "recipe.yaml", miniature, use_cpu=True)
    assert run(train_after_a_signal, recipe, tmp_path / "run")[0] == [75]


def test_both_ranks_are_refused_a_folder_that_is_in_use(miniature, tmp_path):
    recipe = write_recipe(tmp_path / "recipe.yaml", miniature, use_cpu=True)
    with claim_folder(tmp_path / "run", {}, ()):
        statuses, output = run(train, recipe, tmp_path / "run", ranks=2)
    assert statuses == [2, 2]
    assert all("another job is writing" in text and "Traceback" not in text for text in output)


def train_with_little_room(recipe, folder, size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    return train(recipe, folder, "--max_steps", 2)


def test_a_save_that_finds_no_room_ends_both_ranks_and_keeps_the_last_checkpoint(miniature, tmp_path):
    recipe = write_recipe(tmp_path / "recipe.yaml", miniature, use_cpu=True, max_steps=1, save_total_limit=1)
    folder = tmp_path / "run"
    assert run(train, recipe, folder, ranks=2)[0] == [0, 0]
    weights = (folder / "model.safetensors").stat().st_size
    for size in (weights // 2, weights * 3 // 2):  # safetensors fails on the weights, torch on the optimizer
        statuses, output = run(train_with_little_room, recipe, folder, size, ranks=2)
        assert statuses == [2, 2]
        assert all("could not save" in text and "Traceback" not in text for text in output)
        assert list(all_checkpoints(folder)) == [1] and read_state(folder / "checkpoint-1")
