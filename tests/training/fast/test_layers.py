"""Compiled layers, and activations kept as far as memory allows. tests/gpu has them on a GPU."""

import itertools

import pytest
import torch

from tests.training.fast.comparing import on_the_same_completions, varied_reward
from tests.training.helpers import relative_gap


@pytest.mark.parametrize("lora, layers_with_room", [(False, 0), (False, 1), (True, 99)])
def test_they_give_the_plain_gradient(make_trainer, monkeypatch, lora, layers_with_room):
    def room_for_activations(_):
        asked = itertools.count()
        return lambda: next(asked) < layers_with_room

    monkeypatch.setattr("rlvr_entropy.training.adapter.fast_grpo.room_for_activations", room_for_activations)
    fields = {"reward": varied_reward, "lora": lora, "max_steps": 2, "gradient_checkpointing": True}
    trainers = [
        make_trainer(str(on), fast_paths=on, experimental_gpu_paths=on, optim="sgd", **fields)
        for on in (True, False)
    ]
    layers, passes, graphs = trainers[0].model.get_decoder().layers, [], []
    for index, layer in enumerate(layers):
        layer.mlp.register_forward_pre_hook(lambda *_, at=index: passes.append((at, torch.is_grad_enabled())))

    def backend(graph, _):  # the real one takes a minute to write its kernels
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    with torch.compiler.set_stance(force_backend=backend):
        fast, plain = on_the_same_completions(*trainers)
    assert relative_gap(torch.cat(fast.gradients), torch.cat(plain.gradients)) < 1e-4
    recomputed = [passes.count((index, True)) == 4 for index in range(len(layers))]
    assert recomputed == [index >= layers_with_room for index in range(len(layers))]
    assert len(graphs) == 2  # of a norm and of an MLP
    assert all(layer.gradient_checkpointing and "forward" not in vars(layer.mlp) for layer in layers)
