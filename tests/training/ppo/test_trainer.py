"""Whole runs: learning, the warm-up, control and resuming."""

import math
import shutil
from itertools import pairwise
from statistics import fmean

import pytest
import torch
from peft import AutoPeftModelForCausalLM
from transformers import AutoModelForCausalLM, OPTConfig, Trainer

from rlvr_entropy.errors import InputError
from tests.training.helpers import history, timeless, weights
from tests.training.ppo.reference import build_trainer, critic_weights, parity_reward, unsettle_head

SAVING = {"save_strategy": "steps", "save_steps": 1}


def test_one_completion_per_prompt_is_enough_to_learn(make_ppo):
    trainer = make_ppo(
        entropy_controller="none", per_device_train_batch_size=32, critic_warmup_steps=10, max_steps=40
    )
    trainer.train()
    rewards = [row["reward"] for row in history(trainer)]
    assert fmean(rewards[-10:]) > fmean(rewards[:10]) + 0.15


@pytest.mark.parametrize(
    "fields", [{"critic_backbone_weight": 1.0}, {"critic": "model", "bf16": True}], ids=str
)
def test_only_the_critic_moves_during_the_warmup(make_ppo, fields):
    trainer = make_ppo(critic_warmup_steps=4, weight_decay=0.1, entropy_target=0.1, **fields)
    policy, critic, control = weights(trainer), critic_weights(trainer), trainer.saved_state()
    trainer.train()
    assert torch.equal(weights(trainer), policy) and not trainer.optimizer.state
    assert trainer.saved_state() == control | {"updates": 1}
    assert not torch.equal(critic_weights(trainer), critic)
    assert all(row["critic/warmup"] and row["entropy"] > 0 for row in history(trainer))


def test_schedules_run_over_the_steps_after_the_warmup(make_ppo, make_trainer):
    fields = {"lr_scheduler_type": "linear", "warmup_steps": 2, "entropy_controller": "linear_schedule"}
    ppo, grpo = make_ppo("ppo", critic_warmup_steps=2, max_steps=6, **fields), make_trainer(**fields)
    ppo.train()
    grpo.train()
    assert [row["critic/warmup"] for row in history(ppo)] == [True] * 2 + [False] * 4
    for key in ("learning_rate", "entropy_coef"):
        assert [row[key] for row in history(ppo)[2:]] == [row[key] for row in history(grpo)]


@pytest.mark.parametrize("value, scale_rewards", [(0.7, "batch"), (0.0, "none"), (None, "batch")])
def test_a_constant_reward_moves_no_weight_of_the_policy(make_ppo, value, scale_rewards):
    def constant(prompts, **_):
        return [value] * len(prompts)

    trainer = unsettle_head(make_ppo(reward=constant, scale_rewards=scale_rewards, max_steps=3))
    before = trainer.model.lm_head.weight.detach().clone()
    trainer.train()
    assert torch.equal(trainer.model.lm_head.weight, before)
    assert critic_weights(trainer).isfinite().all()
    for row in history(trainer):
        assert (row["signal"], row["bonus"], row["no_signal_share"]) == (0, 0, 1)
        assert row["critic/explained_variance"] is None


EQUATIONS = {
    "variance_linear": lambda coef, below: coef + 0.02 * below,
    "variance_exponential": lambda coef, below: coef * math.exp(below),
    "variance_multiplicative": lambda coef, below: coef * (1.05 if below > 0 else 0.95 if below < 0 else 1),
}


@pytest.mark.parametrize(
    "law, source",
    [*((law, None) for law in EQUATIONS), *zip(EQUATIONS, ["td_error", "loss", "reward"], strict=True)],
)
def test_variance_laws_follow_their_equations(make_ppo, law, source):
    band = {"low": 0.16, "high": 0.17}
    trainer = make_ppo(
        reward=parity_reward,
        entropy_controller=law,
        entropy_variance_source=source,
        entropy_controller_kwargs=band,
    )
    trainer.train()
    rows = history(trainer)
    for row, following in pairwise(rows):
        variance = {
            None: row["critic/variance"],
            "td_error": row["critic/td_error_variance"],
            "reward": row["reward"] * (1 - row["reward"]),
            "loss": row["signal"] ** 2,  # on-policy, a token's loss is minus its centred advantage
        }[source]
        wanted = EQUATIONS[law](row["entropy_coef"], min(max(variance, 0.16), 0.17) - variance)
        assert following["entropy_coef"] == pytest.approx(min(max(wanted, 1e-4), 0.1), rel=1e-4)
    assert rows[-1]["entropy_coef"] != rows[0]["entropy_coef"]


