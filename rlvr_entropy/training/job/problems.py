"""A recipe's problems: its training sets joined into one, and its evaluation sets."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from rlvr_entropy.data import ProblemSet, load_problems
from rlvr_entropy.data.tasks import TASKS
from rlvr_entropy.errors import InputError
from rlvr_entropy.recipe.reading import check_types
from rlvr_entropy.training.evaluation.periodic import SAMPLING_KEYS
from rlvr_entropy.training.job.recipe import RunFields
from rlvr_entropy.training.job.rewards import reward_function
from rlvr_entropy.training.rollouts.source import SET_COLUMN

Entry = str | dict[str, Any]

_LOADING_KEYS = {"name", "split", "config", "columns", "limit", "relative_tolerance"}


@dataclass(frozen=True)
class _Weighted:
    weight: float


def training_set(run: RunFields, seed: int) -> ProblemSet:
    if not run.train_sets:
        return load_problems(
            run.dataset_name,
            split=run.dataset_split,
            config=run.dataset_config,
            columns={role: name or "" for role, name in (run.dataset_columns or {}).items()},
            seed=seed,
            relative_tolerance=run.dataset_relative_tolerance,
        )
    sets = {
        label: _load(f"train_sets.{label}", entry, {"weight"}, seed, "train")
        for label, entry in run.train_sets.items()
    }
    blank = dict.fromkeys(key for each in sets.values() for key in each.problems[0])
    rewards = {label: each.reward for label, each in sets.items()}
    return ProblemSet(
        "train_sets",
        [blank | problem | {SET_COLUMN: label} for label, each in sets.items() for problem in each.problems],
        [note for each in sets.values() for note in each.notes],
        _by_set(rewards) if len(set(rewards.values())) > 1 else next(iter(rewards.values())),
    )


def set_weights(entries: dict[str, Entry], problems: ProblemSet) -> dict[str, float]:
    """With none given, every problem is as likely as any other."""
    sizes = Counter(problem[SET_COLUMN] for problem in problems.problems)
    if emptied := entries.keys() - sizes.keys():
        raise InputError(f"max_prompt_length leaves no problem of train_sets.{min(emptied)}")
    given = {
        label: check_types({"weight": entry["weight"]}, _Weighted)["weight"]
        for label, entry in entries.items()
        if isinstance(entry, dict) and "weight" in entry
    }
    if given and (without := entries.keys() - given.keys()):
        raise InputError(f"train_sets.{min(without)} has no weight: give one to every set, or to none")
    return given or {label: float(size) for label, size in sizes.items()}


def within_length(problems: ProblemSet, lengths: list[int], limit: int) -> ProblemSet:
    kept = [problem for problem, length in zip(problems.problems, lengths, strict=True) if length <= limit]
    if not kept:
        raise InputError(
            f"max_prompt_length is {limit:,}, but the shortest prompt has {min(lengths):,} tokens"
        )
    if len(kept) == len(problems):
        return problems
    note = f"max_prompt_length {limit:,} left out {len(problems) - len(kept):,} of {len(problems):,} problems"
    return replace(problems, problems=kept, notes=[*problems.notes, note])


def eval_set(label: str, entry: Entry, seed: int) -> ProblemSet:
    return _load(f"eval_sets.{label}", entry, SAMPLING_KEYS, seed, "test")


def _load(label: str, entry: Entry, own_keys: Collection[str], seed: int, task_split: str) -> ProblemSet:
    entry = {"name": entry} if isinstance(entry, str) else entry
    known = {*_LOADING_KEYS, "reward", *own_keys}
    if "name" not in entry or set(entry) - known:
        raise InputError(f"{label} needs a name, and may have: {', '.join(sorted(known - {'name'}))}")
    loading: dict[str, Any] = {"split": task_split} if entry["name"] in TASKS else {}
    problems = load_problems(**loading | {key: entry[key] for key in _LOADING_KEYS & set(entry)}, seed=seed)
    return (
        replace(problems, reward=reward_function(str(entry["reward"]))) if entry.get("reward") else problems
    )


def _by_set(rewards: dict[str, Callable[..., Any]]) -> Callable[..., list[Any]]:
    def set_reward(**given: Any) -> list[Any]:
        """Each completion is graded by the reward of its own set."""
        labels = given[SET_COLUMN]
        found: dict[int, Any] = {}
        logged: dict[str, dict[int, Any]] = defaultdict(dict)

        def log_extra(rows: list[int], column: str, values: list[Any]) -> None:
            logged[column] |= dict(zip(rows, values, strict=True))

        for label in dict.fromkeys(labels):
            rows = [row for row, each in enumerate(labels) if each == label]
            own = {key: [v[row] for row in rows] if isinstance(v, list) else v for key, v in given.items()}
            own |= {"log_extra": partial(log_extra, rows)}
            found |= dict(zip(rows, rewards[label](**own), strict=True))
        for column, values in logged.items():  # TRL's table needs a value for every completion
            given["log_extra"](column, [values.get(row) for row in range(len(labels))])
        return [found[row] for row in range(len(labels))]

    return set_reward
