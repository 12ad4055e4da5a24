"""What every actuator is: frozen constants, and pure functions of a state that the loop keeps."""

from dataclasses import dataclass
from typing import ClassVar, Self

from torch import Tensor

from rlvr_entropy.control import Controller
from rlvr_entropy.control.law import Settings, State
from rlvr_entropy.loop.settings import LoopSettings
from rlvr_entropy.loop.tokens import Tokens


@dataclass(frozen=True, kw_only=True)
class Actuator(Settings):
    """Its fields are the keys of `entropy_actuator_kwargs`. Its state maps names to floats."""

    takes_coef: ClassVar[bool] = True
    scales_logits: ClassVar[bool] = False
    clips_ratio: ClassVar[bool] = True  # False lifts PPO's clip from the policy loss
    # True if a row's result does not depend on the rest of its micro-batch, so that rows may be regrouped.
    treats_rows_alone: ClassVar[bool] = False

    def fitted_to(self, settings: LoopSettings) -> Self:
        """Itself as this training loop needs it. Raise `ControlError` where it would do nothing."""
        return self

    def initial_state(self) -> State:
        return {}

    def logit_scale(self, state: State) -> float:
        """For the next rollout. It needs `scales_logits`."""
        return 1.0

    def on_bound(self, state: State) -> bool:
        return False

    def policy_logps(self, tokens: Tokens, state: State) -> Tensor:
        """The log-probabilities that the policy loss gets."""
        return tokens.logps

    def has_loss(self, state: State, coef: float) -> bool:
        """Whether this step calls `loss`."""
        return type(self).loss is not Actuator.loss and bool(coef or not self.takes_coef)

    def loss(self, tokens: Tokens, state: State, coef: float) -> Tensor:
        """Each token's term of the loss, (rows, positions). The loop averages it."""
        raise NotImplementedError

    def watched(self, tokens: Tokens) -> dict[str, Tensor]:
        """Per-token values whose means over the step `update` wants among its readings."""
        return {}

    def update(self, state: State, controller: Controller, readings: dict[str, float]) -> State:
        """The next state, from the step's readings and the controller that has just taken them."""
        return state

    def applied(self, state: State, coef: float) -> dict[str, float]:
        """What the history should say of the step in progress."""
        return {}
