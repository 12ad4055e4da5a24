"""Public seams over TRL's private names. `tests/training/test_trl_contract.py` checks each assumption."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from peft import PeftModel
from torch import Tensor
from torch.distributed.fsdp import FSDPModule
from transformers.integrations import is_deepspeed_zero3_enabled
from trl.trainer.utils import maybe_gather_lm_head_ctx

from rlvr_entropy.errors import InputError
from rlvr_entropy.loop.logit_scale import LogitScale
from rlvr_entropy.training.adapter import vllm_requests
from rlvr_entropy.training.adapter.fast_grpo import Batch, FastGRPOTrainer
from rlvr_entropy.training.adapter.overriding import overriding
from rlvr_entropy.training.ranks import from_main
from rlvr_verifiers.reasoning import MARKS, opened_reasoning

_BANNED_LOGIT = -1e4


def loss_mask(batch: Batch) -> Tensor:
    """The policy's own tokens: no padding, no masked completion and no tool output."""
    return (batch["completion_mask"] * batch.get("tool_mask", 1)).bool()


def sequences(batch: Batch) -> tuple[Tensor, Tensor, int]:
    """Whole rows, their mask and the completions' width, as TRL's scoring takes them."""
    ids = torch.cat([batch["prompt_ids"], batch["completion_ids"]], dim=1)
    mask = torch.cat([batch["prompt_mask"], batch["completion_mask"]], dim=1)
    return ids, mask, batch["completion_ids"].size(1)


