"""Peak memory and disk, by counting tensors. Every completion is taken to reach its limit."""

import math
from dataclasses import dataclass, replace

from rlvr_entropy.planning.cards import Card
from rlvr_entropy.planning.network import Network
from rlvr_entropy.planning.workload import Workload
from rlvr_entropy.training.fast.memory import RESERVED_SHARE

GIB = 2**30
_CUDA_CONTEXT, _ALLOCATOR_SLACK = 1.0 * GIB, 1.08  # what a card holds beside the tensors
_PROCESS = 0.5 * GIB  # Python with torch, transformers and TRL
_HEAP_SLACK = 1.2  # on a CPU, of tensors that come and go
_TILE_TOKENS, _TILE_WORDS, _CPU_TILE_TOKENS = 4096, 32768, 512  # of logits, in TRL's head and in ours
_SAMPLER_SHARE = 0.7  # of a card's free memory, within which the fast sampler keeps its batches


@dataclass(frozen=True)
class Memory:
    """Bytes in one process. Sampling and training take turns, on top of what is resident."""

    resident: float
    sampling: float
    training: float
    loading: float = 0.0  # in all, before either

    @property
    def peak(self) -> float:
        return max(self.loading, self.resident + max(self.sampling, self.training))

    def fits(self, card: Card) -> bool:
        return _ALLOCATOR_SLACK * self.peak + _CUDA_CONTEXT <= card.memory_gib * GIB


def estimate_memory(work: Workload, card: Card) -> Memory:
    """The card matters only to samplers that take a share of it."""
    args, policy = work.args, work.policy
    resident = _weights(work) + _optimizer(policy, args.optim) / _shards(work, 1)
    if args.beta and not policy.has_adapter:
        resident += policy.stored_bytes / _shards(work, 3)
    if work.processes > 1 and not work.stage:  # DDP's buckets
        resident += _gradients(policy)
    gradients = _gradients(policy) / _shards(work, 2)
    training = _training(work, policy, gradients, args.activation_checkpointing)
    recomputed = _training(work, policy, gradients, checkpointing=False) - training
    if work.critic:  # never sharded, and its loss joins the policy's in one backward pass
        resident += work.critic.stored_bytes + _optimizer(work.critic, "adamw")
        gradients += _gradients(work.critic)
        training += _training(
            work, work.critic, _gradients(work.critic), args.activation_checkpointing, has_head=False
        )

    if work.sampler == "vllm":
        engine = args.vllm_gpu_memory_utilization * card.memory_gib * GIB
        resident, sampling = (resident, engine) if args.vllm_enable_sleep_mode else (resident + engine, 0.0)
    elif work.sampler == "vllm_server":
        sampling = 0.0
    else:
        batches = [(args.per_device_eval_batch_size, each.length) for each in work.evaluations]
        batches.append((work.rollout_rows, work.lengths.completion))
        sampling = max(_sampling(work, *batch, free=card.memory_gib * GIB - resident) for batch in batches)
    if args.experimental_gpu_paths and work.shares_prompts and not work.stage:
        room = math.inf if work.on_cpu else (1 - RESERVED_SHARE) * card.memory_gib * GIB - resident
        training += max(min(recomputed, room), 0)  # activations are kept as far as there is room
    if work.rollout_rows % work.step_rows:  # then rollouts also begin in the middle of a step
        sampling += gradients
    if not work.on_cpu:
        return Memory(resident, sampling, training)
    # Weights that change their type are in memory beside their file.
    file = policy.count * policy.file_size * (policy.file_size != policy.weight_size)
    return Memory(_PROCESS + resident, sampling, training, loading=_PROCESS + policy.stored_bytes + file)


def largest_micro_batch(work: Workload, card: Card) -> int | None:
    """Among those that leave a step and a rollout their sizes."""
    rows = min(work.step_rows, work.rollout_rows)
    sizes = (size for size in range(rows, 0, -1) if not (work.step_rows % size or work.rollout_rows % size))
    return next((n for n in sizes if estimate_memory(replace(work, micro_batch=n), card).fits(card)), None)


def model_bytes(work: Workload) -> float:
    """Of the saved model or adapter."""
    return _gradients(work.policy)


def checkpoint_bytes(work: Workload) -> float:
    parts = [(work.policy, work.args.optim), *([(work.critic, "adamw")] if work.critic else [])]
    return sum(_gradients(net) + (not work.args.save_only_model) * _optimizer(net, by) for net, by in parts)


def _shards(work: Workload, from_stage: int) -> int:
    return work.processes if work.stage >= from_stage else 1


