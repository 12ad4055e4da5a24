"""What many simulated runs of one setting say about the real one."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from rlvr_entropy.runs import measures
from rlvr_entropy.simulate.closed_loop import FAILURES, Runs


@dataclass(frozen=True)
class Forecast:
    verdict: str
    verdict_shares: dict[str, float]
    held: float | None  # None for runs too short to have one
    held_range: tuple[float, float] | None  # of the middle 80% of runs
    start_entropy: float
    target: float | None  # at the last step; None for runs that have none
    final_entropy: float  # the median run's mean over its last 10 steps
    final_entropy_range: tuple[float, float]  # of the middle 90% of runs
    acts_from: int | None  # the step at which control has begun in half the runs
    is_floor: bool
    on_bound: float
    runs: int
    steps: int

    @classmethod
    def of(cls, runs: Runs) -> "Forecast":
        count, steps = runs.entropy.shape
        shares = {label: n / count for label, n in Counter(runs.verdicts().tolist()).most_common()}
        # A setting that mostly fails, one way or the other, is not named after its largest minority.
        fails = sum(shares.get(label, 0) for label in FAILURES) > 0.5
        target = float(np.median(runs.target[:, -1]))
        held = runs.held() if np.isfinite(target) else np.full(1, np.nan)
        final = np.quantile(runs.entropy[:, -measures.WINDOW :].mean(axis=1), [0.05, 0.5, 0.95]).tolist()
        begun = np.maximum.accumulate(runs.acting, axis=1).mean(axis=0) >= 0.5
        low, high = np.quantile(held, [0.1, 0.9]).tolist()
        return cls(
            verdict=next(label for label in shares if not fails or label in FAILURES),
            verdict_shares=shares,
            held=float(held.mean()) if np.isfinite(low) else None,
            held_range=(low, high) if np.isfinite(low) else None,
            start_entropy=runs.start,
            target=target if np.isfinite(target) else None,
            final_entropy=final[1],
            final_entropy_range=(final[0], final[2]),
            acts_from=int(begun.argmax()) + 1 if runs.steered and begun.any() else None,
            is_floor=runs.is_floor,
            on_bound=float(runs.on_bound.mean()),
            runs=count,
            steps=steps,
        )

    @property
    def fails(self) -> bool:
        return self.verdict in FAILURES

    def lines(self) -> list[str]:
        shares = ", ".join(f"{label} {share:.0%}" for label, share in self.verdict_shares.items())
        low, high = self.final_entropy_range
        lines = [
            f"Entropy: an assumed start of {self.start_entropy:.2f} nats, and {self.final_entropy:.2g} after "
            f"{self.steps:,} steps (90% of runs between {low:.2g} and {high:.2g})."
        ]
        if self.target and self.is_floor:
            reached = f"from step {self.acts_from:,}" if self.acts_from else "in fewer than half the runs"
            lines.append(f"The floor ends near {self.target:.2f}. Control acts {reached}.")
        elif self.target:
            lines.append(f"The target ends at {self.target:.2f}.")
        if self.held_range:
            low, high = self.held_range
            lines.append(f"Held: {self.held:.2f} (80% of runs between {low:.2f} and {high:.2f}).")
        if self.on_bound >= 0.1:
            lines.append(f"Control sat on a bound for {self.on_bound:.0%} of the steps.")
        return [*lines, f"Verdict: {self.verdict} (of {self.runs:,} simulated runs: {shares})."]
