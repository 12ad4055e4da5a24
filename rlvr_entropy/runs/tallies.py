"""What an evaluation found on each problem, and the figures that follow from it."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import comb, sqrt
from statistics import NormalDist, fmean
from typing import Any

from pydantic import TypeAdapter

from rlvr_entropy.errors import InputError

MAX_SAMPLES = 2**16
Completion = Mapping[str, Any]  # a row of `eval`'s file


@dataclass(frozen=True)
class Tally:
    """One model on one set of problems at one temperature. Temperature 0 is greedy."""

    temperature: float | None  # None in a file that does not record it
    samples: int
    right: list[int]  # for each problem, how many of its samples were right
    majority: dict[int, list[float]] = field(default_factory=dict)  # by k, each problem's maj@k
    digest: str | None = None  # of the problems: two tallies pair only if it is the same
    top_p: float = 1.0
    max_new_tokens: int | None = None
    set: str = ""
    step: int | None = None

    @classmethod
    def read(cls, stored: Any) -> "Tally":
        """From JSON, where `right` may be text with one digit for each problem."""
        try:
            digits = isinstance(stored["right"], str)
            found = _ADAPTER.validate_python(stored | ({"right": [*stored["right"]]} if digits else {}))
        except (KeyError, TypeError, ValueError):
            raise InputError("an evaluation needs a temperature, its samples and a list `right`") from None
        if not (
            found.right and 0 <= min(found.right) <= max(*found.right, 1) <= found.samples <= MAX_SAMPLES
        ):
            raise InputError(
                f"an evaluation's counts in `right` must lie between 0 and its samples, 1 to {MAX_SAMPLES:,}"
            )
        if any(len(values) != len(found.right) for values in found.majority.values()):
            raise InputError("an evaluation's `majority` must have one value for each problem")
        return found

    def scores(self) -> dict[str, list[float]]:
        """Each figure's value on each problem."""
        if self.temperature == 0:
            return {"greedy": [count / self.samples for count in self.right]}
        scores = {}
        for k in sizes(self.samples):
            by_count = {count: pass_at_k(self.samples, count, k) for count in {*self.right}}
            scores[f"pass@{k}"] = [by_count[count] for count in self.right]
        return scores | {f"maj@{k}": values for k, values in self.majority.items()}

    def metrics(self) -> dict[str, float]:
        """Each figure, and the ends of its interval as NAME_low and NAME_high."""
        metrics = {}
        for name, values in self.scores().items():
            metrics[name] = fmean(values)
            metrics[f"{name}_low"], metrics[f"{name}_high"] = confidence_interval(values)
        return metrics


_ADAPTER = TypeAdapter(Tally)


def tally(completions: Iterable[Completion], **about: Any) -> Tally:
    """Count completions of one temperature. `about` gives the fields that they do not hold."""
    by_problem = defaultdict(list)
    for row in completions:
        by_problem[row["problem"]].append(row)
    groups = [by_problem[problem] for problem in sorted(by_problem)]
    first, samples = groups[0][0], len(groups[0])
    if any(len(group) != samples for group in groups):
        raise ValueError("its problems have different numbers of samples")
    # The seed shuffles a question's options, and with them the gold letter.
    golds = [sorted(group[0].get("options") or [group[0]["gold"]]) for group in groups]
    voted = sizes(samples)[1:] if "vote" in first else []
    return Tally(
        temperature=0.0 if first["greedy"] else first.get("temperature"),
        samples=samples,
        right=[sum(row["correct"] for row in group) for group in groups],
        majority={k: [majority_at_k(group, k) for group in groups] for k in voted},
        digest=hashlib.sha256(json.dumps(golds, default=str).encode()).hexdigest()[:12],
        **about,
    )


def sizes(samples: int) -> list[int]:
    """The values of k: each power of two up to the number of samples, and that number."""
    return sorted({*(2**power for power in range(samples.bit_length())), samples})


def pass_at_k(samples: int, correct: int, k: int) -> float:
    """The chance that k of the samples, drawn without replacement, hold a correct one (Chen et al. 2021)."""
    return 1 - comb(samples - correct, k) / comb(samples, k)


def majority_at_k(samples: Sequence[Completion], k: int) -> float:
    """How often the commonest answer is right, over the samples taken k at a time. A tie shares the point."""
    points = []
    for start in range(0, len(samples) - k + 1, k):
        voters = samples[start : start + k]
        right = sum(row["correct"] for row in voters)
        rivals = Counter(row["vote"] for row in voters if not row["correct"] and row["vote"] is not None)
        counts = [right, *rivals.values()]
        points.append(1 / counts.count(right) if 0 < right == max(counts) else 0.0)
    return fmean(points)


def confidence_interval(scores: Sequence[float]) -> tuple[float, float]:
    """Wilson's 95% interval for the mean over problems.

    Scores in [0, 1] vary no more than coin flips of the same mean, so for pass@k it errs on the wide side.
    Unlike a bootstrap, it keeps a width when every problem fails.
    """
    mean, spread = fmean(scores), NormalDist().inv_cdf(0.975) ** 2 / len(scores)
    centre = (mean + spread / 2) / (1 + spread)
    half = sqrt(spread * mean * (1 - mean) + spread**2 / 4) / (1 + spread)
    return max(0.0, min(mean, centre - half)), min(1.0, max(mean, centre + half))
