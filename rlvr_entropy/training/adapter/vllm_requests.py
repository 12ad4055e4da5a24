"""What we add to TRL's use of vLLM: checks, a seed for each request, and sampling for evaluation."""

import copy
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from importlib.util import find_spec
from typing import Any

import numpy as np

from rlvr_entropy.errors import InputError
from rlvr_entropy.training.adapter.overriding import overriding
from rlvr_entropy.training.adapter.vllm_secret import read_secret, send_secret_to

MAX_TEMPERATURE = 2.0
_OPEN_REQUESTS = 512  # enough to fill a server's batches, and under the usual limit of 1,024 open files


def require_vllm() -> None:
    """Call it before an engine starts."""
    if find_spec("vllm") is None:
        raise InputError('vLLM is not installed: run pip install ".[vllm]" in the checkout, or do without it')
    os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")


def check_temperature(temperature: float) -> None:
    if temperature > MAX_TEMPERATURE:
        raise InputError(f"vLLM takes a temperature of at most {MAX_TEMPERATURE:g}, not {temperature:g}")


def check_settings(args: Any) -> None:
    """It needs no vLLM, so that a login node can plan a job."""
    for key in {"temperature", "seed"} & set(args.generation_kwargs or ()):
        raise InputError(
            f"with vLLM, the trainer sets each request's {key}. "
            f"Move it from generation_kwargs to the field {key}."
        )
    if args.vllm_mode == "server":
        read_secret()


def needs_sampling_mask(args: Any) -> bool:
    """Whether vLLM must report the candidates of each token.

    Its probabilities are over those alone. Set against the trainer's, they would shrink the gradient.
    """
    filters = args.top_p < 1 or (args.top_k or 0) > 0 or (args.min_p or 0) > 0
    return bool(filters and args.vllm_importance_sampling_correction)


def log_in(args: Any) -> None:
    """Call it before TRL loads weights, and starts an engine or connects to a server."""
    if args.use_vllm:
        require_vllm()
    if args.use_vllm and args.vllm_mode == "server":
        send_secret_to(args.vllm_server_base_url or f"http://{args.vllm_server_host}:{args.vllm_server_port}")


def check_can_evaluate(args: Any) -> None:
    if needs_sampling_mask(args):
        raise InputError(
            "vLLM, once set up for top_k, refuses the greedy and unfiltered requests of an evaluation. "
            "Drop top_k, or set eval_sets to null and run `eval --vllm` on checkpoints."
        )


def check_server(generation: Any) -> None:
    mode = generation.vllm_client.get_server_info()["model_config"]["logprobs_mode"]
    if mode != "processed_logprobs":
        raise InputError(
            f"the vLLM server reports {mode}, which ignore the temperature and the logit scale. "
            "Restart it with --logprobs-mode processed_logprobs."
        )


def check_sampling_mask(generation: Any, args: Any) -> None:
    """TRL only warns."""
    if needs_sampling_mask(args) and not generation.return_sampling_mask:
        raise InputError(
            "with top_k, top_p or min_p the gradient would fade, as this vLLM does not report each token's "
            "candidates. It must be 0.28 or later, and a server must be started from the same recipe by "
            "`python -m rlvr_entropy.training.vllm_server`, which adds --return-sampling-mask."
        )


def seeded(params: Any, seeds: np.random.Generator, count: int) -> list[Any]:
    """`count` copies of vLLM's SamplingParams, each with a seed of its own."""
    copies = [copy.copy(params) for _ in range(count)]
    for each, seed in zip(copies, _draw(seeds, count), strict=True):
        each.seed = seed
    return copies


class RequestSeeds:
    """Gives every request of TRL's `VLLMGeneration` its own seed.

    TRL can pass on one seed for a whole call. That would make a colocated group's completions identical,
    and give all of a server's prompts the same noise.
    """

    def __init__(self, generation: Any) -> None:
        self.restart(0)
        if generation.mode == "colocate":
            self._generate, generation.llm.generate = generation.llm.generate, self._on_engine
        elif generation.accelerator.is_main_process:
            client = generation.vllm_client
            self._generate, client.generate = client.generate, self._on_server
            adapter = client.session.get_adapter(client.base_url)
            adapter.init_poolmanager(connections=1, maxsize=_OPEN_REQUESTS)

    def restart(self, *key: int) -> None:
        """The seeds from here on depend on `key` alone, so a resumed run draws them again."""
        self._seeds = np.random.default_rng(key)

    def _on_engine(self, prompts: Any, sampling_params: Any, **options: Any) -> Any:
        if isinstance(prompts, list) and not isinstance(sampling_params, list):
            sampling_params = seeded(sampling_params, self._seeds, len(prompts))
        return self._generate(prompts, sampling_params=sampling_params, **options)

    def _on_server(self, prompts: list[Any], features: Any = None, **options: Any) -> dict[str, Any]:
        extra = options.pop("generation_kwargs", None) or {}

        def ask(index: int, seed: int) -> dict[str, Any]:
            own = {"features": features and [features[index]], "generation_kwargs": extra | {"seed": seed}}
            return self._generate([prompts[index]], **own, **options)

        with ThreadPoolExecutor(_OPEN_REQUESTS) as pool:
            answers = list(pool.map(ask, range(len(prompts)), _draw(self._seeds, len(prompts))))
        return {
            key: None if first is None else [row for answer in answers for row in answer[key]]
            for key, first in answers[0].items()
        }


def sampling_plainly(generation: Any, temperature: float, **overrides: Any) -> AbstractContextManager[None]:
    """Have TRL's `VLLMGeneration` draw from softmax(logits / temperature), whatever training filters."""
    plain = {
        "temperature": temperature,
        "top_p": 1.0,
        "top_k": 0,
        "min_p": 0.0,
        "repetition_penalty": 1.0,
        "structured_outputs_regex": None,
        "generation_kwargs": {"stop_token_ids": generation.generation_kwargs["stop_token_ids"]},
    }
    return overriding(generation, **plain | overrides)


def _draw(seeds: np.random.Generator, count: int) -> list[int]:
    # Far apart, since vLLM gives a request's n completions the seeds that follow its own.
    return list(seeds.integers(2**62, size=count).tolist())
