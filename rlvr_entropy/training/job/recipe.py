"""A training recipe: flat fields, checked and sorted into TRL's configs and our own."""

from dataclasses import MISSING, dataclass, fields
from typing import Any, Literal

import torch
from trl import ModelConfig

import rlvr_entropy
from rlvr_entropy.errors import InputError
from rlvr_entropy.recipe.reading import check_types, read_recipe
from rlvr_entropy.runs.folder import default_output_dir

# A run that differs only in these is the same run: they set its length, logging, saving or hardware.
_MAY_DIFFER = {
    "max_steps",
    "num_train_epochs",
    "report_to",
    "run_name",
    "project",
    "disable_tqdm",
    "fast_paths",
}
_MAY_DIFFER |= {"use_cpu", "push_to_hub", "num_completions_to_print", "resume_from_checkpoint"}
_MAY_DIFFER |= {"per_device_eval_batch_size", "vllm_group_port", "vllm_gpu_memory_utilization"}
_MAY_DIFFER_PREFIXES = ("log_", "logging_", "save_", "eval_", "hub_", "trackio_", "vllm_server_", "ddp_")

# Where a recipe's default is not TRL's. Dropout would make scoring differ from sampling, and a preempted run
# should lose little without its checkpoints filling the disk.
_DEFAULTS = {"lora_dropout": 0.0, "disable_tqdm": True, "save_steps": 50, "save_total_limit": 2}


@dataclass(frozen=True)
class RunFields:
    """The fields that are neither the trainer's nor the model's."""

    algorithm: Literal["grpo", "ppo"] = "grpo"
    dataset_name: str = "arithmetic"
    dataset_config: str | None = None
    dataset_split: str | None = None
    dataset_columns: dict[str, str] | None = None
    dataset_digest: str | None = None  # filled in, so that an edited file makes a different run
    system_prompt: str | None = None
    reward_funcs: list[str] | None = None
    eval_sets: dict[str, str | dict[str, Any]] | None = None
    eval_every: int | None = None  # unset: only after the last step
    eval_samples: int = 8


@dataclass(frozen=True)
class Recipe:
    name: str
    given: dict[str, Any]  # the fields that differ from their defaults

    @classmethod
    def load(cls, name_or_path: str, overrides: list[str]) -> "Recipe":
        known = {
            field.name for kind in (*_kinds("grpo"), *_kinds("ppo")) for field in fields(kind) if field.init
        }
        name, given = read_recipe(name_or_path, overrides, known)
        kinds = _kinds(check_types(given, RunFields).get("algorithm", "grpo"))
        defaults = {field.name: field.default for kind in kinds for field in fields(kind)} | _DEFAULTS
        for key in given.keys() - defaults.keys():
            raise InputError(f"{key} is a field of PPO; set algorithm: ppo or remove it")
        # A target has more forms than its annotation; the controller checks it.
        target = {key: given.pop(key) for key in ["entropy_target"] if key in given}
        given = check_types(given, *kinds) | target
        if not given.get("model_name_or_path"):
            raise InputError("the recipe names no model: set model_name_or_path")
        return cls(name, {key: value for key, value in given.items() if value != defaults.get(key, MISSING)})

    @property
    def run(self) -> RunFields:
        return RunFields(**self._fields_of(RunFields))

    @property
    def may_differ(self) -> set[str]:
        names = {field.name for kind in _kinds(self.run.algorithm) for field in fields(kind)}
        return _MAY_DIFFER | {name for name in names if name.startswith(_MAY_DIFFER_PREFIXES)}

    @property
    def trainer_type(self) -> Any:
        return getattr(rlvr_entropy, f"Entropy{self.run.algorithm.upper()}Trainer")

    def with_fields(self, **changes: Any) -> "Recipe":
        return Recipe(self.name, self.given | changes)

    def model_config(self) -> Any:
        try:
            return ModelConfig(**self._fields_of(ModelConfig))
        except ValueError as error:
            raise InputError(str(error)) from error

    def trainer_config(self) -> Any:
        kind, model = _kinds(self.run.algorithm)[0], self.model_config()
        given = self._fields_of(kind)
        given.setdefault("output_dir", str(default_output_dir(self.name, self.given, self.may_differ)))
        if not _bf16_is_fast(given.get("use_cpu", False)):
            given.setdefault("bf16", False)
        args = kind(**given)
        loading = {"revision": model.model_revision, "attn_implementation": model.attn_implementation}
        loading = {key: value for key, value in loading.items() if value is not None}
        args.model_init_kwargs = {"dtype": model.dtype, **loading, **(args.model_init_kwargs or {})}
        return args

    def _fields_of(self, kind: type) -> dict[str, Any]:
        names = {field.name for field in fields(kind)}
        return {key: value for key, value in (_DEFAULTS | self.given).items() if key in names}


def _bf16_is_fast(use_cpu: bool) -> bool:
    """TRL's default is bf16 everywhere, which hardware without it emulates many times slower, or refuses."""
    if use_cpu or not torch.accelerator.is_available():
        return torch.cpu._is_avx512_bf16_supported()
    return not torch.cuda.is_available() or torch.cuda.is_bf16_supported(including_emulation=False)


def _kinds(algorithm: str) -> tuple[type, ...]:
    return getattr(rlvr_entropy, f"Entropy{algorithm.upper()}Config"), ModelConfig, RunFields
