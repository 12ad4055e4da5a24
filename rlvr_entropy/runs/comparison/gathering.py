"""Bring together what is known of each run: its log, its recipe and its evaluations."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rlvr_entropy.recipe.reading import read_fields, read_record
from rlvr_entropy.runs.comparison.eval_files import eval_files, read_eval_file
from rlvr_entropy.runs.folder import RECIPE_FILE
from rlvr_entropy.runs.history import HISTORY_FILE
from rlvr_entropy.runs.logs import RunLog, logs_under, read_all
from rlvr_entropy.runs.tallies import Tally


@dataclass(eq=False)
class Run:
    """A training run, or a model of which only evaluations were given."""

    name: str
    log: RunLog | None = None
    folder: Path | None = None
    tallies: list[Tally] = field(default_factory=list)
    recipe: dict[str, Any] | None = None
    defaults: dict[str, Any] = field(default_factory=dict)  # of the fields that its recipe leaves unset

    def __post_init__(self) -> None:
        if self.folder and (path := self.folder / RECIPE_FILE).is_file():
            self.recipe, self.defaults = read_fields(path), read_record(path).defaults


def gather(paths: Sequence[Path], entropy_column: str | None = None) -> list[Run]:
    evaluations = {Path(path): eval_files(Path(path)) for path in paths}
    with_logs = [path for path, files in evaluations.items() if not files or logs_under(path)]
    runs = []
    for log in read_all(with_logs, entropy_column, allow_unread=True):
        folder = log.source.resolve().parent if log.source and log.source.name == HISTORY_FILE else None
        runs.append(Run(log.name, log, folder, list(log.tallies)))

    set_names = {each.digest: each.set for run in runs for each in run.tallies}
    seen: dict[tuple, list[int]] = {}
    for file in {file.resolve(): file for files in evaluations.values() for file in files}.values():
        for model, tallies in read_eval_file(file).items():
            run, step = _owner(model, runs)
            # The same model and sampling with other results, as from another prompt, get their own row.
            if any(seen.setdefault((model, _sampling(each)), each.right) != each.right for each in tallies):
                runs.append(run := Run(f"{run.name} ({file.stem})"))
            for each in tallies:
                name = set_names.setdefault(each.digest, each.set) if each.digest else each.set
                run.tallies.append(replace(each, set=name, step=step if each.step is None else each.step))

    names = Counter(run.name for run in runs)
    for run in runs:  # runs that share a name are told apart by their files
        if names[run.name] > 1:
            run.name = f"{run.name} ({run.log.source if run.log else run.folder})"
    return runs


def _sampling(tally: Tally) -> tuple:
    return tally.digest or tally.set, tally.step, tally.temperature, tally.top_p, tally.samples


def _owner(model: str, runs: list[Run]) -> tuple[Run, int | None]:
    """The run that made this model, added to `runs` if it is new, and the model's step."""
    path = Path(model)
    checkpoint = re.fullmatch(r"checkpoint-(\d+)", path.name) if path.is_absolute() else None
    folder = (path.parent if checkpoint else path) if path.is_absolute() else None
    name = folder.name if folder else model
    owners = [run for run in runs if folder and run.folder == folder]
    if not owners and not (folder and folder.exists()):  # a bare name, or a run that has been moved since
        owners = [run for run in runs if run.name == name and (run.log or not folder)]
    if len(owners) != 1:
        owners = [Run(name, folder=folder)]
        runs += owners
    last_step = int(owners[0].log.step[-1]) if owners[0].log else None
    return owners[0], int(checkpoint[1]) if checkpoint else last_step
