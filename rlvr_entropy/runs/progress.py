"""What a run shows while it trains. It all goes to stderr, so stdout stays free for results."""

import math
import time
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Self

from rich import progress
from rich.console import Console
from rich.table import Column

_PLAIN_LINES = 20
_LONGEST_SILENCE = 60.0  # seconds

_console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def say(text: object) -> None:
    """Print a line, above the progress bar if one is showing."""
    _console.print(str(text), soft_wrap=True)


class Progress:
    """A bar on a terminal. In a log file, about twenty lines a run, and one a minute if steps are slow."""

    def __init__(self, total: int, start: int = 0) -> None:
        self._total = total
        self._stride = max(1, total // _PLAIN_LINES)
        self._next_step = start
        self._said_at = time.monotonic()
        self._first: tuple[int, float] | None = None  # the pace is taken from here, after the slow start
        self._bar = progress.Progress(
            progress.MofNCompleteColumn(table_column=Column(no_wrap=True)),
            progress.BarColumn(bar_width=None, table_column=Column(ratio=1)),
            progress.TextColumn("{task.description}", markup=False),
            progress.TimeRemainingColumn(compact=True, elapsed_when_finished=True),
            console=_console,
            expand=True,
            refresh_per_second=2,
            speed_estimate_period=3600,  # a step can take minutes
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("", total=total, completed=start)
        self._live = _console.is_terminal and not _console.is_dumb_terminal

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            self._bar.stop()

    def update(self, row: Mapping[str, Any]) -> None:
        step, now = row["step"], time.monotonic()
        goal = row.get("entropy_target_kind") or "target"
        effort = {"logit_scale": "scale"} if "logit_scale" in row else {"entropy_coef": "coef"}
        labels = {"entropy": "entropy", "entropy_target": goal, **effort, "reward": "reward"}
        figures = "  ".join(f"{label} {_figure(row.get(key))}" for key, label in labels.items())
        self._first = self._first or (step, now)
        if self._live:
            self._bar.update(self._task, completed=step, description=figures)
        elif step >= min(self._next_step, self._total) or now - self._said_at > _LONGEST_SILENCE:
            first, then = self._first
            if first < step < self._total:
                left = (now - then) / (step - first) * (self._total - step)
                figures += f"  {timedelta(seconds=round(left))} left"
            say(f"step {step}/{self._total}  {figures}")
            self._next_step, self._said_at = (step // self._stride + 1) * self._stride, now


def _figure(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return "-"
    return f"{value:.1e}" if 0 < abs(value) < 0.001 else f"{value:.3f}"
