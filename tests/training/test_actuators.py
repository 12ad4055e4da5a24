"""The published actuators against their rules, and each actuator in real training."""

import math
from dataclasses import replace
from statistics import fmean

import pytest
import torch

from rlvr_entropy.loop import EntropyLoop, LoopSettings, Tokens
from tests.training.helpers import history, late_entropy, relative_gap, step_gradients, weights


@pytest.fixture
def actuator():
    return lambda name, **constants: (
        EntropyLoop(LoopSettings(actuator=name, constants=constants, updates_per_rollout=2)).actuator
    )


def pushing(bonus, target, tail_penalty=0.0):
    return {"bonus": bonus, "tail_penalty": tail_penalty, "target": target}


def tokens(probabilities, advantages, entropies=(1, 1, 1, 1), drift=0.0, weight=1.0):
    logps = torch.tensor([probabilities]).log().requires_grad_()
    entropies = torch.tensor([entropies], dtype=torch.float32, requires_grad=True)
    outcomes, mask = {"failure_weights": torch.tensor([weight])}, torch.ones(1, 4).bool()
    return Tokens(logps, entropies, mask, torch.tensor([advantages]), outcomes, logps.detach() - drift)


def gradient(loss, wrt):
    return torch.autograd.grad(loss.sum(), wrt)[0][0].tolist()


def micro_batches(trainer):
    seen, compute_loss = [], trainer.compute_loss
    trainer.compute_loss = lambda model, batch, **more: (
        seen.append(batch) or compute_loss(model, batch, **more)
    )
    trainer.train()
    return seen


def test_the_capped_bonus_gives_no_credit_above_its_cap(actuator):
    batch = tokens([0.5] * 4, [1.0] * 4, entropies=[0.1, 1.4, 1.6, 8])
    assert gradient(actuator("capped_bonus").loss(batch, {}, 0.25), batch.entropies) == [-0.25, -0.25, 0, 0]


def test_the_tail_penalty_also_falls_on_the_tokens_that_led_there(actuator):
    mid_ranging, batch = (
        actuator("mid_ranging", blame=2, derailed=3),
        tokens([0.5] * 4, [0.0] * 4, [0.1, 2, 5.5, 0.1]),
    )
    state = pushing(0.5, 0.75, tail_penalty=0.25)
    assert gradient(mid_ranging.loss(batch, state, 0), batch.entropies) == [-0.5, 0, 0.25, -0.5]
    assert gradient(mid_ranging.loss(batch, state, 0), batch.logps) == [0.25 * 2 * 3, 0.25 * 2 * 3, 0, 0]


@pytest.mark.parametrize(
    "rewards, expected",
    [
        ([0, 1, 1, 0], [2, 0, 0, 2]),
        ([0.7] * 3, [1, 1, 1]),
        ([0] + [1] * 9, [5.5] + [0.5] * 9),
        ([-3, math.nan, 4, 8], [3, 0, 0, 0]),
        ([math.nan] * 2, [1, 1]),
    ],
    ids=str,
)
def test_failure_weights_fall_on_completions_below_the_mean(rewards, expected):
    outcomes = EntropyLoop().outcomes(
        torch.tensor(rewards).float(), torch.ones(len(rewards), 1), group_size=1
    )
    assert outcomes["failure_weights"].tolist() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("bonus, expected", [(0.5, -1.5), (-0.5, 0.5)])
def test_failures_weigh_on_pushing_up_and_not_on_pushing_down(actuator, bonus, expected):
    mid_ranging, batch = actuator("mid_ranging"), tokens([0.5] * 4, [0.0] * 4, weight=3.0)
    state = pushing(bonus, 0.6)
    assert gradient(mid_ranging.loss(batch, state, 0), batch.entropies) == [expected] * 4


@pytest.mark.parametrize("target, expected", [(0.51, -0.5), (0.49, 0)])
def test_a_completion_at_twice_the_target_earns_no_bonus(actuator, target, expected):
    mid_ranging, batch = actuator("mid_ranging"), tokens([0.5] * 4, [0.0] * 4, [0.6, 1.4, 0.6, 1.4])
    state = pushing(0.5, target)
    assert gradient(mid_ranging.loss(batch, state, 0), batch.entropies) == [expected] * 4


