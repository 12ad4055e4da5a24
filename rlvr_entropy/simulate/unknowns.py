"""What no log can tell a plant. Each simulated run draws its own answer, which widens a forecast's band."""

import numpy as np

from rlvr_entropy.control.aim import Sample
from rlvr_entropy.control.law import Value
from rlvr_entropy.simulate.plant import Plant

# The scale and the degrees of freedom of Student's t, for the change of log(entropy) that the plant leaves
# unexplained each time a run grows e times as long as the plant's logs.
_SURPRISE, _SURPRISE_FREEDOM = 0.3, 4
_BEST_SHARES = (0.05, 1.0)  # of the start: the range of the entropy at which groups succeed most
_VOTE = 0.2  # a prompt's mean vote, in its standard deviations, when entropy is e times below that


class Unknowns:
    def __init__(self, plant: Plant, runs: int, seed: int) -> None:
        self._rng = np.random.default_rng([seed, 1])
        self._fitted_steps = plant.fitted_steps or np.inf
        self._surprise = _SURPRISE * self._rng.standard_t(_SURPRISE_FREEDOM, runs)
        lowest, highest = np.log(_BEST_SHARES)
        self._best = plant.start * np.exp(self._rng.uniform(lowest, highest, runs))

    def shift(self, time: float) -> np.ndarray:
        """Of the level, from where the plant's equations put it."""
        return self._surprise * np.log(max(time / self._fitted_steps, 1))

    def sample(self, entropy: Value, prompts: float, group_tokens: float, with_votes: bool) -> Sample:
        """What this many new prompts show the controller. Their votes move the default floor."""
        voters = with_votes * prompts
        noise = np.sqrt(voters) * self._rng.standard_normal(len(self._best))
        votes = voters * _VOTE * np.clip(np.log(self._best / entropy), -1, 1) + noise
        return Sample(prompts, group_tokens * prompts, votes, squared_votes=voters)
