"""A job with a warm model cache needs no network."""

import shutil

import pytest
from transformers import LlamaForSequenceClassification, PreTrainedModel

from rlvr_entropy.training.evaluation.saved_models import SavedModel
from rlvr_entropy.training.job.prepare import Job
from rlvr_entropy.training.job.recipe import Recipe
from tests.training.families import build
from tests.training.processes import write_recipe


@pytest.fixture
def hub_kernels(monkeypatch):
    """For each model as it loads, whether transformers was to fetch kernels for it on a GPU."""
    asked = []
    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", lambda _, use, *__, **___: asked.append(use))
    return asked


def test_no_model_that_we_load_fetches_kernels(hub_kernels, miniature, tmp_path):
    recipe = write_recipe(tmp_path / "recipe.yaml", miniature, output_dir=str(tmp_path / "run"), beta=0.1)
    Job.prepare(Recipe.load(str(recipe), ["--algorithm=ppo", "--critic=model"])).trainer()
    SavedModel.open(str(miniature)).load()
    assert hub_kernels == [False] * 4  # the policy, the reference, the critic, eval's


def test_a_users_own_model_keeps_its_kernels(hub_kernels, make_trainer, load_miniature, miniature, tmp_path):
    judge = shutil.copytree(miniature, tmp_path / "judge")
    LlamaForSequenceClassification.from_pretrained(miniature, num_labels=1).save_pretrained(judge)
    hub_kernels.clear()
    make_trainer(model=load_miniature(), reward=str(judge), beta=0.1)
    load_miniature()
    assert hub_kernels == [True, False, False, True]


def test_a_user_can_ask_for_hub_kernels(hub_kernels, make_trainer, miniature, monkeypatch):
    make_trainer(model_init_kwargs={"use_kernels": True})
    monkeypatch.setenv("USE_HUB_KERNELS", "1")
    SavedModel.open(str(miniature)).load()
    assert hub_kernels == [True, True]


def test_an_adapter_is_evaluated_on_the_cached_revision_that_it_trained_on(tmp_path, monkeypatch):
    repository, revision = tmp_path / "cache" / "models--me--model", "a" * 40
    build("llama", repository / "snapshots" / revision)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    fields = {"model_revision": revision, "use_peft": True, "output_dir": str(tmp_path / "run")}
    recipe = write_recipe(tmp_path / "recipe.yaml", "me/model", **fields)
    Job.prepare(Recipe.load(str(recipe), [])).trainer().save_model()
    assert SavedModel.open(str(tmp_path / "run")).load().config.hidden_size == 16  # there is no other
