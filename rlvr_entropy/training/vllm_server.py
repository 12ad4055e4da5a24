"""Starts the vLLM server that a recipe needs: python -m rlvr_entropy.training.vllm_server RECIPE."""

import argparse
import json
import os
import socket
import sys
from ipaddress import ip_address
from types import SimpleNamespace

from trl.generation.vllm_generation import round_lora_rank
from trl.import_utils import is_vllm_available

from rlvr_entropy.errors import InputError
from rlvr_entropy.training.adapter.vllm_requests import needs_sampling_mask, require_vllm
from rlvr_entropy.training.adapter.vllm_secret import VARIABLE, RequireSecret, read_secret
from rlvr_entropy.training.job.recipe import Recipe


def serve_options(recipe: Recipe) -> list[str]:
    # Not the trainer's config, whose batch sizes hold only for the trainer's number of processes.
    model, args = recipe.model_config(), SimpleNamespace(**recipe.values)
    options = [model.model_name_or_path, "--logprobs-mode", "processed_logprobs"]
    options += ["--tensor-parallel-size", str(args.vllm_tensor_parallel_size)]
    options += ["--model-impl", args.vllm_model_impl]
    if needs_sampling_mask(args) or _is_structured(args):
        options += ["--return-sampling-mask"]
    if is_vllm_available(min_version="0.30.0"):  # it opens the route that returns the mask and takes images
        options += ["--enable-scale-out"]
    if model.model_revision:
        options += ["--revision", model.model_revision]
    if args.vllm_max_model_length:
        options += ["--max-model-len", str(args.vllm_max_model_length)]
    if args.trust_remote_code:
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


def _is_structured(args: SimpleNamespace) -> bool:
    grammar = args.vllm_structured_outputs_regex or "structured_outputs" in (args.generation_kwargs or {})
    return bool(grammar and args.vllm_importance_sampling_correction)


def access_options(host: str) -> list[str]:
    """Whoever can use the server can replace its weights."""
    if read_secret():
        return ["--host", host, "--middleware", f"{RequireSecret.__module__}.{RequireSecret.__name__}"]
    if not host or not all(ip_address(found[4][0]).is_loopback for found in socket.getaddrinfo(host, None)):
        raise InputError(
            f"on {host}, anyone who reaches the server could replace its weights. Give it and the trainer "
            f"the same secret: export {VARIABLE}=$(openssl rand -hex 32)"
        )
    return ["--host", host]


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
    parser.add_argument("--host", default="127.0.0.1", help=f"beyond loopback, it needs ${VARIABLE}")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("recipe", metavar="RECIPE", help="as for `train`, with any --field value")
    args, fields = parser.parse_known_args(words[:split])
    try:
        require_vllm()
        access = access_options(args.host)
        options = serve_options(Recipe.load(args.recipe, fields))
    except (InputError, OSError) as error:
        print(f"vllm_server: {error}", file=sys.stderr)
        return 2
    command = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", *options]
    command += ["--port", str(args.port), *words[split + 1 :], *access]  # last, so that no word overrules it
    # TRL sends weights and adapters through routes that vLLM keeps closed otherwise.
    routes = {"VLLM_SERVER_DEV_MODE": "1", "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1"}
    frontend = {"VLLM_USE_RUST_FRONTEND": "0"}  # that one would not run our middleware
    os.execve(sys.executable, command, os.environ | routes | frontend)


if __name__ == "__main__":
    raise SystemExit(main(sys.argv[1:]))
