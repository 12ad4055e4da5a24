"""Checkpoints, resuming and the saved model."""

import json
from pathlib import Path

import pytest
import torch
from peft import AutoPeftModelForCausalLM, LoraConfig, PeftModel, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM, TrainerCallback

from rlvr_entropy.errors import InputError
from rlvr_entropy.loop.logit_scale import LogitScale
from tests.training.helpers import history, timeless, weights

SAVING = {"save_strategy": "steps", "save_steps": 1}
IDS = torch.tensor([[40, 41, 42, 2, 43]])


def logits(model):
    with torch.no_grad():
        return model.eval()(IDS).logits


@pytest.mark.parametrize(
    "stop, fields",
    [
        (3, {}),
        (2, {"entropy_target": None}),  # while the start is being measured
        (5, {"entropy_target": None, "steps_per_generation": 2, "num_iterations": 2}),
        (3, {"entropy_target": {"min": 1.5}}),
        (3, {"lora": True, "beta": 0.1}),
        (4, {"problems": 16}),  # at an epoch's end
        (5, {"problems": 16}),
        (4, {"num_iterations": 3}),  # between two uses of one rollout
        (3, {"per_device_train_batch_size": 4, "steps_per_generation": 4, "gradient_accumulation_steps": 2}),
        (
            3,
            {
                "problems": 6,
                "per_device_train_batch_size": 4,
                "steps_per_generation": 3,
                "gradient_accumulation_steps": 4,
            },
        ),
        (
            3,
            {
                "entropy_controller": "decaying_gain",
                "entropy_target": {"schedule": "cosine", "start": 0.8, "end": 0.2},
            },
        ),
        (3, {"entropy_controller": "pid", "entropy_actuator": "entropic"}),
        (3, {"use_adaptive_entropy": True, "entropy_target": 2.0}),
    ],
    ids=str,
)
def test_a_resumed_run_equals_an_unbroken_one(make_trainer, stop, fields):
    whole = make_trainer("whole", max_steps=7, **fields)
    whole.train()

    class Stop(TrainerCallback):
        def on_step_begin(self, args, state, control, **_):
            if state.global_step == stop - 1:
                first.request_stop()

    first = make_trainer(max_steps=7, **fields)
    first.add_callback(Stop())
    first.train()
    assert first.stopped_early and first.state.global_step == stop
    second = make_trainer(max_steps=7, **fields)
    second.train(resume_from_checkpoint=True)

    assert torch.equal(weights(second), weights(whole))
    assert second.saved_state() == whole.saved_state()
    assert timeless(second) == timeless(whole)
    assert [row["step"] for row in history(second)] == list(range(1, 8))


@pytest.mark.parametrize("damage", ["truncate", "lose state"])
def test_resuming_skips_a_damaged_checkpoint_and_trims_the_history(make_trainer, tmp_path, damage):
    whole = make_trainer(**SAVING)
    whole.train()
    rows, newest = timeless(whole), tmp_path / "run" / "checkpoint-4"
    if damage == "truncate":
        (newest / "optimizer.pt").write_bytes(b"half")
    else:
        (newest / "entropy_state.json").unlink()
    with pytest.raises(InputError, match="incomplete or lacks the controller's state"):
        make_trainer(**SAVING).train(str(newest))

    again = make_trainer(**SAVING)
    again.train(resume_from_checkpoint=True)
    assert timeless(again) == rows
    assert torch.equal(weights(again), weights(whole))


def test_a_new_learning_rate_is_refused_since_resuming_would_ignore_it(make_trainer):
    make_trainer(max_steps=1, **SAVING).train()
    with pytest.raises(InputError, match=r"has learning_rate 0\.0001, not 1e-05"):
        make_trainer(learning_rate=1e-5).train(resume_from_checkpoint=True)


def test_a_tied_head_resumes_with_no_word_of_missing_weights(make_trainer, miniature, tmp_path, monkeypatch):
    config = AutoConfig.from_pretrained(miniature, tie_word_embeddings=True)
    AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path / "tied")
    fields = {"model": str(tmp_path / "tied"), "max_steps": 2, "weight_decay": 10.0, **SAVING}
    whole = make_trainer(**fields)
    whole.train()
    warnings = []
    monkeypatch.setattr("transformers.trainer.logger.warning", warnings.append)
    again = make_trainer(**fields)
    again.train(str(tmp_path / "run" / "checkpoint-1"))
    assert torch.equal(again.model.lm_head.weight, whole.model.lm_head.weight)
    assert not any("missing keys" in warning for warning in warnings)


def test_resuming_a_finished_run_takes_no_further_step(make_trainer):
    done = make_trainer(**SAVING)
    done.train()
    again = make_trainer(**SAVING)
    again.train(resume_from_checkpoint=True)
    assert len(history(again)) == 4
    assert torch.equal(weights(again), weights(done))


def test_training_afresh_in_a_used_folder_loses_nothing(make_trainer, tmp_path):
    make_trainer(**SAVING).train()
    earlier = (tmp_path / "run" / "history.jsonl").read_text()
    trainer = make_trainer(max_steps=2, seed=1, **SAVING)
    trainer.train()
    assert len(history(trainer)) == 2
    assert (tmp_path / "run" / "earlier-1" / "history.jsonl").read_text() == earlier
    assert (tmp_path / "run" / "earlier-1" / "checkpoint-4").is_dir()


