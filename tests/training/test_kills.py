"""SIGKILL at any moment, and which checkpoint a run then takes."""

import os
import random
import signal
import sys
import threading

import pytest

from rlvr_entropy.training.checkpoint.store import all_checkpoints, newest_complete, read_state
from tests.training.processes import assert_same_run, rows, run, train, write_recipe

SAVE_STEPS = 2
FILE_EVENTS = ("open", "os.mkdir", "os.rename", "shutil.rmtree", "os.remove")


def train_until_killed(recipe, folder, events, seconds):
    """Dies at so many file operations in the run's folder, or so long after its first row if that is sooner.

    The count bounds how far a run gets, however fast the machine is.
    """
    timer = threading.Timer(seconds or 0, os.kill, (os.getpid(), signal.SIGKILL))

    def watch(event, details):
        nonlocal events, seconds
        # rmtree names the files that it removes relative to their folder.
        if event == "os.remove" or (event in FILE_EVENTS and str(details[0]).startswith(str(folder))):
            events -= 1
            if events == 0:
                os.kill(os.getpid(), signal.SIGKILL)
            if (
                seconds
                and event == "open"
                and str(details[0]).endswith("history.jsonl")
                and details[1] == "a"
            ):
                seconds = None
                timer.start()

    sys.addaudithook(watch)
    return train(recipe, folder)


def saved_step(folder):
    checkpoint = newest_complete(folder)
    return int(checkpoint.name.partition("-")[2]) if checkpoint else 0


@pytest.mark.cluster
def test_twenty_kills_lose_nothing_past_the_last_checkpoint(miniature, tmp_path):
    saving = {"save_steps": SAVE_STEPS, "save_total_limit": 1}
    recipe = write_recipe(tmp_path / "recipe.yaml", miniature, max_steps=30, use_cpu=True, **saving)
    folder, whole = tmp_path / "run", tmp_path / "whole"
    assert run(train, recipe, whole)[0] == [0]

    chance, saved, cut_saves = random.Random(0), [0], 0
    for kill in range(20):
        before = {path: path.stat().st_mtime_ns for path in all_checkpoints(folder).values()}
        moment = chance.randint(1, 130), chance.uniform(0, 0.3) if kill % 3 == 1 else None
        assert run(train_until_killed, recipe, folder, *moment)[0] == [-signal.SIGKILL]
        saved.append(saved_step(folder))
        assert saved[-2] <= saved[-1] <= len(rows(folder)) <= saved[-1] + SAVE_STEPS
        assert rows(folder) == rows(whole)[: len(rows(folder))]
        cut_saves += any(
            not read_state(path) and before.get(path) != path.stat().st_mtime_ns
            for path in all_checkpoints(folder).values()
        )
    print(f"{cut_saves} kills cut a save short; the checkpoints were at steps {saved}")
    assert cut_saves >= 3 and len(set(saved)) >= 5

    assert run(train, recipe, folder)[0] == [0]
    assert_same_run(folder, whole)
    assert list(all_checkpoints(folder)) == [30]


@pytest.fixture
def recipe(miniature, tmp_path, monkeypatch):
    monkeypatch.setattr("rlvr_entropy.report.page.write_report", lambda *_: None)
    return write_recipe(tmp_path / "recipe.yaml", miniature, use_cpu=True, save_steps=1, save_total_limit=9)


def test_a_named_checkpoint_is_gone_back_to_once_and_later_ones_are_kept(recipe, tmp_path):
    folder = tmp_path / "run"
    back = ["--resume_from_checkpoint", folder / "checkpoint-1"]
    assert train(recipe, folder) == 0
    expected = rows(folder)

    assert train(recipe, folder, *back, "--max_steps", 2) == 0
    assert list(all_checkpoints(folder)) == [1, 2]
    assert list(all_checkpoints(folder / "earlier-1")) == [2, 3, 4]
    written = (folder / "checkpoint-2").stat().st_mtime_ns
    assert train(recipe, folder, *back) == 0  # as after a requeue
    assert (folder / "checkpoint-2").stat().st_mtime_ns == written
    assert rows(folder) == expected


def test_a_cut_checkpoint_does_not_count_towards_the_limit(recipe, tmp_path):
    folder = tmp_path / "run"
    assert train(recipe, folder, "--max_steps", 2) == 0
    (folder / "checkpoint-3").mkdir()
    assert train(recipe, folder, "--save_steps", 4, "--save_total_limit", 2) == 0
    assert list(all_checkpoints(folder)) == [2, 4]
    # vLLM would take any other for weights.
    assert [path.name for path in (folder / "checkpoint-4").glob("*.safetensors")] == ["model.safetensors"]
