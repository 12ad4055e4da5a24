"""Entrocraft's filter on completions (arXiv 2604.26326)."""

from typing import Self

import torch
from torch import Tensor

from rlvr_entropy.control import Controller
from rlvr_entropy.control.law import State
from rlvr_entropy.loop.actuators.base import Actuator
from rlvr_entropy.loop.settings import LoopSettings
from rlvr_entropy.loop.tokens import Tokens


class Entrocraft(Actuator):
    """Below the target band only negative advantages train, and above it only positive ones.

    Its authors' code filters signed rewards, and reads the step's own entropy. This filters advantages, so
    that rewards of 0 and 1 work, and reads the step before, so that all micro-batches and ranks agree.
    """

    takes_coef = False
    treats_rows_alone = True

    def fitted_to(self, settings: LoopSettings) -> Self:
        self.require(settings.target is not None, "`entrocraft` needs an entropy target, such as [0.4, 0.5]")
        return self

    def initial_state(self) -> State:
        return {"dropped_sign": 0.0}

    def policy_logps(self, tokens: Tokens, state: State) -> Tensor:
        return torch.where(tokens.advantages * state["dropped_sign"] > 0, tokens.logps.detach(), tokens.logps)

    def update(self, state: State, controller: Controller, readings: dict[str, float]) -> State:
        low, high = controller.band
        return {"dropped_sign": float(readings["entropy"] < low) - float(readings["entropy"] > high)}

    def applied(self, state: State, coef: float) -> dict[str, float]:
        return dict(state)