class SeamedGRPOTrainer(FastGRPOTrainer):
    """TRL's trainer with its own entropy bonus off, the fast paths in, and public seams for ours."""

    def __init__(self, model: Any, reward_funcs: Any, args: Any, *more: Any, **kwargs: Any) -> None:
        super().__init__(model, reward_funcs, args, *more, **kwargs)
        if self.use_vllm:
            self._request_seeds = vllm_requests.RequestSeeds(self.vllm_generation)
            if self.vllm_mode == "server":
                from_main(lambda: vllm_requests.check_server(self.vllm_generation))
        self._entropy_bonus_enabled = False
        self.use_adaptive_entropy = False
        self.logit_scale: LogitScale | None = None
        self.grad_norm: Tensor | float = math.nan  # of the latest step, before clipping
        self._scale_outside_vllm = 1.0
        # The fused head's entropy is NaN where a bias of −inf bans a token. This one bans it just as well.
        if (bias := getattr(self.model.get_output_embeddings(), "bias", None)) is not None:
            bias.data.masked_fill_(bias.isneginf(), _BANNED_LOGIT)
        self._on_scores: Callable[[Tensor, Tensor], Tensor] | None = None
        self._prompt_endings: list[str] = []

    # Seams for subclasses.

    def before_rollout(self) -> None:
        """Called before each batch of completions is sampled for training."""

    def next_rollout(self, inputs: list[dict[str, Any]]) -> Batch:
        """`inputs` are the problems that TRL has drawn, one for each of this rank's completions."""
        return self.sample_rollout(inputs)

    def sample_rollout(self, inputs: list[dict[str, Any]]) -> Batch:
        """TRL's batch for this rank, in group order, plus each row's rewards and length."""
        return super()._generate_and_score_completions(inputs) | self._outcomes

    def after_rollout(self, rollout: Batch) -> Batch:
        return rollout

    def replace_logged_advantages(self, advantages: Tensor) -> None:
        """Put these, (rows,), in TRL's table of completions, in place of those that it has just logged."""
        logged, ours = self._logs["advantages"], self.accelerator.gather(advantages).tolist()
        for _ in range(min(len(ours), len(logged))):
            logged.pop()
        logged.extend(ours)

    def watching_scores(self, on_scores: Callable[[Tensor, Tensor], Tensor]) -> AbstractContextManager:
        """Show `on_scores` the log-probabilities and entropies of TRL's loss; it returns those to use."""
        return overriding(self, _on_scores=on_scores)

    def lift_ratio_clip(self) -> None:
        self.epsilon_low = self.epsilon_high = math.inf

    @contextmanager
    def scaling_logits(self, wanted: bool, resuming: bool) -> Iterator[None]:
        """The policy has a logit scale within the block, and then holds it in its own weights."""
        # A sharded model cannot be saved or merged but through `save_pretrained`, which folds the scale.
        whole = not self.is_fsdp_enabled and not is_deepspeed_zero3_enabled()
        if resuming and self.logit_scale is not None:
            self.logit_scale.take_norm_from_adapter()
        # A server that takes the adapter alone refuses the scaled norm, so it keeps the temperature.
        adapter_only = self.use_vllm and self.vllm_generation.lora_sync
        if adapter_only and self._policy.active_peft_config.modules_to_save:
            raise InputError(
                "the adapter now holds a scaled norm, which a vLLM server cannot load. To train on, resume "
                "from a checkpoint, or merge the adapter and start from the merged model."
            )
        if wanted and (whole or self.logit_scale is None):
            self.logit_scale = LogitScale(self._policy, maybe_gather_lm_head_ctx)
        self.set_logit_scale(1.0)
        try:
            yield
            if adapter_only:
                self._sync_vllm()
        finally:
            if wanted and whole and self.logit_scale is not None:
                self.logit_scale.fold()
                if not adapter_only:
                    self.set_logit_scale(1.0)
                    self._last_loaded_step = -1

    def set_logit_scale(self, value: float) -> None:
        if self.logit_scale is not None:
            self.logit_scale.value = self._scale_outside_vllm = value
            if self.use_vllm:  # it has the weights alone, so the scale reaches it as a temperature
                self.vllm_generation.temperature = self._vllm_temperature(self.temperature)

    def sample_with_vllm(
        self, prompts: list[list[int]], temperature: float, **overrides: Any
    ) -> list[list[int]]:
        """A completion for each of this rank's prompts, from the present policy. Every rank calls it."""
        generation = self.vllm_generation
        self._sync_vllm()
        self._seed_requests(step=0, training=False)
        with vllm_requests.sampling_plainly(generation, self._vllm_temperature(temperature), **overrides):
            completions = generation.generate(prompts=prompts, images=None, num_generations=1)[1]
        generation.sleep()
        return [list(tokens) for tokens in completions]

    def replace_metrics(self, metrics: dict[str, list[float]]) -> None:
        """Have TRL's next log hold the means of these values, in place of its own of the same names."""
        self._metrics["train"].update(metrics)

    def rollout_state(self) -> dict[str, Any]:
        """What TRL forgets between runs: its count of micro-batches, and completions still to be reused."""
        in_use = self._step % (self.args.steps_per_generation * self.num_iterations) != 0
        if in_use and "images" in self._buffered_inputs[0]:  # no tensors: TRL samples afresh
            return {"micro_step": self._step, "batches": None}
        return {"micro_step": self._step, "batches": self._buffered_inputs if in_use else []}

    def load_rollout_state(self, state: dict[str, Any]) -> None:
        self._step: int = state["micro_step"]
        self._buffered_inputs: Any = state["batches"]
        self._last_loaded_step = -1  # vLLM may hold other weights of the same step

    # TRL's own methods.

    def _send_telemetry(self) -> None:
        pass

    def _get_grad_norm(self, *args: Any, **kwargs: Any) -> Any:
        self.grad_norm = super()._get_grad_norm(*args, **kwargs)
        return self.grad_norm

    def _generate_single_turn(self, prompt_ids: list[list[int]], *args: Any, **kwargs: Any) -> Any:
        # Later turns of a tool loop come through here too.
        self._prompt_endings = self._prompt_endings or [
            self._tokenizer.decode(ids[-8:]) for ids in prompt_ids
        ]
        if self.use_vllm:
            self._sync_vllm()
        return super()._generate_single_turn(prompt_ids, *args, **kwargs)

    def _sync_vllm(self) -> None:
        # TRL expects FSDP2's weights in shards, which they are not after a forward pass with no backward.
        # It also sends them by itself, each time that it wakes a sleeping engine.
        for module in self.model.modules():
            if isinstance(module, FSDPModule):
                module.reshard()
        if self._last_loaded_step != self.state.global_step:
            # TRL sends an adapter by saving it, which would fold the scale in.
            with self.logit_scale.lifted() if self.logit_scale else nullcontext():
                self.vllm_generation.sync_weights()
            self._last_loaded_step = self.state.global_step

    def _vllm_temperature(self, temperature: float) -> float:
        # At its floor, the scale is rounded.
        return min(temperature / self._scale_outside_vllm, vllm_requests.MAX_TEMPERATURE)

    def _seed_requests(self, step: int, training: bool) -> None:
        # Ranks that share one engine must send it the same requests.
        engine = self.accelerator.process_index // self.args.vllm_tensor_parallel_size
        self._request_seeds.restart(self.args.seed, step, training, engine)

    def _calculate_rewards(
        self, inputs: Any, prompts: Any, completions: Any, completion_ids_list: Any
    ) -> Tensor:
        endings, self._prompt_endings = self._prompt_endings, []
        if any(map(opened_reasoning, endings)):
            # TRL may have parsed a finished thought out of the message, with the mark that closed it.
            texts = self._tokenizer.batch_decode(completion_ids_list)
            inputs = [
                row | {"prompt_ending": "" if MARKS.get(opened_reasoning(ending), "") in text else ending}
                for row, ending, text in zip(inputs, endings, texts, strict=True)
            ]
        per_function = super()._calculate_rewards(inputs, prompts, completions, completion_ids_list)
        rewards = (per_function * self.reward_weights.to(per_function.device)).nansum(dim=1)
        rewards = rewards.masked_fill(per_function.isnan().all(dim=1), torch.nan)
        first = self.accelerator.process_index * len(prompts)
        own, ends = slice(first, first + len(prompts)), (*self.eos_token_ids, self._tokenizer.pad_token_id)
        self._outcomes = {
            "rewards": rewards[own],
            "each_reward": per_function[own],
            "lengths": torch.tensor([len(ids) for ids in completion_ids_list], device=rewards.device),
            "truncated": torch.tensor(
                [ids[-1] not in ends for ids in completion_ids_list], device=rewards.device
            ),
        }
        return per_function

    def _generate_and_score_completions(self, inputs: Any) -> Batch:
        training = self.model.training
        if training:
            self.before_rollout()
        if self.use_vllm:
            self._seed_requests(self._step, training)
        rollout = self.after_rollout(self.next_rollout(inputs))
        self._rollout = rollout if training else None
        return rollout

    def _get_per_token_logps_and_entropies(self, *args: Any, **kwargs: Any) -> Any:
        with self.logit_scale.lifted() if self.logit_scale and self._acting_as_reference() else nullcontext():
            logps, entropies, aux_loss = super()._get_per_token_logps_and_entropies(*args, **kwargs)
        if self._on_scores is not None:
            if entropies is None:
                raise RuntimeError("the model's output head returned no entropy, so it cannot be controlled")
            logps = self._on_scores(logps, entropies)
        return logps, entropies, aux_loss

    def _acting_as_reference(self) -> bool:
        """With LoRA, TRL's reference model is the policy with its adapter off or swapped."""
        policy = self._policy
        return isinstance(policy, PeftModel) and (
            policy.active_adapter == "ref" or not policy.has_active_enabled_adapter
        )
