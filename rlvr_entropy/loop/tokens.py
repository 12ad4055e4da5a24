"""One micro-batch's completion tokens, as the policy has just scored them."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor


def loss_mask(batch: dict[str, Any]) -> Tensor:
    """The policy's own tokens: no padding, no masked completion and no tool output."""
    return (batch["completion_mask"] * batch.get("tool_mask", 1)).bool()


@dataclass(frozen=True)
class Tokens:
    """Every tensor is (rows, positions). `logps` and `entropies` carry gradients."""

    logps: Tensor
    entropies: Tensor
    old_logps: Tensor
    advantages: Tensor
    failure_weights: Tensor
    mask: Tensor  # bool: the tokens in the loss

    @classmethod
    def of(cls, batch: dict[str, Any], logps: Tensor, entropies: Tensor) -> "Tokens":
        mask = loss_mask(batch)
        advantages, weights = (
            batch[key].view(len(mask), -1).expand_as(mask) for key in ("advantages", "failure_weights")
        )
        old_logps = batch.get("old_per_token_logps", logps.detach())
        return cls(logps, entropies, old_logps, advantages, weights, mask)

    @property
    def ratios(self) -> Tensor:
        return (self.logps - self.old_logps).exp()
