"""The default actuator: a fast logit scale, and a slow capped bonus that brings the scale back to 1."""

import math
from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor
from torch.nn.functional import pad

from rlvr_entropy.control import Controller
from rlvr_entropy.control.law import State, Value
from rlvr_entropy.control.mid_ranging import READINGS, MidRangingLoop
from rlvr_entropy.loop.actuators.base import Actuator
from rlvr_entropy.loop.settings import LoopSettings
from rlvr_entropy.loop.tokens import Tokens

_BLAME_TOKENS = 4


@dataclass(frozen=True, kw_only=True)
class MidRanging(MidRangingLoop, Actuator):
    cap: Value = 1.5  # nats above which a token earns no bonus,
    cap_in_targets: Value = 2.0  # or this many times the target, if that is more
    derailed: Value = 2.0  # targets of mean entropy above which a whole completion earns none
    blame: Value = 2.0  # the weight of the tail on the tokens that led to it
    tail_gap: Value = 1.0  # nats above the cap at which the tail's penalty begins

    scales_logits = True
    treats_rows_alone = True

    def fitted_to(self, settings: LoopSettings) -> Self:
        min_scale = max(self.min_scale, settings.min_scale)
        return replace(self.at_pace(settings.updates_per_rollout), min_scale=min_scale)

    def logit_scale(self, state: State) -> float:
        return math.exp(self.log_scale(state))

    def has_loss(self, state: State, coef: float) -> bool:
        return bool(state["bonus"] or state["tail_penalty"])

    def loss(self, tokens: Tokens, state: State, coef: float) -> Tensor:
        cap = max(self.cap, self.cap_in_targets * state["target"])
        # Limits keep a bonus from parking entropy. Pushing down needs none, and would lose its grip by them.
        credit = self._credit(tokens, cap, state["target"]) if state["bonus"] > 0 else tokens.entropies
        tail = (tokens.entropies - cap - self.tail_gap).clamp(min=0) * tokens.mask
        # One junk token derails the next few. Blaming it works far sooner than sharpening what follows.
        blame = _sum_of_next(tail.detach(), _BLAME_TOKENS) * tokens.logps
        return state["tail_penalty"] * (tail + self.blame * blame) - state["bonus"] * credit

    def _credit(self, tokens: Tokens, cap: float, target: float) -> Tensor:
        excess = tokens.entropies.detach() - self.derailed * target
        on_track = excess.masked_fill(~tokens.mask, 0).sum(dim=1, keepdim=True) < 0
        return on_track * tokens.outcomes["failure_weights"][:, None] * tokens.entropies.clamp(max=cap)

    def update(self, state: State, controller: Controller, readings: dict[str, float]) -> State:
        return self.step(state, controller, {key: readings[key] for key in READINGS})

    def applied(self, state: State, coef: float) -> dict[str, float]:
        return {"bonus": state["bonus"], "tail_penalty": state["tail_penalty"]}


def _sum_of_next(values: Tensor, count: int) -> Tensor:
    return pad(values, (0, count))[:, 1:].unfold(1, count, 1).sum(-1)