@pytest.mark.parametrize(
    "fields",
    [
        {"critic_backbone_weight": 0.5, "lr_scheduler_type": "linear"},
        {"critic": "model", "num_iterations": 2, "entropy_controller": "variance_linear"},
        {"critic": "model", "critic_lora_r": 2, "lora": True, "beta": 0.1, "steps_per_generation": 2},
    ],
    ids=str,
)
def test_a_resumed_run_equals_an_unbroken_one(make_ppo, tmp_path, fields):
    fields = fields | {"reward": parity_reward, "critic_warmup_steps": 2, "max_steps": 5}
    whole = make_ppo(**fields, **SAVING)
    whole.train()
    rows = history(whole)
    for step in (3, 1):  # after the warm-up, and in its middle
        again = make_ppo(**fields)
        again.train(str(tmp_path / "run" / f"checkpoint-{step}"))
        assert timeless(again) == [row | {"seconds": None} for row in rows]
        assert torch.equal(weights(again), weights(whole))
        assert torch.equal(critic_weights(again), critic_weights(whole))
        moments = (trainer.critic.optimizer.state_dict()["state"] for trainer in (again, whole))
        torch.testing.assert_close(*moments, atol=0, rtol=0)


def test_a_checkpoint_of_another_kind_is_refused(make_ppo, make_trainer):
    make_trainer("grpo", max_steps=1, **SAVING).train()
    with pytest.raises(InputError, match="has no critic"):
        make_ppo("grpo").train(True)
    make_ppo(max_steps=1, **SAVING).train()
    with pytest.raises(InputError, match="has critic: head, not model"):
        make_ppo(critic="model").train(True)
    with pytest.raises(InputError, match=r"has critic_head_learning_rate: 0\.002, not 1e-05"):
        make_ppo(critic_head_learning_rate=1e-5).train(True)


@pytest.mark.parametrize("lora", [False, True])
def test_the_saved_policy_is_a_plain_model_or_adapter(make_ppo, tmp_path, lora):
    trainer = make_ppo(lora=lora, max_steps=2, critic="model", critic_lora_r=2)
    trainer.train()
    trainer.save_model()
    saved = (AutoPeftModelForCausalLM if lora else AutoModelForCausalLM).from_pretrained(tmp_path / "run")
    ids = torch.tensor([[40, 41, 42, 2, 43]])
    torch.testing.assert_close(saved(ids).logits, trainer.model(ids).logits, atol=1e-4, rtol=1e-4)


def test_evaluating_trains_nothing(make_ppo):
    trainer = make_ppo(reward=parity_reward)
    metrics = trainer.evaluate(trainer.train_dataset.select(range(8)))
    assert math.isfinite(metrics["eval_loss"])
    assert all(weight.grad is None for weight in trainer.critic.parameters())
    assert type(trainer).predict is Trainer.predict


def test_a_gradient_limit_of_zero_or_less_clips_nothing(make_ppo):
    critics = []
    for limit in (1e9, 0.0, -1.0):
        trainer = make_ppo(str(limit), reward=parity_reward, max_steps=2, max_grad_norm=limit)
        trainer.train()
        critics.append(critic_weights(trainer))
    assert all(torch.equal(critic, critics[0]) for critic in critics)


def test_a_diverged_critic_stops_the_run_before_it_harms_the_policy(make_ppo):
    trainer = make_ppo(reward=parity_reward, critic="model", critic_learning_rate=1e9, max_steps=20)
    with pytest.raises(InputError, match=r"the critic diverged .* lower critic_learning_rate"):
        trainer.train()
    assert weights(trainer).isfinite().all()


def test_the_head_fits_a_model_that_projects_its_last_state(miniature, load_miniature, tmp_path):
    sizes = {"hidden_size": 16, "word_embed_proj_dim": 8, "ffn_dim": 16, "num_attention_heads": 2}
    config = OPTConfig(vocab_size=load_miniature().config.vocab_size, num_hidden_layers=1, **sizes)
    opt = shutil.copytree(miniature, tmp_path / "opt")
    AutoModelForCausalLM.from_config(config).save_pretrained(opt)
    trainer = build_trainer(opt, tmp_path / "run", reward=parity_reward, max_steps=2)
    trainer.train()
    assert history(trainer)[-1]["critic/value"] != 0
