"""TRL's rollout in two halves, so that groups can be dropped between them: sampling, and then the rest."""

from collections import defaultdict
from typing import Any, NamedTuple

import torch
from torch import Tensor
from trl.models.utils import disable_gradient_checkpointing
from trl.trainer.utils import permute_sequence_dict

from rlvr_entropy.training.adapter.fast_grpo import Batch
from rlvr_entropy.training.adapter.grpo import SeamedGRPOTrainer, sequences
from rlvr_entropy.training.adapter.overriding import overriding


class SampledRow(NamedTuple):
    prompt: Any
    generated: tuple[Any, ...]  # this row's part of each list that TRL's `_generate` returns, or None
    images: Any
    by_our_sampler: Any
    outcomes: dict[str, Any]
    logged: dict[str, Any]  # by reward functions, for TRL's table of completions


class RoundSamplingTrainer(SeamedGRPOTrainer):
    def sample_round(self, inputs: list[dict[str, Any]], marks: Batch) -> tuple[Batch, list[SampledRow]]:
        """Completions and their rewards, with no scoring. Each row keeps its entry of `marks`.

        TRL's metrics count every round. Its table of completions gets only the rows of `rollout_of`.
        """
        seen: dict[str, Any] = {}
        generate, calculate = self._generate, self._calculate_rewards

        def generating(prompts: list[Any]) -> Any:
            seen.update(prompts=prompts, generated=generate(prompts), ours=self._sampled)
            return seen["generated"]

        def calculating(*args: Any) -> Tensor:
            rewards = calculate(*args)
            seen["logged"] = dict(self._pending_extra_logs)
            return rewards

        with overriding(
            self,
            _generate=generating,
            _calculate_rewards=calculating,
            _get_per_token_logps_and_entropies=lambda *_, **__: (None, None, None),
            _logs=defaultdict(list, rewards=defaultdict(list), extra=defaultdict(list)),
        ):
            batch = self.sample_rollout(inputs) | marks
        outcomes = {key: values.tolist() for key, values in (self._outcomes | marks).items()}
        return batch, [
            SampledRow(
                prompt,
                tuple(column and column[row] for column in seen["generated"][:-2]),
                batch["images"][row] if "images" in batch else None,
                seen["ours"][row] if seen["ours"] else None,
                {key: values[row] for key, values in outcomes.items()},
                {key: values[row] for key, values in seen["logged"].items()},
            )
            for row, prompt in enumerate(seen["prompts"])
        ]

    def rollout_of(self, rows: list[SampledRow]) -> Batch:
        """TRL's rollout, as if it had sampled these rows alone."""
        columns = [_column(column) for column in zip(*(row.generated for row in rows), strict=True)]
        self._sampled = _column([row.by_our_sampler for row in rows]) or []
        self._outcomes = {
            key: torch.tensor([row.outcomes[key] for row in rows], device=self.accelerator.device)
            for key in rows[0].outcomes
        }
        for key in {key for row in rows for key in row.logged}:
            self._pending_extra_logs[key] = [row.logged.get(key) for row in rows]
        with overriding(
            self,
            _generate=lambda prompts: (*columns, {}, _column([row.images for row in rows])),
            _calculate_rewards=lambda *_: self.accelerator.gather(self._outcomes["each_reward"]),
            _metrics=defaultdict(lambda: defaultdict(list)),
            **dict.fromkeys(("environment_factories", "environments", "tools")),  # they have done their part
        ):
            return self.sample_rollout([{"prompt": row.prompt} for row in rows])

    def scored_rows(self, batch: Batch, rows: Tensor, kept: int) -> Batch:
        """The first `kept` of these rows of a round, with their `logps` and `entropies`.

        Every rank must name as many rows, since a sharded model's ranks all make the same passes.
        """
        batch = permute_sequence_dict(batch, rows)
        batch |= dict(zip(("logps", "entropies"), self._scores_when_sampled(batch), strict=True))
        return permute_sequence_dict(batch, torch.arange(kept))

    def _scores_when_sampled(self, batch: Batch) -> tuple[Tensor, Tensor]:
        if "sampling_entropies" in batch:
            return batch["sampling_per_token_logps"], batch["sampling_entropies"]
        with (
            torch.no_grad(),
            disable_gradient_checkpointing(self.model, self.args.gradient_checkpointing_kwargs),
        ):
            logps, entropies, _ = self._get_per_token_logps_and_entropies(
                self.model,
                *sequences(batch),
                batch_size=self.args.per_device_train_batch_size,
                compute_entropy=True,
                images=batch.get("images"),
                sampling_mask=batch.get("sampling_mask"),
            )
        return logps, entropies


def _column(values: Any) -> list[Any] | None:
    return None if all(value is None for value in values) else list(values)
