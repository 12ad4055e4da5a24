"""Skipped rows under DDP, where one rank has no row with a signal."""

import pytest
import torch

from rlvr_entropy.training.job.prepare import Job
from rlvr_entropy.training.job.recipe import Recipe
from tests.training.fast.comparing import on_the_same_completions
from tests.training.helpers import relative_gap
from tests.training.processes import run, write_recipe


def only_on_the_first_rank(completion_ids, **_):
    """In the second of its three micro-batches. The first can be left out, and the last cannot."""
    return [float(torch.distributed.get_rank() == 0 and row in (9, 14)) for row in range(len(completion_ids))]


def compare_on_this_rank(recipe, folder):
    trainers = []
    for fast in ("true", "false"):
        words = ["--output_dir", str(folder / fast), "--fast_paths", fast]
        trainers.append(Job.prepare(Recipe.load(str(recipe), words)).trainer())
        trainers[-1].recorder.finish = lambda: None
    fast, plain = on_the_same_completions(*trainers)
    assert relative_gap(torch.cat(fast.gradients), torch.cat(plain.gradients)) < 1e-4
    assert (len(fast.trained), len(plain.trained)) == (4, 6)  # of two steps, with three micro-batches each
    assert [row["entropy"] for row in fast.history] == pytest.approx(
        [row["entropy"] for row in plain.history], rel=1e-4
    )


@pytest.mark.parametrize("fields", [{}, {"num_iterations": 2, "gradient_checkpointing": True}], ids=str)
def test_both_ranks_get_the_plain_gradient(miniature, tmp_path, fields):
    steps = {"max_steps": 2, "gradient_accumulation_steps": 3, "optim": "sgd", "learning_rate": 1e-2}
    reward = {
        "reward_funcs": [f"{__name__}:only_on_the_first_rank"],
        "entropy_controller": "none",
    }
    recipe = write_recipe(tmp_path / "recipe.yaml", miniature, use_cpu=True, **steps, **reward, **fields)
    assert run(compare_on_this_rank, recipe, tmp_path, ranks=2)[0] == [0, 0]
