"""Group runs into settings: those that differ only in their seed."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from rlvr_entropy.runs.comparison.gathering import Run

# Fields that do not change what is learned. The digest follows the seed where options are shuffled.
_INCIDENTAL = re.compile(
    r"seed|data_seed|dataset_digest|output_dir|recipe_version|run_name|project|report_to|disable_tqdm"
    r"|push_to_hub|num_completions_to_print|per_device_eval_batch_size|vllm_group_port"
    r"|(log|logging|save|eval|hub|trackio|vllm_server|ddp)_.*"
)
_SEEDED_NAME = re.compile(r"(?P<stem>.+?)(?<!\de)[-_, ]+(?P<word>seed[-_= ]?|s)?(?P<seed>\d{1,10})")
_GENERATED_NAME = re.compile(r".*-[0-9a-f]{8}")


@dataclass(frozen=True, eq=False)
class Setting:
    name: str
    runs: dict[Any, Run]  # by seed; None where it is unset or unknown
    fields: dict[str, Any] | None  # of its recipe, if its runs have one

    def differences(self, other: "Setting") -> dict[str, tuple[Any, Any]]:
        """Each field that differs, with its value here and there. None is unset."""
        if self.fields is None or other.fields is None:
            return {}
        own, theirs = (
            next(iter(each.runs.values())).defaults | (each.fields or {}) for each in (self, other)
        )
        pairs = {key: (own.get(key), theirs.get(key)) for key in self.fields | other.fields}
        return {key: pair for key, pair in sorted(pairs.items()) if pair[0] != pair[1]}

    @property
    def is_uncontrolled(self) -> bool:
        named = {(self.fields or {}).get("entropy_controller")}
        named |= {run.log.controller for run in self.runs.values() if run.log}
        return "none" in named or bool(re.search(r"(?<![a-z])(none|baseline)(?![a-z])", self.name))


def group(runs: list[Run]) -> list[Setting]:
    """By recipe. Runs without one go by name: auto_1 and auto_2, or auto-seed7 and auto-seed42."""
    seeded = _seeds_in_names([run.name for run in runs])
    groups: dict[tuple[str, int], dict[Any, Run]] = defaultdict(dict)
    seen: Counter[tuple[str, Any]] = Counter()
    for run in runs:
        key, seed = seeded[run.name]
        if run.recipe is not None:
            is_floor = bool(run.log and run.log.floor)  # an unset target has not always meant a floor
            key = json.dumps([_fields(run), is_floor], sort_keys=True, default=str)
            seed = str(run.recipe["seed"]) if "seed" in run.recipe else None
        seen[key, seed] += 1  # a seed that is run again is no new evidence, so it starts a setting of its own
        groups[key, seen[key, seed]][seed] = run

    recipes = [_fields(next(iter(members.values()))) for members in groups.values()]
    known = [fields for fields in recipes if fields is not None]
    stems = [{seeded[run.name][0] for run in members.values()} for members in groups.values()]
    settings, used = [], Counter[str]()
    for members, fields, own in zip(groups.values(), recipes, stems, strict=True):
        name = next(iter(members.values())).name if len(members) == 1 else min(own)
        is_unclear = len(members) > 1 and (len(own) > 1 or stems.count(own) > 1)
        if fields is not None and (is_unclear or _GENERATED_NAME.fullmatch(name)) and len(runs) > 1:
            varying = {key: value for key, value in fields.items() if any(o.get(key) != value for o in known)}
            name = ", ".join(f"{key}={show(value)}" for key, value in varying.items()) or "defaults"
        used[name] += 1
        settings.append(Setting(name if used[name] == 1 else f"{name} ({used[name]})", members, fields))
    return settings


def show(value: Any) -> str:
    """A field's value, short and much as a recipe spells it."""
    text = "unset" if value is None else json.dumps(value, default=str, ensure_ascii=False).replace('"', "")
    return text if len(text) <= 60 else f"{text[:28]}…{text[-28:]}"


def _fields(run: Run) -> dict[str, Any] | None:
    if run.recipe is None:
        return None
    return {key: value for key, value in run.recipe.items() if not _INCIDENTAL.fullmatch(key)}


def _seeds_in_names(names: list[str]) -> dict[str, tuple[str, str | None]]:
    """Each name's stem and seed. Bare numbers are seeds only if consecutive, unlike batch_32 and batch_64."""
    parts = {name: found for name in names if (found := _SEEDED_NAME.fullmatch(name))}
    numbers = defaultdict(set)
    for found in parts.values():
        numbers[found["stem"]].add(int(found["seed"]))
    consecutive = {stem for stem, each in numbers.items() if max(each) - min(each) < len(each)}
    return {name: (name, None) for name in names} | {
        name: (found["stem"], str(int(found["seed"])))
        for name, found in parts.items()
        if found["word"] or found["stem"] in consecutive
    }
