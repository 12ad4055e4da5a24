"""The order of problems: sets mixed by weight, and rests for problems that teach nothing."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_LONGEST_STREAK = 3  # of groups with equal rewards. After 1, 2 and 3 a problem sits out 1, 3 and 7 passes
_STATE = ("places", "drawn", "streaks", "rests", "completions", "reward_sums")


class ProblemFeed:
    """It draws no random number but from `seed`, so it is the same on every rank."""

    def __init__(self, sets: NDArray, weights: Sequence[float], seed: int | None, selects: bool) -> None:
        """`sets` gives each problem's set, as an index into `weights`. With no seed, nothing is shuffled."""
        self.sets, self.weights, self._seed, self._selects = sets, np.array(weights, float), seed, selects
        self._members = [np.flatnonzero(sets == index) for index in range(len(weights))]
        self._passes: dict[int, tuple[int, NDArray]] = {}  # each set's present pass, and its order
        # For each set, the problems that it has gone through, and those of them that were not resting.
        self.places, self.drawn = np.zeros((2, len(weights)), dtype=np.int64)
        self.streaks, self.rests, self.completions = np.zeros((3, len(sets)), dtype=np.int64)
        self.reward_sums = np.zeros(len(sets))

    def draw(self, count: int) -> NDArray:
        return np.array([self._next() for _ in range(count)])

    def record(self, problems: NDArray, rewards: NDArray, has_signal: NDArray) -> None:
        """`rewards` is (problems, group size). A NaN does not count."""
        np.add.at(self.completions, problems, np.isfinite(rewards).sum(axis=1))
        np.add.at(self.reward_sums, problems, np.nansum(rewards, axis=1))
        for problem, teaches in zip(problems, has_signal, strict=True) if self._selects else ():
            self.streaks[problem] = 0 if teaches else min(self.streaks[problem] + 1, _LONGEST_STREAK)
            self.rests[problem] = 2 ** self.streaks[problem] - 1

    def state_dict(self) -> dict[str, Tensor]:
        return {name: torch.tensor(getattr(self, name)) for name in (*_STATE, "weights")}

    def fits(self, saved: dict[str, Tensor]) -> bool:
        return all(saved[name].shape == getattr(self, name).shape for name in _STATE)

    def load_state_dict(self, saved: dict[str, Tensor]) -> None:
        for name in _STATE:
            getattr(self, name)[:] = saved[name].cpu().numpy()
        if saved["weights"].tolist() != self.weights.tolist():  # or the new mix would make up for the past
            self.drawn[:] = 0

    def _next(self) -> int:
        # The set that is furthest behind its share goes next, so that even a small batch has the right mix.
        chosen = int(np.argmin((self.drawn + 0.5) / self.weights))
        self.drawn[chosen] += 1
        while self.rests[problem := self._walk(chosen)]:
            self.rests[problem] -= 1
        return problem

    def _walk(self, chosen: int) -> int:
        members = self._members[chosen]
        number, place = divmod(int(self.places[chosen]), len(members))
        if chosen not in self._passes or self._passes[chosen][0] != number:
            if self._seed is not None:
                members = np.random.default_rng([self._seed, chosen, number]).permutation(members)
            self._passes[chosen] = number, members
        self.places[chosen] += 1
        return int(self._passes[chosen][1][place])
