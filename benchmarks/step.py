"""Whole training steps, or evaluation's sampling: ours against stock TRL. It uses a GPU when there is one.

    python benchmarks/step.py realistic-cpu
    python benchmarks/step.py large --arms trl trl-vllm auto

Each arm has its own process, for its own peak memory, and the same model, batch split and precision.
On a CPU the arms take their steps in turn, so that a busy machine slows all alike.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import torch
from shapes import GROUP, SHAPES, reward

# Near the start, since a lower entropy would give our completions more prefixes to share.
_CONTROL = {"entropy_controller": "auto", "entropy_target": {"share": 0.99}}
_NONE = {"entropy_controller": "none"}
TRAINING = {
    "trl": {},
    "trl-vllm": {"use_vllm": True, "vllm_mode": "colocate", "vllm_gpu_memory_utilization": 0.3},
    "trl-static-cache": {"cache_implementation": "static"},
    "trl-continuous": {"use_transformers_continuous_batching": True},
    "none": _NONE,
    "auto": _CONTROL,
    "experimental": _NONE | {"experimental_gpu_paths": True},  # on a GPU, all of our arms are
    "ppo-plain": _CONTROL | {"critic_warmup_steps": 0, "fast_paths": False},
    "ppo": _CONTROL | {"critic_warmup_steps": 0},
}
# Each is the first arm without one fast path, which this value switches off.
ABLATIONS = {
    "no-sampler": ("FastGRPOTrainer._has_fast_sampler", False),
    "no-skipping": ("FastGRPOTrainer._skips_rows", lambda _: False),
    "no-regrouping": ("FastGRPOTrainer._should_regroup", lambda *_: False),
    "no-packing": ("FastGRPOTrainer._packs", False),
    "no-cpu-head": ("FastGRPOTrainer._has_cpu_head", False),
    "no-compiling": ("compiled_layers", lambda _: nullcontext()),
    "no-kept-activations": ("checkpointing_when_full", lambda *_: nullcontext()),
}
EVALUATION = ("eval-generate", "eval")
PHASES = ("sampling", "rewards", "scoring", "optimizer")
WARM_UP_STEPS = 2  # the control term joins the loss in the second
GPU = torch.cuda.is_available()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument(
        "--arms",
        nargs="+",
        choices=[*TRAINING, *ABLATIONS, *EVALUATION],
        default=["trl", "none", "auto"],
        metavar="ARM",
        help="of %(choices)s.\nRatios are to the first",
    )
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--micro-batch", type=int, help="unset: the shape's")
    parser.add_argument("--lora", action="store_true")
    parser.add_argument("--fp32", action="store_true", help="for a CPU without bf16 instructions")
    options = parser.parse_args()

    steps: dict[str, list[dict[str, float]]] = {}
    with tempfile.TemporaryDirectory() as folder:
        options.folder = Path(folder)
        options.model = SHAPES[options.shape].save_model(options.folder / "model")
        for arms in [[arm] for arm in options.arms] if GPU else [options.arms]:
            steps |= take_turns(arms, options)

    first = steps[options.arms[0]]
    columns = (*PHASES, "tokens", "peak MiB")
    print(f"{'':20}{'s/step':>8}{'time ratio (range)':>22}", *(f"{name:>9}" for name in columns))
    for arm, taken in steps.items():
        ratios = [ours["all"] / theirs["all"] for ours, theirs in zip(taken, first, strict=True)]
        spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        whole, *phases, tokens = (median(step[key] for step in taken) for key in ("all", *PHASES, "tokens"))
        split = (f"{seconds:9.2f}" for seconds in phases)
        print(f"{arm:20}{whole:8.2f}{spread:>22}", *split, f"{tokens:9.0f} {taken[-1]['peak'] / 2**20:9.0f}")


def take_turns(arms: list[str], options: argparse.Namespace) -> dict[str, list[dict[str, float]]]:
    context, pipes, processes = multiprocessing.get_context("spawn" if GPU else "forkserver"), {}, []
    multiprocessing.set_forkserver_preload(["trl.trainer.grpo_trainer"])
    for arm in arms:
        pipes[arm], theirs = context.Pipe()
        target = evaluate if arm in EVALUATION else train
        processes.append(context.Process(target=target, args=(arm, options, Stopwatch(theirs))))
        processes[-1].start()
        theirs.close()
    steps: dict[str, list[dict[str, float]]] = {arm: [] for arm in arms}
    try:
        for _ in range(WARM_UP_STEPS + options.steps):
            for arm, pipe in pipes.items():
                pipe.send("go")
                steps[arm].append(pipe.recv())
    finally:
        for process in processes:
            process.kill()  # each waits for a step that is not timed
            process.join()
    return {arm: taken[WARM_UP_STEPS:] for arm, taken in steps.items()}


class Stopwatch:
    """Times one arm's steps, each when its turn comes. Time goes to the phase that was last begun."""

    def __init__(self, pipe: Any) -> None:
        self.pipe = pipe

    def start(self, phase: str) -> None:
        self.pipe.recv()
        self.figures: Counter[str] = Counter()
        self.phase, self.since = phase, _now()

    def switch(self, phase: str) -> None:
        now = _now()
        self.figures[self.phase] += now - self.since
        self.phase, self.since = phase, now

    def stop(self) -> None:
        self.switch(self.phase)
        self.figures["all"] = sum(self.figures[phase] for phase in PHASES)
        host_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        self.figures["peak"] = torch.cuda.max_memory_allocated() if GPU else host_peak
        self.pipe.send(self.figures)


