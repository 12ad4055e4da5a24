"""The paths behind `experimental_gpu_paths`. Once these pass on a GPU, they can be on by default there."""

import pytest
import torch

from rlvr_entropy.training.fast.drawing import Distribution
from rlvr_entropy.training.fast.eligibility import SHARING_MODELS
from rlvr_entropy.training.fast.memory import room_for_activations
from rlvr_entropy.training.job.prepare import Job
from rlvr_entropy.training.job.recipe import Recipe
from tests.training.fast.comparing import on_the_same_completions
from tests.training.fast.test_sampler import assert_scores_are_the_models, sample, small_model
from tests.training.helpers import relative_gap
from tests.training.processes import rows, train, write_recipe

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("architecture", SHARING_MODELS)
@pytest.mark.parametrize("autocast, tolerance", [(None, 1e-3), (torch.bfloat16, 0.3)])
def test_cuda_graphs_give_the_models_own_scores(architecture, autocast, tolerance):
    model = small_model(architecture, 128).cuda()
    completions = sample(model, Distribution(0.8), length=150, autocast=autocast)
    assert_scores_are_the_models(model, completions, 0.8, tolerance)


@pytest.mark.parametrize("distribution", [Distribution(0), Distribution(top_k=20, top_p=0.9)], ids=str)
def test_cuda_graphs_draw_what_the_plain_steps_draw(distribution):
    model = small_model().cuda()
    replayed, plain = (
        sample(model, distribution, length=150, record=how) for how in (None, lambda step: step)
    )
    assert [row.tokens for row in replayed] == [row.tokens for row in plain]


@pytest.mark.parametrize(
    "fields",
    [{}, {"gradient_checkpointing": True, "bf16": True}, {"use_peft": True, "num_iterations": 2}],
    ids=str,
)
def test_skipped_packed_and_compiled_rows_give_the_plain_gradient(miniature, tmp_path, fields):
    reward = {
        "reward_funcs": ["tests.training.fast.comparing:one_group_varies"],
        "entropy_controller": "none",
    }
    steps = {"max_steps": 2, "gradient_accumulation_steps": 2, "optim": "sgd", "experimental_gpu_paths": True}
    recipe = write_recipe(tmp_path / "recipe.yaml", miniature, **reward, **steps, **fields)
    fast, plain = on_the_same_completions(
        *(
            Job.prepare(
                Recipe.load(str(recipe), [f"--output_dir={tmp_path / on}", f"--fast_paths={on}"])
            ).trainer()
            for on in ("true", "false")
        )
    )
    assert relative_gap(torch.cat(fast.gradients), torch.cat(plain.gradients)) < 5e-2
    assert len(fast.trained) < len(plain.trained)


@pytest.mark.parametrize("reserved", [0.0, 1.0])
def test_activations_are_kept_only_outside_the_reserve(monkeypatch, reserved):
    monkeypatch.setattr("rlvr_entropy.training.fast.memory.RESERVED_SHARE", reserved)
    assert room_for_activations(small_model().cuda())() == (not reserved)


def test_the_sampler_follows_the_weights_and_the_scale_through_a_resume(miniature, tmp_path):
    fields = {"entropy_target": 0.2, "max_steps": 6, "save_steps": 3, "experimental_gpu_paths": True}
    recipe, folder = write_recipe(tmp_path / "recipe.yaml", miniature, **fields), tmp_path / "run"
    assert train(recipe, folder) == 0
    whole = rows(folder)
    assert whole[-1]["logit_scale"] > 1.1 and max(row.get("sampler_gap") or 0 for row in whole) < 1e-3
    assert train(recipe, folder, "--resume_from_checkpoint", folder / "checkpoint-3") == 0
    assert rows(folder)[3]["length"] == whole[3]["length"]
