"""Entropy bonuses: the coefficient is their weight in the loss."""

from dataclasses import dataclass

from torch import Tensor

from rlvr_entropy.control.law import Settings, Value
from rlvr_entropy.loop.actuators.base import Actuator
from rlvr_entropy.loop.tokens import Tokens


class Bonus(Actuator):
    def loss(self, tokens: Tokens, coef: float) -> Tensor | None:
        return -coef * self.credited(tokens.entropies) if coef else None

    def credited(self, entropies: Tensor) -> Tensor:
        return entropies

    def applied(self, coef: float) -> dict[str, float]:
        return {"bonus": coef}


@dataclass(frozen=True, kw_only=True)
class Cap(Settings):
    cap: Value = 1.5  # nats


class CappedBonus(Bonus):
    """Gives no credit above the cap, since the cheapest place for entropy is one junk token."""

    constants_type = Cap

    def credited(self, entropies: Tensor) -> Tensor:
        return entropies.clamp(max=self.constants.cap)
