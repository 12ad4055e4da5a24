"""What release 0.1.0 stored still opens whole. make.py says how it was made."""

import json
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch

from rlvr_entropy.cli import main
from rlvr_entropy.runs.history import read_history
from rlvr_entropy.runs.logs import read_runs
from rlvr_entropy.simulate.plant_file import load_plant
from rlvr_entropy.training.evaluation.saved_models import SavedModel
from tests.released.make import DSAC, RECIPES


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("rlvr_entropy.report.page.write_report", lambda *_, **__: None)
    yield
    sys.modules.pop("released_reward", None)


@pytest.mark.parametrize("name", RECIPES)
def test_the_same_command_resumes_a_run_with_the_control_that_it_had(name):
    (folder,) = Path("runs").glob(f"{name}-*")
    before = read_history(folder / "history.jsonl")
    assert SavedModel.open(str(folder / "checkpoint-2")).load().config.hidden_size == 16

    assert main(["train", f"{name}.yaml", "--max_steps", "4"]) == 0
    after = read_history(folder / "history.jsonl")
    assert after[:2] == before[:2] and len(after) == 4
    # These were decided before the checkpoint. The rest depends on what is sampled.
    for key in {"entropy_target", "entropy_coef", "logit_scale", "bonus", "controller"} & set(before[2]):
        assert after[2][key] == pytest.approx(before[2][key]), key
    assert after[3]["entropy_target"] == pytest.approx(before[2]["entropy_target"])
    optimizer = torch.load(folder / "checkpoint-4" / "optimizer.pt")["state"]
    assert max(state["step"] for state in optimizer.values()) == 4 - (name == "ppo")  # less its warm-up


def test_a_dsac_run_resumes():
    pytest.importorskip("gymnasium")
    before = read_history("dsac/history.jsonl")
    assert main(["dsac", *DSAC.replace("40", "60").split(), "--output_dir", "dsac"]) == 0
    after = read_history("dsac/history.jsonl")
    assert after[:-1] == before and after[-1]["step"] == 60


def test_histories_open_whole():
    for path in Path("runs").glob("*/history.jsonl"):
        (log,) = read_runs(path.parent)
        written = [json.loads(line) for line in path.read_text().splitlines()]
        assert log.entropy.tolist() == [row["entropy"] for row in written]


def test_a_plant_file_opens_whole():
    plant = load_plant("plant.json")
    for name, values in json.loads(Path("plant.json").read_text())["parameters"].items():
        assert np.array_equal(getattr(plant, name), values), name
    assert main(["simulate", "--plant", "plant.json", "--steps", "20"]) == 0
