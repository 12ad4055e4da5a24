"""How the cost of a history and its report grows from 10,000 steps to 100,000.

python benchmarks/report_size.py [--keep FOLDER]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from rlvr_entropy.report.page import write_report
from rlvr_entropy.runs.diagnosis import Watcher
from rlvr_entropy.runs.history import History

NOISY = (
    *("entropy", "entropy_coef", "reward", "logit_scale", "bonus", "parked", "entropy_q50", "entropy_q90"),
    *("entropy_q99", "logp_variance", "length", "no_signal_share", "law/proportional", "law/integral"),
)


def measure(folder: Path, steps: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    history, samples, watcher = (
        History(folder / "history.jsonl"),
        History(folder / "samples.jsonl"),
        Watcher(),
    )
    history.trim(0)
    samples.trim(0)
    sample = {
        "prompt": "What is 1 + 1?",
        "tokens": [" two"] * 200,
        "entropies": rng.exponential(size=200).round(3),
    }
    started = time.process_time()
    for step in range(1, steps + 1):
        row = dict(zip(NOISY, rng.lognormal(-0.7, 0.15, len(NOISY)).tolist(), strict=True))
        row |= {"step": step, "entropy_target": 0.5, "on_bound": False, "controller": "auto"}
        history.append(row)
        watcher.see(row)
        if step % 50 == 0:
            samples.append(sample | {"step": step, "reward": 1})
    written = time.process_time()
    write_report([folder], folder / "report.html")
    return {
        "history and watcher, CPU s": written - started,
        "history, MB": history.path.stat().st_size / 1e6,
        "report, CPU s": time.process_time() - written,
        "report, MB": (folder / "report.html").stat().st_size / 1e6,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the runs and their reports here")
    with tempfile.TemporaryDirectory() as scratch:
        folder = parser.parse_args().keep or Path(scratch)
        measure(folder / "warm-up", 100)
        # Five short runs on each side of the long one, so that both meet the same load on the machine.
        shorts = [measure(folder / "steps-10000", 10_000) for _ in range(5)]
        long = measure(folder / "steps-100000", 100_000)
        shorts += [measure(folder / "steps-10000", 10_000) for _ in range(5)]
    short = {name: np.mean([run[name] for run in shorts]) for name in long}
    print(f"{'':28}{'10,000':>9}{'100,000':>9}{'ratio':>7}")
    for name in short:
        print(f"{name:28}{short[name]:9.2f}{long[name]:9.2f}{long[name] / short[name]:7.1f}")


if __name__ == "__main__":
    main()
