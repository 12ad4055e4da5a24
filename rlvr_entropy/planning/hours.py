"""How long a job takes on a card. The constants come from two shapes of model on one H100."""

import math

from rlvr_entropy.planning.cards import Card
from rlvr_entropy.planning.network import Network
from rlvr_entropy.planning.workload import Workload

# Seconds that a layer costs in kernel launches alone: for a token of `generate`, for one replayed as a
# CUDA graph, and for a micro-batch's forward and backward pass.
_GENERATE_LAUNCH, _GRAPH_LAUNCH, _TRAINING_LAUNCH = 1.17e-3, 0.13e-3, 5e-3
_SHARE_OF_FLOPS, _SHARE_OF_BANDWIDTH = 0.27, 0.4  # of the data sheet's, that are reached
_VLLM_SLOWDOWN = 1.7  # beside the graphs alone: it also takes the new weights and schedules requests
_WITHOUT_TENSOR_CORES = 4.0  # how much slower 32-bit products are, at that share
# The ends of the range: (completions' length as a share of the limit, a factor for all that is not modelled).
_QUICK, _SLOW = (0.3, 0.8), (1.0, 1.5)


def estimate_hours(work: Workload, card: Card) -> tuple[float, float]:
    quick, slow = (factor * _run_seconds(work, card, share) / 3600 for share, factor in (_QUICK, _SLOW))
    return quick, slow


def step_seconds(work: Workload, card: Card, share: float = 1.0) -> float:
    """With completions of this share of their limit."""
    args, length = work.args, share * work.lengths.completion
    sampling = _sampling(work, card, work.rollout_rows, length)
    row = work.lengths.mean_prompt + length
    # In forward passes: a backward pass is two, or one where the weights are frozen.
    passes = 1 + bool(args.activation_checkpointing)
    training = sum(
        _passes(work, card, network, row, passes + (1 if network.has_adapter else 2))
        for network in filter(None, (work.policy, work.critic))
    )
    scorings = bool(args.beta) + (args.use_vllm or args.steps_per_rollout > 1) + hasattr(args, "critic")
    scoring = scorings * _passes(work, card, work.policy, row, 1) / args.num_iterations
    return sampling / args.steps_per_rollout + training + scoring


def _run_seconds(work: Workload, card: Card, share: float) -> float:
    evaluating = 0.0
    for each in work.evaluations:
        own = math.ceil(each.completions / work.processes)
        rows = own if work.args.use_vllm else min(own, work.args.per_device_eval_batch_size)
        evaluating += math.ceil(own / rows) * _sampling(work, card, rows, share * each.length)
    return work.steps * step_seconds(work, card, share) + work.times_evaluated * evaluating


def _sampling(work: Workload, card: Card, rows: int, length: float) -> float:
    """Each token reads the weights and the whole cache."""
    policy, size = work.policy, work.compute_size(work.policy)
    cache = rows * (work.lengths.mean_prompt + length / 2) * 2 * policy.layers * policy.key_width
    reading = (policy.count + cache) * size / (_SHARE_OF_BANDWIDTH * card.terabytes_a_second * 1e12)
    if work.sampler == "generate":  # which also copies the cache to extend it
        return length * max(_GENERATE_LAUNCH * policy.layers, 2 * reading)
    return length * (_GRAPH_LAUNCH * policy.layers + reading) * (_VLLM_SLOWDOWN if work.args.use_vllm else 1)


def _passes(work: Workload, card: Card, network: Network, row_tokens: float, passes: int) -> float:
    flops = 2 * (network.active + network.layers * network.query_width * row_tokens)
    speed = _SHARE_OF_FLOPS * card.teraflops * 1e12
    speed /= _WITHOUT_TENSOR_CORES if work.compute_size(network) == 4 else 1
    launches = work.step_rows / work.micro_batch * network.layers * _TRAINING_LAUNCH / 3
    return passes * max(work.step_rows * row_tokens * flops / speed, launches)
