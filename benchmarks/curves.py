"""The manual's picture, from the runs of `outcomes.py default --regimes addition`.

python benchmarks/curves.py runs/outcomes/addition docs/addition.png
"""

import json
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from rlvr_entropy.runs.logs import read_runs
from rlvr_entropy.runs.measures import trailing_mean

ARMS = {"default": ("#1565c0", "the default"), "none": ("#707070", "no control")}


def main(runs: Path, output: Path) -> None:
    figure = Figure(figsize=(10, 2.9), layout="constrained")
    entropy, signal, solved = figure.subplots(1, 3)
    for arm, (colour, label) in ARMS.items():
        folders = sorted(runs.glob(f"{arm}-*"))
        logs = [read_runs(folder)[0] for folder in folders]
        counts = [json.loads((folder / "right.json").read_text()) for folder in folders]
        sampled = [each for each in counts[0] if float(each)]
        for axes, x, seeds in (
            (entropy, logs[0].step, [trailing_mean(log.entropy) for log in logs]),
            (signal, logs[0].step, [trailing_mean(1 - log.columns["no_signal_share"], 40) for log in logs]),
            (solved, list(map(float, sampled)), [[np.mean(np.sign(c[t])) for t in sampled] for c in counts]),
        ):
            axes.plot(x, np.transpose(seeds), color=colour, lw=0.6, alpha=0.35)
            axes.plot(x, np.mean(seeds, axis=0), color=colour, lw=2, label=label)
    for axes, title, x in (
        (entropy, "Token entropy (nats)", "step"),
        (signal, "Share of groups whose rewards differ", "step"),
        (solved, "The trained model's pass@8", "temperature"),
    ):
        axes.set(xlabel=x, ylim=(0, None))
        axes.set_title(title, loc="left")
        axes.spines[["top", "right"]].set_visible(False)
    entropy.legend(frameon=False, fontsize="small")
    figure.savefig(output, dpi=110)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
