"""The 95% interval of a difference between two settings, over problems and over seeds."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Difference:
    mean: float
    baseline_mean: float
    difference: float
    low: float | None  # None for one figure from one seed, which shows no noise
    high: float | None
    limited_by: str  # "seeds" or "problems": which of them widens the interval more


def difference(scores: np.ndarray, baseline: np.ndarray, same_seeds: bool) -> Difference:
    """Both are (seeds, problems), on the same problems. With `same_seeds`, their rows pair too.

    Each source of noise gets Student's margin for its own degrees of freedom, and the margins add in
    quadrature. Pooling the degrees of freedom, as Welch does, claims too much from two or three seeds.
    With one seed on either side, the interval covers problems alone.
    """
    by_problem = scores.mean(axis=0) - baseline.mean(axis=0)
    problems, seeds = _margin(by_problem), 0.0
    if len(by_problem) > 1 and np.ptp(by_problem) < 1e-9:  # all agree, yet this share of others might not
        problems = 1 - 0.05 ** (1 / len(by_problem))
    if has_seeds := min(len(scores), len(baseline)) > 1:
        own, others = scores.mean(axis=1), baseline.mean(axis=1)
        # Accuracies on few problems can tie by chance, which is no sign that seeds agree.
        is_paired = same_seeds and np.ptp(own - others) > 1e-9
        seeds = _margin(own - others) if is_paired else np.hypot(_margin(own), _margin(others))
    gap, margin = float(by_problem.mean()), float(np.hypot(problems, seeds))
    low, high = (gap - margin, gap + margin) if has_seeds or len(by_problem) > 1 else (None, None)
    limited_by = "problems" if problems > seeds else "seeds"
    return Difference(float(scores.mean()), float(baseline.mean()), gap, low, high, limited_by)


def _margin(values: np.ndarray) -> float:
    from scipy import stats  # slow to import, and a lone run's report compares nothing

    if len(values) < 2:
        return 0.0
    return float(stats.t.ppf(0.975, len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values)))
