"""Dynamic sampling, the choice of problems, and several training sets, each against its definition."""

import json
from collections import Counter
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from peft import LoraConfig

from rlvr_entropy import EntropyGRPOConfig, EntropyGRPOTrainer, EntropyPPOConfig
from rlvr_entropy.data import load_problems
from rlvr_entropy.errors import InputError
from rlvr_entropy.training.rollouts.feed import ProblemFeed
from tests.training.conftest import SMALL_RUN
from tests.training.helpers import (
    Spy,
    history,
    relative_gap,
    step_gradients,
    timeless,
    trained_batches,
    weights,
)

GROUP = SMALL_RUN["num_generations"]


def a_third_teach(answer, **_):
    """Sums that 3 divides get one right answer in each group, and the others all the same reward."""
    return [
        float(row % GROUP == 0 if int(gold) % 3 == 0 else int(gold) % 3 == 1)
        for row, gold in enumerate(answer)
    ]


def questions(spy):
    return [prompt[0]["content"] for rows in spy.rows for prompt, _ in rows[::GROUP]]


def total(question):
    return sum(int(word) for word in question.rstrip("?").split() if word.isdigit())


def teaches(question):
    return total(question) % 3 == 0


@pytest.fixture
def spied(make_trainer):
    def build(*args, reward=a_third_teach, **fields):
        spy = Spy(reward)
        spy.trainer = make_trainer(*args, reward=spy, **fields)
        return spy.trainer, spy

    return build


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"fast_paths": False},
        {"gradient_accumulation_steps": 2, "beta": 0.1},
        {"entropy_controller": "none"},
    ],
    ids=str,
)
def test_a_step_trains_on_differing_groups_and_measures_all_that_were_sampled(spied, fields):
    trainer, spy = spied(dynamic_sampling=True, max_steps=1, **fields)
    batches = trained_batches(trainer)
    trainer.train()
    assert len(spy.rows) > 1 and all(batch["advantages"].all() for batch in batches)

    (row,), asked = history(trainer), questions(spy)
    entropies = torch.cat([spy.entropies(index) for index in range(len(spy.rows))])
    assert row["entropy"] == pytest.approx(entropies.mean().item(), rel=1e-3)
    assert row["reward"] == pytest.approx(fmean((1 / GROUP, 1, 0)[total(each) % 3] for each in asked))
    assert row["no_signal_share"] == pytest.approx(fmean(not teaches(each) for each in asked))
    assert (row["sampled_tokens"], row["missing_groups"]) == (len(entropies), 0)
    assert row["signal"] > 0.8  # of the rows in the loss alone


def test_the_gradient_is_stock_trls_on_the_groups_that_were_kept(spied, make_trainer):
    ours, spy = spied(dynamic_sampling=True, max_steps=1, entropy_controller="none")
    (gradient,) = step_gradients(ours)
    kept = [row for rows in spy.rows for row in rows if teaches(row[0][0]["content"])][:16]

    stock = make_trainer("stock", stock=True, max_steps=1, reward=lambda **_: [1.0, 0.0, 0.0, 0.0] * 4)
    prompts = stock._tokenize_prompts([prompt for prompt, _ in kept])
    stock._tokenize_prompts = lambda _: prompts
    stock._generate_single_turn = lambda *_: ([completion for _, completion in kept], None, None)
    assert relative_gap(gradient, step_gradients(stock)[0]) < 1e-4


def test_with_reuse_every_step_counts_its_share_of_the_dropped_groups(spied):
    trainer, spy = spied(dynamic_sampling=True, steps_per_generation=2, max_steps=2, learning_rate=0.0)
    trainer.train()
    shares = [row["no_signal_share"] for row in history(trainer)]
    assert shares == pytest.approx([fmean(not teaches(each) for each in questions(spy))] * 2)


