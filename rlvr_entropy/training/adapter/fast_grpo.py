"""The fast paths, put into TRL's private methods. With `fast_paths: false` each method is TRL's own."""

from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from peft import PeftModel
from torch import Tensor, nn
from torch.nn.functional import pad
from trl import GRPOTrainer
from trl.trainer.utils import split_tensor_dict

from rlvr_entropy.runs.progress import say
from rlvr_entropy.training.adapter.attention import replaceable_attention
from rlvr_entropy.training.adapter.overriding import overriding
from rlvr_entropy.training.fast import eligibility, generating
from rlvr_entropy.training.fast.compiling import compiled_layers
from rlvr_entropy.training.fast.drawing import Distribution
from rlvr_entropy.training.fast.memory import checkpointing_when_full, room_for_activations
from rlvr_entropy.training.fast.sampler import Completion, FastSampler
from rlvr_entropy.training.fast.scoring import Scorer
from rlvr_entropy.training.ranks import on_any_rank

Batch = dict[str, Any]

# A rollout is regrouped once prompts are this share of its tokens. Below it, TRL's order by length wins.
_PROMPT_SHARE_TO_REGROUP = 0.25


class FastGRPOTrainer(GRPOTrainer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._policy = self.model
        self._can_share = self.args.fast_paths and eligibility.can_share(self.model) and not self._is_vlm
        self._on_cpu = self.accelerator.device.type == "cpu"
        # The sampler, packing and skipped rows have passed their tests on a CPU alone.
        self._all_paths = self.args.fast_paths and (self._on_cpu or self.args.experimental_gpu_paths)
        self.may_regroup = True
        self._sampled: list[Completion] = []
        self._rollout: Batch | None = None  # a training rollout that TRL is about to split
        self._loss_batch: Batch | None = None
        self._until_backward_ends = ExitStack()

    @property
    def is_sharded(self) -> bool:
        return bool(self.is_fsdp_enabled or self.is_deepspeed_enabled)

    def loss_needs_every_row(self) -> bool:
        """Whether this step's loss has a term that reaches rows whose advantage is zero."""
        return bool(self.beta)

    # Sampling.

    @cached_property
    def _has_fast_sampler(self) -> bool:
        if not self.args.fast_paths or self.use_vllm or self.use_transformers_continuous_batching:
            return False
        reason = (
            ("the model is sharded" if self.is_sharded else None)
            or ("completions call tools" if self.tools else None)
            or ("the model reads images" if self._is_vlm else None)
            or ("the model trains with dropout" if eligibility.has_dropout(self.model) else None)
            or ("cast_lm_head_to_fp32 is set" if self.args.cast_lm_head_to_fp32 else None)
            or eligibility.why_not_drawn(self.model.generation_config.to_diff_dict() | self.generation_kwargs)
            or eligibility.why_not_sampled(self.model, self.args.experimental_gpu_paths)
        )
        if reason and self.rollout_func is None and self.accelerator.is_main_process:
            say(f"Sampling with transformers' generate, since {reason}.")
        return reason is None

    def _generate_single_turn(self, prompt_ids: list[list[int]], *args: Any, **kwargs: Any) -> Any:
        if self._has_fast_sampler:
            config = self.generation_config
            min_p = self._policy.generation_config.min_p if config.min_p is None else config.min_p
            distribution = Distribution(config.temperature, config.top_k, config.top_p, min_p or 0.0)
            ends = torch.tensor(config.eos_token_id).flatten().tolist()
            sampler = FastSampler(self._policy, ends, config.max_new_tokens, self.autocast_type)
            self._sampled = [row for batch in sampler.batches(prompt_ids, distribution) for row in batch]
            return [row.tokens for row in self._sampled], [row.logps for row in self._sampled], None

        with ExitStack() as stack:
            if self._can_share and not self.use_vllm and not self.use_transformers_continuous_batching:
                stack.enter_context(generating.shared_prefill(self._backbone(self.model)))
                # An adapter's `generate` goes around the forward pass that accelerate puts under autocast.
                if not (self.is_sharded or self.args.torch_compile or isinstance(self._policy, PeftModel)):
                    stack.enter_context(generating.weights_cast_once(self._policy, self.autocast_type))
            return super()._generate_single_turn(prompt_ids, *args, **kwargs)

    @property
    def autocast_type(self) -> torch.dtype | None:
        if not self.accelerator.native_amp:
            return None
        return torch.bfloat16 if self.args.bf16 else torch.float16

    def _generate_and_score_completions(self, inputs: Any) -> Batch:
        rollout = super()._generate_and_score_completions(inputs)
        sampled, self._sampled = self._sampled, []
        if sampled and not self.rollout_func:
            width = rollout["completion_ids"].size(1)
            entropies = [pad(torch.tensor(row.entropies), (0, width - len(row.tokens))) for row in sampled]
            rollout["sampling_entropies"] = torch.stack(entropies).to(self.accelerator.device)
        return rollout

    # Cutting a rollout into micro-batches.

    def _prepare_inputs(self, generation_batch: Any) -> Batch:
        batch = super()._prepare_inputs(generation_batch)
        rollout, self._rollout = self._rollout, None
        if rollout is not None and self._should_regroup(rollout):
            self._buffered_inputs = split_tensor_dict(rollout, self.args.steps_per_generation)
            batch = self._buffered_inputs[self._step % self.args.steps_per_generation]
        return self._with_skipped_rows(batch) if self._skips_rows() else batch

    def _should_regroup(self, rollout: Batch) -> bool:
        """TRL scatters a group over micro-batches. Undo that where the step's gradient stays the same."""
        split_matters = self.loss_type == "bnpo" or self.top_entropy_quantile < 1 or not self.may_regroup
        in_one_step = self.args.gradient_accumulation_steps % self.args.steps_per_generation == 0
        if not self._can_share or split_matters or not in_one_step or self.args.steps_per_generation == 1:
            return False
        prompt, completion = rollout["prompt_mask"].sum(), rollout["completion_mask"].sum()
        return bool(prompt > _PROMPT_SHARE_TO_REGROUP * (prompt + completion))

    def _skips_rows(self) -> bool:
        # A sharded model's ranks must all make the same passes.
        return (
            self._all_paths and self.model.training and not (self.is_sharded or self.loss_needs_every_row())
        )

    def _with_skipped_rows(self, batch: Batch) -> Batch:
        """Mark the rows that need no backward pass, and give them the sampler's scores, if those hold."""
        mask = batch["completion_mask"]
        skipped = (batch["advantages"].view(len(mask), -1) * mask == 0).all(dim=1)
        if self._needs_a_pass(anything_to_learn=not skipped.all()) and skipped.all():
            skipped[mask.sum(dim=1).argmin()] = False
        batch = batch | {"skipped": skipped}
        # Until the weights change, scoring would only find the sampler's own figures again.
        passes = self.args.steps_per_generation * self.num_iterations
        if "sampling_entropies" in batch and self.args.gradient_accumulation_steps % passes == 0:
            logps = batch["sampling_per_token_logps"]
            batch["known_scores"] = (logps * mask, batch["sampling_entropies"][:, : mask.size(1)] * mask)
            # Nothing checks the sampler on these rows, so they must not count towards `sampler_gap`.
            batch["sampling_per_token_logps"] = logps.masked_fill(skipped[:, None], torch.nan)
        return batch

    def _needs_a_pass(self, anything_to_learn: bool) -> bool:
        """Whether this micro-batch must go through the model, if only with one row."""
        last = self.accelerator.sync_gradients
        if self.accelerator.num_processes > 1:  # DDP's ranks meet in forward passes, and in the last backward
            return last or on_any_rank(anything_to_learn)
        # The step must leave a gradient on each weight in use, and only these models surely use them all.
        return anything_to_learn or (last and not self._can_share)

    # Scoring.

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any) -> Tensor:
        with self._until_backward_ends:
            return super().training_step(model, inputs, num_items_in_batch)

    def _compute_loss(self, model: Any, inputs: Batch) -> Tensor:
        with overriding(self, _loss_batch=inputs):
            return super()._compute_loss(model, inputs)

    def _get_per_token_logps_and_entropies(
        self,
        model: Any,
        input_ids: Tensor,
        attention_mask: Tensor,
        logits_to_keep: int,
        batch_size: int | None = None,
        compute_entropy: bool = False,
        **extras: Any,
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        if not self.args.fast_paths or any(
            extra is not None and extra is not False for extra in extras.values()
        ):
            return super()._get_per_token_logps_and_entropies(
                model, input_ids, attention_mask, logits_to_keep, batch_size, compute_entropy, **extras
            )
        if self._loss_batch is not None and "skipped" in self._loss_batch:
            return *self._score_with_skips(model, input_ids, attention_mask, self._loss_batch), None
        size = batch_size or len(input_ids)
        pieces = zip(input_ids.split(size), attention_mask.split(size), strict=True)
        logps, entropies = zip(*(self._score(model, *piece, logits_to_keep) for piece in pieces), strict=True)
        has_entropy = compute_entropy and entropies[0] is not None
        return torch.cat(logps), torch.cat(entropies) if has_entropy else None, None

    def _score_with_skips(self, model: Any, ids: Tensor, mask: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        skipped, length = batch["skipped"], batch["completion_ids"].size(1)
        scores = torch.zeros(2, len(ids), length, device=ids.device)
        if "known_scores" in batch:
            scores = torch.stack(batch["known_scores"])
        elif skipped.any():
            with torch.no_grad():  # and outside DDP's wrapper, whose forward pass waits for the other ranks
                unwrapped = self.accelerator.unwrap_model(model)
                scores[:, skipped] = torch.stack(self._score(unwrapped, ids[skipped], mask[skipped], length))
        if skipped.all():
            scores.requires_grad_()
            if self.accelerator.sync_gradients:
                _give_zero_gradients(self._policy)
        else:
            scores[:, ~skipped] = torch.stack(self._score(model, ids[~skipped], mask[~skipped], length))
        return scores[0], scores[1]

    def _score(self, model: Any, ids: Tensor, mask: Tensor, length: int) -> Any:
        scorer = self._scorer(self._can_share)
        if self._has_cpu_head:
            scorer = replace(scorer, cpu_head_temperature=self.temperature)
        return self._run_scorer(scorer, model, self._backbone(model), ids, mask, length)

    @cached_property
    def _has_cpu_head(self) -> bool:
        head = self._policy.get_output_embeddings()
        is_plain = type(head) is nn.Linear and head.bias is None and not self.args.cast_lm_head_to_fp32
        return self._on_cpu and self._can_share and is_plain and not self.is_sharded

    def _scorer(self, share: bool) -> Scorer:
        multiple = 1 if self._on_cpu else self.pad_to_multiple_of or 1
        return Scorer(share, pack=share and self._packs, multiple=multiple)

    @property
    def _packs(self) -> bool:
        return self._all_paths and not self.args.torch_compile

    def _run_scorer(self, scorer: Scorer, model: Any, backbone: Any, *sequences: Any) -> Any:
        with ExitStack() as stack:
            if scorer.pack and torch.is_grad_enabled():
                self._until_backward_ends.enter_context(replaceable_attention(backbone))
                if self.args.experimental_gpu_paths and not self.is_sharded:
                    self._until_backward_ends.enter_context(compiled_layers(backbone))
                    stack.enter_context(checkpointing_when_full(backbone, room_for_activations(backbone)))
            stack.enter_context(self.accelerator.autocast())
            return scorer(model, backbone, *sequences)

    def _backbone(self, model: Any) -> Any:
        model = self.accelerator.unwrap_model(model, keep_torch_compile=False)
        return (model.get_base_model() if isinstance(model, PeftModel) else model).base_model


def _give_zero_gradients(model: nn.Module) -> None:
    """An optimizer passes over a weight with no gradient, where a gradient of zero lets its momentum act."""
    for weight in model.parameters():
        if weight.requires_grad and weight.grad is None:
            weight.grad = torch.zeros_like(weight)
