"""Measure, decide, act: real training steps on the miniature."""

import math

import pytest
import torch

from rlvr_entropy.data.tasks import last_number_reward
from rlvr_entropy.report.page import write_report
from rlvr_verifiers import math_reward
from tests.training.fast.comparing import with_generate
from tests.training.helpers import Spy, history, late_entropy, relative_gap, step_gradients, weights

LOSS_TYPES = ["dapo", "grpo", "bnpo", "dr_grpo", "cispo", "sapo", "luspo", "vespo"]
BONUS = {"entropy_coef": 0.1, "max_steps": 1, "max_grad_norm": 0}


def no_reward(completions, **_):
    return [0.0] * len(completions)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"lora": True, "beta": 0.05},
        {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 4, "temperature": 0.7},
        {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 4, "loss_type": "bnpo"},
        {"per_device_train_batch_size": 8, "steps_per_generation": 2, "num_iterations": 2},
    ],
    ids=str,
)
def test_with_control_off_the_weights_are_stock_trls(make_trainer, fields):
    # Adam turns rounding in a gradient near 0 into a whole step; SGD leaves it as rounding.
    fields = {"optim": "sgd", "learning_rate": 0.02, **fields}
    stock = make_trainer("stock", stock=True, **fields)
    start = weights(stock)
    stock.train()
    ours = with_generate(make_trainer(entropy_controller="none", **fields))
    ours.train()
    assert relative_gap(weights(ours) - start, weights(stock) - start) < 1e-3


def test_without_fast_paths_the_weights_are_stock_trls_bit_for_bit(make_trainer):
    stock = make_trainer("stock", stock=True)
    stock.train()
    ours = make_trainer(entropy_controller="none", fast_paths=False)
    ours.train()
    assert torch.equal(weights(ours), weights(stock))


@pytest.mark.parametrize("temperature", [0.5, 1.5])
@pytest.mark.parametrize("lora", [False, True])
def test_the_readings_equal_a_direct_computation(make_trainer, temperature, lora):
    spy = Spy(last_number_reward)
    spy.trainer = make_trainer(
        reward=spy,
        lora=lora,
        temperature=temperature,
        per_device_train_batch_size=4,
        gradient_accumulation_steps=4,
    )
    spy.trainer.train()
    rows = history(spy.trainer)
    assert len({row["logit_scale"] for row in rows}) == 4
    for step, row in enumerate(rows):
        entropies = spy.entropies(step)
        assert row["entropy"] == pytest.approx(entropies.mean().item(), rel=1e-4)
        assert row["parked"] == pytest.approx(
            (entropies[entropies > 3].sum() / entropies.sum()).item(), abs=1e-4
        )
        for percent in (50, 90, 99):
            quantile = entropies.kthvalue(math.ceil(len(entropies) * percent / 100)).values.item()
            assert row[f"entropy_q{percent}"] == pytest.approx(quantile, rel=0.011)  # half a histogram bin
        assert row["length"] == pytest.approx(len(entropies) / 16)


def test_tokens_are_drawn_from_the_distribution_that_is_scored(make_trainer):
    spy = Spy(last_number_reward)
    spy.trainer = trainer = make_trainer(reward=spy, entropy_target=0.1, temperature=0.8)
    generate, drawn_from = trainer.model.generate, []

    def watched(**inputs):
        output = generate(**inputs, output_scores=True, return_dict_in_generate=True)
        drawn_from.append(output.scores[0][0].log_softmax(-1))
        return output.sequences

    trainer.model.generate = watched
    trainer.train()
    assert history(trainer)[-1]["logit_scale"] > 1.3
    for sampled, scored in zip(drawn_from, spy.rollouts, strict=True):
        torch.testing.assert_close(sampled.double(), scored[0], atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "fields",
    [
        {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 8},
        {
            "per_device_train_batch_size": 4,
            "gradient_accumulation_steps": 4,
            "fast_paths": False,
        },  # rows shuffled
        {"pad_to_multiple_of": 16},
        {"pad_to_multiple_of": 16, "fast_paths": False},
        {"top_entropy_quantile": 0.2},
        *(
            {"loss_type": name, "per_device_train_batch_size": 8, "gradient_accumulation_steps": 2}
            for name in LOSS_TYPES
        ),
    ],
    ids=str,
)
def test_reading_and_control_gradient_ignore_split_padding_order_and_loss_type(make_trainer, fields):
    results = []
    for name, changes in [("whole", {}), ("changed", fields)]:
        trainer = with_generate(make_trainer(name, reward=no_reward, **BONUS, **changes))
        results.append((step_gradients(trainer)[0], history(trainer)[0]["entropy"]))
    (gradient, entropy), (other_gradient, other_entropy) = results
    assert other_entropy == pytest.approx(entropy, rel=1e-5)
    assert relative_gap(other_gradient, gradient) < 1e-4


