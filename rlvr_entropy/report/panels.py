"""Which series the report shows, each cut down to as many points as a chart can show."""

import re
from dataclasses import dataclass, field

import numpy as np

from rlvr_entropy.runs import measures
from rlvr_entropy.runs.logs import RunLog

MAX_POINTS = 400
MAX_PANELS = 18  # in one section

_DETAILS = {
    "parked": ("Parked", "share in tokens above 3 nats"),
    "logit_scale": ("Logit scale", "should stay near 1"),
    "bonus": ("Bonus", "the slow loop's weight"),
    "length": ("Completion length", "tokens"),
    "no_signal_share": ("No signal", "share of groups with equal rewards"),
    "sampler_gap": ("Sampler gap", "in log-probability"),
    "entropy_q50": ("Median token entropy", "nats"),
    "entropy_q90": ("Token entropy, 90th percentile", "nats"),
    "entropy_q99": ("Token entropy, 99th percentile", "nats"),
    "logp_variance": ("Variance of log p", "the logit scale's gain"),
    "learning_rate": ("Learning rate", ""),
    "overestimation": ("Overestimation", "critic's estimate minus the real return"),
    "variance": ("Variance", "what a variance law reads"),
}
_NOT_A_SCORE = re.compile(r"(_low|_high|runtime|per_second|num_tokens|steps)$")


@dataclass(frozen=True)
class Curve:
    """A line, and around it the single steps' range or, for an evaluation, its interval."""

    run: int
    step: np.ndarray
    line: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class Panel:
    title: str
    unit: str
    curves: list[Curve]
    targets: list[Curve] = field(default_factory=list)
    is_evaluation: bool = False


def entropy_panel(runs: list[RunLog]) -> Panel:
    targets: list[Curve] = []
    for index, run in enumerate(runs):
        if run.target is not None:
            band = (run.target, run.target) if run.algorithm == "dsac" else run.band
            series = (run.step, run.target, *measures.limits(run.target, band))
            targets.append(Curve(index, *(measures.mean_of_readings(_bins(values)) for values in series)))
    return Panel("Entropy", "nats", _curves(runs, [run.entropy for run in runs]), targets)


def main_panels(runs: list[RunLog]) -> list[Panel]:
    panels = [
        Panel("Reward", "", _curves(runs, [run.reward for run in runs])),
        Panel("Coefficient", "positive raises entropy", _curves(runs, [run.coef for run in runs])),
    ]
    return [panel for panel in panels if panel.curves]


def evaluation_panels(runs: list[RunLog]) -> list[Panel]:
    names = dict.fromkeys(name for run in runs for name in run.evaluations if not _NOT_A_SCORE.search(name))
    panels = []
    for name in list(names)[:MAX_PANELS]:
        curves = []
        for index, run in enumerate(runs):
            if name in run.evaluations:
                step, line = run.evaluations[name]
                ends = (run.evaluations.get(name + end, (step, line)) for end in ("_low", "_high"))
                series = (step, line, *(np.interp(step, *end) for end in ends))
                curves.append(Curve(index, *(measures.mean_of_readings(_bins(values)) for values in series)))
        panels.append(Panel(name.removeprefix("eval/"), "", curves, is_evaluation=True))
    return panels


def detail_panels(runs: list[RunLog]) -> list[Panel]:
    inner = {name: (name, "") for run in runs for name in run.columns if name.startswith(("law/", "critic/"))}
    panels = []
    for name, (title, unit) in (_DETAILS | inner).items():
        curves = _curves(runs, [run.columns.get(name) for run in runs])
        # A series that is one constant in every run says nothing that needs a chart.
        if curves and min(np.nanmin(c.low) for c in curves) < max(np.nanmax(c.high) for c in curves):
            panels.append(Panel(title, unit, curves))
        if len(panels) == MAX_PANELS:
            break
    return panels


def _curves(runs: list[RunLog], series: list[np.ndarray | None]) -> list[Curve]:
    curves = []
    for index, (run, values) in enumerate(zip(runs, series, strict=True)):
        if values is None or not (read := np.isfinite(values)).any():
            continue
        step, line = run.step, measures.trailing_mean(values)
        if read.mean() < 0.5:  # logged now and then, so there is nothing to smooth
            step, values, line = step[read], values[read], values[read]
        steps, lines, singles = _bins(step), _bins(line), _bins(values)
        middle = (measures.mean_of_readings(steps), measures.mean_of_readings(lines))
        curves.append(Curve(index, *middle, np.fmin.reduce(singles, axis=1), np.fmax.reduce(singles, axis=1)))
    return curves


def _bins(values: np.ndarray) -> np.ndarray:
    """(at most MAX_POINTS, neighbouring steps), padded with NaN."""
    width = -(-len(values) // MAX_POINTS)
    padding = np.full(-len(values) % width, np.nan)
    return np.concatenate([values, padding]).reshape(-1, width)
