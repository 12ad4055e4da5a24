"""Targets as users give them: none, a floor, a share of the start, a number, a band or a schedule."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from rlvr_entropy.control.law import ControlError, Value

_FORMS = (
    "nats (0.4), a band ([0.3, 0.5]), a floor ({min: 0.3}, with or without max), {share: 0.6} or "
    "{schedule: linear or cosine, start: 0.6, end: 0.3}"
)


@dataclass(frozen=True)
class Target:
    """A band that moves from `first` to `last` over the run. A number is a band of no width that stays."""

    first: tuple[Value, Value]
    last: tuple[Value, Value]
    schedule: str | None = None
    relative: bool = False  # in units of the starting entropy, not in nats
    one_sided: bool = False  # a floor and a ceiling, between which control does nothing
    found: bool = False  # the floor comes from the run's rewards: see aim.py

    @property
    def is_band(self) -> bool:
        return bool(np.any(self.first[0] != self.first[1]) or np.any(self.last[0] != self.last[1]))

    @property
    def extremes(self) -> tuple[float, float]:
        ends = np.asarray(np.broadcast_arrays(*self.first, *self.last))
        return float(ends.min()), float(ends[np.isfinite(ends)].max())

    def band(self, progress: Value, start: Value) -> tuple[Value, Value]:
        low, high = self.first
        if self.schedule is not None:
            moved = progress if self.schedule == "linear" else (1 - np.cos(np.pi * progress)) / 2
            low, high = low + (self.last[0] - low) * moved, high + (self.last[1] - high) * moved
        return (low * start, high * start) if self.relative else (low, high)


def parse_target(spec: Any) -> Target:
    if spec is None:
        return Target((1.0, math.inf), (1.0, math.inf), relative=True, one_sided=True, found=True)
    if not isinstance(spec, Mapping):
        return Target(_band(spec), _band(spec))
    if set(spec) in ({"min"}, {"min", "max"}):
        low, high = _band([spec["min"], spec.get("max", spec["min"])])
        ends = low, high if "max" in spec else math.inf
        if low == ends[1]:
            raise ControlError(
                f"the entropy target {spec!r} leaves no room; to hold {low:g} nats, give that number"
            )
        return Target(ends, ends, one_sided=True)
    if set(spec) == {"share"}:
        return Target(_band(spec["share"]), _band(spec["share"]), relative=True)
    if set(spec) == {"schedule", "start", "end"} and spec["schedule"] in ("linear", "cosine"):
        return Target(_band(spec["start"]), _band(spec["end"]), spec["schedule"])
    raise ControlError(f"the entropy target {spec!r} is not one of: {_FORMS}")


def _band(spec: Any) -> tuple[Value, Value]:
    if isinstance(spec, np.ndarray):  # one target for each run
        return spec, spec
    ends = spec if isinstance(spec, list | tuple) else (spec, spec)
    if len(ends) != 2 or not all(_is_finite_number(end) for end in ends):
        raise ControlError(f"the entropy target {spec!r} is not one of: {_FORMS}")
    if ends[0] > ends[1]:
        raise ControlError(f"the entropy band {spec!r} must give its low end first")
    return float(ends[0]), float(ends[1])


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
