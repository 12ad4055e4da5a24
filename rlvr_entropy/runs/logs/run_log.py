"""One run as arrays, and how a log's rows become one."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from rlvr_entropy.errors import InputError
from rlvr_entropy.runs.logs import columns
from rlvr_entropy.runs.logs.columns import Row
from rlvr_entropy.runs.measures import mean_of_readings
from rlvr_entropy.runs.tallies import Tally

MAX_TOKEN_ENTROPY = 14.0  # nats: a uniform choice among more than a million tokens
_ROUNDING = 1e-4  # a collapsed policy's entropy can come out just below 0
MAX_CELLS = 50_000_000
# These never read the entropy, so no gain or bound of theirs is at fault.
_OPEN_LOOP = ("none", "constant", "linear_schedule", "exponential_schedule")


@dataclass(frozen=True, eq=False)
class RunLog:
    """Every array has one value for each entry of `step`, and NaN where the log has none."""

    name: str
    step: np.ndarray
    entropy: np.ndarray
    entropy_column: str = "entropy"
    target: np.ndarray | None = None
    coef: np.ndarray | None = None
    reward: np.ndarray | None = None
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    # (steps, values) on steps of their own, since an evaluation can precede the first training step.
    evaluations: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    algorithm: str | None = None
    controller: str | None = None
    actuator: str | None = None
    floor: bool = False  # the target is a floor, and the band's top a ceiling
    tallies: tuple[Tally, ...] = ()
    source: Path | None = None
    samples: Path | None = None
    notes: tuple[str, ...] = ()

    @property
    def band(self) -> tuple[np.ndarray, np.ndarray] | None:
        low, high = self.columns.get("entropy_target_low"), self.columns.get("entropy_target_high")
        return None if low is None or high is None else (low, high)

    @property
    def steered(self) -> bool:
        """Whether a feedback law ran. A log that names none shows it by a coefficient that moves."""
        if self.controller is not None:
            return self.controller not in _OPEN_LOOP
        return self.coef is not None and bool(np.fmin.reduce(self.coef) < np.fmax.reduce(self.coef))

    @property
    def controlled(self) -> bool:
        """Whether that law acted in most steps. Above a floor it does nothing."""
        return self.steered and not mean_of_readings(self.columns.get("acting", np.empty(0))) <= 0.5


def assemble(name: str, source: Path, rows: list[Row], chosen: str | None, allow_unread: bool) -> RunLog:
    run = _assemble(name, source, rows, chosen)
    _check_entropy(run, allow_unread)
    return run


def _assemble(name: str, source: Path, rows: list[Row], chosen: str | None) -> RunLog:
    if not rows:
        raise InputError("no step has been logged: there are no rows")
    names = dict.fromkeys(key for row in rows for key in row)
    if len(rows) == 1 and rows[0].get("step") == 0 and "tallies" in names:
        raise InputError("no training step has been logged yet, only the evaluation at step 0")
    if len(names) * len(rows) > MAX_CELLS:
        raise InputError(f"{len(rows):,} rows of {len(names):,} columns exceed {MAX_CELLS:,} values")
    entropy_key, step_key = columns.find_entropy(names, chosen), _step_column(names, rows)
    if entropy_key == step_key:
        raise InputError(f"{step_key} counts the steps; give --entropy-column the mean entropy per token")
    by_step, abandoned = _merge_steps(rows, step_key, entropy_key)
    steps = np.array(sorted(by_step))
    merged = [by_step[step] for step in steps.tolist()]
    trained = np.array([entropy_key in row for row in merged])
    series = {key: _series([row.get(key) for row in merged]) for key in names if key != step_key}
    entropy = series.pop(entropy_key)[trained]
    if target_key := columns.find(series, columns.TARGET):  # a target stands until another is logged
        logged = np.where(np.isfinite(series[target_key]), np.arange(len(steps)), 0)
        series[target_key] = series[target_key][np.maximum.accumulate(logged)]
    evaluations = {
        key: (steps[read], values[read])
        for key, values in series.items()
        if columns.is_evaluation(key) and (read := np.isfinite(values)).any()
    }
    series = {key: values[trained] for key, values in series.items() if np.isfinite(values[trained]).any()}
    series.pop("version", None)

    def take(wanted: tuple[str, ...]) -> np.ndarray | None:
        key = columns.find(series, wanted)
        return None if key is None else series.pop(key)

    def label(key: str) -> str | None:
        return next((row[key] for row in reversed(merged) if isinstance(row.get(key), str)), None)

    for ours, theirs in columns.RENAMED.items():
        if key := columns.find(series, theirs):
            series[ours] = series[key]
    for key in list(series):
        if reward := columns.ONE_REWARD.fullmatch(columns.plain(key)):
            series[f"reward/{reward[1]}"] = series.pop(key)
    notes = [f"A restart replaced {abandoned} earlier steps."] if abandoned else []
    if step_key is None:
        notes.append("The log has no step column, so its rows are counted as steps.")
    if label("algorithm") != "dsac" and trained.sum() > 1 and (gap := np.median(np.diff(steps[trained]))) > 1:
        notes.append(f"The log has a row every {gap:g} steps; the measures count rows as steps.")
    return RunLog(
        name,
        steps[trained],
        entropy,
        entropy_key,
        target=take(columns.TARGET),
        coef=take(columns.COEF),
        reward=take(columns.REWARD),
        columns=series,
        evaluations=evaluations,
        algorithm=label("algorithm"),
        controller=label("controller"),
        actuator=label("actuator"),
        floor=label("entropy_target_kind") == "floor",
        tallies=tuple(Tally.read(each) for row in merged for each in _tallies(row)),
        source=source,
        notes=tuple(notes),
    )


def _tallies(row: Row) -> list[Any]:
    return row["tallies"] if isinstance(row.get("tallies"), list) else []


def _step_column(names: Iterable[str], rows: list[Row]) -> str | None:
    """One of the usual names, or else the counter, such as grpo_step, that the most rows have."""
    if usual := columns.find(names, columns.STEP):
        return usual
    cells = {
        name: [_number(row[name]) for row in rows if not _is_gap(row.get(name))]
        for name in names
        if columns.COUNTER.fullmatch(columns.plain(name))
    }
    counters = [name for name, values in cells.items() if values and all(map(float.is_integer, values))]
    return max(counters, key=lambda name: len(cells[name]), default=None)


def _merge_steps(rows: list[Row], step_key: str | None, entropy_key: str) -> tuple[dict[int, Row], int]:
    """One row a step, and how many were dropped. A step that is trained again starts a restart."""
    by_step: dict[int, Row] = {}
    trained: list[int] = []
    abandoned, labels = 0, cache(lambda: _label_columns(rows))
    for number, row in enumerate(rows, 1):
        step = _number(row.get(step_key)) if step_key else float(number)
        if not (step.is_integer() and abs(step) < 2**53):
            if not _is_gap(row.get(entropy_key)):
                raise InputError(
                    f"row {number} has {step_key} {row.get(step_key or '')!r:.40}, not a whole number"
                )
            continue
        step = int(step)
        earlier = by_step.get(step, {})
        if not _is_gap(row.get(entropy_key)):
            if not _is_number(row[entropy_key]):
                raise InputError(f"{entropy_key} at step {step} is {row[entropy_key]!r:.40}, not a number")
            if earlier == row:
                continue
            if not _is_gap(earlier.get(entropy_key)):
                _check_is_restart(step, earlier, row, labels)
                while trained and trained[-1] >= step:
                    abandoned += by_step.pop(trained.pop(), None) is not None
        if entropy_key in row and entropy_key not in by_step.get(step, ()):
            trained.append(step)
        # W&B fills each row with gaps for what other rows of the step logged.
        by_step[step] = row | by_step[step] | _without_gaps(row) if step in by_step else row
    return by_step, abandoned


def _check_is_restart(step: int, earlier: Row, later: Row, labels: Callable[[], list[str]]) -> None:
    for key in labels():
        if earlier.get(key) != later.get(key):
            raise InputError(
                f"step {step} is logged twice, with different values of {key!r:.40}. If that column tells "
                "runs apart, rename it to run; if one run restarted, delete it"
            )


def _label_columns(rows: list[Row]) -> list[str]:
    """Those whose text mostly repeats, as a run's name does and a timestamp does not."""
    names = dict.fromkeys(key for row in rows for key in row)
    cells = {key: [row[key] for row in rows if not _is_gap(row.get(key))] for key in names}
    return [
        key
        for key, values in cells.items()
        if all(isinstance(value, str) and not _is_number(value) for value in values)
        and 0 < 2 * len(set(values)) <= len(values)
    ]