def test_only_the_newest_checkpoints_are_kept(make_trainer, tmp_path):
    make_trainer(save_total_limit=2, **SAVING).train()
    assert sorted(path.name for path in (tmp_path / "run").glob("checkpoint-*")) == [
        "checkpoint-3",
        "checkpoint-4",
    ]


@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize("architecture", ["llama", "gemma2", "gpt2", "phi"])
def test_saved_models_and_checkpoints_give_the_policys_logits(
    make_trainer, miniature, tmp_path, architecture, lora
):
    base = miniature
    if (
        architecture != "llama"
    ):  # norms that multiply by 1 + w or have a bias; capped logits; a head with a bias
        size = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2}
        vocabulary = json.loads((miniature / "config.json").read_text())["vocab_size"]
        model = AutoModelForCausalLM.from_config(
            AutoConfig.for_model(
                architecture, vocab_size=vocabulary, bos_token_id=None, eos_token_id=1, **size
            )
        )
        for parameter in model.parameters():
            parameter.data += 0.2 * torch.randn_like(parameter)
        model.save_pretrained(base := tmp_path / "base")
    trainer = make_trainer(model=str(base), lora=lora, entropy_target=0.1, **SAVING)

    class Look(TrainerCallback):
        def on_save(self, *_, **__):
            self.logits = logits(trainer.model)

    trainer.add_callback(policy := Look())
    trainer.train()
    trainer.save_model(str(tmp_path / "final"))
    assert history(trainer)[-1]["logit_scale"] > 1.05

    loader = AutoPeftModelForCausalLM if lora else AutoModelForCausalLM
    for folder in (tmp_path / "final", Path(trainer.args.output_dir) / "checkpoint-4"):
        saved = loader.from_pretrained(folder)
        torch.testing.assert_close(logits(saved), policy.logits, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(logits(trainer.model), policy.logits, atol=1e-4, rtol=1e-4)
    if lora:
        torch.testing.assert_close(logits(saved.merge_and_unload()), policy.logits, atol=1e-3, rtol=1e-3)


def test_lora_leaves_the_base_weights_bit_identical(make_trainer):
    make_trainer(lora=True, max_steps=2, **SAVING).train()
    trainer = make_trainer(lora=True, **SAVING)
    frozen = {name: p.clone() for name, p in trainer.model.named_parameters() if not p.requires_grad}
    trainer.train(resume_from_checkpoint=True)
    base = {name.replace(".original_module", ""): p for name, p in trainer.model.named_parameters()}
    assert all(torch.equal(base[name], value) for name, value in frozen.items())


@pytest.mark.parametrize("lora", [False, True])
def test_the_models_own_ways_of_saving_keep_the_scale(make_trainer, tmp_path, lora):
    trainer = make_trainer(lora=lora, entropy_target=0.1)
    loader = AutoPeftModelForCausalLM if lora else AutoModelForCausalLM

    class Save(TrainerCallback):
        def on_step_end(self, *_, model, **__):
            self.logits = logits(model)
            model.save_pretrained(tmp_path / "callback")

    trainer.add_callback(policy := Save())
    trainer.train()
    assert history(trainer)[-1]["logit_scale"] > 1.05
    trainer.model.save_pretrained(tmp_path / "after")
    passed_on = make_trainer("next", model=trainer.model, entropy_controller="none", learning_rate=0.0)
    passed_on.train()
    passed_on.save_model(str(tmp_path / "passed_on"))
    saved = [loader.from_pretrained(tmp_path / name) for name in ("callback", "after", "passed_on")]
    if lora:
        trainer.model.merge_and_unload().save_pretrained(tmp_path / "merged")
        saved.append(AutoModelForCausalLM.from_pretrained(tmp_path / "merged"))
    for model in saved:
        torch.testing.assert_close(logits(model), policy.logits, atol=1e-3, rtol=1e-3)


def test_a_lora_trainer_can_go_back_to_its_own_checkpoint(make_trainer):
    trainer = make_trainer(lora=True, entropy_target=0.1, **SAVING)
    trainer.train()
    expected = logits(trainer.model)
    trainer.train(f"{trainer.args.output_dir}/checkpoint-2")
    torch.testing.assert_close(logits(trainer.model), expected)


def test_the_configs_checkpoint_is_resumed(make_trainer, tmp_path):
    make_trainer(max_steps=2, **SAVING).train()
    trainer = make_trainer("later", resume_from_checkpoint=str(tmp_path / "run" / "checkpoint-2"))
    trainer.train()
    assert [row["step"] for row in history(trainer)] == [3, 4]


def test_training_again_saves_at_the_epochs_end_again(make_trainer, tmp_path):
    trainer = make_trainer(max_steps=1, save_strategy="epoch")
    for _ in range(2):
        trainer.train()
        assert (tmp_path / "run" / "checkpoint-1").is_dir()


def test_an_adapter_with_a_name_of_its_own_is_saved_with_the_scale(load_miniature, tmp_path):
    model = get_peft_model(load_miniature(), LoraConfig(target_modules="all-linear"), adapter_name="math")
    LogitScale(model).value = 0.5
    model.save_pretrained(tmp_path)
    saved = PeftModel.from_pretrained(load_miniature(), tmp_path / "math")
    torch.testing.assert_close(logits(saved), logits(model))
