"""EntroPIC's reweighting of confident tokens (arXiv 2511.15248)."""

import math
from dataclasses import dataclass

from torch import Tensor

from rlvr_entropy.control.law import Settings, Value
from rlvr_entropy.loop.actuators.base import Actuator
from rlvr_entropy.loop.tokens import Tokens


@dataclass(frozen=True, kw_only=True)
class Confidence(Settings):
    tau: Value = 0.95

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0 < self.tau < 1, "tau must be between 0 and 1, or it would select all tokens or none")


class Entropic(Actuator):
    """A positive coefficient reinforces confident good tokens less, and punishes confident bad ones more."""

    constants_type = Confidence

    def loss(self, tokens: Tokens, coef: float) -> Tensor | None:
        if not coef:
            return None
        # The term is a mean over confident tokens. Their share comes from the last step, so that the
        # gradient does not depend on how this one is split.
        share = self.state.get("confident") or 1.0
        return coef / share * tokens.ratios * tokens.advantages.abs() * self._confident(tokens)

    def watched(self, tokens: Tokens) -> dict[str, Tensor]:
        return {"confident": self._confident(tokens)}

    def update(self, coef: float, readings: dict[str, float], target: float) -> None:
        self.state = {"confident": readings["confident"]}

    def applied(self, coef: float) -> dict[str, float]:
        return {"confident_weight": coef / (self.state.get("confident") or 1.0)}

    def _confident(self, tokens: Tokens) -> Tensor:
        return tokens.logps > math.log(self.constants.tau)
