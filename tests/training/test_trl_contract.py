"""What `trl_seams.py` assumes of stock TRL. A failure here, after an upgrade, says which seam moved."""

import inspect

import pytest
import torch
from trl import GRPOTrainer

from rlvr_entropy.training.adapter.grpo import SeamedGRPOTrainer


def record(trainer, name):
    calls, method = [], getattr(trainer, name)

    def recorded(*args, **kwargs):
        calls.append((args, kwargs, result := method(*args, **kwargs)))
        return result

    setattr(trainer, name, recorded)
    return calls


@pytest.mark.parametrize(
    "name, leading",
    [
        ("_send_telemetry", []),
        ("_prepare_inputs", ["generation_batch"]),
        ("_generate_single_turn", ["prompt_ids"]),
        ("_generate_and_score_completions", ["inputs"]),
        ("_calculate_rewards", ["inputs", "prompts", "completions", "completion_ids_list"]),
        (
            "_get_per_token_logps_and_entropies",
            ["model", "input_ids", "attention_mask", "logits_to_keep", "batch_size", "compute_entropy"],
        ),
    ],
)
def test_the_methods_that_we_override_exist(name, leading):
    assert getattr(SeamedGRPOTrainer, name) is not getattr(GRPOTrainer, name)
    assert list(inspect.signature(getattr(GRPOTrainer, name)).parameters)[1 : len(leading) + 1] == leading


@pytest.mark.parametrize(
    "name",
    [
        "_save",
        "_save_checkpoint",
        "_load_optimizer_and_scheduler",
        "_load_best_model",
        "_run_epoch",
        "_issue_warnings_after_load",
    ],
)
def test_the_methods_of_transformers_that_we_override_exist(name):
    assert callable(getattr(GRPOTrainer, name))


def test_a_step_goes_through_the_seams_as_we_expect(make_trainer):
    trainer = make_trainer(
        stock=True, max_steps=1, per_device_train_batch_size=8, gradient_accumulation_steps=2
    )
    names = ["_generate_and_score_completions", "_calculate_rewards", "_get_per_token_logps_and_entropies"]
    rollouts, rewards, scores = (record(trainer, name) for name in names)
    trainer.train()

    ((_, _, rollout),), ((_, _, per_function),) = rollouts, rewards
    assert per_function.shape == (16, 1)
    assert rollout["num_items_in_batch"] == rollout["completion_mask"].sum()  # of the whole rollout
    groups = rollout["prompt_ids"].view(4, 4, -1)
    assert (groups == groups[:, :1]).all()
    assert len(scores) == trainer._step == len(trainer._buffered_inputs) == 2  # one scoring a micro-batch
    for _, options, (logps, entropies, _) in scores:
        assert logps.requires_grad and entropies.requires_grad
        assert options.pop("compute_entropy") and not any(options.values())


def test_one_flag_switches_trls_own_bonus_off(make_trainer):
    trainer = make_trainer(
        stock=True, entropy_coef=1.0, max_steps=1, reward=lambda prompts, **_: [0.0] * len(prompts)
    )
    trainer._entropy_bonus_enabled = False
    assert trainer.train().training_loss == 0


def test_the_log_takes_the_mean_of_each_list_of_metrics(make_trainer):
    trainer = make_trainer(stock=True)
    trainer.model.train()
    trainer._metrics["train"]["ours"] = [1.0, float("nan"), 2.0]
    trainer.log({})
    assert trainer.state.log_history[-1]["ours"] == 1.5
    assert (trainer._is_vlm, trainer.epsilon_low, trainer.epsilon_high) == (False, 0.2, 0.2)


def test_the_fused_head_scores_whatever_the_backbone_hands_it(make_trainer):
    model = make_trainer(stock=True, temperature=0.5).model
    ids = torch.tensor([[40, 41, 42]])
    expected = (model(ids).logits[0, 1] / 0.5).log_softmax(-1)[7]

    def keep_second(module, args, output):
        output.last_hidden_state = output.last_hidden_state[:, [1, 0]]

    with model.base_model.register_forward_hook(keep_second):
        output = model(input_ids=ids, shift_labels=torch.tensor([[7, -100]]), fused_lm_head=True)
    assert output.log_probs[0].tolist() == pytest.approx([expected.item(), 0], rel=1e-4)


def test_a_head_that_returns_no_entropy_stops_training(make_trainer):
    trainer = make_trainer(entropy_coef=0.1)

    def drop_entropy(module, args, output):
        if hasattr(output, "entropy"):
            output.entropy = None

    trainer.model.register_forward_hook(drop_entropy)
    with pytest.raises(RuntimeError, match="returned no entropy"):
        trainer.train()
