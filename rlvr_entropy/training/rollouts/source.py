"""Rollouts from our own feed of problems. With dynamic sampling, each is gathered over several rounds."""

import json
import math
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import gather_object
from numpy.typing import NDArray

from rlvr_entropy.errors import InputError
from rlvr_entropy.loop.meter import Meter
from rlvr_entropy.loop.outcomes import has_equal_rewards
from rlvr_entropy.runs.atomic import replacing
from rlvr_entropy.runs.progress import say
from rlvr_entropy.training.adapter.fast_grpo import Batch
from rlvr_entropy.training.rollouts.feed import ProblemFeed

SET_COLUMN = "train_set"
# A run ends after as many groups in a row with equal rewards as it has problems, within these bounds.
_PATIENCE = (500, 5000)


def problem_sets(args: Any, dataset: Any) -> NDArray:
    """Each problem's set, as an index into `train_set_weights`."""
    if not hasattr(dataset, "__len__"):
        raise InputError(
            "dynamic_sampling, problem_selection and train_set_weights choose problems by their place, "
            "so they need a training set with a length, not a stream"
        )
    if not args.train_set_weights:
        return np.zeros(len(dataset), dtype=int)
    names = list(dataset[SET_COLUMN]) if SET_COLUMN in dataset.column_names else []
    if set(names) != set(args.train_set_weights):
        raise InputError(
            f"train_set_weights names {sorted(args.train_set_weights)}, but the training set's column "
            f"`{SET_COLUMN}` holds {sorted(map(str, set(names)))[:20]}. They must be the same"
        )
    return np.array(list(map(list(args.train_set_weights).index, names)))


def check_success_reward(args: Any, names: list[str]) -> None:
    if args.success_reward not in (None, *names):
        raise InputError(f"success_reward is {args.success_reward!r}; the rewards are: {', '.join(names)}")


