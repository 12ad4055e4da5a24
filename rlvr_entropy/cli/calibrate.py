"""`rlvr-entropy calibrate`."""

import argparse
import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from rlvr_entropy.cli.plant_options import whole
from rlvr_entropy.errors import InputError
from rlvr_entropy.runs.outputs import check_replaceable

EXAMPLE = "rlvr-entropy calibrate runs/identify --output plant.json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("logs", nargs="+", type=Path, metavar="LOG", help="runs' folders, or logs (ours, TRL's, verl's, CSV)")
    add("--output", type=Path, default=Path("plant.json"), metavar="FILE", help="default: plant.json")
    add("--plot", type=Path, metavar="FILE", help="the fit as a PNG (default: beside the output)")
    add("--entropy-column", metavar="NAME", help="the column that holds mean token entropy")
    add("--actuator", choices=("bonus", "capped_bonus"), help="for logs that name none (default: bonus)")
    add("--vocabulary", type=whole(2, 10**7), metavar="N", help="the model's (default: 151,936)")
    add("--batch_size", "--batch-size", type=whole(1), metavar="N", help="the logs' completions in a step")
    add("--steps", type=whole(1), default=1000, metavar="N", help="fit each run's first N (default: 1000)")
    add("--parameters", action="store_true", help="also list every parameter, with its interval")
    add("--json", action="store_true", help="print the figures as JSON")


def run(args: argparse.Namespace) -> int:
    from rlvr_entropy.runs.logs import read_all
    from rlvr_entropy.simulate import fit_check
    from rlvr_entropy.simulate.calibration import calibrate, intervals
    from rlvr_entropy.simulate.evidence import Evidence
    from rlvr_entropy.simulate.fit_figure import plot_fit
    from rlvr_entropy.simulate.plant_file import save_plant

    logs = read_all(args.logs, args.entropy_column)
    evidence = Evidence.of(logs, args.steps, args.actuator)
    plot = _prepare(args.output, args.plot)
    plant = calibrate(evidence, args.vocabulary, batch_size=args.batch_size)
    warnings, notes = fit_check.warnings(plant, evidence), plant.notes
    save_plant(replace(plant, notes=(*warnings, *notes)), args.output)  # every use of it repeats them
    plot_fit(plant, evidence, plot)

    alone, runs = fit_check.left_alone(plant), evidence.describe()
    findings = fit_check.findings(plant, evidence, alone)
    if args.json:
        figures = {
            "warnings": warnings,
            "findings": findings,
            "notes": notes,
            "forecast": asdict(alone),
            "plant": str(args.output),
            "plot": str(plot),
            "runs": runs,
            "parameters": intervals(plant),
        }
        print(json.dumps(figures, indent=2, allow_nan=False))
        return 0
    print(*(f"Warning: {warning}" for warning in warnings), *findings, *notes, "", sep="\n")
    for used in runs:
        heading = "{name}: {readings:,} readings from the column {entropy_column}".format(**used)
        print(heading, *used["notes"], sep="\n  ")
    if args.parameters:
        _list(intervals(plant))
    print(f"Plant: {args.output}", f"Fit: {plot}", sep="\n")
    return 0


def _list(parameters: dict[str, dict[str, Any]]) -> None:
    from rlvr_entropy.simulate.plant import PARAMETERS

    print(f"\n{'':13}{'median':>8}  {'90% interval':22}(* mostly the prior: the logs say little)")
    for name, fit in parameters.items():
        interval = f"{fit['low']:.3g} to {fit['high']:.3g}{'' if fit['from_logs'] else ' *'}"
        print(f"{name:12}{fit['median']:9.3g}  {interval:22}{PARAMETERS[name]['meaning']}")


def _prepare(output: Path, plot: Path | None) -> Path:
    """Make sure of both files before the fit, and return the plot's."""
    from rlvr_entropy.simulate.fit_figure import MAKER

    check_replaceable(output, "a fitted plant", rb'"version": \d+,\s+"sources": ')
    plot = plot or output.with_suffix(".png")
    check_replaceable(plot, "a plot", MAKER.encode())
    if plot.resolve() == output.resolve():
        raise InputError(f"{output} would be both the plant and the plot; name another file for one")
    for path in (output, plot):
        path.parent.mkdir(parents=True, exist_ok=True)
    return plot
