"""What a run leaves behind as it goes: history, samples, metrics, warnings and the report."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rlvr_entropy.loop.meter import Meter
from rlvr_entropy.loop.tokens import Tokens
from rlvr_entropy.runs.atomic import fsync
from rlvr_entropy.runs.history import (
    HISTORY_FILE,
    REPORT_FILE,
    SAMPLES_FILE,
    SUCCESS_RATES_FILE,
    History,
    iter_history,
)
from rlvr_entropy.runs.progress import say
from rlvr_entropy.runs.watcher import Watcher
from rlvr_entropy.training.checkpoint.store import all_checkpoints, archive
from rlvr_entropy.training.rollouts.source import SET_COLUMN

Row = dict[str, Any]

_READINGS = ("length", "truncated", "kl", "sampler_gap", "missing_groups")
_LOGGED_BY_TRL = ("learning_rate", "reward", "grad_norm", "kl")
_SAMPLES_A_STEP = 2


class Recorder:
    """Every rank builds the same rows. One writes them."""

    def __init__(self, trainer: Any) -> None:
        self.trainer = trainer
        self.folder = Path(trainer.args.output_dir)
        self.extenders: list[Callable[[Row], Row]] = []  # each adds keys to a row; run on every rank
        self.listeners: list[Callable[[Row], None]] = []  # each sees the finished row, on the writing rank
        self.baseline: Callable[[int], Row] | None = None  # gives a row for step 0; run on every rank
        self._writes = trainer.args.process_index == 0
        self._history = History(self.folder / HISTORY_FILE)
        self._samples = History(self.folder / SAMPLES_FILE)
        self._unlogged: dict[str, list[float]] = defaultdict(list)
        self._sampled_at = 0

    def begin(self, step: int) -> None:
        if self._writes:
            if step == 0 or self.trainer.branching:
                self._set_earlier_run_aside()
            self._history.trim(step)
            self._samples.trim(step)
        if step == 0 and self.baseline:
            row = {"step": 0} | self.baseline(0)
            if self._writes:
                self._history.append(row)
        if self._writes:
            self._watcher = Watcher(iter_history(self._history.path))
        self._step_began = time.perf_counter()

    def see(self, tokens: Tokens, batch: dict[str, Any]) -> None:
        """Add to the step's readings what control has no use for."""
        meter, logps = self.trainer.loop.meter, tokens.logps.detach()
        self.measure(tokens, batch, meter)
        if "ref_per_token_logps" in batch:
            gap = batch["ref_per_token_logps"] - logps
            meter.add("kl", (gap.exp() - gap - 1) * tokens.ratios, tokens.mask)
        if "sampling_per_token_logps" in batch:
            gap = (batch.get("old_per_token_logps", logps) - batch["sampling_per_token_logps"]).abs()
            meter.add("sampler_gap", gap, tokens.mask & gap.isfinite())
        self._offer_sample(tokens, batch)

    def measure(self, tokens: Tokens, batch: dict[str, Any], meter: Meter) -> None:
        """The readings that count a completion whether or not it is trained on."""
        meter.add("length", batch["lengths"])
        if "truncated" in batch:  # a version 1 checkpoint's unused completions have neither
            meter.add("truncated", batch["truncated"])
            for name, rewards in zip(self.trainer.reward_func_names, batch["each_reward"].T, strict=True):
                meter.add(f"reward/{name}", rewards, rewards.isfinite())
        for index, name in enumerate(self.trainer.args.train_set_weights or ()):
            own = batch[SET_COLUMN] == index
            meter.add(f"set/{name}/reward", batch["rewards"], own & batch["rewards"].isfinite())
            meter.add(f"set/{name}/entropy", tokens.entropies, own[:, None] & tokens.mask)

    def row(self, control: Row) -> Row:
        trainer, readings = self.trainer, self.trainer.loop.readings
        own = [*_READINGS, *(f"reward/{name}" for name in trainer.reward_func_names)]
        for name in trainer.args.train_set_weights or ():
            own += [f"set/{name}/reward", f"set/{name}/entropy"]
        return {
            "step": trainer.state.global_step + 1,
            **control,
            **{key: readings[key] for key in own if key in readings},
            "sampled_tokens": round(readings.get("sampled", 0) * readings.get("sampled_count", 0)),
            "learning_rate": trainer.lr_scheduler.get_last_lr()[0],
            "grad_norm": float(math.nan if trainer.grad_norm is None else trainer.grad_norm),
            "seconds": time.perf_counter() - self._step_began,
        }

    def record(self, row: Row) -> None:
        for extend in self.extenders:
            row |= extend(row)
        for key, value in row.items():
            if isinstance(value, float | bool) and key not in _LOGGED_BY_TRL:
                self._unlogged[key].append(float(value))
        if self._writes:
            self._history.append(row)
            for finding in self._watcher.see(row):
                say(finding)
            for listen in self.listeners:
                listen(row)
        self._step_began = time.perf_counter()

    def _offer_sample(self, tokens: Tokens, batch: dict[str, Any]) -> None:
        """Keep a few completions with their tokens' entropies: often at first, then every 100 steps."""
        step = self.trainer.state.global_step + 1
        due = step == 1 or step % (10 if step <= 100 else 100) == 0
        if not self._writes or not due or self._sampled_at == step:
            return
        self._sampled_at, decode = step, self.trainer.processing_class.decode
        for row in range(len(tokens.mask))[:: math.ceil(len(tokens.mask) / _SAMPLES_A_STEP)]:
            kept = batch["completion_mask"][row].bool()
            prompt = batch["prompt_ids"][row][batch["prompt_mask"][row].bool()]
            sample = {
                "step": step,
                "prompt": decode(prompt, skip_special_tokens=True),
                "tokens": [decode([token]) for token in batch["completion_ids"][row][kept].tolist()],
                "entropies": [round(value, 3) for value in tokens.entropies[row][kept].tolist()],
                "reward": batch["rewards"][row].item(),
            }
            self._samples.append(sample)

    def take_unlogged(self) -> dict[str, list[float]]:
        unlogged, self._unlogged = self._unlogged, defaultdict(list)
        return unlogged

    def sync(self) -> None:
        """Put the history on disk, so that no checkpoint is ahead of it after a power cut."""
        if self._writes and self._history.path.exists():
            fsync(self._history.path)

    def finish(self) -> None:
        if self._writes and self._history.path.exists() and self._history.path.stat().st_size:
            from rlvr_entropy.report.page import write_report

            try:
                write_report([self.folder], self.folder / REPORT_FILE)
            except Exception as error:  # whatever went wrong, the trained model must still be saved
                say(f"No report was written: {error}")

    def _set_earlier_run_aside(self) -> None:
        """A script that trains afresh in a used folder must neither erase the last run nor mix with it."""
        files = [self.folder / name for name in (HISTORY_FILE, SAMPLES_FILE, SUCCESS_RATES_FILE, REPORT_FILE)]
        earlier = [*all_checkpoints(self.folder).values()]
        earlier += [path for path in files if path.exists() and path.stat().st_size]
        if earlier in ([], files[-1:]):  # a page alone is the user's own
            return
        moved_to = archive(self.folder, earlier)
        say(f"Starting afresh. The history and checkpoints of an earlier start are now in {moved_to}.")
