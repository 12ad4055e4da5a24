"""Runs on which a sampler that does not follow the trainer would show, and the server for them."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

from tests.cluster.slurm_jobs import wait_until
from tests.training.processes import rows, run, train, write_recipe

# vLLM computes in 16 bits. test_vllm.py shows that stale weights or a lost scale give far more than this.
ROUNDING = 0.015
ENVIRONMENT = {
    "VLLM_HOST_IP": "127.0.0.1",
    "MASTER_ADDR": "127.0.0.1",
    # For the CPU build: no pinning, 1 GB of cache, nothing compiled.
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_CI_ENV": "1",
    "TORCHDYNAMO_DISABLE": "1",
}
# In 8 steps this rate moves log-probabilities by about ten times ROUNDING, and leaves the model its sums.
LORA = {"use_peft": True, "lora_r": 8, "lora_target_modules": ["all-linear"], "learning_rate": 5e-4}


def vllm_recipe(folder, model, **fields):
    moving = {"learning_rate": 3e-4, "entropy_target": 1.6, "temperature": 0.9}
    sizes = {"max_steps": 8, "per_device_train_batch_size": 32, "num_generations": 8, "save_steps": 4}
    engine = {"use_vllm": True, "vllm_max_model_length": 64, "vllm_gpu_memory_utilization": 0.1}
    evaluation = {
        "eval_sets": {"sums": {"name": "small_sums", "split": "train", "limit": 16}},
        "eval_samples": 2,
    }
    return write_recipe(folder / "recipe.yaml", model, **moving | sizes | engine | evaluation | fields)


def assert_follows_through_a_resume(recipe, folder):
    assert run(train, recipe, folder)[0] == [0]
    whole = rows(folder)
    assert run(train, recipe, folder, "--resume_from_checkpoint", folder / "checkpoint-4")[0] == [0]
    resumed = rows(folder)
    for history in (whole, resumed):
        print([(round(row["sampler_gap"], 4), round(row["logit_scale"], 2)) for row in history])
        assert [row["step"] for row in history] == list(range(1, 9))
        assert max(row["sampler_gap"] for row in history) < ROUNDING
        assert min(row["logit_scale"] for row in history[4:]) < 0.85
        assert min(row["no_signal_share"] for row in history) < 1  # a group's completions differ
    # The state, the prompts and the seeds are the same. Later, rounding can change a sampled token.
    for key in ("entropy_coef", "logit_scale", "bonus"):
        assert resumed[4][key] == whole[4][key]
    assert abs(resumed[4]["entropy"] - whole[4]["entropy"]) < 0.02
    return whole, resumed


@contextmanager
def server(recipe, *options, **variables):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "rlvr_entropy.training.vllm_server", "--port", str(port), recipe]
    process = subprocess.Popen([*command, "--", "--enforce-eager", *options], env=os.environ | variables)
    url = f"http://127.0.0.1:{port}"

    def answers():
        assert process.poll() is None, "the server has exited"
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    try:
        wait_until(answers)
        yield {"vllm_mode": "server", "vllm_server_base_url": url}
    finally:
        process.terminate()
        process.wait()