def test_at_the_limit_it_trains_on_what_it_has_and_says_so(spied, capsys):
    def one_group_a_round(completions, **_):
        return [float(row == 0) for row in range(len(completions))]

    trainer, spy = spied(
        reward=one_group_a_round, dynamic_sampling=True, dynamic_sampling_limit=2, max_steps=2
    )
    batches = trained_batches(trainer)
    trainer.train()
    assert len(questions(spy)) == 16 and [row["missing_groups"] for row in history(trainer)] == [2, 2]
    assert [batch["advantages"].count_nonzero() for batch in batches] == [2 * GROUP] * 2
    assert capsys.readouterr().err.count("trains on 2 of 4") == 1


def test_groups_are_judged_by_the_success_reward_alone(make_trainer):
    def noise(completions, log_extra, answer, **_):
        log_extra("gold", answer)
        return torch.rand(len(completions)).tolist()

    fields = {"dynamic_sampling": True, "success_reward": "any_module:a_third_teach", "max_steps": 1}
    trainer = make_trainer(reward=[a_third_teach, noise], **fields)
    batches = trained_batches(trainer)
    trainer.train()
    assert batches[0]["each_reward"][:, 0].sum() == 4
    golds = trainer._logs["extra"]["gold"]
    assert len(golds) == len(trainer._logs["prompt"]) == 16 and not any(int(gold) % 3 for gold in golds)


@pytest.mark.parametrize("reward, cause", [(1.0, "are solved"), (0.0, "None was solved")])
@pytest.mark.parametrize("option", ["dynamic_sampling", "problem_selection"])
def test_a_set_that_teaches_nothing_ends_the_run(make_trainer, capsys, option, reward, cause):
    fields = {"num_generations": 2, "max_completion_length": 1}
    fields |= {"per_device_train_batch_size": 32, "steps_per_generation": 2}
    trainer = make_trainer(
        reward=lambda completions, **_: [reward] * len(completions),
        **{option: True, "max_steps": 10_000, "save_strategy": "steps", **fields},
    )
    trainer.train()
    assert trainer.state.global_step <= 32 and cause in capsys.readouterr().err
    trainer.train(True)  # in the middle of a rollout
    assert cause in capsys.readouterr().err


def test_problems_with_equal_rewards_are_sampled_less_and_their_rates_are_exported(spied):
    trainer, spy = spied(problem_selection=True, problems=12, max_steps=24, max_completion_length=1)
    trainer.train()
    counts = Counter(questions(spy))
    often, seldom = ([n for each, n in counts.items() if teaches(each) == wanted] for wanted in (True, False))
    assert len(counts) == 12 and min(seldom) >= 3 and min(often) > 2 * max(seldom)

    lines = Path(trainer.args.output_dir, "success_rates.jsonl").read_text().splitlines()
    for row in map(json.loads, lines):
        assert row["prompt"] == trainer.train_dataset[row["problem"]]["prompt"]
        assert row["completions"] == GROUP * counts.pop(row["prompt"][0]["content"])
        assert row["success_rate"] == (1 / GROUP, 1, 0)[int(row["answer"]) % 3]
    assert not counts


@pytest.mark.parametrize(
    "fields",
    [
        {
            "dynamic_sampling": True,
            "problem_selection": True,
            "steps_per_generation": 2,
            "advantage": "maxrl",
        },
        {"problem_selection": True, "advantage": "quantile"},
    ],
    ids=str,
)
def test_a_resumed_run_equals_an_unbroken_one(make_trainer, fields):
    fields = fields | {"reward": a_third_teach, "problems": 12, "max_steps": 6}
    whole = make_trainer("whole", save_strategy="steps", save_steps=3, **fields)
    whole.train()
    resumed = make_trainer("resumed", **fields)
    resumed.train(f"{whole.args.output_dir}/checkpoint-3")
    assert timeless(resumed) == timeless(whole)[3:] and torch.equal(weights(resumed), weights(whole))
    assert len({Path(t.args.output_dir, "success_rates.jsonl").read_text() for t in (whole, resumed)}) == 1

    with pytest.raises(InputError, match="other problems"):
        make_trainer("other", **fields | {"problems": 16}).train(f"{whole.args.output_dir}/checkpoint-3")