def test_masked_failures_do_not_take_the_bonus_from_the_rest(make_trainer):
    def finished(completion_ids, **_):
        return [float(ids[-1] == trainer.processing_class.eos_token_id) for ids in completion_ids]

    trainer = make_trainer(
        reward=finished, max_steps=1, mask_truncated_completions=True, max_completion_length=5
    )
    (batch,) = micro_batches(trainer)
    assert 0 < batch["rewards"].mean() < 1
    assert batch["failure_weights"][batch["completion_mask"].bool().any(dim=1)].unique().tolist() == [1]


def test_in_training_each_failure_weight_stays_with_its_completion(make_trainer):
    def parity(completion_ids, **_):
        return [float(sum(ids) % 2) for ids in completion_ids]

    seen = micro_batches(make_trainer(reward=parity, max_steps=1, gradient_accumulation_steps=2))
    odd = torch.cat(
        [(batch["completion_ids"] * batch["completion_mask"]).sum(1) % 2 for batch in seen]
    ).bool()
    weights = torch.cat([batch["failure_weights"] for batch in seen])
    assert weights[~odd].min() > 1 > weights[odd].max()


def test_entropic_reweights_confident_tokens_only(actuator):
    entropic, batch = actuator("entropic"), tokens([0.99, 0.99, 0.5, 0.5], [2.0, -2.0, 2.0, -2.0])
    loss = -batch.advantages * batch.ratios + entropic.loss(batch, {"confident": 0.5}, 0.1)
    # −w·A with w = 1 ∓ c·coef on confident tokens, and c = 2 since half of the tokens are.
    assert gradient(loss, batch.logps) == pytest.approx([-0.8 * 2, 1.2 * 2, -2, 2])


def test_clip_cov_silences_a_token_whose_covariance_is_in_range(actuator):
    batch = tokens(
        [math.exp(x) for x in (-1, -1, -1, -5)], [0.5, 0.0, 0.5, -1.0]
    )  # covariances 0.5, 0, 0.5, 3
    assert gradient(actuator("clip_cov").policy_logps(batch, {}), batch.logps) == [1, 1, 1, 0]


def test_kl_cov_penalises_the_token_of_highest_covariance(actuator):
    batch = tokens([math.exp(x) for x in (-1, -1, -1, -5)], [0.5, 0.0, 0.5, -1.0], drift=-0.3)
    assert gradient(actuator("kl_cov", beta=2).loss(batch, {}, 0), batch.logps) == [0, 0, 0, -2]


EACH_ACTUATOR = pytest.mark.parametrize(
    "fields",
    [
        {"entropy_actuator": "mid_ranging", "entropy_target": 0.4},
        {"entropy_actuator": "bonus", "entropy_target": 2.0},
        {"entropy_actuator": "capped_bonus", "entropy_target": 0.4},
        {"entropy_actuator": "entropic", "entropy_target": 0.4, "entropy_actuator_kwargs": {"tau": 0.5}},
        {"entropy_actuator": "entrocraft", "entropy_target": 2.0},
        {"entropy_actuator": "clip_cov", "entropy_actuator_kwargs": {"share": 0.1}},
        {"entropy_actuator": "kl_cov", "entropy_actuator_kwargs": {"share": 0.1}},
    ],
    ids=lambda fields: fields["entropy_actuator"],
)


@EACH_ACTUATOR
def test_each_actuator_gives_the_same_update_with_fast_paths_on_and_off(make_trainer, fields):
    # Two steps on one rollout, each of two micro-batches, which regrouping would fill differently.
    shared = {
        "num_iterations": 2,
        "max_steps": 2,
        "gradient_accumulation_steps": 2,
        "optim": "sgd",
        "learning_rate": 0.05,
    }
    gradients, completions = [], []
    for fast in (False, True):
        trainer = make_trainer(f"{fast}", fast_paths=fast, **shared, **fields)
        generate = trainer._generate_single_turn

        def same_completions(*args, generate=generate, **kwargs):
            completions.append(generate(*args, **kwargs))
            torch.manual_seed(0)
            return completions[0]

        trainer._generate_single_turn = same_completions
        gradients.append(step_gradients(trainer)[1])
    assert relative_gap(*gradients) < 1e-3


