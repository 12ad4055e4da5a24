"""GRPO under entropy control: TRL's trainer, calling an `EntropyLoop`."""

from typing import Any

import torch
from torch import Tensor
from transformers import TrainerCallback

from rlvr_entropy.loop import Tokens
from rlvr_entropy.loop.logit_scale import final_norm
from rlvr_entropy.training import preflight
from rlvr_entropy.training.adapter.grpo import Batch, loss_mask
from rlvr_entropy.training.adapter.saving import ResumableTrainer
from rlvr_entropy.training.config import EntropyGRPOConfig
from rlvr_entropy.training.plan import plan_loop
from rlvr_entropy.training.recorder import Recorder


class EntropyGRPOTrainer(ResumableTrainer):
    """TRL's `GRPOTrainer`, with token entropy under control. It takes the same arguments."""

    config_type: type[EntropyGRPOConfig] = EntropyGRPOConfig

    def __init__(
        self,
        model: Any,
        reward_funcs: Any = None,
        args: EntropyGRPOConfig | None = None,
        train_dataset: Any = None,
        *more: Any,
        **kwargs: Any,
    ) -> None:
        args = preflight.config_for(model, args, self.config_type)
        self.loop = preflight.check(model, args, train_dataset, kwargs.get("rollout_func"))
        super().__init__(model, reward_funcs, args, train_dataset, *more, **kwargs)

        actuator = self.loop.actuator
        if actuator.scales_logits:
            final_norm(self.model)
            preflight.check_sampler_can_follow_scale(self.model, args)
        if not actuator.clips_ratio:
            self.lift_ratio_clip()
        self.may_regroup = actuator.treats_rows_alone
        self.recorder = Recorder(self)
        self.stopped_early = False
        self._stop_requested = False
        self.add_callback(_Steps(self))

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        wanted = (
            self.args.resume_from_checkpoint if resume_from_checkpoint is None else resume_from_checkpoint
        )
        checkpoint = self.find_checkpoint(wanted) if wanted else None
        self.loop = plan_loop(self.args)
        self.load_rollout_state({"micro_step": 0, "batches": None})
        self.stopped_early = False
        with self.scaling_logits(self.loop.actuator.scales_logits, resuming=checkpoint is not None):
            result = super().train(checkpoint and str(checkpoint), *args, **kwargs)
        self.recorder.finish()
        return result

    def request_stop(self) -> None:
        """Have all ranks finish the step, save once and return from `train`. Safe in a signal handler."""
        self._stop_requested = True

    def before_rollout(self) -> None:
        self.set_logit_scale(self.loop.start_rollout())

    def after_rollout(self, rollout: Batch) -> Batch:
        size = self.num_generations if self.model.training else self.num_generations_eval
        return rollout | self.loop.outcomes(rollout["rewards"], loss_mask(rollout), size)

    def loss_needs_every_row(self) -> bool:
        return super().loss_needs_every_row() or self.loop.needs_every_gradient

    def compute_loss(
        self, model: Any, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Tensor:
        scored: list[Tokens] = []

        def on_scores(logps: Tensor, entropies: Tensor) -> Tensor:
            advantages = inputs["advantages"].view(len(logps), -1)
            old_logps = inputs.get("old_per_token_logps")
            scored.append(Tokens(logps, entropies, loss_mask(inputs), advantages, inputs, old_logps))
            return self.loop.policy_logps(scored[0])

        with self.watching_scores(on_scores):
            loss = super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
        if not self.model.training:
            return loss
        (tokens,) = scored
        self.recorder.see(tokens, inputs)
        return loss + self.loop.loss(tokens, self.step_tokens(inputs))

    def step_tokens(self, batch: Batch) -> Tensor:
        """The optimizer step's tokens as a mean over ranks, whatever the loss type."""
        rollouts = self.current_gradient_accumulation_steps / self.args.steps_per_generation
        return batch["num_items_in_batch"].clamp(min=1) * rollouts / self.accelerator.num_processes

    def finish_step(self, steer: bool = True) -> dict[str, Any]:
        """The history's row for the step that has just been taken."""
        self.loop.meter.add("stop", torch.full((1,), self._stop_requested, device=self.accelerator.device))
        row = self.loop.finish_step(steer)
        asked = self.loop.readings["stop"] > 0
        self.stopped_early = asked and self.state.global_step + 1 < self.state.max_steps
        self._stop_requested &= not asked
        return self.recorder.row(row)

    def log(self, logs: dict[str, float], *args: Any, **kwargs: Any) -> None:
        if self.model.training:
            self.replace_metrics(self.recorder.take_unlogged())
        super().log(logs, *args, **kwargs)

    def saved_state(self) -> dict[str, Any]:
        self.recorder.sync()
        return self.loop.state_dict()

    def load_saved_state(self, state: dict[str, Any]) -> None:
        self.loop.load_state_dict(state)


class _Steps(TrainerCallback):
    def __init__(self, trainer: EntropyGRPOTrainer) -> None:
        self.trainer = trainer

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.saved_at: int | None = None
        self.trainer.loop.controller.total_steps = state.max_steps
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
        if self.saved_at == state.global_step:  # a second save would first delete the first
            control.should_save = False
