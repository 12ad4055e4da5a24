"""What every actuator is."""

from typing import Any, ClassVar

from torch import Tensor

from rlvr_entropy.control.law import Settings
from rlvr_entropy.control.registry import configured
from rlvr_entropy.errors import InputError
from rlvr_entropy.loop.tokens import Tokens


class Actuator:
    constants_type: ClassVar[type] = Settings  # its fields are the keys of `entropy_actuator_kwargs`
    takes_coef: ClassVar[bool] = True
    scales_logits: ClassVar[bool] = False
    clips_ratio: ClassVar[bool] = True  # False lifts PPO's clip from the policy loss

    def __init__(self, name: str, args: Any) -> None:
        given = args.entropy_actuator_kwargs or {}
        if not isinstance(given, dict):
            raise InputError(f"entropy_actuator_kwargs must map names to values, not {given!r}")
        self.name = name
        self.args = args
        self.constants = configured(self.constants_type, name, given)
        self.state: dict[str, float] = {}  # saved with every checkpoint

    @property
    def logit_scale(self) -> float:
        """For the next rollout."""
        return 1.0

    @property
    def on_bound(self) -> bool:
        return False

    def policy_logps(self, tokens: Tokens) -> Tensor:
        """The log-probabilities that the policy loss gets."""
        return tokens.logps

    def loss(self, tokens: Tokens, coef: float) -> Tensor | None:
        """Each token's term of the loss, (rows, positions), or None for no term. The trainer averages it."""
        return None

    def watched(self, tokens: Tokens) -> dict[str, Tensor]:
        """Per-token values whose means over the step `update` wants among its readings."""
        return {}

    def update(self, coef: float, readings: dict[str, float], target: float) -> None:
        """Take the law's new output and the readings of the step that has just ended."""

    def applied(self, coef: float) -> dict[str, float]:
        """What the history should say of the step in progress."""
        return {}
