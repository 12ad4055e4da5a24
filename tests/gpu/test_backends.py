"""What a CPU cannot show of vLLM, FSDP2 and DeepSpeed, on the miniature. Tests skip what is missing."""

import os
import secrets
import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch
from transformers import AutoModelForCausalLM

from tests.cluster.vllm_runs import LORA, assert_follows_through_a_resume, server, vllm_recipe
from tests.training.processes import PATIENCE, rows, train, write_recipe

pytestmark = pytest.mark.gpu
needs_vllm = pytest.mark.skipif(not find_spec("vllm"), reason="needs vLLM")
needs_two_gpus = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")


@needs_vllm
@pytest.mark.parametrize("fields", [{}, LORA], ids=["full", "lora"])
def test_an_engine_that_sleeps_between_rollouts_follows_the_trainer(miniature, tmp_path, fields):
    recipe = vllm_recipe(tmp_path, miniature, vllm_enable_sleep_mode=True, **fields)
    assert_follows_through_a_resume(recipe, tmp_path / "run")


@needs_vllm
@needs_two_gpus
@pytest.mark.parametrize(
    "fields", [{}, {"top_k": 5, "top_p": 0.9, "eval_sets": None}], ids=["plain", "filtered"]
)
def test_a_server_follows_whole_weights(miniature, tmp_path, monkeypatch, fields):
    first, second = os.environ.get("CUDA_VISIBLE_DEVICES", "0,1").split(",")[:2]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", first)
    monkeypatch.setenv("VLLM_HOST_IP", "127.0.0.1")
    monkeypatch.setenv("RLVR_VLLM_SECRET", secrets.token_hex())
    with server(vllm_recipe(tmp_path, miniature, **fields), CUDA_VISIBLE_DEVICES=second) as address:
        assert_follows_through_a_resume(
            vllm_recipe(tmp_path, miniature, **fields, **address), tmp_path / "run"
        )


@pytest.mark.parametrize("config", ["single_gpu", "ddp", "fsdp2", "zero2", "zero3"])
def test_each_accelerate_config_trains_resumes_and_saves(miniature, tmp_path, pytestconfig, config):
    if config.startswith("zero") and not find_spec("deepspeed"):
        pytest.skip("needs DeepSpeed")
    ranks = 1 if config == "single_gpu" else min(torch.cuda.device_count(), 2)
    file, folder = pytestconfig.rootpath / "recipes" / "accelerate" / f"{config}.yaml", tmp_path / "run"
    fields = {"bf16": True, "entropy_target": 0.2, "learning_rate": 1e-6, "save_steps": 2}
    recipe = write_recipe(tmp_path / "recipe.yaml", miniature, output_dir=str(folder), **fields)
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--config_file", file]
    launch += [f"--num_processes={ranks}", "--main_process_ip=127.0.0.1", "--main_process_port=0"]
    command = [*launch, "-m", "rlvr_entropy", "train", recipe]

    subprocess.run(command, check=True, timeout=PATIENCE)
    whole = rows(folder)
    subprocess.run(
        [*command, "--resume_from_checkpoint", folder / "checkpoint-2"], check=True, timeout=PATIENCE
    )
    for key in ("entropy", "entropy_coef", "logit_scale", "reward"):
        assert rows(folder)[2][key] == pytest.approx(whole[2][key], rel=1e-3)
    saved, start = (
        AutoModelForCausalLM.from_pretrained(path, dtype="float32") for path in (folder, miniature)
    )
    scale = rows(folder)[-1]["logit_scale"]
    assert scale > 1.1
    torch.testing.assert_close(saved.model.norm.weight, scale * start.model.norm.weight, rtol=2e-2, atol=0)


@needs_two_gpus
@pytest.mark.parametrize("fields", [{}, {"algorithm": "ppo", "critic_warmup_steps": 1}], ids=["grpo", "ppo"])
def test_a_model_split_over_gpus_trains_without_a_launcher(miniature, tmp_path, fields):
    split = {"model.embed_tokens": 0, "model.rotary_emb": 0, "model.layers": 0, "model.norm": 1, "lm_head": 1}
    fields = fields | {"model_init_kwargs": {"device_map": split}, "entropy_target": 0.2}
    assert train(write_recipe(tmp_path / "recipe.yaml", miniature, **fields), tmp_path / "run") == 0
    assert rows(tmp_path / "run")[-1]["logit_scale"] > 1.1
