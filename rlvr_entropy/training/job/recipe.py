"""A training recipe: flat fields, checked and sorted into TRL's configs and our own."""

import glob
from contextlib import suppress
from dataclasses import MISSING, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic_core import to_jsonable_python
from trl import ModelConfig

import rlvr_entropy
from rlvr_entropy.errors import InputError
from rlvr_entropy.recipe.reading import check_types, find_recipe, read_fields, read_recipe, read_record
from rlvr_entropy.runs.folder import RECIPE_FILE, default_output_dir
from rlvr_entropy.training.job.identity import may_differ
from rlvr_entropy.training.job.mistakes import Mistakes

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
    dataset_columns: dict[str, str | None] | None = None
    dataset_relative_tolerance: float | None = None
    dataset_digest: str | None = None  # filled in, so that an edited file makes a different run
    train_sets: dict[str, str | dict[str, Any]] | None = None  # several, in place of dataset_name
    max_prompt_length: int | None = None  # tokens; longer training problems are left out
    system_prompt: str | None = None
    reward_funcs: list[str] | None = None
    overlong_buffer: int | None = None  # tokens, for overlong_penalty. Unset: a fifth of a completion's limit
    eval_sets: dict[str, str | dict[str, Any]] | None = None
    eval_every: int | None = None  # unset: only after the last step
    eval_samples: int = 8


@dataclass(frozen=True)
class Recipe:
    name: str
    typed: dict[str, Any]  # in its file and on the command line
    kept: dict[str, Any] = field(default_factory=dict)  # defaults that its run began with, since changed

    @classmethod
    def load(cls, name_or_path: str, overrides: list[str], mistakes: Mistakes | None = None) -> "Recipe":
        """Given `mistakes`, it notes faulty fields there and leaves them out."""
        found = mistakes or Mistakes()
        known = {
            each.name for kind in (*_kinds("grpo"), *_kinds("ppo")) for each in fields(kind) if each.init
        }
        name, written = read_recipe(name_or_path, overrides, known, mistakes=found.found)
        algorithm = written.get("algorithm", RunFields.algorithm)
        kinds = _kinds(check_types({"algorithm": algorithm}, RunFields)["algorithm"])
        given: dict[str, Any] = {}
        declared = {each.name for kind in kinds for each in fields(kind)}
        for key, value in written.items():
            with found.noting(key):
                if key not in declared:
                    raise InputError(f"{key} is a field of PPO; set algorithm: ppo or remove it")
                # A target has more forms than its annotation; the controller checks it.
                given |= {key: value} if key == "entropy_target" else check_types({key: value}, *kinds)
        if not written.get("model_name_or_path"):
            found.found.append("the recipe names no model: set model_name_or_path")
        if mistakes is None:
            found.raise_any()
        return cls(name, given)._with_defaults_of(find_recipe(name_or_path))

    @property
    def given(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        defaults = self._defaults
        return {key: value for key, value in self.typed.items() if value != defaults.get(key, MISSING)}

    @property
    def values(self) -> dict[str, Any]:
        return self._defaults | self.typed

    @property
    def defining_defaults(self) -> dict[str, Any]:
        ignored = {*self.may_differ, "output_dir"}
        return to_jsonable_python({key: value for key, value in self._defaults.items() if key not in ignored})

    @property
    def output_dir(self) -> Path:
        return Path(
            self.typed.get("output_dir") or default_output_dir(self.name, self.given, self.may_differ)
        )

    @property
    def run(self) -> RunFields:
        return RunFields(**self._fields_of(RunFields))

    @property
    def may_differ(self) -> set[str]:
        return {
            each.name for kind in _kinds(self._algorithm) for each in fields(kind) if may_differ(each.name)
        }

    @property
    def trainer_type(self) -> Any:
        return getattr(rlvr_entropy, f"Entropy{self.run.algorithm.upper()}Trainer")

    def with_fields(self, **changes: Any) -> "Recipe":
        return replace(self, typed=self.typed | changes)

    def as_begun(self) -> "Recipe":
        """With the defaults that its run began with, so that an upgrade does not change a resumed run."""
        if self.typed.get("output_dir"):
            return self._with_defaults_of(self.output_dir / RECIPE_FILE)
        # A folder's name comes from the fields that differed from the defaults of its day.
        for path in sorted(self.output_dir.parent.glob(f"{glob.escape(self.name)}-*/{RECIPE_FILE}")):
            with suppress(InputError, OSError):  # it may be any run's
                if (begun := self._with_defaults_of(path)).output_dir == path.parent:
                    return begun
        return self

    def model_config(self) -> Any:
        try:
            return ModelConfig(**self._fields_of(ModelConfig))
        except ValueError as error:
            raise InputError(str(error)) from error

    def trainer_config(self) -> Any:
        kind, model = _kinds(self.run.algorithm)[0], self.model_config()
        given = self._fields_of(kind)
        given.setdefault("output_dir", str(self.output_dir))
        if not _bf16_is_fast(given.get("use_cpu", False)):
            given.setdefault("bf16", False)
        args = kind(**given)
        loading = {"revision": model.model_revision, "attn_implementation": model.attn_implementation}
        loading = {key: value for key, value in loading.items() if value is not None}
        args.model_init_kwargs = {"dtype": model.dtype, **loading, **(args.model_init_kwargs or {})}
        return args

    @property
    def _defaults(self) -> dict[str, Any]:
        declared = (each for kind in _kinds(self._algorithm) for each in fields(kind) if each.init)
        return (
            {each.name: each.default for each in declared if each.default is not MISSING}
            | _DEFAULTS
            | self.kept
        )

    @property
    def _algorithm(self) -> str:
        return self.typed.get("algorithm", RunFields.algorithm)

    def _with_defaults_of(self, recipe_file: Path) -> "Recipe":
        then, now = read_record(recipe_file).defaults, replace(self, kept={}).defining_defaults
        if not then or read_fields(recipe_file).get("algorithm", RunFields.algorithm) != self._algorithm:
            return self
        changed = {key: value for key, value in then.items() if now.get(key, value) != value}
        return replace(self, kept=check_types(changed, *_kinds(self._algorithm)))

    def _fields_of(self, kind: type) -> dict[str, Any]:
        names = {each.name for each in fields(kind)}
        return {key: value for key, value in (_DEFAULTS | self.kept | self.given).items() if key in names}


def _bf16_is_fast(use_cpu: bool) -> bool:
    """TRL's default is bf16 everywhere, which hardware without it emulates many times slower, or refuses."""
    if use_cpu or not torch.accelerator.is_available():
        return torch.cpu._is_avx512_bf16_supported()
    return not torch.cuda.is_available() or torch.cuda.is_bf16_supported(including_emulation=False)


def _kinds(algorithm: str) -> tuple[type, ...]:
    return getattr(rlvr_entropy, f"Entropy{algorithm.upper()}Config"), ModelConfig, RunFields