@pytest.mark.parametrize("fast_paths", [True, False])
def test_the_bonus_gradient_is_that_of_plain_autograd(make_trainer, load_miniature, fast_paths):
    spy = Spy(no_reward)
    spy.trainer = trainer = make_trainer(reward=spy, temperature=0.7, fast_paths=fast_paths, **BONUS)
    (gradient,) = step_gradients(trainer)
    model, entropies = load_miniature(), []
    for prompt, completion in spy.rows[0]:
        ids = trainer.processing_class.apply_chat_template(prompt, add_generation_prompt=True)["input_ids"]
        logits = model(torch.tensor([ids + completion])).logits[0, len(ids) - 1 : -1] / 0.7
        entropies.append(torch.distributions.Categorical(logits=logits).entropy())
    (-0.1 * torch.cat(entropies).mean()).backward()
    assert relative_gap(gradient, torch.cat([p.grad.flatten() for p in model.parameters()])) < 1e-4


@pytest.mark.parametrize("extreme", [-torch.inf, -6e4])
def test_value_and_gradient_stay_finite_on_extreme_logits(make_trainer, load_miniature, extreme):
    model = load_miniature()
    bias = torch.zeros(model.config.vocab_size).index_fill(0, torch.arange(3, 9), extreme)
    model.lm_head.bias = torch.nn.Parameter(bias, requires_grad=False)
    trainer = make_trainer(model=model, **BONUS)
    (gradient,) = step_gradients(trainer)
    assert gradient.isfinite().all()
    assert 0.1 < history(trainer)[0]["entropy"] < 2


@pytest.mark.parametrize("actuator", ["bonus", "capped_bonus"])
@pytest.mark.parametrize("coef", [-0.1, 0.1])
def test_a_bonus_moves_entropy_the_way_of_its_sign(make_trainer, actuator, coef):
    # Before and after on the same text: one rollout differs from the next by as much as the bonus does.
    spy = Spy(no_reward)
    spy.trainer = make_trainer(reward=spy, entropy_coef=coef, entropy_actuator=actuator, max_steps=20)
    spy.trainer.train()
    change = spy.entropies_now(0).mean() / spy.entropies(0).mean() - 1
    assert math.copysign(1, coef) * change > 0.1


def test_a_step_with_every_completion_masked_leaves_the_law_alone(make_trainer):
    trainer = make_trainer(mask_truncated_completions=True, max_completion_length=1, entropy_target=0.5)
    before = trainer.saved_state()
    trainer.train()
    assert trainer.saved_state() == before | {"updates": 1}
    assert [row["entropy"] for row in history(trainer)] == [None] * 4
    assert weights(trainer).isfinite().all()


def test_the_history_holds_the_coefficient_that_was_applied(make_trainer):
    gains = {"gain": 0.05}
    trainer = make_trainer(
        entropy_controller="fixed_gain",
        entropy_controller_kwargs=gains,
        entropy_actuator="bonus",
        entropy_target=2.0,
    )
    trainer.train()
    rows = history(trainer)
    expected = [0, *(0.05 * (2 - row["entropy"]) for row in rows[:-1])]
    assert [row["entropy_coef"] for row in rows] == [row["bonus"] for row in rows] == pytest.approx(expected)


@pytest.mark.parametrize(
    "fields", [{"entropy_coef": 0.05}, {"use_adaptive_entropy": True, "entropy_target": 2.0}]
)
def test_a_trl_script_keeps_its_meaning(make_trainer, fields):
    fields = {"optim": "sgd", "learning_rate": 0.05, "reward": no_reward, **fields}
    stock = make_trainer("stock", stock=True, **fields)
    start = weights(stock)
    stock.train()
    ours = with_generate(make_trainer(**fields))
    ours.train()
    assert relative_gap(weights(ours) - start, weights(stock) - start) < 1e-2


def test_a_reused_rollout_keeps_its_scale_and_updates_the_law_each_step(make_trainer):
    trainer = make_trainer(num_iterations=3, max_steps=6)
    trainer.train()
    scales = [row["logit_scale"] for row in history(trainer)]
    assert scales == [1.0] * 3 + [scales[3]] * 3 and scales[3] > 1
    assert trainer.loop.controller.state_dict()["steps"] == 6


def test_the_reference_policy_is_not_scaled_with_lora(make_trainer):
    trainer = make_trainer(lora=True, beta=0.1, learning_rate=0.0, entropy_target=0.1, logging_steps=1)
    trainer.train()
    divergences = [log["kl"] for log in trainer.state.log_history if "kl" in log]
    assert divergences[0] == 0 and divergences[-1] > 0.01


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_with_no_reward_signal_the_default_leaves_the_weights_alone(make_trainer, value):
    trainer = make_trainer(reward=lambda completions, **_: [value] * len(completions), max_steps=12)
    assert not any(gradient.any() for gradient in step_gradients(trainer))


