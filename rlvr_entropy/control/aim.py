"""Where entropy should be at this step, and whether control should act at all.

A share of the start waits until the start has been measured. A floor acts only once entropy has fallen to it.
The default floor is found from the run's rewards: it rises while more entropy would give groups more
successes, and sinks otherwise. All of it works on arrays of runs.
"""

from dataclasses import dataclass

import numpy as np

from rlvr_entropy.control.law import State, Value
from rlvr_entropy.control.targets import Target

# The start is a mean over this much, or over the first steps where that comes sooner.
START_PROMPTS, START_TOKENS, START_STEPS = 16, 512, 10

_FIRST_SHARE, _LOWEST_SHARE, _HIGHEST_SHARE = 0.4, 0.03, 0.8  # of the start: the found floor and its range
_CEILING_SHARE, _CEILING_GAP = 2.0, 1.5  # the default ceiling is this many starts, or nats more if higher
_MEMORY = 100  # prompts, over which the evidence fades
# The floor sinks unless the evidence passes a doubt, in standard errors. The votes of long completions are
# noisy enough to hide real harm, so the doubt grows with a group's tokens.
_DOUBT_RANGE, _TOKENS_PER_DOUBT = (0.2, 0.5), 2000
# Of log(floor). It is paid by the prompt, or the floor would follow a small batch's noise.
_RATE, _MAX_MOVE = 0.002, 0.03
# Once nearly every group reaches the best reward yet seen, more entropy can add no success, whatever older
# votes said. A bonus would then only wear the policy down, so the floor drops fast.
_UNSOLVED_MEMORY, _ALL_SOLVED, _DROP = 25, 0.03, 0.1  # in prompts; a share of groups; of log(floor)
NO_REWARD = -1e15

_SMOOTHING = 0.3  # the newest reading's weight in the entropy that is compared with a floor
# Control lets go once entropy has stayed above the floor for so many steps: fewer if it is well clear. One
# odd batch must not do it, since the scale would drop its load at once.
_PATIENCE, _PATIENCE_IF_CLEAR = 20, 5
_CLEAR = 1.3  # floors


@dataclass(frozen=True)
class Sample:
    """What a step saw of completions that no earlier step had trained on."""

    prompts: Value = START_PROMPTS
    tokens: Value = START_TOKENS
    # Each completion votes with its part in the slope of its group's best reward in log(temperature).
    # Without votes the floor stays where it is.
    votes: Value = None
    squared_votes: Value = 0.0
    best_reward: Value = NO_REWARD  # of the rollout,
    solved: Value = 0.0  # and the share of its groups that reach it


def initial_aim(goal: Target) -> State:
    """`side` is 1 while control lifts entropy or holds it from both sides, −1 at a ceiling, and 0 at rest."""
    counts = (
        "start",
        "start_steps",
        "start_prompts",
        "start_tokens",
        "votes",
        "squared_votes",
        "mean",
        "slow_mean",
        "calm",
    )
    waits = goal.relative or goal.one_sided
    return dict.fromkeys(counts, 0.0) | {
        "started": float(not goal.relative),
        "share": _FIRST_SHARE,
        "best_reward": NO_REWARD,
        "unsolved": 1.0,
        "side": float(not waits),
    }


def step_aim(goal: Target, aim: State, entropy: Value, sample: Sample, steps: Value) -> State:
    """`steps` came before this one."""
    means = {
        key: aim[key] + np.maximum(weight, 1 / (steps + 1)) * (entropy - aim[key])
        for key, weight in (("mean", _SMOOTHING), ("slow_mean", _SMOOTHING / 3))
    }
    aim = aim | means | _measure_start(aim, entropy, sample, steps)
    if goal.found and sample.votes is not None:
        aim |= _move_floor(aim, sample)
    if goal.one_sided:
        return aim | _choose_side(aim, *band(goal, aim, 0.0), sample)
    return aim | {"side": aim["started"]}


