"""What a job needs: tokens, disk, memory and hours."""

import math
import shutil
from pathlib import Path

from rlvr_entropy.planning.answers import Answers, duration
from rlvr_entropy.planning.cards import USUAL_CARD, Card
from rlvr_entropy.planning.hours import estimate_hours
from rlvr_entropy.planning.memory import (
    GIB,
    checkpoint_bytes,
    estimate_memory,
    largest_micro_batch,
    model_bytes,
)
from rlvr_entropy.planning.workload import Workload


def add_needs(answers: Answers, work: Workload, card: Card | None) -> None:
    _add_tokens(answers, work)
    _add_disk(answers, work)
    memory = estimate_memory(work, card or USUAL_CARD)
    parts = {name: size / GIB for name, size in vars(memory).items()}
    where = "in each process" if work.on_cpu else "on each GPU"
    split = "{resident:.1f} throughout, and {sampling:.1f} more to sample or {training:.1f} to train"
    answers.add(
        f"Memory: a peak of {memory.peak / GIB:.1f} GiB {where}: {split.format(**parts)}.",
        memory_gib=memory.peak / GIB,
        memory_parts_gib=parts,
        sampler=work.sampler,
    )
    if card:
        _add_card(answers, work, card)
    elif work.sampler == "vllm":
        answers.notes.append(f"vLLM takes a share of the card, here an {USUAL_CARD.name}; --gpu names yours.")


def _add_tokens(answers: Answers, work: Workload) -> None:
    lengths, rows = work.lengths, work.rollouts * work.rollout_rows * work.processes
    answers.add(
        f"Tokens: prompts have {lengths.mean_prompt:,.0f} on average and {lengths.longest_prompt:,} at most. "
        f"The run samples up to {rows * lengths.completion:,}.",
        tokens={
            "mean_prompt": lengths.mean_prompt,
            "longest_prompt": lengths.longest_prompt,
            "prompts": round(rows * lengths.mean_prompt),
            "completions_at_most": rows * lengths.completion,
        },
    )


def _add_disk(answers: Answers, work: Workload) -> None:
    args, each = work.args, checkpoint_bytes(work) / GIB
    saves = 0 if args.save_strategy == "no" else math.ceil(args.num_train_epochs)
    if args.save_strategy == "steps":
        saves = math.ceil(work.steps / args.save_steps if args.save_steps >= 1 else 1 / args.save_steps)
    kept, model = min(saves, args.save_total_limit or saves), model_bytes(work) / GIB
    most = kept * each + max(model, each * (saves > kept))  # an old one goes only once the new one is whole
    answers.add(f"Disk: {each:.2f} GiB a checkpoint, {most:.2f} at most.", checkpoint_gib=each, disk_gib=most)
    folder = Path(args.output_dir).absolute()
    free = shutil.disk_usage(next(place for place in (folder, *folder.parents) if place.exists())).free / GIB
    if free < most:
        answers.notes.append(f"Only {free:.1f} GiB are free at {args.output_dir}.")


def _add_card(answers: Answers, work: Workload, card: Card) -> None:
    fits, largest = estimate_memory(work, card).fits(card), largest_micro_batch(work, card)
    weights = work.policy.count * 2 / work.args.vllm_tensor_parallel_size / GIB
    if work.sampler == "vllm" and weights > work.args.vllm_gpu_memory_utilization * card.memory_gib:
        fits, largest = False, None
        advice = f"vLLM's share cannot hold {weights:.1f} GiB of weights: raise vllm_gpu_memory_utilization."
    elif largest:
        advice = (
            f"The largest micro-batch that fits is per_device_train_batch_size {largest}, "
            f"with gradient_accumulation_steps {work.step_rows // largest}."
        )
    else:
        advice = "No micro-batch fits: try smaller rollouts, shorter completions, LoRA or sharding."
    answers.add(
        f"{card.name} ({card.memory_gib:g} GiB): it {'fits' if fits else 'does not fit'}. {advice}",
        gpu=card.name,
        fits=fits,
        largest_micro_batch=largest,
    )
    quick, slow = estimate_hours(work, card)
    answers.add(f"Time: {duration(quick)} to {duration(slow)}.", hours=[quick, slow])