def _weights(work: Workload) -> float:
    policy = work.policy
    if _shards(work, 3) == 1:
        return policy.stored_bytes
    gathered = 2 * policy.count / policy.layers + policy.embedding  # this layer, the next and the head
    return policy.stored_bytes / work.processes + gathered * policy.weight_size


def _gradients(network: Network) -> float:
    return network.trained * network.trained_size


def _optimizer(network: Network, name: str) -> float:
    moments = 0 if any(kind in name for kind in ("sgd", "adafactor")) else 1 if "lion" in name else 2
    size = 1 if "8bit" in name else 0.5 if "4bit" in name else network.trained_size
    return moments * size * network.trained


def _training(
    work: Workload, network: Network, gradients: float, checkpointing: bool, has_head: bool = True
) -> float:
    """The larger of the backward pass's start, with every activation, and its end, with every gradient."""
    size = work.compute_size(network)
    tokens, length = _micro_batch_tokens(work)
    in_layer = _saved_by_layer(network, size, length)
    # With checkpointing: each layer's input, and one layer with the gradients that flow through it.
    kept = network.layers * network.width * network.weight_size + 1.5 * in_layer
    activations = tokens * (kept if checkpointing else (network.layers + 0.5) * in_layer)
    if size < network.weight_size and not (checkpointing and network.has_adapter):
        activations += (network.count - network.embedding) * size  # autocast's copies
    # The gradient of the head or the embedding is whole before it is added to what is there.
    spare = 0 if network.has_adapter else 4 * network.embedding
    head = _head(work, tokens) + spare if has_head else 0
    earlier = gradients if work.micro_batch < work.step_rows else 0
    passing = activations * (_HEAP_SLACK if work.on_cpu else 1)
    if work.on_cpu:  # the heap keeps what activations have freed
        return gradients + passing + head
    return max(earlier + passing + head, gradients + 2 * spare)


def _micro_batch_tokens(work: Workload) -> tuple[int, int]:
    """In all, and in one row."""
    rows, prompt, completion = work.micro_batch, work.lengths.longest_prompt, work.lengths.completion
    length = work.padded(prompt) + work.padded(completion)
    shared = work.prompts_in(rows) * prompt + rows * completion
    # Without packing, rows share their prompts only where that saves much.
    if work.shares_prompts and (work.all_fast_paths or shared < rows * length / 2):
        return shared, prompt + completion
    return rows * length, length


def _saved_by_layer(network: Network, size: int, length: int) -> float:
    """Bytes that one layer keeps of one token for the backward pass."""
    norms = 2 * network.width * (4 + (not network.has_adapter) * network.weight_size)
    # Under autocast each of the five projections that read a norm keeps a copy of its own.
    inputs = network.adapter_inputs or network.width * (5 if size < network.weight_size else 2)
    attention = 5 * network.query_width * size + network.eager * network.heads * length * (4 + size)
    return norms + attention + size * (inputs + (3 if network.has_adapter else 4) * network.mlp_width)


def _head(work: Workload, tokens: int) -> float:
    policy, size = work.policy, work.compute_size(work.policy)
    if work.on_cpu and work.shares_prompts:
        return (min(tokens, _CPU_TILE_TOKENS) * policy.vocabulary + policy.embedding) * size
    tile = min(tokens, _TILE_TOKENS) * min(policy.vocabulary, _TILE_WORDS)
    return tile * (size + work.on_cpu * 5 * 4)  # a GPU's kernel works in place


def _sampling(work: Workload, rows: int, new_tokens: int, free: float) -> float:
    policy, size, prompt = work.policy, work.compute_size(work.policy), work.lengths.longest_prompt
    fast = work.sampler == "fast"
    prompt = prompt if fast else work.padded(prompt)
    places = rows * (prompt + new_tokens)
    # `generate` keeps keys in the weights' type, and repeats one layer's keys and values for every head.
    pair = size + (size if fast else policy.weight_size)
    cache = places * policy.layers * policy.key_width * pair
    repeated = 0 if fast else places * policy.query_width * pair
    read = (work.prompts_in(rows) if work.shares_prompts else rows) * prompt
    prefill = read * (3 * policy.mlp_width * size + 4 * policy.width * policy.weight_size)
    batch: float = cache + max(repeated + rows * policy.vocabulary * 4 * 4, prefill)
    if fast and not work.on_cpu:
        batch = min(batch, max(_SAMPLER_SHARE * free, batch / rows))
    cast_once = work.shares_prompts and size < policy.weight_size and not work.stage
    gathered = policy.stored_bytes if _shards(work, 3) > 1 and work.args.ds3_gather_for_generation else 0
    return batch + cast_once * policy.count * size + gathered
