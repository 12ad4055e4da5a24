"""GRPO under entropy control: TRL's trainer, calling an `EntropyLoop`."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import TrainerCallback

from rlvr_entropy.loop import Tokens
from rlvr_entropy.loop.logit_scale import final_norm
from rlvr_entropy.loop.meter import Meter
from rlvr_entropy.runs.history import SUCCESS_RATES_FILE
from rlvr_entropy.runs.progress import say
from rlvr_entropy.training import preflight
from rlvr_entropy.training.adapter.grpo import Batch, loss_mask
from rlvr_entropy.training.adapter.saving import ResumableTrainer
from rlvr_entropy.training.config import EntropyGRPOConfig
from rlvr_entropy.training.plan import plan_loop
from rlvr_entropy.training.recorder import Recorder
from rlvr_entropy.training.rollouts import advantages
from rlvr_entropy.training.rollouts.source import RolloutSource, problem_sets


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
        if args.chooses_problems:
            problem_sets(args, train_dataset)  # so that a mistake shows before any weights load
        super().__init__(model, reward_funcs, args, train_dataset, *more, **kwargs)

        actuator = self.loop.actuator
        if actuator.scales_logits:
            final_norm(self.model)
            preflight.check_sampler_can_follow_scale(self.model, args)
        if not actuator.clips_ratio:
            self.lift_ratio_clip()
        self.may_regroup = actuator.treats_rows_alone
        self.recorder = Recorder(self)
        self.source = RolloutSource(self) if args.chooses_problems else None
        self.branching = self.stopped_early = False
        self._stop_requested = False
        self.add_callback(_Steps(self))

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        wanted = (
            self.args.resume_from_checkpoint if resume_from_checkpoint is None else resume_from_checkpoint
        )
        self.branching = not wanted and self.args.branch_from is not None
        wanted = wanted or self.args.branch_from
        checkpoint = self.find_checkpoint(wanted) if wanted else None
        self.loop = plan_loop(self.args)
        self.load_rollout_state({"micro_step": 0, "batches": None})
        self.stopped_early = False
        with self.scaling_logits(self.loop.actuator.scales_logits, resuming=checkpoint is not None):
            result = super().train(checkpoint and str(checkpoint), *args, **kwargs)
        if self.source and self.args.process_index == 0:
            self.source.write_success_rates(Path(self.args.output_dir, SUCCESS_RATES_FILE))
        self.recorder.finish()
        return result

    def request_stop(self) -> None:
        """Have all ranks finish the step, save once and return from `train`. Safe in a signal handler."""
        self._stop_requested = True

    @property
    def reason_to_end(self) -> str | None:
        """Set once the problems have nothing left to teach."""
        return self.source.reason_to_end if self.source else None

    def before_rollout(self) -> None:
        self.set_logit_scale(self.loop.start_rollout())

    def next_rollout(self, inputs: list[dict[str, Any]]) -> Batch:
        return self.source.next() if self.source and self.model.training else self.sample_rollout(inputs)

    def after_rollout(self, rollout: Batch) -> Batch:
        size = self.num_generations if self.model.training else self.num_generations_eval
        if self.model.training:
            self.loop.meter.add("sampled", rollout["lengths"])
        if self.args.advantage != "grpo":
            groups = self.accelerator.gather(rollout["rewards"]).view(-1, size)
            found = advantages.by_name(self.args.advantage, groups, self.args.advantage_quantile)
            rollout["advantages"] = found.view(self.args.world_size, -1)[self.args.process_index]
            self.replace_logged_advantages(rollout["advantages"])
        return rollout | self.loop.outcomes(rollout["rewards"], loss_mask(rollout), size)

    def measure_left_out(self, batch: Batch, left_out: Tensor, meter: Meter) -> None:
        """Read the rows of a round that will not be trained on. `left_out` is (ranks, rows), of bools."""
        own, most = left_out[self.args.process_index], left_out.sum(dim=1).max()
        if most:
            batch = batch | self.loop.outcomes(batch["rewards"], loss_mask(batch), self.num_generations)
            batch = self.scored_rows(batch, (~own).argsort(stable=True)[:most], kept=int(own.sum()))
            tokens = Tokens(batch["logps"], batch["entropies"], loss_mask(batch), batch["advantages"], batch)
            self.loop.measure(tokens, meter)
            self.recorder.measure(tokens, batch, meter)
            self.loop.meter.add("sampled", batch["lengths"])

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
        loss = loss + self.loop.loss(tokens, self.step_tokens(inputs))
        if self.source:
            self.loop.meter.include(self.source.left_out, 1 / self.args.steps_per_generation)
        return loss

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
        self.loop.load_state_dict(state, self.branching)

    def rollout_state(self) -> dict[str, Any]:
        return super().rollout_state() | ({"source": self.source.state_dict()} if self.source else {})

    def load_rollout_state(self, state: dict[str, Any]) -> None:
        # Completions that wait to be reused were sampled and marked by the other run's settings.
        super().load_rollout_state(state | {"batches": None} if self.branching else state)
        if self.source:
            self.source = RolloutSource(self)
            if "source" in state:
                self.source.load_state_dict(state["source"], self.branching)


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
        if reason := self.trainer.reason_to_end:
            self.trainer.stopped_early, control.should_training_stop = False, True
            control.should_save |= args.save_strategy != "no"
            if args.process_index == 0:
                say(reason)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.saved_at = state.global_step

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self.saved_at == state.global_step:  # a second save would first delete the first
            control.should_save = False
