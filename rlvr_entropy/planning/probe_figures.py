"""What a probe saw, in figures and in words."""

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import torch

from rlvr_entropy.loop.outcomes import has_equal_rewards
from rlvr_entropy.planning.answers import Answers, duration
from rlvr_entropy.planning.cards import USUAL_CARD
from rlvr_entropy.planning.memory import GIB, estimate_memory
from rlvr_entropy.planning.workload import Workload
from rlvr_entropy.runs.measures import mean_of_readings

_CLEAR = 2.0  # standard errors
_LITTLE_SIGNAL, _MANY = 0.1, 0.3  # shares of groups, and of completions


@dataclass(frozen=True)
class Trial:
    rollouts: list[dict[str, list[float]]]  # each completion's reward, length and truncation
    readings: list[dict[str, float]]  # of each step
    seconds: list[float]
    unread: list[str | None]
    peak_bytes: int

    def of_completions(self, key: str) -> np.ndarray:
        return np.array([value for rollout in self.rollouts for value in rollout[key]], dtype=float)

    def total(self, key: str, squared: bool = False) -> float:
        """Of a reading, over all that the steps counted."""
        steps = [step for step in self.readings if step.get(f"{key}_count")]
        means = [step[key] ** 2 + step[f"{key}_variance"] if squared else step[key] for step in steps]
        return float(np.dot(means, [step[f"{key}_count"] for step in steps]))


def describe(trial: Trial, work: Workload, notes: list[str]) -> Answers:
    answers, completions = Answers(notes=[*notes]), len(trial.of_completions("rewards"))
    answers.add(
        f"Probed {completions:,} completions in {len(trial.seconds)} steps. Nothing was saved.",
        completions=completions,
    )
    tokens = sum(step["entropy_count"] for step in trial.readings)
    entropy = trial.total("entropy") / tokens if tokens else None
    shown = "no token counts in the loss" if entropy is None else f"{entropy:.2f} nats at the start"
    answers.add(f"Entropy: {shown}.", start_entropy=entropy)
    _add_rewards(answers, trial.of_completions("rewards"), work.args.num_generations)
    _add_completions(answers, trial)
    _add_temperature(answers, trial, work.args.temperature)
    _add_costs(answers, trial, work)
    return answers


def _add_rewards(answers: Answers, rewards: np.ndarray, group_size: int) -> None:
    if not np.isfinite(rewards).any():
        answers.add("Reward: none applied to any completion.", reward=None, signal_share=0.0)
        return
    mean, (lowest, highest) = float(mean_of_readings(rewards)), (np.nanmin(rewards), np.nanmax(rewards))
    if group_size == 1:  # a critic learns from any rewards that differ
        answers.add(f"Reward: {mean:.2f} on average, from {lowest:g} to {highest:g}.", reward=mean)
        signal = float(highest > lowest)
    else:
        groups = rewards.reshape(-1, group_size)
        signal = 1 - has_equal_rewards(torch.from_numpy(groups)).float().mean().item()
        # A success is a reward in the upper half of the range, which covers 0 and 1 whatever was seen.
        successes = (groups > (min(lowest, 0) + max(highest, 1)) / 2).sum(axis=1)
        counts = np.bincount(successes, minlength=group_size + 1)
        never, always = counts[[0, -1]] / len(groups)
        answers.add(
            f"Reward: {mean:.2f} on average. Of {len(groups)} problems, {never:.0%} were never solved and "
            f"{always:.0%} always; {signal:.0%} of the groups have a signal.\n"
            f"Problems by successes, from 0 to {group_size}: {' '.join(map(str, counts))}.",
            reward=mean,
            signal_share=signal,
            problems_by_successes=counts.tolist(),
        )
    if signal < _LITTLE_SIGNAL:
        answers.notes.append(
            "Rewards hardly differ, so there is little to learn from. Choose problems that the model solves "
            "some of the time, or raise num_generations."
        )


def _add_completions(answers: Answers, trial: Trial) -> None:
    lengths, truncated = trial.of_completions("lengths"), float(trial.of_completions("truncated").mean())
    reasons = Counter(filter(None, trial.unread))
    unread = reasons.total() / len(trial.unread)
    why = "".join(f" (mostly: {reason})" for reason, _ in reasons.most_common(1))
    answers.add(
        f"Completions: {lengths.mean():,.0f} tokens on average, {truncated:.0%} cut off, "
        f"{unread:.0%} with no readable answer{why}.",
        length=float(lengths.mean()),
        truncated=truncated,
        unreadable=unread,
    )
    if unread > _MANY:
        advice = (
            "Raise max_completion_length" if truncated > _MANY else "Ask for the form that the reward reads"
        )
        answers.notes.append(f"Many answers cannot be read. {advice}.")


def _add_temperature(answers: Answers, trial: Trial, temperature: float) -> None:
    """The votes that move the default floor: the slope of a group's best reward in log(temperature)."""
    squares = trial.total("vote", squared=True)
    evidence = trial.total("vote") / math.sqrt(squares) if squares else 0.0
    better = "higher" if evidence > _CLEAR else "lower" if evidence < -_CLEAR else None
    finding = f"a {better} one" if better else "it is unclear whether a higher or a lower one"
    answers.add(
        f"Temperature: {finding} than {temperature:g} would give more groups a success "
        f"(the slope is {evidence:+.1f} standard errors).",
        temperature_evidence=evidence,
        better_temperature=better,
    )


def _add_costs(answers: Answers, trial: Trial, work: Workload) -> None:
    # The first rollout also warms up, and is left out if there is another.
    seconds = float(np.mean(trial.seconds[math.ceil(work.args.steps_per_rollout) :] or trial.seconds))
    hours = seconds * work.steps / 3600
    answers.add(
        f"Time: {seconds:.2g} s a step, so {duration(hours)} for {work.steps:,} steps, without evaluations.",
        seconds_per_step=seconds,
        hours=hours,
    )
    seen = replace(work.lengths, completion=int(trial.of_completions("lengths").max()))
    probed = replace(work, lengths=seen, evaluations=())
    growth = estimate_memory(work, USUAL_CARD).peak - estimate_memory(probed, USUAL_CARD).peak
    peak, most = trial.peak_bytes / GIB, (trial.peak_bytes + growth) / GIB
    later = f", and {most:.1f} expected with full-length completions and evaluations" * (most > 1.02 * peak)
    answers.add(f"Memory: a peak of {peak:.1f} GiB{later}.", memory_gib=peak, whole_run_memory_gib=most)