def test_entropy_falls_without_control_and_holds_with_it(make_trainer):
    late = {}
    for law in ("none", "auto"):
        trainer = make_trainer(law, entropy_controller=law, entropy_target=0.8, max_steps=45)
        trainer.train()
        late[law] = late_entropy(trainer, 15)
    assert late["none"] < 0.6
    assert late["auto"] == pytest.approx(0.8, rel=0.1)


def test_our_metrics_reach_the_loggers(make_trainer):
    trainer = make_trainer(logging_steps=2, per_device_train_batch_size=4, gradient_accumulation_steps=2)
    trainer.train()
    first, second = history(trainer)[:2]
    for key in ("entropy", "entropy_target", "entropy_coef", "logit_scale", "parked", "reward"):
        assert trainer.state.log_history[0][key] == pytest.approx((first[key] + second[key]) / 2)


def test_trls_evaluation_leaves_the_controller_alone(make_trainer):
    trainer = make_trainer(per_device_eval_batch_size=8)
    trainer.train()
    before = trainer.saved_state()
    assert trainer.evaluate(trainer.train_dataset.select(range(4)))["eval_entropy"] > 0
    assert trainer.saved_state() == before


@pytest.mark.parametrize("opening, expected", [("", 1), ("<think>\n", 0)])
def test_an_answer_inside_a_thought_that_the_template_opened_earns_nothing(make_trainer, opening, expected):
    def graded(completions, answer, **columns):
        return math_reward([rf"\boxed{{{gold}}}" for gold in answer], answer=answer, **columns)

    trainer = make_trainer(reward=graded, max_steps=1)
    trainer.processing_class.chat_template += "{{ " + repr(opening) + " }}"
    trainer.train()
    assert history(trainer)[0]["reward"] == expected


@pytest.mark.parametrize(
    "thought, expected", [("so </think>", 1), ("perhaps ", 0)], ids=["closed", "cut off"]
)
def test_a_thought_that_trl_has_parsed_is_rewarded_as_under_trl(make_trainer, thought, expected):
    for stock in (True, False):
        trainer = make_trainer(
            f"{stock}",
            stock=stock,
            reward=lambda completions, **more: math_reward(completions, **more | {"answer": ["7"] * 16}),
            max_steps=1,
            logging_steps=1,
            **({} if stock else {"fast_paths": False}),
        )
        tokenizer = trainer.processing_class
        tokenizer.chat_template += "{{ '<think>' }}"
        tokenizer.response_template = {
            "defaults": {"role": "assistant"},
            "start_anchor": "<reply>",
            "fields": {
                "reasoning_content": {"open": "<think>", "close": "</think>", "content": "text"},
                "content": {"close": "<end>", "content": "text"},
            },
        }
        reply = torch.tensor([tokenizer.encode(thought + r"\boxed{7}<end>")] * 16)
        trainer.model.generate = lambda input_ids, reply=reply, **_: torch.cat([input_ids, reply], dim=1)
        trainer.train()
        assert trainer.state.log_history[0]["reward"] == expected


def test_the_history_agrees_with_trls_own_log(make_trainer):
    fields = {"beta": 0.1, "num_iterations": 2, "learning_rate": 1e-3, "max_completion_length": 6}
    trainer = make_trainer(logging_steps=1, **fields)
    trainer.train()
    rows, logs = history(trainer), trainer.state.log_history
    names = {"kl": "kl", "grad_norm": "grad_norm", "clip_fraction": "clip_ratio/region_mean"}
    for ours, theirs in names.items():
        assert rows[1][ours] == pytest.approx(logs[1][theirs], rel=1e-3) and rows[1][ours] > 0
    assert rows[0]["truncated"] == pytest.approx(logs[0]["completions/clipped_ratio"])
    assert rows[0]["reward/last_number_reward"] == rows[0]["reward"]
    assert all(row["seconds"] > 0 for row in rows)


def test_a_users_own_report_is_left_alone(make_trainer, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr("rlvr_entropy.report.page.write_report", write_report)  # the real one
    (tmp_path / "run").mkdir()
    (page := tmp_path / "run" / "report.html").write_text("my notes")
    make_trainer(max_steps=1).train()
    assert page.read_text() == "my notes" and "No report was written" in capsys.readouterr().err


def test_a_failing_report_does_not_end_the_script(make_trainer, monkeypatch):
    monkeypatch.setattr("rlvr_entropy.report.page.write_report", lambda *_: 1 / 0)
    assert make_trainer(max_steps=1).train().global_step == 1
