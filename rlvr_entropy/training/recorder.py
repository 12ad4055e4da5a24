"""What a run leaves behind as it goes: history, samples, metrics, warnings and the report."""

import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rlvr_entropy.loop.tokens import Tokens
from rlvr_entropy.runs.atomic import fsync
from rlvr_entropy.runs.history import HISTORY_FILE, REPORT_FILE, SAMPLES_FILE, History, iter_history
from rlvr_entropy.runs.progress import say
from rlvr_entropy.runs.watcher import Watcher
from rlvr_entropy.training.checkpoint.store import all_checkpoints, archive

Row = dict[str, Any]

_READINGS = (
    "reward",
    "parked",
    "entropy_q50",
    "entropy_q90",
    "entropy_q99",
    "logp_variance",
    "length",
    "no_signal_share",
    "signal",
    "sampler_gap",
)
_SAMPLES_A_STEP = 2


class Recorder:
    """Every rank builds the same rows. One writes them."""

    def __init__(self, trainer: Any) -> None:
        self.trainer = trainer
        self.folder = Path(trainer.args.output_dir)
        self.extenders: list[Callable[[Row], Row]] = []  # each adds keys to a row; run on every rank
        self.listeners: list[Callable[[Row], None]] = []  # each sees the finished row, on the writing rank
        self._writes = trainer.args.process_index == 0
        self._history = History(self.folder / HISTORY_FILE)
        self._samples = History(self.folder / SAMPLES_FILE)
        self._unlogged: dict[str, list[float]] = defaultdict(list)
        self._sampled_at = 0

    def begin(self, step: int) -> None:
        if not self._writes:
            return
        if step == 0:
            self._set_earlier_run_aside()
        self._history.trim(step)
        self._samples.trim(step)
        self._watcher = Watcher(iter_history(self._history.path))

    def row(self, readings: dict[str, float], applied: Row) -> Row:
        controller, args = self.trainer.controller, self.trainer.args
        row: Row = {
            "step": self.trainer.state.global_step + 1,
            "entropy": readings["entropy"],
            "entropy_target": controller.target,
            **applied,
            **{key: value for key, value in readings.items() if key in _READINGS},
            "learning_rate": self.trainer.lr_scheduler.get_last_lr()[0],
            "controller": controller.name,
            "actuator": self.trainer.actuator.name,
            **{f"law/{key}": value for key, value in controller.terms.items()},
        }
        if controller.goal.is_band:
            row["entropy_target_low"], row["entropy_target_high"] = controller.band
        if "variance" in controller.law.reads:
            row["law/variance"] = readings[args.variance_reading]
        return row

    def record(self, row: Row) -> None:
        for extend in self.extenders:
            row |= extend(row)
        for key, value in row.items():
            if isinstance(value, float | bool) and key not in ("learning_rate", "reward"):  # TRL logs those
                self._unlogged[key].append(float(value))
        if self._writes:
            self._history.append(row)
            for finding in self._watcher.see(row):
                say(finding)
            for listen in self.listeners:
                listen(row)

    def offer_sample(self, tokens: Tokens, batch: dict[str, Any]) -> None:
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

            write_report([self.folder], self.folder / REPORT_FILE)

    def _set_earlier_run_aside(self) -> None:
        """A script that trains afresh in a used folder must neither erase the last run nor mix with it."""
        earlier = [*all_checkpoints(self.folder).values()]
        if not earlier and not (self._history.path.exists() and self._history.path.stat().st_size):
            return
        earlier += [self.folder / name for name in (HISTORY_FILE, SAMPLES_FILE, REPORT_FILE)]
        moved_to = archive(self.folder, [path for path in earlier if path.exists()])
        say(f"Starting from step 0. The history and checkpoints of an earlier start are now in {moved_to}.")