class RolloutSource:
    """Every rank makes every call. A round's completions are spread over the ranks in group order."""

    def __init__(self, trainer: Any) -> None:
        self.trainer, self.args = trainer, trainer.args
        args = trainer.args
        check_success_reward(args, trainer.reward_func_names)
        self.feed = ProblemFeed(
            problem_sets(args, trainer.train_dataset),
            list((args.train_set_weights or {"": 1}).values()),
            args.seed if args.shuffle_dataset else None,
            args.problem_selection,
        )
        self.left_out = Meter()  # readings of the completions that the rollout in use does not hold
        self._groups = args.generation_batch_size // args.num_generations
        self._without_signal = 0  # groups in a row
        self._last_reward = math.nan
        self._has_said_short = False

    def next(self) -> Batch:
        self.left_out = Meter()
        if self.args.dynamic_sampling:
            return self._gather_rollout()
        inputs, sets = self._inputs(problems := self.feed.draw(self._groups))
        rollout = self.trainer.sample_rollout(inputs) | sets
        self._record(problems, rollout)
        return rollout

    @property
    def reason_to_end(self) -> str | None:
        chooses = self.args.dynamic_sampling or self.args.problem_selection
        if not chooses or self._without_signal < np.clip(len(self.feed.sets), *_PATIENCE):
            return None
        advice = (
            "If that is the highest reward, the problems are solved: train on harder ones."
            if self._last_reward > 0
            else "None was solved: check the reward and max_completion_length, or train on easier problems."
        )
        return (
            f"Training ends, since each of the last {self._without_signal:,} groups had equal rewards, "
            f"lately {self._last_reward:.3g} on average. {advice}"
        )

    def write_success_rates(self, path: Path) -> None:
        with replacing(path) as file:
            file.writelines(json.dumps(row, default=str) + "\n" for row in self._success_rates())

    def state_dict(self) -> dict[str, Any]:
        return {
            "feed": self.feed.state_dict(),
            "left_out": self.left_out.sums,
            "without_signal": (self._without_signal, self._last_reward),
        }

    def load_state_dict(self, saved: dict[str, Any], branching: bool) -> None:
        if self.feed.fits(saved["feed"]):
            self.feed.load_state_dict(saved["feed"])
            self.left_out.sums = saved["left_out"]
            self._without_signal, self._last_reward = saved["without_signal"]
        elif not branching:
            raise InputError(
                "the checkpoint was trained on other problems. To go on with these, use branch_from"
            )

    def _gather_rollout(self) -> Batch:
        size, limit = self.args.num_generations, self.args.dynamic_sampling_limit * self._groups
        # Pickled, a row is small, and each rank opens only its own in the end.
        kept: list[bytes] = []
        sampled = found = 0
        while missing := self._groups - len(kept) // size:
            problems = self.feed.draw(min(self._round_size(missing, found, sampled), limit - sampled))
            inputs, sets = self._inputs(problems)
            batch, rows = self.trainer.sample_round(inputs, sets)
            has_signal = self._record(problems, batch)
            sampled, found = sampled + len(problems), found + has_signal.sum()
            # If the limit leaves too few to make up the rest, groups with no signal fill the rollout.
            short = max(self._groups - found, 0)
            taken = missing if sampled + short > limit else missing - short
            chosen = np.zeros(len(problems), dtype=bool)
            chosen[np.argsort(~has_signal, kind="stable")[:taken]] = True
            by_rank = chosen.repeat(size).reshape(self.args.world_size, -1)
            own = zip(rows, by_rank[self.args.process_index], strict=True)
            kept += gather_object([pickle.dumps(row) for row, is_kept in own if is_kept])
            self.trainer.measure_left_out(batch, torch.from_numpy(~by_rank), self.left_out)
        self._report_shortfall(short, sampled)
        return self.trainer.rollout_of([pickle.loads(row) for row in self._own(kept)])

    def _round_size(self, missing: int, found: int, sampled: int) -> int:
        """Groups: likely to be enough, no more than a rollout holds, and the same rows for every rank."""
        wanted = (missing + math.sqrt(missing - 1)) * (sampled + 1) / (found + 1)
        unit = math.lcm(self.args.num_generations, self.args.world_size) // self.args.num_generations
        return min(unit * math.ceil(wanted / unit), self._groups)

    def _inputs(self, problems: NDArray) -> tuple[list[dict[str, Any]], Batch]:
        own = self._own(problems.repeat(self.args.num_generations))
        sets = torch.tensor(self.feed.sets[own], device=self.trainer.accelerator.device)
        return [dict(self.trainer.train_dataset[int(problem)]) for problem in own], {SET_COLUMN: sets}

    def _own(self, rows: Any) -> Any:
        share = len(rows) // self.args.world_size
        return rows[self.args.process_index * share :][:share]

    def _record(self, problems: NDArray, batch: Batch) -> NDArray:
        """Returns whether each group has a signal."""
        rewards, name = batch["rewards"], self.args.success_reward
        if name:
            rewards = batch["each_reward"][:, self.trainer.reward_func_names.index(name)].contiguous()
        groups = self.trainer.accelerator.gather(rewards).view(len(problems), -1).cpu()
        has_signal = ~has_equal_rewards(groups).view_as(groups)[:, 0].numpy()
        self.feed.record(problems, groups.numpy(), has_signal)
        self._without_signal = 0 if has_signal.any() else self._without_signal + len(problems)
        self._last_reward = groups.nanmean().item()
        return has_signal

    def _report_shortfall(self, short: int, sampled: int) -> None:
        self.trainer.loop.meter.add(
            "missing_groups", torch.tensor([short]).to(self.trainer.accelerator.device)
        )
        if short and not self._has_said_short and self.args.process_index == 0:
            self._has_said_short = True
            say(
                f"Step {self.trainer.state.global_step + 1}: dynamic_sampling_limit was reached after "
                f"{sampled:,} groups, so it trains on {self._groups - short} of {self._groups} with "
                "differing rewards. From here on, see `missing_groups` in the history."
            )

    def _success_rates(self) -> Iterator[dict[str, Any]]:
        for place in np.flatnonzero(self.feed.completions).tolist():
            problem, count = self.trainer.train_dataset[place], int(self.feed.completions[place])
            yield {
                "problem": place,
                "success_rate": self.feed.reward_sums[place] / count,
                "completions": count,
                **{key: problem[key] for key in (SET_COLUMN, "prompt", "answer") if key in problem},
            }
