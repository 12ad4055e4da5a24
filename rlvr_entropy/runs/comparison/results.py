"""What each run scored in the end, on each set of problems."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from rlvr_entropy.runs.comparison.gathering import Run
from rlvr_entropy.runs.learning import main_evaluation
from rlvr_entropy.runs.measures import WINDOW
from rlvr_entropy.runs.tallies import Tally

TRAINING_REWARD = "training reward"
_OURS = re.compile(r"eval/(.+?)/(greedy|(?:pass|maj)@\d+)")


@dataclass(frozen=True)
class Subject:
    """What was scored. Results pair problem by problem only within one subject."""

    name: str
    problems: int | None = None  # None where only the mean was logged
    digest: str | None = None


@dataclass(frozen=True)
class Result:
    step: int | None
    scores: dict[str, np.ndarray]  # by measure, a value for each problem, or the mean alone
    sampled: list[Tally] = field(default_factory=list)  # by temperature
    max_new_tokens: int | None = None


def subject(tally: Tally) -> Subject:
    return Subject(tally.set, len(tally.right), tally.digest)


def final_results(runs: list[Run]) -> dict[Subject, dict[Run, Result]]:
    found: dict[Subject, dict[Run, Result]] = defaultdict(dict)
    for run in runs:
        for each, result in (_from_tallies(run) or _from_log(run)).items():
            found[each][run] = result
    # Where one run logged only its means, the others' means are all that can be set beside them.
    for each in [each for each in found if each.problems and Subject(each.name) in found]:
        for run, result in found.pop(each).items():
            means = {name: values.mean(keepdims=True) for name, values in result.scores.items()}
            found[Subject(each.name)][run] = Result(result.step, means)
    return found


def _from_tallies(run: Run) -> dict[Subject, Result]:
    by_subject = defaultdict(list)
    for each in run.tallies:
        if not (run.log and each.step == 0):  # the model before training is not what the run made
            by_subject[subject(each)].append(each)
    return {key: _result(tallies) for key, tallies in by_subject.items()}


def _result(tallies: list[Tally]) -> Result:
    step = max((each.step for each in tallies), key=lambda step: np.inf if step is None else step)
    last = sorted((each for each in tallies if each.step == step), key=lambda each: each.samples)
    by_sampling = {(each.temperature, each.top_p): each for each in last}  # the most samples of each kind
    last = sorted(by_sampling.values(), key=lambda each: (each.temperature is None, each.temperature or 0))
    scores: dict[str, np.ndarray] = {}
    for each in last:
        at = "" if each.temperature is None else f" at {each.temperature:g}"
        at += "" if each.top_p == 1 else f", top-p {each.top_p:g}"
        for name, values in each.scores().items():
            array = scores[name if name == "greedy" else name + at] = np.array(values)
            if name != "greedy" and array.mean() >= scores.get(f"best {name}", array).mean():
                scores[f"best {name}"] = array
    return Result(step, scores, [each for each in last if each.temperature != 0], last[0].max_new_tokens)


def _from_log(run: Run) -> dict[Subject, Result]:
    if run.log is None:
        return {}
    found: dict[Subject, Result] = {}
    trained = {name: series for name, series in run.log.evaluations.items() if series[0][-1] > 0}
    for name, (steps, values) in trained.items():
        if ours := _OURS.fullmatch(name):
            scores = found.setdefault(Subject(ours[1]), Result(int(steps[-1]), {})).scores
            scores[ours[2] if ours[2] == "greedy" else f"best {ours[2]}"] = values[-1:]
    if not found and (main := main_evaluation(trained)):
        steps, values = trained[main]
        found[Subject(main)] = Result(int(steps[-1]), {"last evaluation": values[-1:]})
    if not found and run.log.reward is not None:
        reward = run.log.reward[np.isfinite(run.log.reward)]
        late = reward[-max(WINDOW, len(reward) // 10) :].mean(keepdims=True)
        found[Subject(TRAINING_REWARD)] = Result(int(run.log.step[-1]), {"final reward": late})
    return found
