"""Starts the vLLM server that a recipe needs: python -m rlvr_entropy.training.vllm_server RECIPE."""

import argparse
import json
import os
import sys

from trl.generation.vllm_generation import round_lora_rank

from rlvr_entropy.errors import InputError
from rlvr_entropy.training.adapter.vllm_requests import require_vllm
from rlvr_entropy.training.job.recipe import Recipe


def serve_options(recipe: Recipe) -> list[str]:
    model, given = recipe.model_config(), recipe.given
    options = [model.model_name_or_path, "--logprobs-mode", "processed_logprobs"]
    options += ["--tensor-parallel-size", str(given.get("vllm_tensor_parallel_size", 1))]
    if model.model_revision:
        options += ["--revision", model.model_revision]
    if "vllm_max_model_length" in given:
        options += ["--max-model-len", str(given["vllm_max_model_length"])]
    if given.get("trust_remote_code"):
        options += ["--trust-remote-code"]
    if model.use_peft:  # TRL loads the next adapter before it drops the last
        options += [
            "--enable-lora",
            "--max-loras",
            "2",
            "--max-lora-rank",
            str(round_lora_rank(model.lora_r)),
        ]
    if not model.use_peft or model.use_dora or model.lora_modules_to_save or _adapts_more_than_layers(recipe):
        options += ["--weight-transfer-config", json.dumps({"backend": "nccl"})]
    return options


def _adapts_more_than_layers(recipe: Recipe) -> bool:
    """vLLM cannot take such an adapter by itself, so TRL sends merged weights."""
    model = recipe.model_config()
    targets = str(model.lora_target_modules)
    return bool(model.lora_target_parameters) or "lm_head" in targets or "embed_tokens" in targets


def main(words: list[str]) -> int:
    split = words.index("--") if "--" in words else len(words)
    parser = argparse.ArgumentParser(
        prog="python -m rlvr_entropy.training.vllm_server",
        description="Start the vLLM server that a recipe needs. Words after -- go to `vllm serve`.",
        allow_abbrev=False,
    )
    parser.add_argument("--host", default="127.0.0.1", help="whoever reaches it can replace the weights")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("recipe", metavar="RECIPE", help="as for `train`, with any --field value")
    args, fields = parser.parse_known_args(words[:split])
    try:
        require_vllm()
        options = serve_options(Recipe.load(args.recipe, fields))
    except (InputError, OSError) as error:
        print(f"vllm_server: {error}", file=sys.stderr)
        return 2
    command = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", *options]
    command += ["--host", args.host, "--port", str(args.port), *words[split + 1 :]]
    # TRL sends weights and adapters through routes that vLLM keeps closed otherwise.
    routes = {"VLLM_SERVER_DEV_MODE": "1", "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1"}
    os.execve(sys.executable, command, os.environ | routes)


if __name__ == "__main__":
    raise SystemExit(main(sys.argv[1:]))
