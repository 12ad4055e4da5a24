"""PPO under entropy control: GRPO's trainer, with a critic's advantages in place of a group's."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR
from transformers import TrainerCallback

from rlvr_entropy.errors import InputError
from rlvr_entropy.runs.progress import say
from rlvr_entropy.training import preflight
from rlvr_entropy.training.adapter.grpo import Batch, loss_mask
from rlvr_entropy.training.adapter.hidden_states import StateReadingTrainer
from rlvr_entropy.training.ppo.advantages import gae, length_adaptive_lambda, standardised, td_errors
from rlvr_entropy.training.ppo.config import EntropyPPOConfig
from rlvr_entropy.training.ppo.critic import Critic
from rlvr_entropy.training.ppo.head import confidence_so_far, value_loss
from rlvr_entropy.training.ppo.preflight import check_critic
from rlvr_entropy.training.ranks import on_any_rank

# A folder, since vLLM takes every weights file at a checkpoint's top for the policy's.
_CRITIC_FOLDER = "critic"
_FIXED_ON_RESUME = (
    "critic",
    "critic_distributional",
    "critic_reads_confidence",
    "critic_model_name_or_path",
    "critic_lora_r",
    "critic_head_learning_rate",
    "critic_learning_rate",
)
_PER_TOKEN = ("advantages", "returns", "values", "variances", "confidence", "td_errors", "critic_mask")
_MODEL_INPUTS = ("prompt_ids", "prompt_mask", "completion_ids", "completion_mask", "tool_mask", "images")


class EntropyPPOTrainer(StateReadingTrainer):
    """PPO for verifiable rewards. It takes the arguments of TRL's `GRPOTrainer`."""

    config_type = EntropyPPOConfig

    def __init__(
        self,
        model: Any,
        reward_funcs: Any = None,
        args: EntropyPPOConfig | None = None,
        train_dataset: Any = None,
        eval_dataset: Any = None,
        processing_class: Any = None,
        *more: Any,
        **kwargs: Any,
    ) -> None:
        args = preflight.config_for(model, args, self.config_type)
        check_critic(model, args, train_dataset, processing_class)
        super().__init__(
            model, reward_funcs, args, train_dataset, eval_dataset, processing_class, *more, **kwargs
        )
        self.critic = Critic(self.model, args)
        self.add_callback(_Warmup(self))

    @property
    def warming_up(self) -> bool:
        return self.state.global_step < self.args.critic_warmup_steps

    @torch.no_grad()
    def critic_estimates(self, batch: Batch) -> Batch:
        """The critic's `values` and, if it has them, `variances` and `confidence`, for each completion token.

        `batch` has `prompt_ids` and `completion_ids`, padded outward, and a `_mask` for each.
        """
        size = self.args.per_device_train_batch_size
        pieces = [
            self._predict_piece(
                {key: batch[key][first : first + size] for key in _MODEL_INPUTS if key in batch}
            )
            for first in range(0, len(batch["prompt_ids"]), size)
        ]
        return {key: torch.cat([piece[key] for piece in pieces]) for key in pieces[0]}

    def _predict_piece(self, batch: Batch) -> Batch:
        backbone, confidence = self.critic.backbone, None
        if backbone is None or self.args.critic_reads_confidence:
            logps, entropies, states = self.policy_scores(batch)
        if self.args.critic_reads_confidence:
            confidence = confidence_so_far(logps, entropies, loss_mask(batch))
        if backbone is not None:
            states = self.backbone_states(backbone, batch)
        mean, variance = self.critic.head(states, confidence)
        found = {"values": mean, "variances": variance, "confidence": confidence}
        return {key: value for key, value in found.items() if value is not None}

    def after_rollout(self, rollout: Batch) -> Batch:
        rollout = super().after_rollout(rollout)
        args, rewards, predicted = self.args, rollout["rewards"], self.critic_estimates(rollout)
        # A completion that no reward function could score teaches neither the policy nor the critic.
        mask = loss_mask(rollout) & rewards.isfinite()[:, None]
        errors = td_errors(rewards, predicted["values"], mask, args.gamma)
        lam = args.gae_lambda
        if lam is None:
            lam = length_adaptive_lambda(mask, args.gae_lambda_alpha, args.gae_lambda_min)
        advantages = gae(errors, mask, args.gamma, lam)

        # With all rewards equal, advantages are only the critic's error, which Adam would act on in full.
        counted = self.accelerator.gather(rewards.masked_fill(~mask.any(dim=1), torch.nan))
        counted = counted[counted.isfinite()]
        reward_std = (counted - counted[0]).std(correction=0) if len(counted) else rewards.new_zeros(())
        if args.scale_rewards == "batch":
            advantages = standardised(
                advantages, mask, reward_std, lambda x: self.accelerator.reduce(x, "sum")
            )
        advantages = advantages * (reward_std > 0)
        if on_any_rank(not advantages.isfinite().all()):
            raise InputError(
                f"the critic diverged by step {self.state.global_step}. Start a new run with a lower "
                + ("critic_learning_rate" if args.critic == "model" else "critic_head_learning_rate")
            )
        self.replace_logged_advantages(advantages.sum(dim=1) / mask.sum(dim=1).clamp(min=1))
        return rollout | {
            "advantages": advantages,
            "returns": predicted["values"] + gae(errors, mask, args.gamma, args.critic_lambda),
            **predicted,
            "td_errors": errors,
            "critic_mask": mask,
            "no_signal": (reward_std == 0).repeat(len(rewards)),
        }

    def compute_loss(
        self, model: Any, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Tensor:
        # TRL trims a micro-batch's padding only from the tensors that it knows.
        width = inputs["completion_ids"].size(1)
        inputs = inputs | {key: inputs[key][:, :width] for key in _PER_TOKEN if key in inputs}
        arguments = (model, inputs, return_outputs, num_items_in_batch)
        if not self.model.training:
            return super().compute_loss(*arguments)

        # The warm-up still scores the policy, for its entropy, but leaves it with no gradient to step on.
        if self.critic.backbone is not None:
            self._teach_critic(self.backbone_states(self.critic.backbone, inputs), inputs)
            with torch.set_grad_enabled(not self.warming_up):
                loss = super().compute_loss(*arguments)
        else:
            with torch.set_grad_enabled(not self.warming_up), self.keeping_loss_states(model) as kept:
                loss = super().compute_loss(*arguments)
            states = kept[0].detach().requires_grad_(self.args.critic_backbone_weight > 0)
            self._teach_critic(states, inputs)
            if states.grad is not None:  # a term worth 0, through which that gradient goes on into the policy
                loss = (
                    loss
                    + self.args.critic_backbone_weight * ((kept[0] - states.detach()) * states.grad).sum()
                )
        return loss.new_zeros((), requires_grad=True) if self.warming_up else loss

    def _teach_critic(self, states: Tensor, batch: Batch) -> None:
        """A backward pass of the critic's own, so that no wrapper or loss scale of the policy's applies."""
        mask, returns = batch["critic_mask"], batch["returns"]
        losses = value_loss(self.critic.head(states, batch.get("confidence")), returns)
        (losses.masked_fill(~mask, 0).sum() / self.step_tokens(batch)).backward()

        self.loop.meter.add("value_loss", losses, mask)
        # The rest is from the time of the rollout, before the critic had trained on these completions.
        self.loop.meter.add("return", returns, mask)
        self.loop.meter.add("value", batch["values"], mask)
        self.loop.meter.add("value_error", returns - batch["values"], mask)
        self.loop.meter.add("td_error", batch["td_errors"], mask)
        if "variances" in batch:
            self.loop.meter.add("predicted_variance", batch["variances"], mask)

    def finish_step(self, steer: bool = True) -> dict[str, Any]:
        self.loop.meter.add("critic_grad_norm", self.critic.step()[None])
        row = super().finish_step(steer and not self.warming_up)
        return row | {"critic/warmup": self.warming_up, **_critic_figures(self.loop.readings)}

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        """The policy's learning rate starts its schedule when the policy starts to learn."""
        if self.lr_scheduler is not None:
            return self.lr_scheduler
        wait = self.args.critic_warmup_steps
        scheduler = super().create_scheduler(max(num_training_steps - wait, 1), optimizer)
        if isinstance(scheduler, LambdaLR):
            scheduler.lr_lambdas = [_delayed(schedule, wait) for schedule in scheduler.lr_lambdas]
        return scheduler

    def saved_state(self) -> dict[str, Any]:
        return super().saved_state() | {
            "critic": {name: getattr(self.args, name) for name in _FIXED_ON_RESUME}
        }

    def load_saved_state(self, state: dict[str, Any]) -> None:
        if "critic" not in state:
            raise InputError(
                "the checkpoint has no critic. To start PPO from its weights, give it as the model."
            )
        for name, saved in state["critic"].items():
            if saved != getattr(self.args, name):
                raise InputError(f"the checkpoint has {name}: {saved}, not {getattr(self.args, name)}")
        super().load_saved_state(state)

    def save_extras(self, checkpoint: Path) -> None:
        super().save_extras(checkpoint)
        if self.args.should_save:
            self.critic.save(checkpoint / _CRITIC_FOLDER)

    def load_extras(self, checkpoint: Path) -> None:
        super().load_extras(checkpoint)
        self.critic.load(checkpoint / _CRITIC_FOLDER)


def _delayed(schedule: Callable[[int], float], steps: int) -> Callable[[int], float]:
    return lambda step: schedule(max(step - steps, 0))


def _critic_figures(readings: dict[str, float]) -> dict[str, float]:
    spread, missed = readings["return_variance"], readings["value_error_variance"]
    figures = {
        "loss": readings["value_loss"],
        # Equal returns keep a variance of rounding errors.
        "explained_variance": 1 - missed / spread
        if spread > 1e-6 * readings["return"] ** 2 + 1e-12
        else math.nan,
        "value": readings["value"],
        "return_variance": spread,
        "error_variance": missed,
        "td_error_variance": readings["td_error_variance"],
        "grad_norm": readings["critic_grad_norm"],
    }
    if "predicted_variance" in readings:
        figures["variance"] = readings["predicted_variance"]
    return {f"critic/{name}": value for name, value in figures.items()}


class _Warmup(TrainerCallback):
    def __init__(self, trainer: EntropyPPOTrainer) -> None:
        self.trainer = trainer

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        steps = state.max_steps - args.critic_warmup_steps
        self.trainer.loop.controller.total_steps = max(steps, 1)  # so that a schedule still reaches its end
        if steps < 1 and args.process_index == 0:
            say(f"All {state.max_steps} steps lie within critic_warmup_steps, so the policy will not change.")