def _is_gap(value: Any) -> bool:
    return value is None or value != value


def _without_gaps(row: Row) -> Row:
    return {key: value for key, value in row.items() if not _is_gap(value)}


def _series(values: list[Any]) -> np.ndarray:
    series = np.array([value if type(value) is float else _number(value) for value in values])
    return np.where(np.isfinite(series), series, np.nan)


def _number(value: Any) -> float:
    return math.nan if value is None or not _is_number(value) else float(value)


def _is_number(value: Any) -> bool:
    """Some loggers write their numbers as text."""
    try:
        float(value)
    except (TypeError, ValueError, OverflowError):
        return False
    return True


def _check_entropy(run: RunLog, allow_unread: bool) -> None:
    column, readings = run.entropy_column, run.entropy[np.isfinite(run.entropy)]
    if not readings.size:
        if allow_unread:
            return
        raise InputError(f"{column} has no reading at any step")
    if not readings.any():
        raise InputError(f"{column} is 0 at every step: it was not measured (did the model return logits?)")
    if run.algorithm == "dsac":  # a density's entropy has no such range
        return
    if readings.min() < -_ROUNDING:
        raise InputError(
            f"{column} is negative at step {run.step[np.nanargmin(run.entropy)]} ({readings.min():.3g}), "
            "which a token's entropy cannot be: it is a loss, or padding was counted"
        )
    if readings.max() > MAX_TOKEN_ENTROPY:
        raise InputError(
            f"{column} is {readings.max():.3g} at step {run.step[np.nanargmax(run.entropy)]}, more than any "
            "vocabulary allows: it is summed over each sequence or not in nats; log the mean per token"
        )
