"""GRPO under entropy control. Each optimizer step: measure, decide, act."""

import math
from typing import Any

import torch
from torch import Tensor
from transformers import TrainerCallback

from rlvr_entropy.errors import InputError
from rlvr_entropy.loop.logit_scale import LogitScale
from rlvr_entropy.loop.meter import Meter
from rlvr_entropy.loop.tokens import Tokens
from rlvr_entropy.training import preflight
from rlvr_entropy.training.adapter.grpo import Batch
from rlvr_entropy.training.adapter.saving import ResumableTrainer
from rlvr_entropy.training.config import EntropyGRPOConfig
from rlvr_entropy.training.plan import plan_control
from rlvr_entropy.training.recorder import Recorder


class EntropyGRPOTrainer(ResumableTrainer):
    """TRL's `GRPOTrainer`, with token entropy held on target. It takes the same arguments."""

    config_type: type[EntropyGRPOConfig] = EntropyGRPOConfig

    def __init__(
        self,
        model: Any,
        reward_funcs: Any = None,
        args: Any = None,
        train_dataset: Any = None,
        *more: Any,
        **kwargs: Any,
    ) -> None:
        args = preflight.config_for(model, args, self.config_type)
        self.controller, self.actuator = plan_control(args, total_steps=max(args.max_steps, 1))
        preflight.check(
            model, args, train_dataset, self.controller, self.actuator, kwargs.get("rollout_func")
        )
        super().__init__(model, reward_funcs, args, train_dataset, *more, **kwargs)

        if self.actuator.scales_logits:
            self.logit_scale = LogitScale.on(self.model)
            preflight.check_sampler_can_follow_scale(self.model, args)
        if not self.actuator.clips_ratio:
            self.lift_ratio_clip()
        self.meter = Meter()
        self.recorder = Recorder(self)
        self.stopped_early = False
        self._stop_requested = False
        self.add_callback(_Steps(self))

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        checkpoint = self.find_checkpoint(resume_from_checkpoint) if resume_from_checkpoint else None
        self.controller, self.actuator = plan_control(self.args, total_steps=max(self.args.max_steps, 1))
        self.load_rollout_state({"micro_step": 0, "batches": None})
        self.stopped_early = False
        if self.logit_scale is not None:  # an adapter keeps the scale of its earlier training
            self.actuator.state["log_scale"] = math.log(self.logit_scale.value)
        result = super().train(checkpoint and str(checkpoint), *args, **kwargs)
        if self.logit_scale is not None and not self.is_sharded:
            self.logit_scale.fold_in_place(self.model)
        self.recorder.finish()
        return result

    def request_stop(self) -> None:
        """Have all ranks finish the step, save once and return from `train`. Safe in a signal handler."""
        self._stop_requested = True

    def before_rollout(self) -> None:
        # The scale changes only here, so completions are always scored as they were sampled.
        self.set_logit_scale(self.actuator.logit_scale)

    def compute_loss(
        self, model: Any, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Tensor:
        scored: list[Tokens] = []

        def on_scores(logps: Tensor, entropies: Tensor) -> Tensor:
            scored.append(Tokens.of(inputs, logps, entropies))
            return self.actuator.policy_logps(scored[0])

        with self.watching_scores(on_scores):
            loss = super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
        if not self.model.training:
            return loss

        (tokens,) = scored
        self.meter.add_tokens(tokens, inputs)
        for name, values in self.actuator.watched(tokens).items():
            self.meter.add(name, values, tokens.mask)
        self.recorder.offer_sample(tokens, inputs)
        control = self.actuator.loss(tokens, self.controller.coef)
        return loss if control is None else loss + self.token_mean(control, tokens.mask, inputs)

    def token_mean(self, values: Tensor, mask: Tensor, batch: Batch) -> Tensor:
        """This micro-batch's part of a mean over the step's tokens on all ranks, whatever the loss type."""
        rollouts = self.current_gradient_accumulation_steps / self.args.steps_per_generation
        tokens_per_rank = batch["num_items_in_batch"].clamp(min=1) * rollouts / self.accelerator.num_processes
        return values.masked_fill(~mask, 0).sum() / tokens_per_rank

    def finish_step(self) -> dict[str, Any]:
        """Read the step that has just been taken, steer the next, and return the history's row."""
        self.meter.add("stop", torch.full((1,), self._stop_requested, device=self.accelerator.device))
        readings = self.meter.read(lambda sums: self.accelerator.reduce(sums, reduction="sum"))
        self.stopped_early = readings["stop"] > 0 and self.state.global_step + 1 < self.state.max_steps
        self._stop_requested &= not readings["stop"]

        applied = {
            "entropy_coef": self.controller.coef,
            "on_bound": self.controller.on_bound or self.actuator.on_bound,
            **self.actuator.applied(self.controller.coef),
            **({"logit_scale": self.logit_scale.value} if self.logit_scale else {}),
        }
        self.steer(readings)
        return self.recorder.row(readings, applied)

    def steer(self, readings: dict[str, float]) -> None:
        # A step with no token in the loss has no reading. Taken for 0, it would push a runaway further.
        if math.isfinite(readings["entropy"]) and math.isfinite(readings["logp_variance"]):
            variance = readings[self.args.variance_reading]
            coef = self.controller.update(readings["entropy"], readings["reward"], variance)
            self.actuator.update(coef, readings, self.controller.target)

    def log(self, logs: dict[str, float], *args: Any, **kwargs: Any) -> None:
        if self.model.training:
            self.replace_metrics(self.recorder.take_unlogged())
        super().log(logs, *args, **kwargs)

    def saved_state(self) -> dict[str, Any]:
        self.recorder.sync()
        return {
            "controller": self.controller.state_dict(),
            "actuator": {"name": self.actuator.name, "state": self.actuator.state},
        }

    def load_saved_state(self, state: dict[str, Any]) -> None:
        self.controller.load_state_dict(state["controller"])
        if state["actuator"]["name"] != self.actuator.name:
            raise InputError(
                f"the checkpoint's actuator is `{state['actuator']['name']}`, not `{self.actuator.name}`"
            )
        self.actuator.state = state["actuator"]["state"]


class _Steps(TrainerCallback):
    def __init__(self, trainer: EntropyGRPOTrainer) -> None:
        self.trainer = trainer

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.trainer.controller.total_steps = state.max_steps
        self.trainer.recorder.begin(state.global_step)

    def on_optimizer_step(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.row = self.trainer.finish_step()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.trainer.recorder.record(self.row)
        if self.trainer.stopped_early:
            control.should_save = control.should_training_stop = True

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.saved_at = state.global_step

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if getattr(self, "saved_at", None) == state.global_step:  # a second save would first delete the first
            control.should_save = False