def band(goal: Target, aim: State, progress: Value) -> tuple[Value, Value]:
    """Low and high, in nats. NaN until the start that they rest on is known."""
    start = np.where(aim["started"], aim["start"], np.nan)
    if goal.found:
        return aim["share"] * start, np.maximum(_CEILING_SHARE * start, start + _CEILING_GAP)
    return goal.band(progress, start)


def evidence(aim: State) -> Value:
    """The recent slope, in standard errors. Being a ratio, it needs no scale of rewards or lengths."""
    return aim["votes"] / np.sqrt(aim["squared_votes"] + 1e-30)


def _measure_start(aim: State, entropy: Value, sample: Sample, steps: Value) -> State:
    # The first reading counts under any target, since the run may be resumed with a share.
    counts = (aim["start_steps"] == 0) | ((aim["started"] == 0) & (sample.tokens > 0))
    seen = {
        "start_steps": aim["start_steps"] + counts,
        "start_prompts": aim["start_prompts"] + counts * sample.prompts,
        "start_tokens": aim["start_tokens"] + counts * sample.tokens,
    }
    enough = (np.round(seen["start_prompts"]) >= START_PROMPTS) & (seen["start_tokens"] >= START_TOKENS)
    return seen | {
        "start": aim["start"] + counts * (entropy - aim["start"]) / np.maximum(seen["start_steps"], 1),
        "started": np.maximum(aim["started"], enough | (steps + 1 >= START_STEPS)),
    }


def _move_floor(aim: State, sample: Sample) -> State:
    # Evidence is about one level of entropy, so it also fades while entropy is on the move. Both sums fade
    # alike, so that evidence which nothing renews tends to 0.
    drift = np.log((aim["mean"] + 1e-6) / (aim["slow_mean"] + 1e-6))
    kept = np.exp(-sample.prompts / _MEMORY - drift**2)
    headroom = _track_unsolved(aim, sample)
    can_gain = headroom["unsolved"] > _ALL_SOLVED
    sums = {key: can_gain * (kept * aim[key] + getattr(sample, key)) for key in ("votes", "squared_votes")}
    doubt = np.clip(sample.tokens / np.maximum(sample.prompts, 1e-6) / _TOKENS_PER_DOUBT, *_DOUBT_RANGE)
    rate = np.minimum(_RATE * sample.prompts, _MAX_MOVE)
    move = np.where(can_gain, rate * np.clip(evidence(sums) - doubt, -1, 1), -_DROP)
    share = aim["share"] * np.exp(move * aim["started"] * (sample.tokens > 0))
    # That less entropy would do better than the present says nothing against a floor far below.
    lowest = np.where(aim["side"] > 0, _LOWEST_SHARE, np.minimum(aim["share"], _FIRST_SHARE))
    return headroom | sums | {"share": np.clip(share, lowest, _HIGHEST_SHARE)}


def _track_unsolved(aim: State, sample: Sample) -> State:
    best = np.maximum(aim["best_reward"], sample.best_reward)
    unsolved = 1 - sample.solved * np.isclose(sample.best_reward, best)
    kept = np.exp(-sample.prompts / _UNSOLVED_MEMORY)
    return {"best_reward": best, "unsolved": kept * aim["unsolved"] + (1 - kept) * unsolved}


def _choose_side(aim: State, low: Value, high: Value, sample: Sample) -> State:
    mean, side = aim["mean"], aim["side"]
    outside = 1.0 * (mean < low) - (mean > high)
    calm = (outside == 0) * (aim["calm"] + (sample.tokens > 0))
    near = np.where(side > 0, mean < _CLEAR * low, mean * _CLEAR > high)
    stays = calm < np.where(near, _PATIENCE, _PATIENCE_IF_CLEAR)
    return {"side": np.where(outside, outside, side * stays) + 0.0, "calm": np.minimum(calm, _PATIENCE)}