def test_sets_are_sampled_by_weight_and_reported_apart(miniature, tmp_path):
    data = load_problems("small_sums", limit=40).to_dataset()
    data = data.add_column("train_set", ["few"] * 4 + ["many"] * 36)
    spy = Spy(lambda train_set, **_: [float(name == "few") for name in train_set])
    fields = SMALL_RUN | {"train_set_weights": {"many": 1, "few": 3}, "max_steps": 2}
    adapter = LoraConfig(r=2, target_modules="all-linear", task_type="CAUSAL_LM")
    spy.trainer = EntropyGRPOTrainer(
        str(miniature), spy, EntropyGRPOConfig(str(tmp_path), **fields), data, peft_config=adapter
    )
    spy.trainer.train()
    for rows, row in zip(spy.rows, history(spy.trainer), strict=True):
        assert (row["reward"], row["set/few/reward"], row["set/many/reward"]) == (0.75, 1, 0)
        few = torch.cat(
            [spy.logps(spy.trainer.model, *each) for each in rows if each[0] in data["prompt"][:4]]
        )
        assert row["set/few/entropy"] == pytest.approx(-(few.exp() * few).sum(-1).mean().item(), rel=1e-3)


def test_other_weights_apply_from_the_resume_on():
    saving, resumed = (ProblemFeed(np.arange(20) % 2, weights, 0, False) for weights in ([1, 1], [1, 3]))
    saving.draw(100)
    resumed.load_state_dict(saving.state_dict())
    assert (resumed.draw(8) % 2).sum() == 6


@given(
    weights=st.lists(st.floats(0.1, 10), min_size=1, max_size=4),
    signals=st.lists(st.booleans(), min_size=1, max_size=200),
)
def test_the_feed_keeps_its_mix_and_tries_every_problem_within_eight_passes(weights, signals):
    feed, counts = ProblemFeed(np.arange(3 * len(weights)) % len(weights), weights, 0, True), Counter()
    for has_signal in signals:
        feed.record(drawn := feed.draw(1), np.zeros((1, 2)), np.array([has_signal]))
        counts[drawn[0]] += 1
    for index, weight in enumerate(weights):
        own = [counts[problem] for problem in np.flatnonzero(feed.sets == index)]
        assert sum(own) == pytest.approx(len(signals) * weight / sum(weights), abs=len(weights) / 2)
        assert min(own) >= sum(own) // 3 // 8


@pytest.mark.parametrize(
    "fields, cause",
    [
        ({"dynamic_sampling_limit": 0}, "at least 1"),
        ({"success_reward": "x"}, "is for dynamic_sampling"),
        ({"success_reward": "x", "dynamic_sampling": True}, "the rewards are: last_number_reward"),
        ({"train_set_weights": {"a": 0}}, "above 0"),
        ({"train_set_weights": {"a": 1}}, "column `train_set`"),
        ({"advantage": "rloo"}, "grpo, maxrl, quantile"),
        ({"advantage": "maxrl", "scale_rewards": "none"}, "scale_rewards"),
        ({"advantage_quantile": 1}, "between 0 and 1"),
    ],
    ids=str,
)
def test_settings_that_mean_nothing_are_refused(make_trainer, fields, cause):
    with pytest.raises(InputError, match=cause):
        make_trainer(**fields)


@pytest.mark.parametrize(
    "fields", [{"dynamic_sampling": True}, {"problem_selection": True}, {"advantage": "maxrl"}]
)
def test_ppo_refuses_what_needs_groups(tmp_path, fields):
    with pytest.raises(InputError, match="GRPO"):
        EntropyPPOConfig(str(tmp_path), **fields)


def test_a_stream_is_refused_before_any_weights_load(miniature, tmp_path):
    stream = load_problems("small_sums").to_dataset().to_iterable_dataset()
    with pytest.raises(InputError, match="not a stream"):
        EntropyGRPOTrainer(
            str(miniature), a_third_teach, EntropyGRPOConfig(str(tmp_path), dynamic_sampling=True), stream
        )
