"""Each fast path against TRL's plain one."""

import math
from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rlvr_entropy.training.adapter.fast_grpo import FastGRPOTrainer
from rlvr_entropy.training.fast.cpu_head import head_scores
from rlvr_entropy.training.fast.eligibility import SHARING_MODELS
from rlvr_entropy.training.fast.prefix_tree import PrefixTree
from tests.training.fast.comparing import (
    on_the_same_completions,
    one_group_varies,
    remember_completions,
    varied_reward,
)
from tests.training.fast.models import random_model
from tests.training.helpers import relative_gap

CONTROL_OFF = {"entropy_controller": "none", "entropy_coef": None}
SPLIT = {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 4}


@pytest.fixture(params=["masked", "packed"])
def layout(request, monkeypatch):
    """How prefixes are shared. A GPU gets the mask by default."""
    monkeypatch.setattr(FastGRPOTrainer, "_packs", request.param == "packed")


def compare(make_trainer, model=lambda: None, reward=varied_reward, **fields):
    trainers = [
        make_trainer(
            f"{fast}",
            model=model(),
            reward=reward,
            fast_paths=fast,
            **{"max_steps": 1, "entropy_coef": 0.1} | fields,
        )
        for fast in (True, False)
    ]
    return on_the_same_completions(*trainers)


def assert_same_steps(fast, plain, tolerance=1e-4):
    assert relative_gap(torch.cat(fast.gradients), torch.cat(plain.gradients)) < tolerance
    for ours, theirs in zip(fast.history, plain.history, strict=True):
        assert ours["entropy"] == pytest.approx(theirs["entropy"], rel=tolerance / 5)
        assert ours["logp_variance"] == pytest.approx(theirs["logp_variance"], rel=tolerance)


@pytest.mark.parametrize(
    "layout, fields",
    [
        ("masked", {}),
        ("packed", {"temperature": 0.6}),
        ("masked", {"temperature": 1.4, "lora": True}),
        ("masked", {"gradient_checkpointing": True}),
        ("packed", {"gradient_checkpointing": True, "lora": True, "beta": 0.1}),
        ("masked", {"bf16": True}),
        ("packed", {"bf16": True, "lora": True, "gradient_checkpointing": True, "temperature": 0.7}),
        ("masked", SPLIT),
        ("packed", {"mask_truncated_completions": True, "max_completion_length": 5}),
        ("masked", {"model_init_kwargs": {"attn_implementation": "eager"}, "pad_to_multiple_of": 8}),
    ],
    indirect=["layout"],
    ids=str,
)
def test_values_and_gradients_match_the_plain_path(make_trainer, layout, fields):
    fast, plain = compare(make_trainer, **fields)
    assert_same_steps(fast, plain, 5e-2 if fields.get("bf16") else 1e-4)
    assert fast.history[0]["sampler_gap"] < (2e-2 if fields.get("bf16") else 1e-5)
    assert fast.trained[-1][0] == 1 and fast.trained[-1].numel() < plain.trained[-1].numel()


@pytest.mark.parametrize(
    "fields",
    [
        {},
        SPLIT | {"gradient_checkpointing": True, "lora": True},
        SPLIT | {"loss_type": "bnpo", "mask_truncated_completions": True, "max_completion_length": 7},
        {"num_iterations": 2},
        {"repetition_penalty": 1.1},
    ],
    ids=str,
)
def test_rows_with_no_advantage_get_no_backward_pass_and_the_steps_are_the_same(make_trainer, fields):
    steps = {"max_steps": 2, "optim": "sgd", "learning_rate": 1e-2} | CONTROL_OFF | fields
    fast, plain = compare(make_trainer, reward=one_group_varies, **steps)
    assert_same_steps(fast, plain)
    assert sum(map(math.prod, fast.trained)) <= sum(map(math.prod, plain.trained)) / 4


def test_a_step_with_no_signal_runs_no_layer_and_still_moves_by_momentum(make_trainer):
    def only_at_first(trainer_state, **columns):
        return [reward * (trainer_state.global_step == 0) for reward in varied_reward(**columns)]

    fast, plain = compare(make_trainer, reward=only_at_first, max_steps=2, **CONTROL_OFF)
    assert_same_steps(fast, plain, 1e-3)
    assert len(fast.trained) == 1 and not fast.gradients[1].any()
    assert fast.history[1].get("sampler_gap") is None


@pytest.mark.parametrize("fields", [{}, CONTROL_OFF | {"beta": 0.1, "max_steps": 2}], ids=["control", "KL"])
def test_other_terms_of_the_loss_still_reach_rows_with_no_advantage(make_trainer, fields):
    assert_same_steps(
        *compare(make_trainer, reward=one_group_varies, optim="sgd", learning_rate=0.1, **fields)
    )


@pytest.mark.parametrize(
    "fields, reason",
    [
        ({"repetition_penalty": 1.1}, "repetition_penalty is set"),
        ({"generation_kwargs": {"suppress_tokens": [9]}}, "suppress_tokens is set"),
    ],
)
def test_what_the_sampler_cannot_follow_goes_to_generate_with_one_line(make_trainer, capsys, fields, reason):
    trainer, shapes = make_trainer(max_steps=2, **fields), []
    trainer.model.get_input_embeddings().register_forward_hook(lambda _, ids, __: shapes.append(ids[0].shape))
    trainer.train()
    assert "".join(capsys.readouterr()).count(f"Sampling with transformers' generate, since {reason}.") == 1
    assert (shapes[0][0], shapes[1]) == (4, (16, 1))  # each prompt once


