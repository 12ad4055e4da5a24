"""Say in words how a run went and what to change: afterwards with `diagnose`, live with `Watcher`."""

import numpy as np

from rlvr_entropy.runs.findings import Finding
from rlvr_entropy.runs.learning import main_evaluation, reward_fall, rose
from rlvr_entropy.runs.logs import RunLog
from rlvr_entropy.runs.measures import SETTLING_STEPS, WINDOW, trailing_mean
from rlvr_entropy.runs.rules import assess
from rlvr_entropy.runs.scores import Scores, score
from rlvr_entropy.runs.watcher import Watcher

__all__ = ["Finding", "Watcher", "course", "describe", "diagnose", "summary"]

_MEANINGS = {
    "too short": f"too short; Held needs more than {SETTLING_STEPS} logged steps",
    "no target": "no target or floor applied in any step, and entropy ended neither collapsed nor run away",
    "no control": "no control steered entropy, and it ended neither collapsed nor run away",
}


def diagnose(run: RunLog) -> list[Finding]:
    return assess(run)[1]


def summary(run: RunLog) -> list[str]:
    """The lines that end a training run: its figures, its verdict, and the findings that still stand."""
    scores = score(run)
    return describe(run, scores) + [
        str(each) for each in diagnose(run) if scores.verdict and not each.recovered
    ]


def course(run: RunLog) -> str:
    """The whole run in a sentence or two."""
    mean = trailing_mean(run.entropy)
    step, mean = run.step[np.isfinite(mean)], mean[np.isfinite(mean)]
    if run.algorithm == "dsac" or len(mean) < WINDOW:
        return ""
    first, last, step, mean = mean[0], mean[-1], step[WINDOW - 1 :], mean[WINDOW - 1 :]
    peak = [mean.argmax()] if mean.max() > 1.5 * max(first, last) else []
    dip = [mean.argmin()] if mean.min() < min(first, last) / 2 else []
    way = "".join(f", was {mean[at]:.3g} at step {step[at]:,}" for at in sorted(peak + dip))
    entropy = f"Entropy began at {first:.3g} nats{way} and ended at {last:.3g}."
    if run.reward is None:
        return entropy
    if reward_fall(run.reward)[0][-1]:
        return f"{entropy} The reward fell."
    return f"{entropy} The reward {'rose' if rose(run.reward) else 'did not clearly rise'}."


def describe(run: RunLog, scores: Scores) -> list[str]:
    lines = []
    unit = "rows" if run.algorithm == "dsac" else "steps"
    if scores.reward_start is not None and run.reward is not None:
        first, last = (min(count, len(run.step)) for count in (5, 10))
        lines.append(
            f"Reward: {scores.reward_start:.3f} over the first {first} {unit}, "
            f"{scores.reward_end:.3f} over the last {last}."
        )
    if (name := main_evaluation(run.evaluations)) and run.algorithm != "dsac":
        steps, values = run.evaluations[name]
        ends = dict.fromkeys(f"{values[at]:.3g} at step {steps[at]}" for at in (0, -1))
        lines.append(f"Evaluation ({name}): {', '.join(ends)}.")
    if scores.entropy_second_half is not None:
        goal = "floor" if run.floor else "target"
        target = "" if scores.target is None else f", against a {goal} of {scores.target:.3f}"
        lines.append(
            f"Entropy: {scores.entropy_start:.3f} nats at the start, "
            f"{scores.entropy_second_half:.3f} over the second half{target}."
        )
    if scores.acting is not None and run.floor:
        lines.append(f"Control acted in {scores.acting:.0%} of the steps.")
    if scores.held is not None:
        parked = "" if scores.parked is None else f" Parked: {scores.parked:.2f}."
        lines.append(f"Held: {scores.held:.2f} of the steps after the first {SETTLING_STEPS}.{parked}")
    if scores.verdict:
        lines.append(f"Verdict: {_MEANINGS.get(scores.verdict, scores.verdict)}.")
    return lines
