"""What `adapter/` assumes of stock TRL. A failure here, after an upgrade, says which seam moved."""

import inspect

import pytest
import torch
from trl import GRPOTrainer

from rlvr_entropy.training.adapter.grpo import SeamedGRPOTrainer
from tests.training.helpers import step_gradients, weights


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
        ("_compute_loss", ["model", "inputs"]),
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


def test_what_a_sampler_returns_becomes_the_rollout_and_the_buffer_is_what_trains(make_trainer):
    trainer = make_trainer(
        stock=True, max_steps=1, per_device_train_batch_size=8, gradient_accumulation_steps=2
    )
    trainer._generate_single_turn = lambda prompts, *_: (
        [[40, 1]] * len(prompts),
        [[-0.5, -2.0]] * len(prompts),
        None,
    )
    prepare, losses, is_last = trainer._prepare_inputs, record(trainer, "_compute_loss"), []

    def mark_the_second(rollout):
        batch = prepare(rollout)
        trainer._buffered_inputs[1]["ours"] = torch.ones(8)
        is_last.append(trainer.accelerator.sync_gradients)
        return batch

    trainer._prepare_inputs = mark_the_second
    trainer.train()
    batches = [batch for (_, batch), _, _ in losses]
    assert ["ours" in batch for batch in batches] == is_last == [False, True]
    assert batches[0]["completion_ids"].tolist() == [[40, 1]] * 8
    assert batches[0]["sampling_per_token_logps"].tolist() == [[-0.5, -2.0]] * 8


def test_the_gradient_norm_is_read_once_a_step_and_is_that_before_clipping(make_trainer):
    free, clipped = (
        make_trainer(f"{limit}", stock=True, max_steps=1, max_grad_norm=limit) for limit in (0, 1e-3)
    )
    calls = record(clipped, "_get_grad_norm")
    norms = []
    for trainer in (free, clipped):
        torch.manual_seed(0)
        norms.append(step_gradients(trainer)[0].norm().item())
    assert norms[1] == pytest.approx(1e-3, rel=1e-2)
    assert [float(result) for *_, result in calls] == pytest.approx(norms[:1], rel=1e-3)


def test_a_checkpoint_is_saved_pushed_and_rotated_within_one_method(make_trainer, tmp_path):
    trainer = make_trainer(stock=True, max_steps=2, save_strategy="steps", save_steps=1, save_total_limit=1)
    folder, save, pushed, seen = tmp_path / "run", trainer._save_checkpoint, [], []
    trainer._push_from_checkpoint, weights_saved = pushed.append, record(trainer, "_save")

    def watch(model, trial):
        trainer.args.push_to_hub = True
        save(model, trial)
        trainer.args.push_to_hub = False
        seen.append([path.parent.name for path in folder.glob("*/optimizer.pt")])

    trainer._save_checkpoint = watch
    trainer.train()
    assert trainer._get_output_dir(trial=None) == str(folder)
    assert seen == [["checkpoint-1"], ["checkpoint-2"]]
    assert pushed == [args[0] for args, *_ in weights_saved] == [str(folder / name) for (name,) in seen]


def test_a_resume_and_the_best_model_load_in_the_order_that_we_rely_on(make_trainer, tmp_path):
    saving = {"stock": True, "max_steps": 2, "save_strategy": "steps", "save_steps": 1}
    first = make_trainer(**saving)
    first.train()
    again, checkpoint, at_load = make_trainer(**saving), str(tmp_path / "run" / "checkpoint-2"), []
    load = again._load_optimizer_and_scheduler
    again._load_optimizer_and_scheduler = lambda path: at_load.append(
        (path, again.state.global_step, weights(again), load(path))
    )
    warnings, again._run_epoch = record(again, "_issue_warnings_after_load"), lambda *_, **__: None
    again.train(checkpoint)

    ((path, step, loaded, _),), (((result,), *_),) = at_load, warnings
    assert (path, step) == (checkpoint, 2) and torch.equal(loaded, weights(first)) and again.optimizer.state
    assert result._replace(missing_keys=["ours"]).missing_keys == ["ours"]
    assert again.state.global_step == 2  # all steps are taken within `_run_epoch`
    again.state.best_model_checkpoint = str(tmp_path / "run" / "checkpoint-1")
    again._load_best_model()
    assert not torch.equal(weights(again), loaded)


def test_the_table_of_completions_holds_the_rollouts_advantages_in_order(make_trainer):
    trainer = make_trainer(stock=True, max_steps=1)
    rollouts = record(trainer, "_generate_and_score_completions")
    trainer.train()
    assert list(trainer._logs["advantages"]) == rollouts[0][2]["advantages"].tolist()


def test_a_hook_on_the_model_can_add_channels_to_the_scores(make_trainer):
    trainer, ids = make_trainer(stock=True), torch.tensor([[40, 41, 42, 43]])

    def add_positions(module, args, output):
        positions = torch.arange(float(output.log_probs.size(1)))[None]
        output.log_probs = torch.stack([output.log_probs, positions], dim=-1)

    with trainer.model.register_forward_hook(add_positions):
        scores, *_ = trainer._get_per_token_logps_and_entropies(trainer.model, ids, torch.ones_like(ids), 2)
    assert scores[0, :, 1].tolist() == [1, 2]  # of the states before the two completion tokens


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
