"""The default actuator: a fast logit scale, and a slow capped bonus that brings the scale back to 1."""

import math
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor
from torch.nn.functional import pad

from rlvr_entropy.control.law import Value
from rlvr_entropy.control.mid_ranging import MidRangingLoop
from rlvr_entropy.errors import InputError
from rlvr_entropy.loop.actuators.base import Actuator
from rlvr_entropy.loop.tokens import Tokens
from rlvr_entropy.training.adapter.vllm_requests import MAX_TEMPERATURE, check_temperature

_BLAME_TOKENS = 4


@dataclass(frozen=True, kw_only=True)
class MidRangingConstants(MidRangingLoop):
    cap: Value = 1.5  # nats above which a token earns no bonus,
    cap_in_targets: Value = 2.0  # or this many times the target, if that is more
    derailed: Value = 2.0  # targets of mean entropy above which a whole completion earns none
    blame: Value = 2.0  # the weight of the tail on the tokens that led to it
    tail_gap: Value = 1.0  # nats above the cap at which the tail's penalty begins


class MidRanging(Actuator):
    constants_type = MidRangingConstants
    scales_logits = True

    def __init__(self, name: str, args: Any) -> None:
        super().__init__(name, args)
        if args.use_transformers_continuous_batching:
            raise InputError(
                "use_transformers_continuous_batching samples outside the model's own forward pass, where "
                "`mid_ranging` cannot vouch for the logit scale. Use vLLM, or entropy_actuator: capped_bonus."
            )
        if args.use_vllm:  # the scale reaches it as a temperature
            check_temperature(args.temperature)
            floor = max(self.constants.min_scale, args.temperature / MAX_TEMPERATURE)
            self.constants = replace(self.constants, min_scale=floor)
        self.state = {**self.constants.initial_state(), "target": 0.0}

    @property
    def logit_scale(self) -> float:
        return math.exp(self.state["log_scale"])

    @property
    def on_bound(self) -> bool:
        return bool(self.constants.on_bound(self.state))

    def loss(self, tokens: Tokens, coef: float) -> Tensor | None:
        bonus, tail_penalty = self.state["bonus"], self.state["tail_penalty"]
        if not bonus and not tail_penalty:
            return None
        cap = max(self.constants.cap, self.constants.cap_in_targets * self.state["target"])
        # Limits keep a bonus from parking entropy. Pushing down needs none, and would lose its grip by them.
        credit = self._credit(tokens, cap) if bonus > 0 else tokens.entropies
        tail = (tokens.entropies - cap - self.constants.tail_gap).clamp(min=0) * tokens.mask
        # One junk token derails the next few. Blaming it works far sooner than sharpening what follows.
        blame = _sum_of_next(tail.detach(), _BLAME_TOKENS) * tokens.logps
        return tail_penalty * (tail + self.constants.blame * blame) - bonus * credit

    def _credit(self, tokens: Tokens, cap: float) -> Tensor:
        excess = tokens.entropies.detach() - self.constants.derailed * self.state["target"]
        on_track = excess.masked_fill(~tokens.mask, 0).sum(dim=1, keepdim=True) < 0
        return on_track * tokens.failure_weights * tokens.entropies.clamp(max=cap)

    def update(self, coef: float, readings: dict[str, float], target: float) -> None:
        state = self.constants.step(
            self.state,
            coef,
            entropy=readings["entropy"],
            logp_variance=readings["logp_variance"],
            signal=readings["signal"],
            parked=readings["parked"],
            steps_per_rollout=max(self.args.steps_per_rollout, 1),
        )
        self.state = {key: float(value) for key, value in state.items()} | {"target": float(target)}

    def applied(self, coef: float) -> dict[str, float]:
        return {"bonus": self.state["bonus"], "tail_penalty": self.state["tail_penalty"]}


def _sum_of_next(values: Tensor, count: int) -> Tensor:
    return pad(values, (0, count))[:, 1:].unfold(1, count, 1).sum(-1)
