"""Whether a run's reward and evaluation rose or fell by more than their noise."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from rlvr_entropy.runs.measures import WINDOW, trailing_mean

Evaluations = Mapping[str, tuple[np.ndarray, np.ndarray]]

_STRETCH = 2 * WINDOW
_STANDARD_ERRORS = 1.65
_LARGE = 0.1  # a change of reward that matters, for rewards of the usual size
# Accuracy first.
_SCORES = (r"greedy$", r"^val-core/.*/mean@\d+$", r"pass@?1$", r"acc", r"score|return", r"reward")
_NOT_A_SCORE = re.compile(r"(_low|_high|_std)$|/(std|best|worst|maj)\b|/T=|loss|length|error|rewards/")


def scores_among(names: Iterable[str]) -> list[str]:
    """The evaluation series in which higher is better, the most telling first."""
    kept = [name for name in names if not _NOT_A_SCORE.search(name)]
    return list(dict.fromkeys(name for kind in _SCORES for name in kept if re.search(kind, name, re.I)))


def main_evaluation(evaluations: Evaluations) -> str | None:
    return max(scores_among(evaluations), key=lambda name: len(evaluations[name][0]), default=None)


def rose(reward: np.ndarray) -> bool:
    """Whether the last third lies above the first third, or the first five steps."""
    reward = reward[np.isfinite(reward)]
    if len(reward) < WINDOW:
        return False
    noise, late = np.diff(reward).std() / np.sqrt(2), reward[-(len(reward) // 3) :]
    return any(
        late.mean() - early.mean() > _STANDARD_ERRORS * noise * np.sqrt(1 / len(early) + 1 / len(late)) + 1e-9
        for early in (reward[: len(late)], reward[:5])
    )


def reward_fall(reward: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At each step: whether the reward lay far below its best so far, its 20-step mean, and that best."""
    mean = trailing_mean(reward, _STRETCH)
    best = np.fmax.accumulate(np.where(np.arange(len(mean)) < WINDOW // 2, np.nan, mean))
    moves = np.abs(mean[_STRETCH:] - mean[:-_STRETCH])
    steps = np.trim_zeros(np.diff(reward[np.isfinite(reward)]))
    if np.isfinite(moves).sum() < _STRETCH or not steps.size:
        return np.zeros(len(mean), dtype=bool), mean, best
    # Steps that reuse a rollout repeat its reward, so a mean holds fewer independent ones than it seems to.
    changes = steps[steps != 0]
    independent = max(1.0, _STRETCH * len(changes) / len(steps))
    noise = max(np.nanmedian(moves), changes.std() / np.sqrt(independent))
    is_far = (mean < 0.6 * best) | (mean < mean[_STRETCH - 1])  # a run that learned has dips too
    return is_far & (best - mean > max(_LARGE, 4 * noise)), mean, best


def evaluation_change(evaluations: Evaluations, name: str) -> int:
    """-1 if the last third fell from the peak before it, else 1 if it rose from the start, else 0."""
    values = evaluations[name][1]
    third = max(1, len(values) // 3)
    earlier, late = np.sort(values[:-third]), values[-third:]
    if not earlier.size:
        return 0
    if f"{name}_low" in evaluations and f"{name}_high" in evaluations:
        peak, margin = earlier[-1], evaluations[f"{name}_high"][1][-1] - evaluations[f"{name}_low"][1][-1]
    elif third > 1:  # the second best, since the best of many is partly luck
        peak, margin = earlier[-2], 0.15 * abs(earlier[-2])
    else:
        peak, margin = earlier[-1], 0.5 * abs(earlier[-1])
    if late.max() < peak and late.mean() < peak - margin:
        return -1
    return int(late.min() > values[0] and late.mean() > values[0] + margin / 2)
