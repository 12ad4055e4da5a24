"""A sweep's runs: one for each combination of the grid's values and each seed."""

import argparse
import hashlib
import json
import math
import re
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from rlvr_entropy.dsac.config import MAY_DIFFER
from rlvr_entropy.errors import InputError
from rlvr_entropy.recipe import recipe_yaml
from rlvr_entropy.recipe.reading import find_recipe, parse_overrides, read_fields, shipped_recipes
from rlvr_entropy.runs.folder import default_output_dir
from rlvr_entropy.training.job.identity import may_differ

MAX_RUNS = 1000  # SLURM's usual limit for an array
SEEDS = 3
_FINISHED_FILE = ".finished"
_LONGEST_NAME = 100


@dataclass(frozen=True)
class Run:
    folder: Path
    words: list[str]  # of the command that starts or resumes it
    digest: str  # of all its fields, so that more steps leave it unfinished

    @property
    def is_finished(self) -> bool:
        marker = self.folder / _FINISHED_FILE
        return marker.is_file() and marker.read_text() == self.digest

    def mark_finished(self) -> None:
        (self.folder / _FINISHED_FILE).write_text(self.digest)


@dataclass(frozen=True)
class Grid:
    folder: Path
    runs: list[Run]  # seed by seed, so that a sweep cut short still has every setting
    evaluates: bool

    @classmethod
    def plan(cls, args: argparse.Namespace) -> "Grid":
        path = find_recipe(args.recipe, "dsac" if args.recipe in shipped_recipes("dsac") else "")
        overrides, axes = parse_overrides(args.fields), _axes(args.grid)
        for field in axes.keys() & {*overrides, "output_dir"}:
            raise InputError(f"{field} is set for the whole sweep, so it cannot also be in --grid")
        if "seed" in overrides or ("seed" in axes and args.seeds):
            raise InputError("give either --seeds N, for the seeds 0 to N − 1, or --grid seed=A,B")
        seeds = axes.pop("seed", None) or range(args.seeds or SEEDS)
        if (count := math.prod(map(len, (seeds, *axes.values())))) > MAX_RUNS:
            raise InputError(f"this grid has {count:,} runs, and a sweep takes at most {MAX_RUNS:,}")

        shared = {key: value for key, value in (read_fields(path) | overrides).items() if key not in axes}
        if shared.get("resume_from_checkpoint"):
            raise InputError("each run of a sweep resumes from its own folder; drop resume_from_checkpoint")
        command = "dsac" if "env_id" in shared | axes else "train"
        ignored = MAY_DIFFER if command == "dsac" else [*filter(may_differ, shared)]
        default = default_output_dir(f"{path.stem}-sweep", shared | {"grid": sorted(axes)}, ignored)
        folder = Path(args.output_dir or shared.pop("output_dir", None) or default).expanduser()

        runs = []
        for seed, *values in product(seeds, *axes.values()):
            setting = dict(zip(axes, values, strict=True))
            place = folder / "-".join(filter(None, [_name(setting), f"seed{_name_part(seed)}"]))
            own = setting | {"seed": seed, "output_dir": str(place)}
            words = [
                command,
                str(path),
                *args.fields,
                *(f"--{key}={recipe_yaml.dump_word(own[key])}" for key in own),
            ]
            runs.append(Run(place, words, _digest(sorted((shared | own | {"output_dir": None}).items()))))
        return cls(folder, runs, evaluates=command == "dsac" or bool((shared | axes).get("eval_sets")))

    @property
    def unfinished(self) -> list[int]:
        return [index for index, run in enumerate(self.runs) if not run.is_finished]


def _axes(words: list[str]) -> dict[str, list[Any]]:
    axes = {}
    for word in words:
        if not (match := re.fullmatch(r"(\w[\w-]*)=(.*\S.*)", word, re.DOTALL)):
            raise InputError(f"write --grid as FIELD=A,B, such as entropy_target=0.3,0.5, not {word!r}")
        field = match[1].replace("-", "_")
        if field in axes:
            raise InputError(f"{field} is in --grid twice; give its values together, as {field}=A,B")
        axes[field] = values = recipe_yaml.load(f"[{match[2]}]", f"--grid {field}")
        if not values or len(set(map(_digest, values))) < len(values):
            raise InputError(f"--grid {field} needs one or more values, each given once")
    return axes


def _name(setting: dict[str, Any]) -> str:
    name = "-".join(f"{field}={_name_part(value)}" for field, value in sorted(setting.items()))
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}-{_digest(name)}"


def _name_part(value: Any) -> str:
    """Two values never share one, even where a file system ignores case."""
    word = recipe_yaml.dump_word(value)
    plain = "_".join(re.findall(r"[a-z0-9_.-]+", word.lower()))
    return plain if plain == word else f"{plain}-{_digest(value)}"


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:8]
