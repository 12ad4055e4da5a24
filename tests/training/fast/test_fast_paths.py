"""Each fast path against TRL's plain one."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rlvr_entropy.training.fast.eligibility import SHARING_MODELS
from rlvr_entropy.training.fast.prefix_tree import PrefixTree
from tests.training.fast.models import random_model
from tests.training.helpers import history, relative_gap, step_gradients


def varied_reward(completion_ids, **_):
    return [float(sum(ids) % 3) for ids in completion_ids]


def compare(make_trainer, model=lambda: None, **fields):
    """The fast and the plain path's gradients, readings and input shapes, on the same completions."""
    results, completions = [], []
    for fast in (False, True):
        trainer = make_trainer(
            f"{fast}",
            model=model(),
            reward=varied_reward,
            fast_paths=fast,
            max_steps=1,
            entropy_coef=0.1,
            **fields,
        )
        for name, parameter in trainer.model.named_parameters():
            if "lora_B" in name:  # at 0, half the adapter would have no gradient
                parameter.data += 0.01 * torch.arange(parameter.numel()).sin().view_as(parameter)
        generate, shapes = trainer.model.generate, []

        def replay(generate=generate, **inputs):
            completions.append(generate(**inputs))
            return completions[0]

        trainer.model.generate = replay
        embeddings = trainer.model.get_input_embeddings()
        embeddings.register_forward_hook(lambda _, ids, __, shapes=shapes: shapes.append(ids[0].shape))
        results.append((step_gradients(trainer)[0], history(trainer)[0], shapes))
    if not fields.get("bf16"):
        assert torch.equal(*completions)
    return results


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"temperature": 0.6},
        {"temperature": 1.4, "lora": True},
        {"gradient_checkpointing": True},
        {"gradient_checkpointing": True, "lora": True, "beta": 0.1},
        {"bf16": True},
        {"bf16": True, "lora": True, "gradient_checkpointing": True, "temperature": 0.7},
        {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 4},
        {"mask_truncated_completions": True, "max_completion_length": 5},
        {"model_init_kwargs": {"attn_implementation": "eager"}, "pad_to_multiple_of": 8},
    ],
    ids=str,
)
def test_values_and_gradients_match_the_plain_path(make_trainer, fields):
    (plain, plain_row, plain_shapes), (fast, fast_row, fast_shapes) = compare(make_trainer, **fields)
    tolerance = 5e-2 if fields.get("bf16") else 1e-4
    assert relative_gap(fast, plain) < tolerance
    assert fast_row["entropy"] == pytest.approx(plain_row["entropy"], rel=tolerance / 10)
    assert fast_row["logp_variance"] == pytest.approx(plain_row["logp_variance"], rel=tolerance)
    assert (plain_shapes[0][0], fast_shapes[0][0]) == (16, 4)  # each prompt once while generating
    assert fast_shapes[-1][0] == 1 and fast_shapes[-1].numel() < plain_shapes[-1].numel()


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
def test_sharing_is_exact_on_every_architecture_that_gets_it(make_trainer, load_miniature, architecture):
    vocabulary = load_miniature().config.vocab_size
    (plain, *_), (fast, _, shapes) = compare(
        make_trainer, lambda: random_model(architecture, vocabulary, sliding_window=None)
    )
    assert shapes[-1][0] == 1
    assert relative_gap(fast, plain) < 1e-4


@pytest.mark.parametrize("architecture, changes", [("mistral", {"sliding_window": 4}), ("gemma2", {})])
def test_other_models_share_nothing_and_still_match(make_trainer, load_miniature, architecture, changes):
    vocabulary = load_miniature().config.vocab_size
    (plain, *_), (fast, _, shapes) = compare(
        make_trainer, lambda: random_model(architecture, vocabulary, **changes)
    )
    assert {shape[0] for shape in shapes} == {16}
    assert relative_gap(fast, plain) < 1e-4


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
