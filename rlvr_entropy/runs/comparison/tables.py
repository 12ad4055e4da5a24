"""For each set of problems, every setting's means, and what can be said of it against the baseline."""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rlvr_entropy.errors import InputError
from rlvr_entropy.runs.comparison.intervals import Difference, difference
from rlvr_entropy.runs.comparison.results import TRAINING_REWARD, Result, Subject, final_results
from rlvr_entropy.runs.comparison.settings import Setting

_SHARE = re.compile(r"greedy|.*@")
_STEPS_MAY_DIFFER_BY = 1.05
_CEILING = 0.99


@dataclass(frozen=True, eq=False)
class Row:
    setting: Setting
    results: dict[Any, Result]  # by seed, in one order for every setting

    @cached_property
    def means(self) -> dict[str, float]:
        """Of each measure that all its seeds have."""
        first, *rest = (result.scores for result in self.results.values())
        return {name: float(self.scores(name).mean()) for name in first if all(name in each for each in rest)}

    def scores(self, measure: str) -> np.ndarray:
        return np.array([result.scores[measure] for result in self.results.values()])


@dataclass(frozen=True)
class Comparison:
    subject: Subject
    row: Row
    baseline: Row
    measures: dict[str, Difference]
    measure: str  # the one that decides, so that many measures do not give many chances of a false claim

    @property
    def conclusion(self) -> str:
        found = self.measures[self.measure]
        if min(len(self.row.results), len(self.baseline.results)) == 1:
            return "one seed"
        # Lower entropy lifts the training reward by itself, so a higher one need not mean a better model.
        up, down = ("higher", "lower") if self.subject.name == TRAINING_REWARD else ("better", "worse")
        return up if (found.low or 0) > 0 else down if (found.high or 0) < 0 else "cannot tell"

    @property
    def text(self) -> str:
        found, name, other = self.measures[self.measure], self.row.setting.name, self.baseline.setting.name
        what = "greedy accuracy" if self.measure == "greedy" else self.measure
        size = signed(self.measure, found.difference)[1:] + " points" * is_share(self.measure)
        way = "higher" if found.difference > 0 else "lower"
        gap = f"its {what} is " + (f"{size} {way}" if found.difference else "the same")
        if found.low is not None and found.high is not None:
            low, high = (signed(self.measure, end) for end in (found.low, found.high))
            gap += f" (95% interval{' over problems' * (self.conclusion == 'one seed')} {low} to {high})"
        if self.conclusion == "one seed":
            return f"One seed cannot tell {name} from {other}: {gap}. Seeds differ too: run three or more."
        if self.conclusion == "cannot tell":
            return f"Cannot tell {name} from {other}: {gap}. More {found.limited_by} would narrow that most."
        verb = "ends" if self.subject.name == TRAINING_REWARD else "is"
        return f"{name} {verb} {self.conclusion} than {other}: {gap}."

    def as_json(self) -> dict[str, Any]:
        return {
            "set": self.subject.name,
            "problems": self.subject.problems,
            "setting": self.row.setting.name,
            "baseline": self.baseline.setting.name,
            "seeds": len(self.row.results),
            "baseline_seeds": len(self.baseline.results),
            "differs": {
                key: {"setting": own, "baseline": other}
                for key, (own, other) in self.row.setting.differences(self.baseline.setting).items()
            },
            "measure": self.measure,
            **asdict(self.measures[self.measure]),
            "conclusion": self.conclusion,
            "text": self.text,
            "measures": {name: asdict(found) for name, found in self.measures.items()},
        }


@dataclass(frozen=True)
class Table:
    subject: Subject
    rows: list[Row]  # the baseline first
    comparisons: list[Comparison]

    @property
    def title(self) -> str:
        return self.subject.name + (f", {self.subject.problems:,} problems" if self.subject.problems else "")

    @property
    def notes(self) -> list[str]:
        return [*_notes(self.subject, self.rows)]

    def as_json(self) -> dict[str, Any]:
        means = {row.setting.name: row.means for row in self.rows}
        return {
            "set": self.subject.name,
            "problems": self.subject.problems,
            "means": means,
            "notes": self.notes,
        }


def compare(settings: list[Setting], baseline: str | None = None) -> list[Table]:
    """`baseline` names a setting or one of its runs. By default, the first with no control."""
    named = [each for each in settings if baseline in (each.name, *(run.name for run in each.runs.values()))]
    if baseline is not None and not named:
        raise InputError(
            f"the baseline {baseline!r} is not one of: {'; '.join(each.name for each in settings)}"
        )
    tables = []
    for subject, results in final_results([run for each in settings for run in each.runs.values()]).items():
        rows = []
        for setting in settings:
            seeds = sorted((seed for seed, run in setting.runs.items() if run in results), key=str)
            row = Row(setting, {seed: results[setting.runs[seed]] for seed in seeds})
            rows += [row] if seeds and row.means else []
        if not rows or (len(rows) == 1 and not any(map(is_share, rows[0].means))):
            continue  # one figure from a log, with nothing to set it against
        base = max(rows, key=lambda row: (row.setting in named, row.setting.is_uncontrolled))
        others = [row for row in rows if row is not base]
        comparisons = [found for row in others if (found := _against(subject, row, base))]
        tables.append(Table(subject, [base, *others], comparisons))
    return sorted(tables, key=lambda table: (not table.comparisons, table.subject.name == TRAINING_REWARD))


def is_share(measure: str) -> bool:
    return bool(_SHARE.match(measure))


def signed(measure: str, value: float) -> str:
    """A difference: in points for an accuracy."""
    return (f"{100 * value:+.1f}" if is_share(measure) else f"{float(f'{value:.3g}'):+g}").replace("-", "−")


def _against(subject: Subject, row: Row, base: Row) -> Comparison | None:
    same_seeds, theirs = row.results.keys() == base.results.keys(), base.means
    shared = [name for name in row.means if name in theirs]
    measures = {name: difference(row.scores(name), base.scores(name), same_seeds) for name in shared}
    # No temperature can flatter the greedy figure. Without it, each side gets its best one.
    lead = next((name for name in ("greedy", "best pass@1", *shared) if name in shared), None)
    return Comparison(subject, row, base, measures, lead) if lead else None


def _notes(subject: Subject, rows: list[Row]) -> Iterator[str]:
    results = [result for row in rows for result in row.results.values()]
    if missing := [
        run.name for row in rows for seed, run in row.setting.runs.items() if seed not in row.results
    ]:
        yield f"Left out, with no such result after training: {', '.join(missing)}."
    if len(rows) > 1 and all(row.means.get("greedy", 0) >= _CEILING for row in rows):
        yield "Greedy accuracy is at its ceiling in every setting: read pass@1, or use harder problems."
    if subject.name == TRAINING_REWARD:
        yield (
            "These runs have no evaluation. This is the reward over their last tenth (10 steps at least). "
            "It compares only on one task, and lower entropy lifts it by itself. "
            "Set eval_sets to compare accuracy."
        )
    elif not subject.problems and len(results) > 1:
        yield "Only means were logged, so the intervals cover seeds and not the choice of problems."
    steps = [result.step for result in results if result.step is not None]
    if steps and max(steps) > _STEPS_MAY_DIFFER_BY * min(steps):
        yield f"The runs were measured at different steps, from {min(steps):,} to {max(steps):,}."
    if len(limits := {result.max_new_tokens for result in results if result.max_new_tokens}) > 1:
        yield f"The runs had different token limits, from {min(limits):,} to {max(limits):,}."