def _now() -> float:
    if not GPU:
        return time.process_time()  # steadier than the clock, on a shared machine
    torch.cuda.synchronize()
    return time.perf_counter()


def train(arm: str, options: argparse.Namespace, watch: Stopwatch) -> None:
    os.environ["CI"] = "true"  # keeps stock TRL from sending telemetry
    import trl
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import AutoTokenizer, PrinterCallback, TrainerCallback

    import rlvr_entropy

    class Timing(TrainerCallback):
        def on_step_begin(self, *_: Any, **__: Any) -> None:
            watch.start("sampling")

        def on_pre_optimizer_step(self, *_: Any, **__: Any) -> None:
            watch.switch("optimizer")

        def on_step_end(self, *_: Any, **__: Any) -> None:
            watch.stop()

    def timed_reward(completion_ids: list[list[int]], **columns: Any) -> list[float]:
        watch.switch("rewards")
        watch.figures["tokens"] = sum(map(len, completion_ids))
        rewards = reward(**columns)
        watch.switch("scoring")
        return rewards

    if arm in ABLATIONS:
        target, value = ABLATIONS[arm]
        patch(f"rlvr_entropy.training.adapter.fast_grpo.{target}", value).start()
    folder, arm = options.folder / arm, options.arms[0] if arm in ABLATIONS else arm
    shape, fields = SHAPES[options.shape], TRAINING[arm]
    package, name = trl, "GRPO"
    if not arm.startswith("trl"):
        package, name = rlvr_entropy, "EntropyPPO" if arm.startswith("ppo") else "EntropyGRPO"
        fields = fields | ({"experimental_gpu_paths": True} if GPU else {})
    steps, micro_batch = WARM_UP_STEPS + options.steps + 1, options.micro_batch or shape.micro_batch
    args = getattr(package, f"{name}Config")(
        str(folder),
        max_steps=steps,
        learning_rate=1e-7,  # so that all arms keep sampling from much the same model
        num_generations=GROUP,
        per_device_train_batch_size=micro_batch,
        gradient_accumulation_steps=shape.prompts * GROUP // micro_batch,
        max_completion_length=shape.longest,
        shuffle_dataset=False,
        bf16=not options.fp32,
        activation_checkpointing=shape.checkpointing,
        use_cpu=not GPU,
        save_strategy="no",
        disable_tqdm=True,
        **fields,
    )
    trainer = getattr(package, f"{name}Trainer")(
        options.model,
        timed_reward,
        args,
        Dataset.from_list(shape.problems(steps)),
        processing_class=AutoTokenizer.from_pretrained(shape.tokenizer(options.model), padding_side="left"),
        peft_config=LoraConfig(r=16, target_modules="all-linear") if options.lora else None,
        callbacks=[Timing()],
    )
    if arm == "trl-static-cache":
        trainer.generation_config.disable_compile = False
    trainer.remove_callback(PrinterCallback)
    trainer.train()


def evaluate(arm: str, options: argparse.Namespace, watch: Stopwatch) -> None:
    """A step samples as many completions as a training step, in the precision and batches of `eval`."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from rlvr_entropy.training.evaluation.sampling import TransformersSampler

    shape, steps = SHAPES[options.shape], WARM_UP_STEPS + options.steps + 1
    placement = {"device_map": "auto", "dtype": "bfloat16"} if GPU else {"dtype": "float32"}
    model = AutoModelForCausalLM.from_pretrained(options.model, **placement)
    size = 256 if GPU else 64
    if arm == "eval-generate":
        size, model.generate = 16, model.generate  # the fast sampler gives way to a model's own
    tokenizer = AutoTokenizer.from_pretrained(shape.tokenizer(options.model))
    texts = [problem["prompt"] for problem in shape.problems(steps)]
    if tokenizer.chat_template:
        texts = tokenizer.apply_chat_template(texts, add_generation_prompt=True, tokenize=False)
    prompts = [ids for ids in tokenizer(texts)["input_ids"] for _ in range(GROUP)]
    for step in range(steps):
        sampler = TransformersSampler(
            model, tokenizer, shape.longest, size, step, experimental_gpu_paths=True
        )
        watch.start("sampling")
        samples = sampler(prompts[step * shape.prompts * GROUP :][: shape.prompts * GROUP], 1.0)
        watch.switch("rewards")
        watch.figures["tokens"] = sum(len(tokenizer.tokenize(sample.text)) for sample in samples)
        watch.stop()


if __name__ == "__main__":
    main()
