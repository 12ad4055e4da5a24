"""`rlvr-entropy eval`'s measures on several sets, during training and into its history."""

from dataclasses import dataclass
from typing import Any

from accelerate.utils import gather_object
from trl.models import unwrap_model_for_generation

from rlvr_entropy.data import ProblemSet
from rlvr_entropy.training.evaluation.accuracy import evaluate
from rlvr_entropy.training.evaluation.sampling import Sample, TransformersSampler


@dataclass(frozen=True)
class PeriodicEvaluation:
    """Append it to `trainer.recorder.extenders`. It runs every `every` steps and after the last."""

    trainer: Any
    sets: dict[str, ProblemSet]
    every: int | None = None
    samples: int = 8
    system_prompt: str | None = None

    def __call__(self, row: dict[str, Any]) -> dict[str, float]:
        due = row["step"] == self.trainer.state.max_steps or (self.every and row["step"] % self.every == 0)
        return self.measure() if due else {}

    def measure(self) -> dict[str, float]:
        args = self.trainer.args
        metrics: dict[str, float] = {}
        for name, problems in self.sets.items():
            result = evaluate(
                self.trainer.model,
                self.trainer.processing_class,
                problems,
                samples=self.samples,
                temperature=args.temperature,
                max_new_tokens=args.max_completion_length,
                batch_size=args.per_device_eval_batch_size,
                seed=args.seed,
                system_prompt=self.system_prompt,
                chat_template_kwargs=args.chat_template_kwargs,
                sampler=self._sample_on_all_ranks,
            )
            metrics |= {f"eval/{name}/{key}": value for key, value in result.metrics.items()}
        return metrics

    def _sample_on_all_ranks(self, prompts: list[list[int]], temperature: float) -> list[Sample]:
        args = self.trainer.args
        sample = self._sample_with_vllm if args.use_vllm else self._sample_with_transformers
        # Shares are padded to one size, since sharded ranks must all make the same number of calls.
        with self.trainer.accelerator.split_between_processes(prompts, apply_padding=True) as share:
            samples = sample(share, temperature)
        whole, extra = divmod(len(prompts), args.world_size)
        return gather_object(samples[: whole + (args.process_index < extra)])

    def _sample_with_vllm(self, prompts: list[list[int]], temperature: float) -> list[Sample]:
        trainer = self.trainer
        return [
            Sample.of(tokens, trainer.eos_token_ids, trainer.processing_class)
            for tokens in trainer.sample_with_vllm(prompts, temperature)
        ]

    def _sample_with_transformers(self, prompts: list[list[int]], temperature: float) -> list[Sample]:
        trainer, args = self.trainer, self.trainer.args
        with unwrap_model_for_generation(
            trainer.model_wrapped,
            trainer.accelerator,
            gather_deepspeed3_params=args.ds3_gather_for_generation,
            gradient_checkpointing_kwargs=args.gradient_checkpointing_kwargs,
        ) as model:
            sampler = TransformersSampler(
                model,
                trainer.processing_class,
                args.max_completion_length,
                args.per_device_eval_batch_size,
                args.seed + args.process_index,
            )
            return sampler(prompts, temperature)
