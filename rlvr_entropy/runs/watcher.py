"""Say a run's troubles as they arise."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rlvr_entropy.runs.findings import Finding
from rlvr_entropy.runs.logs import RunLog
from rlvr_entropy.runs.measures import WINDOW
from rlvr_entropy.runs.rules import assess

_WATCHED = (
    *("step", "entropy", "reward", "entropy_target", "entropy_target_low", "entropy_target_high", "on_bound"),
    *("acting", "parked", "sampler_gap", "no_signal_share", "length", "truncated", "critic/warmup"),
)


class Watcher:
    """Says each thing once. What `rows_so_far` already showed is not said again after a resume."""

    def __init__(self, rows_so_far: Iterable[Mapping[str, Any]] = ()) -> None:
        self._series = {key: array("d") for key in _WATCHED}
        self._evaluations: dict[str, dict[int, float]] = defaultdict(dict)
        self._last: Mapping[str, Any] = {}
        self._due = WINDOW
        self._said: set[str] = set()
        for row in rows_so_far:
            self._add(row)
        self._said = {found.kind for found in self._look() if found.urgent}

    def see(self, row: Mapping[str, Any]) -> list[str]:
        self._add(row)
        new = [
            each for each in self._look() if each.urgent and not (each.recovered or each.kind in self._said)
        ]
        self._said |= {found.kind for found in new}
        return [str(found) for found in new]

    def _add(self, row: Mapping[str, Any]) -> None:
        for key, value in row.items():
            if key.startswith("eval/") and value is not None:
                self._evaluations[key][row["step"]] = value
        if "entropy" in row:  # the evaluation at step 0 has none
            self._last = row
            for key, series in self._series.items():
                series.append(math.nan if row.get(key) is None else row[key])

    def _look(self) -> list[Finding]:
        rows = len(self._series["step"])
        if rows < self._due:
            return []
        self._due = rows + max(1, rows // 100)  # each look reads the whole run, so a long run gets fewer
        columns = {key: np.array(series) for key, series in self._series.items()}
        step, entropy = columns.pop("step").astype(int), columns.pop("entropy")
        columns = {key: values for key, values in columns.items() if np.isfinite(values).any()}
        run = RunLog(
            "",
            step,
            entropy,
            target=columns.get("entropy_target"),
            reward=columns.get("reward"),
            columns=columns,
            evaluations={
                key: (np.array([*values]), np.array([*values.values()]))
                for key, values in self._evaluations.items()
            },
            floor=self._last.get("entropy_target_kind") == "floor",
            algorithm=self._last.get("algorithm"),
            controller=self._last.get("controller"),
            actuator=self._last.get("actuator"),
        )
        return assess(run)[1]
