"""One step of entropy control: measure, decide, act.

    scale = loop.start_rollout()                sample, and later score, from softmax(scale · logits / T)
    outcomes = loop.outcomes(rewards, mask, group_size)
    loss = policy_loss + loop.loss(Tokens(...))     for each micro-batch
    row = loop.finish_step()                    after each optimizer step

The default actuator adds this term, as a mean over the step's tokens t:

    −bonus · w · min(H_t, cap)  +  tail_penalty · (tail_t + 2 · log p_t · Σ of the next four tail, detached)

H_t is the token's entropy and tail_t = max(H_t − cap − 1, 0). The weight w falls on completions with
below-average reward, and is 0 for one that has derailed. A negative bonus acts on H_t itself.
`control/mid_ranging.py` sets the scale, the bonus and the penalty from the law's output, and
`control/aim.py` says where the default's floor lies. Above a floor the scale is 1 and the term is 0.
"""

import math
from dataclasses import replace
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from rlvr_entropy.control import ControlError
from rlvr_entropy.control.aim import Sample
from rlvr_entropy.control.plan import plan_controller
from rlvr_entropy.control.plugins import name_of
from rlvr_entropy.loop.actuators import find_actuator, make_actuator
from rlvr_entropy.loop.meter import REPORTED, Meter
from rlvr_entropy.loop.outcomes import best_of_k_gains, bonus_weights, group_bests, has_equal_rewards
from rlvr_entropy.loop.settings import LoopSettings
from rlvr_entropy.loop.tokens import Tokens


