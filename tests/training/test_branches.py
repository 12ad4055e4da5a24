"""A branch from a checkpoint into a new folder, under other control."""

from pathlib import Path
from statistics import fmean

import pytest
import torch

from rlvr_entropy.control import ControlError
from rlvr_entropy.errors import InputError
from tests.training.helpers import history, timeless, weights

SAVING = {"save_strategy": "steps", "save_steps": 3, "max_steps": 6}
NONE = {"entropy_controller": "none", "entropy_target": None}


def files(trainer):
    return {path: path.stat().st_mtime_ns for path in Path(trainer.args.output_dir).rglob("*")}


def test_a_branch_that_changes_nothing_repeats_its_parent(make_trainer):
    parent = make_trainer("parent", **SAVING)
    parent.train()
    before = files(parent)
    branch = make_trainer("branch", branch_from=Path(parent.args.output_dir, "checkpoint-3"), **SAVING)
    branch.train()
    assert timeless(branch) == timeless(parent)[3:] and torch.equal(weights(branch), weights(parent))
    assert files(parent) == before


@pytest.mark.parametrize(
    "first, second, shared",
    [
        (NONE, {"entropy_target": {"share": 0.5}}, {"per_device_train_batch_size": 64}),
        (NONE, {"dynamic_sampling": True}, {"lora": True, "steps_per_generation": 2}),
        ({}, NONE, {}),
        ({}, NONE, {"lora": True}),
        ({}, {"entropy_controller": "pid"}, {}),
        ({}, {"entropy_actuator": "capped_bonus"}, {}),
        ({"entropy_target": None}, {"entropy_target": 1.5}, {}),
    ],
    ids=str,
)
def test_a_branch_takes_other_control_and_then_resumes_as_itself(make_trainer, first, second, shared):
    parent = make_trainer("parent", **SAVING | {"max_steps": 3}, **first, **shared)
    parent.train()
    fields = SAVING | second | shared | {"branch_from": f"{parent.args.output_dir}/checkpoint-3"}
    whole = make_trainer("whole", **fields)
    whole.train()
    rows = history(whole)
    assert [row["step"] for row in rows] == [4, 5, 6]
    assert rows[-1]["controller"] == second.get("entropy_controller", "auto")
    assert rows[-1]["acting"] == (second is not NONE)
    if second.get("entropy_target") == {"share": 0.5}:  # of the parent's start
        start = fmean(row["entropy"] for row in history(parent)[:2])
        assert rows[0]["entropy_target"] == pytest.approx(start / 2)
    if {"entropy_controller", "entropy_actuator"} & (first | second).keys():
        assert (rows[0].get("logit_scale", 1), rows[0]["bonus"]) == (1, 0)

    make_trainer("broken", **fields | {"max_steps": 4}).train()
    resumed = make_trainer("broken", **fields)
    resumed.train(True)
    assert timeless(resumed) == timeless(whole)


def test_a_plain_resume_keeps_its_law_and_a_branch_needs_its_own_folder(make_trainer):
    parent = make_trainer(**SAVING | NONE | {"max_steps": 3})
    parent.train()
    with pytest.raises(ControlError, match="belongs to `none`"):
        make_trainer(**SAVING).train(True)
    with pytest.raises(InputError, match="folder of its own"):
        make_trainer(branch_from=f"{parent.args.output_dir}/checkpoint-3")
