"""A comparison's table and charts: accuracy by step, pass@k by k, and pass@1 against pass@k."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from rlvr_entropy.report.panels import Curve, Panel, over_seeds
from rlvr_entropy.runs.comparison import Setting, Table
from rlvr_entropy.runs.comparison.intervals import Difference
from rlvr_entropy.runs.comparison.results import subject
from rlvr_entropy.runs.comparison.tables import Row, is_share
from rlvr_entropy.runs.tallies import Tally, confidence_interval


@dataclass(frozen=True)
class Scale:
    """Places differences along the table's interval bars, in percent of their width."""

    low: float
    high: float

    @classmethod
    def of(cls, differences: list[Difference]) -> "Scale":
        ends = [0.0, *(end or 0.0 for each in differences for end in (each.low, each.difference, each.high))]
        room = 0.06 * (max(ends) - min(ends)) or 1
        return cls(min(ends) - room, max(ends) + room)

    def __call__(self, value: float) -> str:
        return f"{100 * (value - self.low) / (self.high - self.low):.1f}%"


def headings(table: Table) -> dict[str, str]:
    """The measures that the table shows, and what to call them. JSON has the rest."""
    names = dict.fromkeys(name for row in table.rows for name in row.means)
    k = _largest_k(table)
    wanted = [name for name in ("greedy", "best pass@1", f"best pass@{k}", f"best maj@{k}") if name in names]
    chose = len(_temperatures(table)) > 1
    return {name: name if chose else name.removeprefix("best ") for name in wanted or names}


def spread(row: Row, measure: str) -> str:
    """The range of a figure's seeds, or one seed's interval over problems."""
    scores = row.scores(measure)
    if scores.size == 1:
        return ""
    seeds = scores.mean(axis=1)
    ends = (seeds.min(), seeds.max()) if len(seeds) > 1 else confidence_interval(scores[0])
    return " to ".join(f"{100 * end:.1f}" if is_share(measure) else f"{end:.4g}" for end in ends)


def panels(table: Table, settings: list[Setting]) -> list[Panel]:
    rows = {settings.index(row.setting): row for row in table.rows}
    k, temperatures = _largest_k(table), _temperatures(table)
    by_k = [curve for index, row in rows.items() if (curve := _by_k(index, row))]
    where = (
        f"at temperature {temperatures[0]:g}" if len(temperatures) == 1 else "each at its best temperature"
    )
    found = [
        _by_step(table, rows, "greedy", "Greedy accuracy"),
        Panel("pass@k", f"by k, {where}" if temperatures else "by k", by_k, x="k", is_share=True),
    ]
    if len(temperatures) > 1 and k > 1:
        curves = [curve for index, row in rows.items() if (curve := _trade_off(index, row, k, temperatures))]
        found.append(
            Panel(
                f"pass@{k}",
                "by pass@1, over temperatures",
                curves,
                x="pass@1",
                is_share=True,
                marks=temperatures,
            )
        )
    else:
        found.insert(1, _by_step(table, rows, f"pass@{k}", f"pass@{k}"))
    return [panel for panel in found if any(len(curve.x) > 1 for curve in panel.curves)]


def _by_step(table: Table, rows: dict[int, Row], measure: str, title: str) -> Panel:
    curves = []
    for index, row in rows.items():
        seeds = []
        for run in row.setting.runs.values():
            # The first that is recorded for a step is at the set's main temperature.
            own = [
                each for each in run.tallies[::-1] if subject(each) == table.subject and each.step is not None
            ]
            by_step = {each.step: metrics for each in own if measure in (metrics := each.metrics())}
            points = [
                [step, *(by_step[step][measure + end] for end in ("", "_low", "_high"))]
                for step in sorted(by_step, key=lambda step: step or 0)
            ]
            seeds += [Curve(index, *np.array(points).T)] if points else []
        curves += over_seeds(seeds)
    return Panel(title, "by step", curves, is_evaluation=True, is_share=True)


def _by_k(index: int, row: Row) -> Curve | None:
    if not (ks := _ks(row)):
        return None
    seeds = np.array([row.scores(f"best pass@{k}").mean(axis=1) for k in ks])
    return Curve(index, np.array(ks), seeds.mean(axis=1), seeds.min(axis=1), seeds.max(axis=1))


def _trade_off(index: int, row: Row, k: int, temperatures: list[float]) -> Curve | None:
    points = defaultdict(list)
    for each in _sampled(row):
        if each.temperature in temperatures and f"pass@{k}" in (metrics := each.metrics()):
            points[temperatures.index(each.temperature)].append((metrics["pass@1"], metrics[f"pass@{k}"]))
    if not points:
        return None
    x, y = np.array([np.mean(points[mark], axis=0) for mark in sorted(points)]).T
    return Curve(index, x, y, y, y, marks=sorted(points))


def _sampled(row: Row) -> list[Tally]:
    return [each for result in row.results.values() for each in result.sampled]


def _temperatures(table: Table) -> list[float]:
    return sorted({each.temperature for row in table.rows for each in _sampled(row) if each.temperature})


def _largest_k(table: Table) -> int:
    """That every setting with samples has."""
    shared = [set(ks) for row in table.rows if (ks := _ks(row))]
    return max(set.intersection(*shared), default=1) if shared else 1


def _ks(row: Row) -> list[int]:
    return sorted(int(name.partition("@")[2]) for name in row.means if name.startswith("best pass@"))
