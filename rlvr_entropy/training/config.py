"""TRL's GRPO arguments, plus those of entropy control."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import torch
from trl import GRPOConfig

from rlvr_entropy.control.plugins import name_of
from rlvr_entropy.errors import InputError
from rlvr_entropy.training.plan import plan_loop

_COUNTS = (
    "per_device_train_batch_size",
    "per_device_eval_batch_size",
    "gradient_accumulation_steps",
    "generation_batch_size",
    "steps_per_generation",
    "num_generations",
    "num_iterations",
    "max_completion_length",
    "dynamic_sampling_limit",
)
_CHOICES = {
    "loss_type": ("dapo", "grpo", "bnpo", "dr_grpo", "cispo", "sapo", "luspo", "vespo"),
    "advantage": ("grpo", "maxrl", "quantile"),
    "importance_sampling_level": ("token", "sequence"),
    "multi_objective_aggregation": ("sum_then_normalize", "normalize_then_sum"),
}
_PLANNED_PROCESSES: ContextVar[int | None] = ContextVar("planned_processes", default=None)


def option(text: str, default: Any = None) -> Any:
    return field(default=default, metadata={"help": text})


@dataclass
class EntropyGRPOConfig(GRPOConfig):
    """`GRPOConfig` for `EntropyGRPOTrainer`. By default, entropy has a floor found from the rewards."""

    _VALID_DICT_FIELDS: ClassVar[list[str]] = [
        *GRPOConfig._VALID_DICT_FIELDS,
        "entropy_controller_kwargs",
        "entropy_actuator_kwargs",
        "train_set_weights",
    ]
    VARIANCE_SOURCES: ClassVar[tuple[str, ...]] = ("reward", "loss")

    entropy_controller: str | None = option("The law: a name, a class or `module:Class`. Unset: `auto`.")
    entropy_controller_kwargs: dict | str | None = option("The law's gains.")  # noqa: RUF009
    entropy_actuator: str | None = option("How the law's output reaches the model. Unset: the law chooses.")
    entropy_actuator_kwargs: dict | str | None = option("The actuator's constants.")  # noqa: RUF009
    entropy_variance_source: str = option("Whose variance the variance laws read.", "reward")
    # TRL's defaults for the next four would stop `auto` from pushing down and pin a multiplicative law at 0.
    # The target is annotated as a float for transformers' argument parser, which takes no wider union.
    entropy_target: float | None = option(
        "Nats, a band [low, high], {min, max}, {share} or {schedule, start, end}. Unset: a found floor."
    )
    entropy_coef: float | None = option("The starting coefficient.")
    entropy_coef_min: float | None = option("The coefficient's lower bound.")
    entropy_coef_max: float | None = option("The coefficient's upper bound.")

    dynamic_sampling: bool = option(
        "Sample on until a rollout is full of groups whose rewards differ.", False
    )
    dynamic_sampling_limit: int = option("The most that it samples for one rollout, in rollouts.", 10)
    problem_selection: bool = option("Sample a problem less often while its rewards are all equal.", False)
    success_reward: str | None = option("The one reward by which those two judge. Unset: the weighted sum.")
    train_set_weights: dict | str | None = option("Shares of the sets in the column `train_set`.")  # noqa: RUF009
    advantage: str = option("`grpo`, `maxrl` or `quantile`.", "grpo")
    advantage_quantile: float = option("The level of the quantile that is the baseline.", 0.4)
    branch_from: str | None = option("Another run's checkpoint, from which this one goes on.")

    fast_paths: bool = option("Skip repeated work where the result stays the same.", True)
    experimental_gpu_paths: bool = option("Also take the fast paths that have never run on a GPU.", False)

    def __post_init__(self) -> None:
        # TRL's default of bf16 raises where there is no GPU, unless the CPU is asked for by name.
        self.use_cpu: bool = self.use_cpu or not torch.accelerator.is_available()
        self._check_what_trl_finds_late()
        try:
            super().__post_init__()
        except ValueError as error:
            raise InputError(str(error)) from error
        if self.enable_jit_checkpoint:
            raise InputError(
                "enable_jit_checkpoint lets each rank save alone, in the middle of a step. Remove it: "
                "`rlvr-entropy train` saves on SIGTERM, and a script can call trainer.request_stop()."
            )
        self._check_rollouts()
        # A class would not survive the loggers' JSON.
        self.entropy_controller = name_of(self.entropy_controller)
        self.entropy_actuator = name_of(self.entropy_actuator)
        plan_loop(self)  # so that a mistake shows before any weights load

    def _check_what_trl_finds_late(self) -> None:
        for name in _COUNTS:
            if (value := getattr(self, name)) is not None and value < 1:
                raise InputError(f"{name} must be at least 1, not {value}")
        if self.max_steps == 0:
            raise InputError("max_steps must be at least 1, or -1 to count epochs")
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"{name} is {getattr(self, name)!r}; choose from: {', '.join(choices)}")

    def _check_rollouts(self) -> None:
        if self.train_set_weights is not None:
            check_set_weights(self.train_set_weights)
        if self.success_reward:  # as reward_funcs spells it, or as the history does
            self.success_reward = self.success_reward.rpartition(":")[2]
        if self.success_reward and not (self.dynamic_sampling or self.problem_selection):
            raise InputError(
                "success_reward is for dynamic_sampling and problem_selection: set one, or drop it"
            )
        if self.chooses_problems and getattr(self.parallelism_config, "tp_enabled", False):
            raise InputError(
                "dynamic_sampling, problem_selection and train_sets give each rank rows of its own, "
                "so they cannot train under tensor parallelism"
            )
        if not 0 < self.advantage_quantile < 1:
            raise InputError(f"advantage_quantile must lie between 0 and 1, not {self.advantage_quantile}")
        as_in_grpo = (
            self.scale_rewards == "group" and self.multi_objective_aggregation == "sum_then_normalize"
        )
        if self.advantage != "grpo" and not as_in_grpo:
            raise InputError(
                f"advantage: {self.advantage} scales each group's summed rewards in its own way. "
                "Drop scale_rewards and multi_objective_aggregation"
            )
        if self.branch_from is not None:
            self.branch_from = str(self.branch_from)
            if Path(self.branch_from).resolve().parent == Path(self.output_dir).resolve():
                raise InputError("a branch needs a folder of its own, and output_dir is that of branch_from")

    @property
    def chooses_problems(self) -> bool:
        """Whether problems come from our own feed, in place of TRL's sampler."""
        return bool(self.dynamic_sampling or self.problem_selection or self.train_set_weights)

    @property
    def steps_per_rollout(self) -> float:
        """Optimizer steps that train on one batch of completions."""
        return self.steps_per_generation * self.num_iterations / self.gradient_accumulation_steps

    @property
    def variance_reading(self) -> str:
        """The meter's name for the variance that the variance laws read."""
        return f"{self.entropy_variance_source}_variance"

    @property
    def world_size(self) -> int:
        return _PLANNED_PROCESSES.get() or super().world_size


def check_set_weights(weights: Any) -> None:
    values = weights.values() if isinstance(weights, dict) else [None]
    if not all(isinstance(value, int | float) and 0 < value < math.inf for value in values):
        raise InputError(f"each training set's weight must be a number above 0, but they are {weights!r}")


@contextmanager
def planning_for(processes: int) -> Iterator[None]:
    """Have TRL size and check its batches for these processes, not for those that are running."""
    token = _PLANNED_PROCESSES.set(processes)
    try:
        yield
    finally:
        _PLANNED_PROCESSES.reset(token)
