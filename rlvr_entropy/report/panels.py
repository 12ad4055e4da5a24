"""Which series the report shows, as one curve for each setting with no more points than a chart can show."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rlvr_entropy.runs import measures
from rlvr_entropy.runs.learning import scores_among
from rlvr_entropy.runs.logs import RunLog

MAX_POINTS = 400
MAX_PANELS = 30  # in one section
_MAX_EVALUATIONS = 9

_DETAILS = {
    "kl": ("KL", "from the reference model"),
    "grad_norm": ("Gradient norm", ""),
    "clip_fraction": ("Clip fraction", "share of tokens"),
    "length": ("Completion length", "tokens"),
    "truncated": ("Truncated", "share of completions"),
    "no_signal_share": ("No signal", "share of groups with equal rewards"),
    "missing_groups": ("Missing groups", "that dynamic sampling did not find"),
    "seconds": ("Seconds a step", ""),
    "learning_rate": ("Learning rate", ""),
    "parked": ("Parked", "share in tokens above 3 nats"),
    "logit_scale": ("Logit scale", "should stay near 1"),
    "bonus": ("Bonus", "the slow loop's weight"),
    "sampler_gap": ("Sampler gap", "in log-probability"),
    "entropy_q50": ("Median token entropy", "nats"),
    "entropy_q90": ("Token entropy, 90th percentile", "nats"),
    "entropy_q99": ("Token entropy, 99th percentile", "nats"),
    "logp_variance": ("Variance of log p", "the logit scale's gain"),
    "overestimation": ("Overestimation", "critic's estimate minus the real return"),
    "variance": ("Variance", "what a variance law reads"),
}

Seeds = Sequence[Sequence[RunLog]]  # each setting's logs
Series = Callable[[RunLog], np.ndarray | None]


@dataclass(frozen=True)
class Curve:
    """A line, and around it the range of its seeds, its single steps or its interval."""

    setting: int
    x: np.ndarray
    line: np.ndarray
    low: np.ndarray
    high: np.ndarray
    seeds: int = 1
    marks: list[int] = field(default_factory=list)  # for each point, an index into its panel's


@dataclass(frozen=True)
class Panel:
    title: str
    unit: str
    curves: list[Curve]
    x: str = "step"
    is_evaluation: bool = False
    is_share: bool = False
    has_zero_line: bool = False
    marks: list[float] = field(default_factory=list)  # temperatures
    targets: list[Curve] = field(default_factory=list)  # with their bands
    floors: list[Curve] = field(default_factory=list)  # with their ceilings as `high`
    acting: list[Curve] = field(default_factory=list)  # the share of steps in which a floor's control acted


def entropy_panel(settings: Seeds) -> Panel:
    targets, floors, acting = [], [], []
    for index, logs in enumerate(settings):
        # A target that no law followed is shown only where the page would otherwise have none.
        aimed = [
            run for run in logs if run.target is not None and (run.steered or not _any_steered(settings))
        ]
        targets += _mean_of([_goal(index, run) for run in aimed if not run.floor])
        floors += _mean_of([_goal(index, run) for run in aimed if run.floor])
        flags = [(run.step, run.columns["acting"]) for run in logs if run.floor and "acting" in run.columns]
        acting += _mean_of([_binned(index, step, share, share, share) for step, share in flags])
    curves = _curves(settings, lambda run: run.entropy)
    return Panel("Entropy", "nats", curves, targets=targets, floors=floors, acting=acting)


def reward_panel(settings: Seeds) -> Panel:
    return Panel("Reward", "", _curves(settings, lambda run: run.reward))


def control_panels(settings: Seeds) -> list[Panel]:
    evidence = _curves(settings, _column("floor_evidence"))
    panels = [
        Panel("Coefficient", "positive raises entropy", _curves(settings, lambda run: run.coef)),
        Panel(
            "Floor evidence",
            "positive when more entropy would give more successes",
            evidence,
            has_zero_line=True,
        ),
    ]
    return [panel for panel in panels if panel.curves]


def evaluation_panels(settings: Seeds) -> list[Panel]:
    """Of the logs that hold only means. The others' evaluations are charted with their comparison."""
    names = scores_among(
        dict.fromkeys(
            name for logs in settings for run in logs if not run.tallies for name in run.evaluations
        )
    )
    panels: dict[tuple, Panel] = {}
    for name in names:
        curves = []
        for index, logs in enumerate(settings):
            seeds = []
            for run in (run for run in logs if name in run.evaluations):
                step, line = run.evaluations[name]
                ends = (run.evaluations.get(name + end, (step, line)) for end in ("_low", "_high"))
                seeds.append(_binned(index, step, line, *(np.interp(step, *end) for end in ends)))
            curves += over_seeds(seeds)
        # verl logs one series as both its score and its reward.
        lines = tuple((curve.setting, *curve.line) for curve in curves)
        panels.setdefault(lines, Panel(name.removeprefix("eval/"), "", curves, is_evaluation=True))
    return [each for each in panels.values() if any(len(c.x) > 1 for c in each.curves)][:_MAX_EVALUATIONS]