def test_generate_samples_the_same_when_it_runs_each_prompt_once(make_trainer):
    plain, fast = (
        make_trainer(f"{on}", fast_paths=on, repetition_penalty=1.1, max_steps=1) for on in (False, True)
    )
    completions = [remember_completions(trainer) for trainer in (plain, fast)]
    for trainer in (plain, fast):
        torch.manual_seed(0)
        trainer.train()
    assert completions[0] == completions[1]


@pytest.mark.parametrize("fields", [{"top_k": 1}, {"top_p": 0.01}, {"min_p": 0.999}], ids=str)
def test_the_trainers_filters_reach_the_sampler(make_trainer, fields):
    trainer = make_trainer(max_steps=1, temperature=3.0, **fields)
    rollouts = remember_completions(trainer)
    trainer.train()
    assert all(tokens == rollouts[0][row // 4 * 4] for row, tokens in enumerate(rollouts[0]))


def test_generation_under_autocast_casts_weights_once_and_gives_the_same_logits(make_trainer):
    trainer = make_trainer("run", reward=varied_reward, bf16=True, max_steps=1)
    model, head = trainer.model, trainer.model.get_output_embeddings()
    weights, generate, seen = list(model.parameters()), model.generate, []

    def spy(**inputs):
        seen.append(
            (head.weight.dtype, inputs["input_ids"], model(inputs["input_ids"], use_cache=False).logits)
        )
        return generate(**inputs)

    model.generate = spy
    start = deepcopy(model.state_dict())
    trainer.train()
    ((dtype, ids, logits),) = seen
    assert dtype == torch.bfloat16
    assert all(now is before for now, before in zip(model.parameters(), weights, strict=True))
    model.load_state_dict(start)
    with torch.no_grad():
        assert torch.equal(model(ids, use_cache=False).logits, logits)


@pytest.mark.parametrize("architecture", SHARING_MODELS)
def test_sharing_is_exact_on_every_architecture_that_gets_it(make_trainer, layout, architecture):
    fast, plain = compare(make_trainer, lambda: random_model(architecture, 384, sliding_window=None))
    assert fast.trained[-1][0] == 1
    assert_same_steps(fast, plain)


@pytest.mark.parametrize("architecture, changes", [("mistral", {"sliding_window": 4}), ("gemma2", {})])
def test_other_models_share_nothing_and_still_match(make_trainer, architecture, changes):
    fast, plain = compare(
        make_trainer, lambda: random_model(architecture, 384, **changes), one_group_varies, **CONTROL_OFF
    )
    assert [shape[0] for shape in fast.trained] == [4]
    assert_same_steps(fast, plain)


@pytest.mark.parametrize("frozen", [False, True])
def test_the_cpu_head_has_the_gradient_of_plain_autograd(frozen):
    torch.manual_seed(0)
    states, weight = torch.randn(600, 8, requires_grad=True), torch.randn(700, 8, requires_grad=not frozen)
    labels, factors = torch.randint(700, (600,)), torch.randn(2, 600)
    logps = (states @ weight.T / 0.7).log_softmax(-1)
    expected = torch.stack([logps[range(600), labels], -(logps.exp() * logps).sum(-1)])
    found = torch.stack(head_scores(states, weight, labels, 0.7))
    assert relative_gap(found, expected) < 1e-5
    inputs = [states] if frozen else [states, weight]
    for pair in zip(*(torch.autograd.grad(x, inputs, factors) for x in (found, expected)), strict=True):
        assert relative_gap(*pair) < 1e-4


def test_nothing_kept_for_the_backward_pass_grows_with_tokens_times_vocabulary(make_trainer):
    largest = {}
    for length in (4, 40):
        model = random_model("llama", 4096, hidden_size=16, intermediate_size=16)
        trainer = make_trainer(
            f"{length}", model=model, max_completion_length=length, max_steps=1, entropy_coef=0.1
        )
        sizes = []

        def pack(tensor, sizes=sizes):
            sizes.append(tensor.numel() if 4096 in tensor.shape else 0)
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
            trainer.train()
        largest[length] = max(sizes)
    assert largest == {4: 4096 * 16, 40: 4096 * 16}  # the head's own weights


@given(st.lists(st.lists(st.sampled_from([-1, 0, 1, 256]), min_size=5, max_size=5), min_size=1, max_size=6))
def test_each_node_of_a_tree_sees_exactly_its_rows_past(rows):
    ids = np.array([[*row, 7] for row in rows])
    tree = PrefixTree.of(ids.clip(min=0), ids >= 0)
    visible = tree.inputs(4, torch.float32, torch.device("cpu"))["attention_mask"][0, 0].numpy() == 0
    for row, column in zip(*np.nonzero(ids >= 0), strict=True):
        seen = np.flatnonzero(visible[tree.nodes[row, column]])
        past = np.flatnonzero(ids[row, : column + 1] >= 0)
        assert (tree.positions[seen].tolist(), tree.tokens[seen].tolist()) == (
            past.tolist(),
            ids[row, past].tolist(),
        )
    assert len(tree.tokens) == len({tuple(row[: n + 1]) for row in ids for n in range(6) if row[n] >= 0})
