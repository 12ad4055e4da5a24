"""One micro-batch's completion tokens, as the policy has just scored them."""

from collections.abc import Mapping
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Tokens:
    """Each tensor is (rows, positions), at the loop's scale. `logps` and `entropies` carry gradients."""

    logps: Tensor
    entropies: Tensor
    mask: Tensor  # bool: the tokens in the loss
    advantages: Tensor  # (rows, 1) will do
    outcomes: Mapping[str, Tensor]  # these rows of each tensor that `EntropyLoop.outcomes` returned
    old_logps: Tensor | None = None  # before the first update on this rollout; unset: this is that update

    @property
    def log_ratios(self) -> Tensor:
        return self.logps - (self.logps.detach() if self.old_logps is None else self.old_logps)

    @property
    def ratios(self) -> Tensor:
        return self.log_ratios.exp()

    def clipped(self, low: float, high: float) -> Tensor:
        """Where PPO's clip takes the gradient away."""
        ratios = self.ratios
        return ((self.advantages > 0) & (ratios > high)) | ((self.advantages < 0) & (ratios < low))
