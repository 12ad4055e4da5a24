"""A plant beside the logs that it was fitted to."""

import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from rlvr_entropy.simulate.evidence import Evidence
from rlvr_entropy.simulate.fit_check import replay
from rlvr_entropy.simulate.likelihood import predictions
from rlvr_entropy.simulate.plant import Plant

MAKER = "rlvr-entropy calibrate"
_MOST_RUNS, _COLUMNS, _PLANTS = 24, 3, 40


def plot_fit(plant: Plant, evidence: Evidence, path: Path) -> None:
    plants = plant.take(np.arange(_PLANTS)[:, None])
    expected, variance = np.stack([*predictions(plants, evidence)], axis=1)  # each (steps, plants, runs)
    mean, reach = expected.mean(axis=1), 1.645 * np.sqrt(variance.mean(axis=1) + expected.var(axis=1))
    replayed = replay(plant, evidence)

    logs = evidence.logs[:_MOST_RUNS]
    columns = min(len(logs), _COLUMNS)
    rows = math.ceil(len(logs) / columns)
    figure = Figure(figsize=(max(4.6 * columns, 8), 0.6 + 3 * rows), layout="constrained")
    for run, log in enumerate(logs):
        axes, read = figure.add_subplot(rows, columns, run + 1), np.isfinite(evidence.entropy[:, run])
        steps = log.step[np.isfinite(log.entropy)][0] + np.arange(np.flatnonzero(read)[-1] + 1)
        shown = np.s_[: len(steps) - 1, run]
        band = (np.exp(np.minimum(mean + side * reach, np.log(plant.ceiling))[shown]) for side in (-1, 1))
        axes.fill_between(steps[1:], *band, alpha=0.3, lw=0, label="90% range, one step ahead")
        axes.plot(steps[1:], replayed[1:][shown], "C1", label="from the logged inputs alone")
        axes.plot(steps, evidence.entropy[: len(steps), run], "k.", ms=3, label="logged")
        axes.set(yscale="log", xlabel="step", ylabel="entropy, nats")
        axes.set_title(f"{log.name:.32} ({log.entropy_column:.24})", fontsize=10, parse_math=False)
        axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, format="png", dpi=110, metadata={"Software": MAKER})
