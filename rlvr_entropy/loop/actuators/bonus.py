"""Entropy bonuses: the coefficient is their weight in the loss."""

from dataclasses import dataclass

from torch import Tensor

from rlvr_entropy.control.law import State, Value
from rlvr_entropy.loop.actuators.base import Actuator
from rlvr_entropy.loop.tokens import Tokens


class Bonus(Actuator):
    treats_rows_alone = True

    def loss(self, tokens: Tokens, state: State, coef: float) -> Tensor:
        return -coef * tokens.entropies

    def applied(self, state: State, coef: float) -> dict[str, float]:
        return {"bonus": coef}


@dataclass(frozen=True, kw_only=True)
class CappedBonus(Bonus):
    """Gives no credit above the cap, since the cheapest place for entropy is one junk token."""

    cap: Value = 1.5  # nats

    def loss(self, tokens: Tokens, state: State, coef: float) -> Tensor:
        return -coef * tokens.entropies.clamp(max=self.cap)
