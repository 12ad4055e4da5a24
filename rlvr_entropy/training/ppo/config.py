"""The GRPO trainer's arguments, plus those of the critic and of GAE."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

from rlvr_entropy.errors import InputError
from rlvr_entropy.training.config import EntropyGRPOConfig, option

_SHARES = ("gamma", "gae_lambda", "gae_lambda_min", "critic_lambda")
_POSITIVE = ("gae_lambda_alpha", "critic_head_learning_rate", "critic_learning_rate", "critic_lora_r")
_NOT_NEGATIVE = ("critic_warmup_steps", "critic_backbone_weight")
_BATCH_SIZES = ("num_generations", "per_device_train_batch_size", "generation_batch_size")
_FOR_A_MODEL = ("critic_model_name_or_path", "critic_learning_rate", "critic_lora_r")


@dataclass
class EntropyPPOConfig(EntropyGRPOConfig):
    """`EntropyGRPOConfig` for `EntropyPPOTrainer`. TRL's `num_iterations` is PPO's number of epochs."""

    VARIANCE_SOURCES: ClassVar[tuple[str, ...]] = (*EntropyGRPOConfig.VARIANCE_SOURCES, "critic", "td_error")

    num_generations: int = option("Completions for each prompt.", 1)
    scale_rewards: str = option("`batch` standardises a rollout's advantages; `none` does not.", "batch")
    entropy_variance_source: str | None = option(  # type: ignore[assignment]
        "Whose variance the variance laws read. Unset: `critic` if it is distributional, else `reward`."
    )

    gamma: float = option("The discount for each token.", 1.0)
    gae_lambda: float | None = option("The policy's λ. Unset: 1 − 1/(gae_lambda_alpha · length).")
    gae_lambda_alpha: float = option("The share of a completion over which a TD error fades.", 0.05)
    gae_lambda_min: float = option("The floor of the length-adaptive λ.", 0.95)
    critic_lambda: float = option("The λ of the critic's targets. At 1 they are the rewards.", 1.0)

    critic: str = option("`head`, on the policy's backbone, or `model`, with a backbone of its own.", "head")
    critic_distributional: bool = option("Predict the return's variance as well as its mean.", True)
    critic_reads_confidence: bool = option(
        "Show the head how likely the policy found its words so far.", True
    )
    critic_warmup_steps: int = option("The first steps, in which only the critic learns.", 20)
    critic_head_learning_rate: float = option("The value head's learning rate.", 2e-3)
    critic_backbone_weight: float = option("The weight of a `head` critic's loss in the policy's.", 0.0)
    critic_model_name_or_path: str | None = option("Where a `model` critic starts. Unset: as the policy.")
    critic_learning_rate: float | None = option("For a `model` critic. Unset: 1e-5, or 1e-4 with LoRA.")
    critic_lora_r: int | None = option("Train a `model` critic through LoRA of this rank.")

    def __post_init__(self) -> None:
        self._check_numbers()
        self._check_critic()
        self._check_hardware()
        if self.advantage != "grpo":
            raise InputError("PPO's advantages come from its critic: drop advantage, or use GRPO")
        if self.entropy_variance_source is None:
            self.entropy_variance_source = "critic" if self.critic_distributional else "reward"
        with self._groups_of_one_allowed():
            super().__post_init__()
        self._check_objective()

    @contextmanager
    def _groups_of_one_allowed(self) -> Iterator[None]:
        """TRL refuses groups of one. Its other checks and sums come out the same for two copies of all."""
        if self.num_generations > 1:
            yield
            return
        own = self.__dict__
        eval_size = own["num_generations_eval"]
        own |= {name: own[name] and 2 * own[name] for name in _BATCH_SIZES}
        own["num_generations_eval"] = eval_size or 1
        yield
        own |= {name: own[name] // 2 for name in _BATCH_SIZES} | {"num_generations_eval": eval_size}

    @property
    def variance_reading(self) -> str:
        return "predicted_variance" if self.entropy_variance_source == "critic" else super().variance_reading

    @property
    def critic_model_learning_rate(self) -> float:
        return self.critic_learning_rate or (1e-4 if self.critic_lora_r else 1e-5)

    def _check_numbers(self) -> None:
        for names, fits, wanted in (
            (_SHARES, lambda x: 0 <= x <= 1, "between 0 and 1"),
            ((*_POSITIVE, "num_generations"), lambda x: 0 < x < math.inf, "above 0"),
            (_NOT_NEGATIVE, lambda x: 0 <= x < math.inf, "0 or more"),
        ):
            for name in names:
                if (value := getattr(self, name)) is not None and not fits(value):
                    raise InputError(f"{name} must be {wanted}, not {value}")

    def _check_critic(self) -> None:
        if self.critic not in ("head", "model"):
            raise InputError(
                f"critic must be `head` or `model`, not {self.critic!r}; "
                "a model's name goes in critic_model_name_or_path"
            )
        for name in _FOR_A_MODEL:
            if self.critic == "head" and getattr(self, name) is not None:
                raise InputError(
                    f"{name} is for a critic with its own backbone: set critic: model, or drop it"
                )
        if self.critic == "model" and self.critic_backbone_weight:
            raise InputError("critic_backbone_weight is for critic: head, which shares the policy's backbone")
        if self.entropy_variance_source == "critic" and not self.critic_distributional:
            raise InputError("entropy_variance_source: critic needs critic_distributional: true")

    def _check_hardware(self) -> None:
        deepspeed = self.deepspeed or _launched_with("DEEPSPEED")
        if self.critic == "model" and (deepspeed or self.fsdp or _launched_with("FSDP")):
            raise InputError(
                "critic: model cannot train under FSDP or DeepSpeed, which shard or empty every model as it "
                "loads but then manage only the policy. Use critic: head, or DDP with critic_lora_r."
            )
        if self.critic == "model" and self.fp16:
            raise InputError(
                "critic: model has no loss scale, so in fp16 its gradients would underflow. Use bf16, or "
                "critic: head."
            )
        if self.critic_warmup_steps and (deepspeed or self.fp16):
            raise InputError(
                "the critic's warm-up gives the policy no gradients, and neither DeepSpeed nor fp16 can step "
                "without them. Set critic_warmup_steps: 0, or use bf16 under DDP or FSDP."
            )

    def _check_objective(self) -> None:
        if self.dynamic_sampling or self.problem_selection:
            raise InputError("PPO compares no groups, so dynamic_sampling and problem_selection need GRPO")
        if self.scale_rewards not in ("batch", "none"):
            raise InputError(
                f"PPO compares no groups: scale_rewards is `batch` or `none`, not {self.scale_rewards!r}"
            )
        if self.multi_objective_aggregation != "sum_then_normalize":
            raise InputError(
                "PPO's critic predicts the rewards' weighted sum: drop multi_objective_aggregation"
            )
        if self.loss_type == "vespo" or self.importance_sampling_level != "token":
            raise InputError(
                "loss_type: vespo and importance_sampling_level: sequence weigh a completion as a whole, "
                "which discards PPO's advantage for each token. Drop them, or use GRPO."
            )
        if self.generation_batch_size < 2:
            raise InputError(
                "a rollout needs at least 2 completions, or its rewards could never differ. "
                "Raise per_device_train_batch_size or gradient_accumulation_steps."
            )


def _launched_with(plugin: str) -> bool:
    return os.environ.get(f"ACCELERATE_USE_{plugin}", "").lower() == "true"