class EntropyLoop:
    """All of control for a training loop. Under torch.distributed, every rank of `group` makes every call."""

    def __init__(self, settings: LoopSettings | None = None, group: dist.ProcessGroup | None = None) -> None:
        self.settings = settings = settings or LoopSettings()
        self._group = group
        chosen = name_of(settings.actuator)
        if chosen is None or find_actuator(chosen).takes_coef:
            self.controller, self.actuator_name = plan_controller(settings)
        elif settings.law in (None, "none"):
            self.controller, self.actuator_name = plan_controller(replace(settings, law="none"))[0], chosen
        else:
            raise ControlError(
                f"`{chosen}` takes no coefficient, so the law `{name_of(settings.law)}` would do nothing. "
                "Leave the law unset, or choose another actuator."
            )
        self.actuator = make_actuator(self.actuator_name, settings)
        self.meter = Meter()  # a trainer may add readings of its own
        self.readings: dict[str, float] = {}  # of the last finished step
        self.scale = 1.0  # of the rollout in use
        self._state = self.actuator.initial_state()
        self._updates = 0  # since the rollout in use was sampled

    def start_rollout(self) -> float:
        """The factor on the logits. It changes only here, so completions are scored as they were sampled."""
        self.scale, self._updates = self.actuator.logit_scale(self._state), 0
        return self.scale

    def outcomes(self, rewards: Tensor, mask: Tensor, group_size: int) -> dict[str, Tensor]:
        """What the loss needs to know of each of this rank's completions: tensors of (rows,), for `Tokens`.

        `rewards` is (rows,) and `mask` (rows, positions). A prompt's completions are neighbours, and its
        group may go on at the next rank.
        """
        rewards = rewards.float()
        shares = [torch.stack([rewards, rewards.masked_fill(~mask.any(dim=1), torch.nan)]).cpu()]
        rank = 0
        if dist.is_initialized():
            own, shares = shares[0], shares * dist.get_world_size(self._group)
            dist.all_gather_object(shares, own, self._group)
            rank = dist.get_rank(self._group)
        everyones, in_loss = torch.cat(shares, dim=1)
        groups = everyones.view(-1, group_size)
        bests = group_bests(groups)
        found = {
            "rewards": everyones,
            "no_signal": has_equal_rewards(groups),
            "failure_weights": bonus_weights(in_loss),
            "gains": best_of_k_gains(groups),
            "best_reward": bests.max().expand_as(bests).clone(),
            "solved": bests == bests.max(),
            "prompt_shares": torch.full_like(everyones, 1 / group_size),
        }
        sizes = [share.size(1) for share in shares]
        return {key: values.split(sizes)[rank].to(rewards.device) for key, values in found.items()}

    @property
    def needs_every_gradient(self) -> bool:
        """Whether this step's term can give a gradient to rows whose advantage is 0."""
        return self.actuator.has_loss(self._state, self.controller.coef)

    def policy_logps(self, tokens: Tokens) -> Tensor:
        """The log-probabilities for the policy loss. Only an actuator that drops gradients changes them."""
        return self.actuator.policy_logps(tokens, self._state)

    def loss(self, tokens: Tokens, step_tokens: Tensor | float | None = None) -> Tensor:
        """Measure a micro-batch, and return its part of the control term.

        `step_tokens` counts the tokens of the optimizer step, as a mean over ranks. Unset: these are all.
        """
        if not self._updates:  # a ratio would be rounding alone, to which a penalty gives a full gradient
            tokens = replace(tokens, old_logps=None)
        self.measure(tokens, self.meter)
        self.meter.add_update(tokens, self.settings.ratio_clip)
        for name, values in self.actuator.watched(tokens).items():
            self.meter.add(name, values, tokens.mask)
        if not self.needs_every_gradient:
            return tokens.logps.new_zeros(())
        terms = self.actuator.loss(tokens, self._state, self.controller.coef).masked_fill(~tokens.mask, 0)
        return terms.sum() / (tokens.mask.sum().clamp(min=1) if step_tokens is None else step_tokens)

    def finish_step(self, steer: bool = True) -> dict[str, Any]:
        """Read the step over all ranks, decide the next, and return the history's row."""
        controller, readings = self.controller, self.meter.read(self._sum_over_ranks)
        self.readings, variance = readings, readings[self.settings.variance_reading]
        applied = self.actuator.applied(self._state, controller.coef)
        applied |= {
            "acting": bool(self.scale != 1 or self.needs_every_gradient or any(applied.values())),
            "entropy_coef": controller.coef,
            "on_bound": bool(controller.on_bound or self.actuator.on_bound(self._state)),
            **({"logit_scale": self.scale} if self.actuator.scales_logits else {}),
        }
        self._updates += 1
        # A step with no token in the loss has no reading. Taken for 0, it would push a runaway further.
        if steer and math.isfinite(readings["entropy"]) and math.isfinite(readings["logp_variance"]):
            controller.update(readings["entropy"], readings["reward"], variance, _sample(readings))
            state = self.actuator.update(self._state, controller, readings)
            self._state = {key: float(value) for key, value in state.items()}
        return {
            **{key: readings[key] for key in REPORTED if key in readings},
            **controller.row(),
            **({"law/variance": variance} if "variance" in controller.law.reads else {}),
            "actuator": self.actuator_name,
            **applied,
        }

    def state_dict(self) -> dict[str, Any]:
        """Plain JSON values, the same on all ranks. Take it between steps."""
        return {
            "controller": self.controller.state_dict(),
            "actuator": {"name": self.actuator_name, "state": dict(self._state)},
            "logit_scale": self.scale,
            "updates": self._updates,
        }

    def load_state_dict(self, saved: dict[str, Any], branching: bool = False) -> None:
        """When `branching` to another law or actuator, both start afresh: their states go together."""
        names = saved["controller"]["law"], saved["actuator"]["name"]
        afresh = branching and names != (self.controller.name, self.actuator_name)
        self.controller.load_state_dict(saved["controller"], afresh)
        self._state, self.scale = self.actuator.initial_state(), 1.0
        if not afresh:
            if names[1] != self.actuator_name:
                raise ControlError(f"the saved state's actuator is `{names[1]}`, not `{self.actuator_name}`")
            self._state, self.scale = self._state | saved["actuator"]["state"], saved["logit_scale"]
        self._updates = saved.get("updates", math.ceil(self.settings.updates_per_rollout))  # not in version 1

    @torch.no_grad()
    def measure(self, tokens: Tokens, meter: Meter) -> None:
        """Read the policy from these tokens. `loss` does so for all that are trained on."""
        meter.add_tokens(tokens)
        if self._updates < self.settings.updates_per_rollout / self.settings.epochs:  # new to training
            meter.add("new_prompts", tokens.outcomes["prompt_shares"])
            meter.add("new_tokens", tokens.mask.sum(dim=1))
        if not self._updates:  # under any later policy, the slopes of these samples no longer average 0
            # d log p(completion) / d log(temperature) is minus the sum of log p + H over its tokens.
            slopes = -(tokens.logps + tokens.entropies).masked_fill(~tokens.mask, 0).sum(dim=1)
            meter.add("vote", tokens.outcomes["gains"] * slopes)
            for name in ("best_reward", "solved"):
                meter.add(name, tokens.outcomes[name])

    def _sum_over_ranks(self, sums: Tensor) -> Tensor:
        if dist.is_initialized():
            dist.all_reduce(sums, group=self._group)
        return sums


def _sample(readings: dict[str, float]) -> Sample:
    def total(name: str) -> float:
        return readings.get(name, 0.0) * readings.get(f"{name}_count", 0.0)

    sample = Sample(prompts=total("new_prompts"), tokens=total("new_tokens"))
    if "vote" not in readings:
        return sample
    squares = (readings["vote_variance"] + readings["vote"] ** 2) * readings["vote_count"]
    rewards = {name: readings[name] for name in ("best_reward", "solved")}
    return replace(sample, votes=total("vote"), squared_votes=squares, **rewards)
