"""A run's verdict and findings. Training applies these same rules to the run so far."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from rlvr_entropy.runs import learning, measures
from rlvr_entropy.runs.findings import Finding, advice
from rlvr_entropy.runs.logs import RunLog
from rlvr_entropy.runs.measures import SETTLING_STEPS, WINDOW, mean_of_readings, trailing_mean

_HARMLESS = (0.15, 2.0)  # nats: between them, an uncontrolled entropy may drift while the reward rises
_DRIFTS = ("falls", "rises")
_SOLVED = 0.9  # of a reward that is at most 1
_LEARNS_WITHIN = 100  # steps
_SHARPENING_STEPS = 5  # in which control alone can lift the reward, as a lower temperature would
_INSTEAD_OF = {
    "gets worse": ("holds", "no target", "no control"),
    "evaluation falls": ("holds", "no target", "no control"),
    "no learning": ("holds",),
    "few successes": ("holds",),
}
# While the cause stands, its advice is the one to follow.
_EXPLAINS = {
    "runs away": ("collapses", "falls", "saturates", "parks"),
    "collapses": ("rises", "saturates", "parks"),
}


@dataclass(frozen=True)
class Rule:
    kind: str
    steps: np.ndarray  # at which it was true
    words: str  # its {fields} are `series`, read at the step where it began
    series: dict[str, np.ndarray] = field(default_factory=dict)
    urgent: bool = True


def assess(run: RunLog) -> tuple[str | None, list[Finding]]:
    """The verdict, and the findings in the order of their steps. Any bad verdict is one of the findings."""
    if run.algorithm == "dsac":  # its entropy is a density's, and its bounds may be meant to bind
        share = trailing_mean(_column(run, "on_bound") == 1, SETTLING_STEPS)
        bound = _settled(run) & (share > 0.5) & run.steered
        return None, _findings(run, [Rule("saturates", bound, "control had sat on a bound")], False)

    reward = np.full(len(run.step), np.nan) if run.reward is None else run.reward
    outcomes = [*_outcomes(run, reward)]
    worse = any(rule.kind in ("gets worse", "evaluation falls") and rule.steps[-1] for rule in outcomes)
    improving = learning.rose(reward[len(reward) // 4 :]) and not worse
    states = _states(run, learning.rose(reward) and not worse, improving)
    verdict = next(kind for kind, steps in states.items() if steps[-1] and kind not in _DRIFTS)
    findings = _findings(
        run, [*_entropy(run, states, verdict), *_symptoms(run, reward), *outcomes], improving
    )
    standing = {found.kind for found in findings if not found.recovered}
    graver = [kind for kind, milder in _INSTEAD_OF.items() if kind in standing and verdict in milder]
    return [*graver, verdict][0], findings


def _states(run: RunLog, learned: bool, improving: bool) -> dict[str, np.ndarray]:
    target = np.nan if run.target is None else run.target
    warmup = int((_column(run, "critic/warmup") == 1).sum())
    states = measures.states(
        run.entropy, target, _column(run, "on_bound"), run.band, run.floor, run.steered, warmup
    )
    has_bottom = run.steered and run.target is not None
    has_top = has_bottom and not (run.floor and run.band is None)
    mean = trailing_mean(run.entropy)
    drifts = {
        ("collapses", "falls"): not has_bottom and np.fmin.reduce(mean[-WINDOW:]) > _HARMLESS[0],
        ("runs away", "rises"): not has_top and np.fmax.reduce(mean) < _HARMLESS[1],
    }
    for (alarm, drift), is_mild in drifts.items():
        # Once it has lasted for half of the run, an early rise of the reward no longer excuses it.
        if is_mild and (improving or (learned and states[alarm].mean() < 0.5)):
            states[drift] = states.pop(alarm)
    return states


def _entropy(run: RunLog, states: dict[str, np.ndarray], verdict: str) -> Iterator[Rule]:
    series = {"mean": trailing_mean(run.entropy)}
    figures = f"from about {measures.start(run.entropy):.2g} to {{mean:.3g}} nats"
    if run.steered and run.target is not None:
        series["target"] = run.target
        figures += f" ({'floor' if run.floor else 'target'} {{target:.3g}})"
    words = {"runs away": "run away", "collapses": "collapsed", "falls": "fallen", "rises": "risen"}
    for kind in words.keys() & states.keys():
        yield Rule(kind, states[kind], f"entropy had {words[kind]}, {figures}", series, kind not in _DRIFTS)
    yield Rule("no reading", states["no reading"], "no entropy had been read: every completion was masked")
    yield Rule(
        "saturates", states["saturates"], f"control had sat on a bound, entropy going {figures}", series
    )
    if verdict in ("oscillates", "sluggish"):
        held = measures.held_so_far(measures.on_target(run.entropy, series["target"], run.band, run.floor))
        # Early on, a healthy run's Held dips below 0.8 by chance, so only a plain case is said at once.
        is_plain = states["oscillates"] & _settled(run, 2 * SETTLING_STEPS) & (held < 0.5)
        what = "was oscillating" if verdict == "oscillates" else "had not settled"
        text = f"entropy {what}: it was on target for {{held:.0%}} of the steps after the first 30"
        if is_plain.any():
            yield Rule(verdict, np.maximum.accumulate(is_plain), text, {"held": held})
        else:
            yield Rule(verdict, run.step == run.step[-1], text, {"held": held}, urgent=False)


def _symptoms(run: RunLog, reward: np.ndarray) -> Iterator[Rule]:
    def against_start(name: str, window: int) -> dict[str, np.ndarray]:
        values = _column(run, name)
        now = np.where(_settled(run, window), trailing_mean(values, window), np.nan)
        return {"now": now, "first": np.full(len(values), mean_of_readings(values[np.isfinite(values)][:5]))}

    # These are judged against the start: long reasoning has real forks, and bf16 leaves a steady gap.
    gap = against_start("sampler_gap", WINDOW)
    text = "the sampler's log-prob gap had grown from {first:.2g} to {now:.2g}"
    yield Rule("sampler drifts", gap["now"] > np.maximum(3 * gap["first"], gap["first"] + 0.02), text, gap)
    parked = against_start("parked", SETTLING_STEPS)
    text = "entropy was parked: {now:.0%} lay in tokens above 3 nats, up from {first:.0%}"
    yield Rule("parks", parked["now"] > np.maximum(0.3, parked["first"] + 0.15), text, parked)
    length = against_start("length", WINDOW)
    text = "completions had shrunk from {first:,.0f} to {now:,.0f} tokens"
    yield Rule("replies shrink", length["now"] < length["first"] / 10, text, length)
    cut = against_start("truncated", SETTLING_STEPS)
    text = "{now:.0%} of the completions were cut off, up from {first:.0%}"
    yield Rule("truncates", cut["now"] > cut["first"] + 0.5, text, cut)
    all_equal = against_start("no_signal_share", SETTLING_STEPS)["now"] > 0.95
    # A reward that was full from the start may be broken; one that climbed there has been learned.
    mean = trailing_mean(reward, SETTLING_STEPS)
    climbed = (mean >= _SOLVED) & (mean <= 1) & (mean > mean_of_readings(reward[:5]) + 1 - _SOLVED)
    text = "for 30 steps nearly every group had equal rewards, so the reward taught nothing"
    yield Rule("no signal", all_equal & ~climbed, text)
    yield Rule("solved", all_equal & climbed, "nearly every training problem was solved every time")


def _outcomes(run: RunLog, reward: np.ndarray) -> Iterator[Rule]:
    fell, mean, best = learning.reward_fall(reward)
    text = "the reward had fallen from {best:.2f} to {mean:.2f}"
    yield Rule("gets worse", fell, text, {"best": best, "mean": mean})
    end, change = run.step == run.step[-1], 0
    if name := learning.main_evaluation(run.evaluations):
        change, (steps, values) = learning.evaluation_change(run.evaluations, name), run.evaluations[name]
        text = f"the evaluation had fallen from {values.max():.3g} at step {steps[values.argmax()]}"
        yield Rule("evaluation falls", end & (change < 0), f"{text} to {values[-1]:.3g}")

    read = reward[np.isfinite(reward)][_SHARPENING_STEPS * run.steered :]
    if not _settled(run, _LEARNS_WITHIN - 1)[-1] or len(read) < WINDOW or fell[-1] or change < 0:
        return
    early, late = read[: len(read) // 3].mean(), read[-(len(read) // 3) :].mean()
    equal = mean_of_readings(_column(run, "no_signal_share")[len(reward) // 2 :])
    is_solved = late >= _SOLVED and read.max() <= 1
    if not (learning.rose(read) or change > 0 or is_solved):
        text = f"the reward had not clearly risen: {early:.3f} in the first third, {late:.3f} in the last"
        yield Rule("no learning", end, text)
    elif run.controlled and read.min() >= 0 and late < 0.25 and equal > 0.5:
        text = f"the reward was only {late:.2f}, and {equal:.0%} of the groups had equal rewards"
        yield Rule("few successes", end, f"{text}, which teach nothing")


def _findings(run: RunLog, rules: list[Rule], improving: bool) -> list[Finding]:
    found = {}
    for rule in (rule for rule in rules if rule.steps.any()):
        begins, stands = np.flatnonzero(np.diff(rule.steps, prepend=False) & rule.steps), rule.steps[-1]
        at = begins[-1 if stands else 0]
        what = rule.words.format(**{key: values[at] for key, values in rule.series.items()})
        step, remedy = int(run.step[at]), advice(rule.kind, run, improving)
        found[rule.kind] = Finding(
            rule.kind, step, f"By step {step} {what}.", remedy, not stands, rule.urgent
        )
    for cause, effects in _EXPLAINS.items():
        if cause in found and not found[cause].recovered:
            found = {kind: each for kind, each in found.items() if kind not in effects or each.recovered}
    return sorted(found.values(), key=lambda each: (each.step, each.kind))


def _settled(run: RunLog, steps: int = SETTLING_STEPS) -> np.ndarray:
    """True after so many steps of the policy's training, which waits for PPO's critic to warm up."""
    return np.cumsum(_column(run, "critic/warmup") != 1) > steps


def _column(run: RunLog, name: str) -> np.ndarray:
    return run.columns[name] if name in run.columns else np.full(len(run.step), np.nan)