def detail_panels(settings: Seeds) -> list[Panel]:
    names = dict.fromkeys(name for logs in settings for run in logs for name in run.columns)
    rewards = {name: (name, "one reward's mean") for name in names if name.startswith("reward/")}
    sets = {name: (name, "of one training set") for name in names if name.startswith("set/")}
    inner = {name: (name, "") for name in names if name.startswith(("law/", "critic/"))}
    panels = []
    for name, (title, unit) in (sets | (rewards if len(rewards) > 1 else {}) | _DETAILS | inner).items():
        curves = _curves(settings, _column(name))
        # A series that is one constant in every run says nothing that needs a chart.
        if (
            curves
            and np.ptp([end(c.line[np.isfinite(c.line)]) for c in curves for end in (min, max)]) > 1e-12
        ):
            panels.append(Panel(title, unit, curves))
        if len(panels) == MAX_PANELS:
            break
    return panels


def over_seeds(seeds: list[Curve]) -> list[Curve]:
    """Their mean line inside their range, as one curve. A lone seed stays as it is."""
    if len(seeds) < 2:
        return seeds
    x, lines = _aligned(seeds, "line")
    mean, low, high = measures.mean_of_readings(lines), np.fmin.reduce(lines, 1), np.fmax.reduce(lines, 1)
    return [Curve(seeds[0].setting, x, mean, low, high, len(seeds))]


def _mean_of(seeds: list[Curve]) -> list[Curve]:
    if len(seeds) < 2:
        return seeds
    low, high = (measures.mean_of_readings(_aligned(seeds, part)[1]) for part in ("low", "high"))
    return [replace(over_seeds(seeds)[0], low=low, high=high)]


def _aligned(seeds: list[Curve], part: str) -> tuple[np.ndarray, np.ndarray]:
    """The steps of the seed that got furthest, and each seed's values there: (steps, seeds)."""
    x = max(seeds, key=lambda curve: (curve.x[-1], len(curve.x))).x
    return x, np.stack([np.interp(x, each.x, getattr(each, part), np.nan, np.nan) for each in seeds], axis=1)


def _curves(settings: Seeds, series: Series) -> list[Curve]:
    curves = []
    for index, logs in enumerate(settings):
        seeds = [(run.step, values) for run in logs if (values := series(run)) is not None]
        curves += over_seeds([_smoothed(index, *each) for each in seeds if np.isfinite(each[1]).any()])
    return curves


def _smoothed(index: int, step: np.ndarray, values: np.ndarray) -> Curve:
    line, read = measures.trailing_mean(values), np.isfinite(values)
    if read.mean() < 0.5:  # logged now and then, so there is nothing to smooth
        step, values, line = step[read], values[read], values[read]
    singles = _bins(values)
    curve = _binned(index, step, line, line, line)
    return replace(curve, low=np.fmin.reduce(singles, axis=1), high=np.fmax.reduce(singles, axis=1))


def _goal(index: int, run: RunLog) -> Curve:
    target = np.asarray(run.target)
    if run.floor:
        return _binned(index, run.step, target, target, run.band[1] if run.band else target * np.nan)
    band = (target, target) if run.algorithm == "dsac" else run.band
    return _binned(index, run.step, target, *measures.limits(target, band))


def _any_steered(settings: Seeds) -> bool:
    return any(run.steered for logs in settings for run in logs)


def _column(name: str) -> Series:
    return lambda run: run.columns.get(name)


def _binned(index: int, *series: np.ndarray) -> Curve:
    x, line, low, high = (measures.mean_of_readings(_bins(values)) for values in series)
    return Curve(index, x, line, low, high)


def _bins(values: np.ndarray) -> np.ndarray:
    """(at most MAX_POINTS, neighbouring steps), padded with NaN."""
    width = -(-len(values) // MAX_POINTS)
    padding = np.full(-len(values) % width, np.nan)
    return np.concatenate([values, padding]).reshape(-1, width)
