"""`rlvr-entropy eval`'s measures on several sets, during training and into its history."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from typing import Any, Self

from accelerate.utils import gather_object
from trl.models import unwrap_model_for_generation

from rlvr_entropy.data import ProblemSet
from rlvr_entropy.errors import InputError
from rlvr_entropy.recipe.reading import check_types
from rlvr_entropy.runs.progress import say
from rlvr_entropy.runs.tallies import Tally
from rlvr_entropy.training.adapter.vllm_requests import check_temperature
from rlvr_entropy.training.evaluation.accuracy import check_settings, evaluate
from rlvr_entropy.training.evaluation.sampling import Sample, TransformersSampler


@dataclass(frozen=True)
class Sampling:
    """How one set is sampled. Its fields are keys of the set's entry in `eval_sets`."""

    samples: int
    temperature: list[float]
    top_p: float
    max_new_tokens: int

    @classmethod
    def of(cls, label: str, entry: str | Mapping[str, Any], args: Any, samples: int) -> Self:
        """What the entry leaves out is as in training, but for top_p, which is 1."""
        given = {} if isinstance(entry, str) else {key: entry[key] for key in SAMPLING_KEYS & entry.keys()}
        usual = cls(samples, [args.temperature], 1.0, args.max_completion_length)
        try:
            chosen = replace(usual, **check_types(given, cls))
            check_settings(
                chosen.samples,
                chosen.temperature,
                chosen.top_p,
                chosen.max_new_tokens,
                args.per_device_eval_batch_size,
            )
            for temperature in chosen.temperature if args.use_vllm else []:
                check_temperature(temperature)
        except InputError as error:
            raise InputError(f"eval_sets.{label}: {error}") from None
        return chosen


SAMPLING_KEYS = {each.name for each in fields(Sampling)}


@dataclass(frozen=True)
class PeriodicEvaluation:
    """Append it to `trainer.recorder.extenders`. It runs every `every` steps and after the last.

    For an evaluation at step 0 too, make `measure` the recorder's `baseline`.
    """

    trainer: Any
    sets: dict[str, ProblemSet]
    every: int | None = None
    samples: int = 8
    system_prompt: str | None = None
    sampling: dict[str, Sampling] = field(default_factory=dict)  # for the sets that have their own

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        is_last = row["step"] == self.trainer.state.max_steps or self.trainer.reason_to_end
        due = is_last or (self.every and row["step"] % self.every == 0)
        return self.measure(row["step"]) if due and self.sets else {}

    def measure(self, step: int) -> dict[str, Any]:
        """The history's keys: each figure as eval/SET/NAME, and each problem's counts as `tallies`."""
        args = self.trainer.args
        row: dict[str, Any] = {}
        tallies = []
        for name, problems in self.sets.items():
            sampling = self.sampling.get(name) or Sampling.of(name, {}, args, self.samples)
            result = evaluate(
                self.trainer.model,
                self.trainer.processing_class,
                problems,
                **asdict(sampling),
                batch_size=args.per_device_eval_batch_size,
                seed=args.seed,
                system_prompt=self.system_prompt,
                chat_template_kwargs=args.chat_template_kwargs,
                sampler=partial(self._sample_on_all_ranks, sampling),
            )
            row |= {f"eval/{name}/{key}": value for key, value in result.metrics.items()}
            tallies += [asdict(replace(each, set=name, step=step)) for each in result.tallies]
            if args.process_index == 0:
                say(f"step {step}  {name}: {'; '.join(map(_headline, result.tallies))}")
        return row | {"tallies": tallies}

    def _sample_on_all_ranks(
        self, sampling: Sampling, prompts: list[list[int]], temperature: float
    ) -> list[Sample]:
        args = self.trainer.args
        sample = self._sample_with_vllm if args.use_vllm else self._sample_with_transformers
        # Shares are padded to one size, since sharded ranks must all make the same number of calls.
        with self.trainer.accelerator.split_between_processes(prompts, apply_padding=True) as share:
            samples = sample(sampling, share, temperature)
        whole, extra = divmod(len(prompts), args.world_size)
        return gather_object(samples[: whole + (args.process_index < extra)])

    def _sample_with_vllm(
        self, sampling: Sampling, prompts: list[list[int]], temperature: float
    ) -> list[Sample]:
        trainer = self.trainer
        completions = trainer.sample_with_vllm(
            prompts, temperature, top_p=sampling.top_p, max_completion_length=sampling.max_new_tokens
        )
        return [Sample.of(tokens, trainer.eos_token_ids, trainer.processing_class) for tokens in completions]

    def _sample_with_transformers(
        self, sampling: Sampling, prompts: list[list[int]], temperature: float
    ) -> list[Sample]:
        trainer, args = self.trainer, self.trainer.args
        # As many tokens as a rollout holds are known to fit.
        rollout = args.per_device_train_batch_size * args.steps_per_generation
        rollout = (
            rollout * min(args.max_completion_length, sampling.max_new_tokens) // sampling.max_new_tokens
        )
        with unwrap_model_for_generation(
            trainer.model_wrapped,
            trainer.accelerator,
            gather_deepspeed3_params=args.ds3_gather_for_generation,
            gradient_checkpointing_kwargs=args.gradient_checkpointing_kwargs,
        ) as model:
            sampler = TransformersSampler(
                model,
                trainer.processing_class,
                sampling.max_new_tokens,
                max(args.per_device_eval_batch_size, rollout),
                args.seed + args.process_index,
                top_p=sampling.top_p,
                autocast=trainer.autocast_type,
                experimental_gpu_paths=args.experimental_gpu_paths,
            )
            return sampler(prompts, temperature)


def _headline(tally: Tally) -> str:
    metrics = tally.metrics()
    names = dict.fromkeys(["greedy", "pass@1", f"pass@{tally.samples}", f"maj@{tally.samples}"])
    figures = ", ".join(f"{name} {metrics[name]:.1%}" for name in names if name in metrics)
    return f"{figures} at temperature {tally.temperature:g}" if tally.temperature else figures
