"""How a law's output reaches the model."""

import json

import torch

from rlvr_entropy.control import ControlError, make_controller
from rlvr_entropy.control.plugins import is_plugin, load_plugin
from rlvr_entropy.control.registry import configured, lookup
from rlvr_entropy.loop.actuators.base import Actuator
from rlvr_entropy.loop.actuators.bonus import Bonus, CappedBonus
from rlvr_entropy.loop.actuators.covariance import ClipCov, KLCov
from rlvr_entropy.loop.actuators.entrocraft import Entrocraft
from rlvr_entropy.loop.actuators.entropic import Entropic
from rlvr_entropy.loop.actuators.mid_ranging import MidRanging
from rlvr_entropy.loop.meter import Meter
from rlvr_entropy.loop.settings import LoopSettings
from rlvr_entropy.loop.tokens import Tokens

ACTUATORS: dict[str, type[Actuator]] = {
    "mid_ranging": MidRanging,
    "bonus": Bonus,
    "capped_bonus": CappedBonus,
    "entropic": Entropic,
    "clip_cov": ClipCov,
    "kl_cov": KLCov,
    "entrocraft": Entrocraft,
}


def find_actuator(name: str) -> type[Actuator]:
    return load_plugin(name, Actuator) if is_plugin(name) else lookup(ACTUATORS, name, "actuator")


def make_actuator(name: str, settings: LoopSettings) -> Actuator:
    actuator = configured(find_actuator(name), name, settings.constants).fitted_to(settings)
    if is_plugin(name):
        try:
            with torch.random.fork_rng(devices=[]), torch.enable_grad():
                _rehearse(actuator)
        except Exception as error:  # the user's code can raise anything
            raise ControlError(f"the actuator `{name}` failed a trial step: {error!r}") from error
    return actuator


def _rehearse(actuator: Actuator) -> None:
    """Two steps on made-up tokens, so that a mistake shows before any weights load."""
    controller, meter, state = make_controller("auto", 1.0, total_steps=2), Meter(), actuator.initial_state()
    entropies, rewards = torch.full((2, 3), 0.5, requires_grad=True), torch.tensor([0.0, 1.0])
    outcomes = {"rewards": rewards, "no_signal": rewards < 0, "failure_weights": 2 - 2 * rewards}
    outcomes |= {"gains": rewards, "prompt_shares": torch.full((2,), 0.5)}
    outcomes |= {"best_reward": torch.ones(2), "solved": rewards >= 0}
    tokens = Tokens(-entropies, entropies, entropies > 0, rewards[:, None] - 0.5, outcomes)
    for _ in range(2):
        meter.add_tokens(tokens)
        meter.add_update(tokens, (0.8, 1.2))
        for name, values in actuator.watched(tokens).items():
            meter.add(name, values, tokens.mask)
        state = actuator.update(state, controller, meter.read(lambda sums: sums))
        coef = controller.update(0.5)
        state = {key: float(value) for key, value in state.items()}
        json.dumps([state, actuator.applied(state, coef), actuator.logit_scale(state)], allow_nan=False)
        terms = [actuator.loss(tokens, state, coef)] if actuator.has_loss(state, coef) else []
        for values in (actuator.policy_logps(tokens, state), *terms):
            if getattr(values, "shape", None) != entropies.shape or not values.requires_grad:
                raise TypeError("loss and policy_logps must give a value with a gradient for each token")
