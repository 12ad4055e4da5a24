"""A job as the sizes that decide its memory and its time."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from peft import LoraConfig
from trl import get_peft_config

from rlvr_entropy.errors import InputError
from rlvr_entropy.planning.cards import Card
from rlvr_entropy.planning.lengths import Lengths
from rlvr_entropy.planning.network import Network
from rlvr_entropy.recipe.reading import read_fields, shipped_folder
from rlvr_entropy.training import preflight
from rlvr_entropy.training.job.prepare import Job

ONE_ROUND = (
    "Tokens and hours count one round of sampling for each rollout. dynamic_sampling takes about "
    "1 / (the share of groups whose rewards differ) rounds, up to dynamic_sampling_limit."
)


@dataclass(frozen=True)
class Evaluation:
    completions: int  # in one evaluation of one set
    length: int


@dataclass(frozen=True)
class Workload:
    """Rows are completions, and are counted for one process."""

    args: Any
    policy: Network
    critic: Network | None  # with a backbone of its own
    lengths: Lengths
    steps: int
    processes: int
    stage: int  # of sharding, as ZeRO counts: 1 the optimizer, 2 gradients too, 3 weights too
    micro_batch: int
    step_rows: int
    rollout_rows: int
    evaluations: tuple[Evaluation, ...]
    times_evaluated: int
    on_cpu: bool
    padding: int
    autocast: bool

    @classmethod
    def of(cls, job: Job, lengths: Lengths, processes: int, stage: int, card: Card | None) -> Self:
        """With no card, it runs on a CPU."""
        args, model, typed = job.args, job.recipe.model_config(), job.recipe.typed
        config, options = preflight.model_config(model.model_name_or_path, args), args.model_init_kwargs
        bits = 4 if model.load_in_4bit else 8 if model.load_in_8bit else None
        building = {
            "trust_remote_code": args.trust_remote_code,
            "attn_implementation": options.get("attn_implementation"),
        }
        steps, every = count_steps(job), job.recipe.run.eval_every
        sets = [(len(job.eval_sets[name]), each) for name, each in job.sampling.items()]
        # Left unset, bf16 follows the hardware, which for a login node is not the job's.
        bf16 = (
            args.bf16 if card is None or torch.accelerator.is_available() else typed.get("bf16") is not False
        )
        padding = args.pad_to_multiple_of
        if typed.get("pad_to_multiple_of", "auto") == "auto":
            padding = card.padding if card and building["attn_implementation"] in (None, "sdpa") else 1
        return cls(
            args,
            policy=Network.of(config, options["dtype"], get_peft_config(model), bits, **building),
            critic=_critic(args, model.model_name_or_path, building),
            lengths=lengths,
            steps=steps,
            processes=processes,
            stage=stage or _stage_of_recipe(args),
            micro_batch=args.per_device_train_batch_size,
            step_rows=args.per_device_train_batch_size * args.gradient_accumulation_steps,
            rollout_rows=args.generation_batch_size // processes,
            evaluations=tuple(
                Evaluation(size * (1 + each.samples * len(each.temperature)), each.max_new_tokens)
                for size, each in sets
            ),
            times_evaluated=math.ceil(steps / (every or steps)) + bool(typed.get("eval_on_start")),
            on_cpu=card is None,
            padding=padding or 1,
            autocast=bool(bf16 or args.fp16),
        )

    @property
    def rollouts(self) -> int:
        return math.ceil(self.steps / self.args.steps_per_rollout)

    @property
    def all_fast_paths(self) -> bool:
        return bool(self.args.fast_paths and (self.on_cpu or self.args.experimental_gpu_paths))

    @property
    def shares_prompts(self) -> bool:
        return bool(self.args.fast_paths and self.policy.can_share)

    @property
    def sampler(self) -> str:
        if self.args.use_vllm:
            return "vllm" if self.args.vllm_mode == "colocate" else "vllm_server"
        return (
            "fast" if self.all_fast_paths and self.policy.has_fast_sampler and not self.stage else "generate"
        )

    def compute_size(self, network: Network) -> int:
        """Bytes for one value of a matrix product."""
        return 2 if self.autocast else network.weight_size

    def padded(self, length: int) -> int:
        return length + -length % self.padding

    def prompts_in(self, rows: int) -> int:
        return math.ceil(rows / self.args.num_generations)


def count_steps(job: Job) -> int:
    args = job.args
    if args.max_steps > 0:
        return args.max_steps
    rollouts = len(job.problems) // (args.generation_batch_size // args.num_generations)
    return max(math.ceil(args.num_train_epochs * math.ceil(rollouts * args.steps_per_rollout)), 1)


def sharding_stage(launch: str | None) -> int:
    """Of one of accelerate's config files, or of a name in recipes/accelerate."""
    if launch is None:
        return 0
    paths = Path(launch), shipped_folder("recipes") / "accelerate" / f"{launch}.yaml"
    if not (path := next(filter(Path.is_file, paths), None)):
        raise InputError(f"--accelerate takes ddp, fsdp2, zero2, zero3 or a file, not {launch!r}")
    fields = read_fields(path)
    if fields.get("distributed_type") == "DEEPSPEED":
        options = fields.get("deepspeed_config")
        stage = options.get("zero_stage") if isinstance(options, dict) else None
        return stage if isinstance(stage, int) else 2  # accelerate's default
    return 3 if fields.get("distributed_type") == "FSDP" else 0


def _stage_of_recipe(args: Any) -> int:
    if args.deepspeed:
        return int(args.hf_deepspeed_config.get_value("zero_optimization.stage", 0))
    return 3 if args.fsdp else 0


def _critic(args: Any, policy: str, building: dict[str, Any]) -> Network | None:
    if getattr(args, "critic", None) != "model":
        return None
    config, rank = preflight.model_config(args.critic_model_name_or_path or policy, args), args.critic_lora_r
    if not rank:
        return Network.of(config, torch.float32, **building)
    adapter = LoraConfig(r=rank, target_modules="all-linear")
    return Network.of(config, args.model_init_kwargs["dtype"], adapter, **building)
