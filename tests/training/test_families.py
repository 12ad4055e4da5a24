"""One policy, however it is saved or loaded, on the model families that people train."""

import json

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from rlvr_entropy.errors import InputError
from rlvr_entropy.training.evaluation.saved_models import SavedModel
from rlvr_entropy.training.evaluation.vllm_sampler import export_for_vllm
from rlvr_entropy.training.job.prepare import Job
from rlvr_entropy.training.job.recipe import Recipe
from tests.training.families import FAMILIES, PROCESSOR, adapt, build, uneven_reward
from tests.training.helpers import relative_gap
from tests.training.processes import rows, run, train, write_recipe

LORA = {"use_peft": True, "lora_r": 2, "lora_target_modules": ["all-linear"]}
SHORT_RUN = {
    "max_steps": 2,
    "learning_rate": 1e-2,
    "entropy_target": 2.0,
    "per_device_train_batch_size": 4,
    "max_completion_length": 3,
    "reward_funcs": [f"{uneven_reward.__module__}:uneven_reward"],
    "use_cpu": True,
}


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("rlvr_entropy.report.page.write_report", lambda *_, **__: None)


@torch.no_grad()
def logits(model):
    return model.eval()(input_ids=torch.arange(10, 22, device=model.device)[None]).logits.cpu()


@pytest.mark.parametrize("fields", [{}, LORA], ids=["full", "lora"])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_way_of_saving_gives_eval_the_live_policy(family, fields, tmp_path):
    start, folder = build(family, tmp_path / "start"), tmp_path / "run"
    recipe = write_recipe(tmp_path / "recipe.yaml", start, output_dir=str(folder), **SHORT_RUN, **fields)
    trainer = Job.prepare(Recipe.load(str(recipe), [])).trainer()
    untrained = logits(trainer.model)
    trainer.train()
    live, scale = logits(trainer.model), rows(folder)[-1]["logit_scale"]
    assert scale > 1.02 and relative_gap(live, scale * untrained) > 0.02
    assert trainer.processing_class.convert_tokens_to_ids(FAMILIES[family][3]) in trainer.eos_token_ids

    trainer.save_model()
    by_hand = [tmp_path / "by hand"]
    trainer.model.save_pretrained(by_hand[0])
    if fields:
        by_hand.append(tmp_path / "merged")
        trainer.model.merge_and_unload().save_pretrained(by_hand[1])
    for place in by_hand:
        trainer.processing_class.save_pretrained(place)

    for place in (folder, folder / "checkpoint-2", *by_hand):
        saved = SavedModel.open(str(place))
        model = saved.load_as("float32")
        assert relative_gap(logits(model), live) < 1e-4, place.name
        assert (
            set(saved.stop_tokens) == set(model.generation_config.eos_token_id) == set(trainer.eos_token_ids)
        )
        if (start / PROCESSOR).exists() and place not in by_hand:
            assert (place / PROCESSOR).read_bytes() == (start / PROCESSOR).read_bytes()


def test_a_vision_model_trains_on_text_on_two_ranks(tmp_path):
    start = build("qwen3.5", tmp_path / "start")
    recipe = write_recipe(tmp_path / "recipe.yaml", start, **SHORT_RUN, gradient_checkpointing=True)
    assert run(train, recipe, tmp_path / "run", ranks=2)[0] == [0, 0]
    assert len(rows(tmp_path / "run")) == 2 and (tmp_path / "run" / PROCESSOR).exists()


def test_an_adapter_on_a_vision_models_language_model_alone_loads(tmp_path):
    live = adapt(AutoModelForCausalLM.from_pretrained(build("qwen3.5", tmp_path / "start")), tmp_path / "a")
    assert relative_gap(logits(SavedModel.open(str(tmp_path / "a")).load_as("float32")), logits(live)) < 1e-4


def test_an_adapter_that_does_not_fit_its_base_is_refused(tmp_path):
    base = AutoModelForCausalLM.from_pretrained(build("llama", tmp_path / "start"))
    adapt(base, tmp_path / "a", target_modules=["q_proj"])
    config = tmp_path / "a" / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"target_modules": ["v_proj"]}))
    with pytest.raises(InputError, match="do not fit the layers"):
        SavedModel.open(str(tmp_path / "a")).load()


@pytest.mark.parametrize(
    "family, options, as_adapter",
    [("qwen2", {}, True), ("qwen2", {"alpha_pattern": {"q_proj": 4}}, False), ("moe", {}, False)],
    ids=["plain", "uneven", "experts"],
)
def test_vllm_is_given_the_whole_of_a_small_update_to_16_bit_weights(family, options, as_adapter, tmp_path):
    start = build(family, tmp_path / "start", torch.bfloat16)
    base = AutoModelForCausalLM.from_pretrained(start, dtype="float32")
    base.model.norm.weight.data *= 1.5
    untrained = logits(base)
    live = logits(adapt(base, tmp_path / "a", size=1e-4, modules_to_save=["model.norm"], **options))

    engine, adapter = export_for_vllm(SavedModel.open(str(tmp_path / "a")), tmp_path / "export")
    served = AutoModelForCausalLM.from_pretrained(
        engine["model"], dtype=engine.get("dtype", "bfloat16")
    ).float()
    assert bool(adapter) == as_adapter
    served = PeftModel.from_pretrained(served, adapter) if adapter else served
    assert relative_gap(logits(served) - untrained, live - untrained) < 0.02
