"""EntroPIC's reweighting of confident tokens (arXiv 2511.15248)."""

import math
from dataclasses import dataclass

from torch import Tensor

from rlvr_entropy.control import Controller
from rlvr_entropy.control.law import State, Value
from rlvr_entropy.loop.actuators.base import Actuator
from rlvr_entropy.loop.tokens import Tokens


@dataclass(frozen=True, kw_only=True)
class Entropic(Actuator):
    """A positive coefficient reinforces confident good tokens less, and punishes confident bad ones more."""

    tau: Value = 0.95

    treats_rows_alone = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0 < self.tau < 1, "tau must be between 0 and 1, or it would select all tokens or none")

    def loss(self, tokens: Tokens, state: State, coef: float) -> Tensor:
        weight = self.applied(state, coef)["confident_weight"]
        return weight * tokens.ratios * tokens.advantages.abs() * self.watched(tokens)["confident"]

    def watched(self, tokens: Tokens) -> dict[str, Tensor]:
        return {"confident": tokens.logps > math.log(self.tau)}

    def update(self, state: State, controller: Controller, readings: dict[str, float]) -> State:
        return {"confident": readings["confident"]}

    def applied(self, state: State, coef: float) -> dict[str, float]:
        # The term is a mean over confident tokens. Their share comes from the last step, so that the
        # gradient does not depend on how this one is split.
        return {"confident_weight": coef / (state.get("confident") or 1.0)}
