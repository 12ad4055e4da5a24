"""A run's headline figures."""

from dataclasses import dataclass

import numpy as np

from rlvr_entropy.runs import measures
from rlvr_entropy.runs.logs import RunLog
from rlvr_entropy.runs.rules import assess


@dataclass(frozen=True)
class Scores:
    """None stands for a figure that the log cannot give."""

    steps: int
    verdict: str | None
    held: float | None
    parked: float | None
    jitter: float | None
    on_bound: float | None
    acting: float | None
    target: float | None
    entropy_start: float | None
    entropy_second_half: float | None
    entropy_end: float | None
    reward_start: float | None
    reward_end: float | None


def score(run: RunLog) -> Scores:
    is_language_model = run.algorithm != "dsac"
    entropy, target, reward = _readings(run.entropy), _readings(run.target), _readings(run.reward)
    has_target = is_language_model and run.target is not None
    held = measures.held(run.entropy, np.asarray(run.target), run.band, run.floor) if has_target else np.nan
    return Scores(
        steps=int(run.step[-1]),
        verdict=assess(run)[0],
        held=_figure(held),
        parked=_figure(measures.parked(run.columns.get("parked", []))),
        jitter=_figure(measures.jitter(run.entropy)) if is_language_model else None,
        on_bound=_mean(run.columns.get("on_bound", np.empty(0))),
        acting=_mean(run.columns.get("acting", np.empty(0))),
        target=_mean(target[-1:]),
        entropy_start=_mean(entropy[:1]),
        entropy_second_half=_mean(run.entropy[len(run.entropy) // 2 :]),
        entropy_end=_mean(_readings(measures.trailing_mean(run.entropy))[-1:]),
        reward_start=_mean(reward[:5]),
        reward_end=_mean(reward[-10:]),
    )


def _readings(values: np.ndarray | None) -> np.ndarray:
    return np.empty(0) if values is None else values[np.isfinite(values)]


def _mean(values: np.ndarray) -> float | None:
    return _figure(measures.mean_of_readings(values))


def _figure(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