@EACH_ACTUATOR
def test_each_actuator_changes_the_gradient(make_trainer, fields):
    # Sixteen groups: of four, there may be none with tokens that the actuator would choose.
    shared = {"num_iterations": 2, "max_steps": 2, "max_grad_norm": 0, "per_device_train_batch_size": 64}
    plain = step_gradients(make_trainer("none", entropy_controller="none", **shared))
    assert relative_gap(step_gradients(make_trainer(**shared, **fields))[1], plain[1]) > 0.01


@pytest.mark.parametrize(
    "target, low, high", [(0.4, 0.36, 0.44), (1.1, 0.99, 1.21), ([0.45, 0.6], 0.45, 0.6)], ids=str
)
def test_a_target_pushes_down_as_well_as_up(make_trainer, target, low, high):
    trainer = make_trainer(entropy_target=target, max_steps=50)
    trainer.train()
    assert low < late_entropy(trainer, 25) < high


def test_a_share_is_of_the_first_steps_entropy_without_the_scale(make_trainer):
    trainer = make_trainer(entropy_target={"share": 0.5}, max_steps=50)
    trainer.train()
    rows = history(trainer)
    waited = [row["entropy_target"] for row in rows].count(None) + 1
    assert 4 <= waited <= 10 and not any(row["acting"] for row in rows[:waited])
    assert rows[-1]["entropy_target"] == pytest.approx(0.5 * fmean(row["entropy"] for row in rows[:waited]))
    assert late_entropy(trainer, 25) == pytest.approx(rows[-1]["entropy_target"], rel=0.1)


@pytest.mark.parametrize("target", [None, {"min": 0.1}, {"min": 0.1, "max": 3}], ids=str)
def test_above_a_floor_training_is_that_of_no_control(make_trainer, target):
    plain = make_trainer("none", entropy_controller="none", entropy_target=None, max_steps=12)
    plain.train()
    trainer = make_trainer(entropy_target=target, max_steps=12)
    trainer.train()
    assert torch.equal(weights(trainer), weights(plain))
    assert not any(row["acting"] for row in history(trainer))
    assert history(trainer)[-1]["entropy_target"] > 0 and history(plain)[-1]["entropy_target"] is None


def test_a_floor_stops_a_collapse_and_never_sharpens(make_trainer):
    late = {}
    for law in ("none", "auto"):
        trainer = make_trainer(law, entropy_controller=law, entropy_target={"min": 0.75}, max_steps=45)
        trainer.train()
        late[law] = late_entropy(trainer, 15)
    assert late["none"] < 0.6 and late["auto"] == pytest.approx(0.75, rel=0.1)
    assert all(row["logit_scale"] <= 1 and row["bonus"] >= 0 for row in history(trainer))


@pytest.mark.parametrize("entropy, kept", [(0.3, [0, 0, 1, 1]), (0.45, [1] * 4), (0.6, [1, 1, 0, 0])])
def test_entrocraft_keeps_the_advantages_that_lead_back_to_its_band(entropy, kept):
    loop = EntropyLoop(LoopSettings(actuator="entrocraft", target=[0.4, 0.5]))
    batch = tokens([0.5] * 4, [1.0, 1.0, -1.0, -1.0], [entropy] * 4)
    loop.loss(replace(batch, outcomes=loop.outcomes(torch.ones(1), batch.mask, 1)))
    loop.finish_step()
    assert gradient(loop.policy_logps(batch), batch.logps) == kept


def test_a_variance_law_reads_the_variance_of_the_reward(make_trainer):
    gains = {"low": 0.3, "high": 0.4, "beta": 0.1}
    trainer = make_trainer(entropy_controller="variance_linear", entropy_controller_kwargs=gains, max_steps=2)
    trainer.train()
    first, second = history(trainer)
    variance = first["reward"] * (1 - first["reward"])
    assert second["entropy_coef"] == pytest.approx(first["entropy_coef"] + 0.1 * (0.3 - variance))
