"""FSDP2 and DeepSpeed on two CPU ranks. accelerate shards only on GPUs, so it is told that these are."""

import os
from importlib.util import find_spec

import pytest
import torch
from accelerate import DistributedType, PartialState
from accelerate.state import AcceleratorState
from peft import AutoPeftModelForCausalLM
from transformers import AutoModelForCausalLM

from rlvr_entropy.training.checkpoint.store import read_state
from tests.training.processes import assert_same_run, rows, run, train, write_recipe

pytestmark = [pytest.mark.cluster, pytest.mark.skipif(torch.cuda.is_available(), reason="see tests/gpu")]

ZERO = {"ACCELERATE_USE_DEEPSPEED": "true", "DS_ACCELERATOR": "cpu"}
BACKENDS = {
    "fsdp2": {
        "ACCELERATE_USE_FSDP": "true",
        "FSDP_VERSION": "2",
        "FSDP_AUTO_WRAP_POLICY": "TRANSFORMER_BASED_WRAP",
        "FSDP_RESHARD_AFTER_FORWARD": "true",
        "FSDP_STATE_DICT_TYPE": "FULL_STATE_DICT",
        "FSDP_CPU_RAM_EFFICIENT_LOADING": "false",
    },
    "zero2": ZERO | {"ACCELERATE_DEEPSPEED_ZERO_STAGE": "2"},
    "zero3": ZERO
    | {
        "ACCELERATE_DEEPSPEED_ZERO_STAGE": "3",
        "ACCELERATE_DEEPSPEED_ZERO3_INIT": "true",
        "ACCELERATE_DEEPSPEED_ZERO3_SAVE_16BIT_MODEL": "true",
    },
}
LORA, PPO = {"use_peft": True}, {"algorithm": "ppo", "critic_warmup_steps": 1}
DYNAMIC = {"dynamic_sampling": True, "num_generations": 2, "per_device_train_batch_size": 4}


def train_sharded(backend, *words):
    os.environ.update(BACKENDS[backend])
    PartialState._prepare_backend = lambda *_, **__: ("gloo", DistributedType.MULTI_GPU)
    PartialState.set_device = lambda state: setattr(state, "device", torch.device("cpu"))
    PartialState.wait_for_everyone = lambda state: torch.distributed.barrier()
    if backend != "fsdp2":
        import deepspeed.comm.torch

        deepspeed.comm.torch.build_shm_op = lambda: None  # it would be compiled; gloo does as well
        for state in (PartialState, AcceleratorState):
            state.__init__ = not_told_of_the_cpu(state.__init__, first=state is PartialState)
    return train(*words)


def not_told_of_the_cpu(init, first):
    return lambda state, *args, **options: init(state, *(() if first else args), **options | {"cpu": False})


@pytest.mark.parametrize(
    "backend, fields",
    [*(("fsdp2", each) for each in ({}, LORA, PPO, DYNAMIC)), ("zero2", {}), ("zero3", {}), ("zero3", LORA)],
    ids=["fsdp2", "fsdp2-lora", "fsdp2-ppo", "fsdp2-dynamic", "zero2", "zero3", "zero3-lora"],
)
def test_a_sharded_run_resumes_exactly_and_saves_its_scale(miniature, tmp_path, backend, fields):
    if backend != "fsdp2" and not find_spec("deepspeed"):
        pytest.skip("needs DeepSpeed")
    evaluation = {
        "eval_sets": {"odd": {"name": "small_sums", "limit": 3}},
        "eval_every": 2,
        "eval_samples": 0,
    }
    settings = {"use_cpu": True, "entropy_target": 0.2, "learning_rate": 1e-5, **evaluation}
    recipe = write_recipe(tmp_path / "recipe.yaml", miniature, **settings, **fields)
    ddp, whole, resumed = (tmp_path / name for name in ("ddp", "whole", "resumed"))
    assert run(train_sharded, backend, recipe, whole, ranks=2)[0] == [0, 0]
    assert read_state(whole / "checkpoint-4")["sharded"]
    assert run(train_sharded, backend, recipe, resumed, "--max_steps", 2, ranks=2)[0] == [0, 0]
    assert run(train_sharded, backend, recipe, resumed, ranks=2)[0] == [0, 0]
    assert_same_run(resumed, whole)

    # Later steps could differ by chance: sharded ranks keep drawing random numbers until all have finished.
    # They sample with `generate`, as DDP does only without the fast paths.
    assert run(train, recipe, ddp, "--max_steps", 1, "--fast_paths", "false", ranks=2)[0] == [0, 0]
    closeness = 0.3 if fields is DYNAMIC else 1e-4  # and so could its later rounds
    assert rows(whole)[0]["entropy"] == pytest.approx(rows(ddp)[0]["entropy"], rel=closeness)

    scale, loader = rows(whole)[-1]["logit_scale"], AutoModelForCausalLM
    if "use_peft" in fields:
        saved = AutoPeftModelForCausalLM.from_pretrained(whole).merge_and_unload()
    else:
        saved = loader.from_pretrained(whole)
    assert scale > 1.1
    start = loader.from_pretrained(miniature).model.norm.weight
    torch.testing.assert_close(saved.model.norm.weight, scale * start, rtol=1e-3, atol=0)
