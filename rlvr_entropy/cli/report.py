import argparse
import json
from pathlib import Path

EXAMPLE = "rlvr-entropy report runs/auto runs/none verl.log --output compare.html"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="RUN_OR_LOG",
        help="a run's folder, a folder of runs, or a log (ours, TRL's, verl's, CSV)",
    )
    parser.add_argument(
        "--output", type=Path, default=Path("report.html"), metavar="FILE", help="default: report.html"
    )
    parser.add_argument("--target", type=float, metavar="NATS", help="the target for logs that record none")
    parser.add_argument("--entropy-column", metavar="NAME", help="the column that holds mean token entropy")
    parser.add_argument("--json", action="store_true", help="print the figures and findings as JSON")


def run(args: argparse.Namespace) -> int:
    from rlvr_entropy.report.page import write_report
    from rlvr_entropy.runs.diagnosis import describe
    from rlvr_entropy.runs.outputs import check_replaceable

    check_replaceable(args.output, "a page", rb" rlvr-entropy</title>")
    runs = write_report(args.paths, args.output, target=args.target, entropy_column=args.entropy_column)
    if args.json:
        print(json.dumps({"report": str(args.output), "runs": [run.as_json() for run in runs]}, indent=2))
        return 0
    for run in runs:
        heading = f"{run.name} ({run.scores.steps:,} steps, column {run.log.entropy_column})"
        print(heading, *describe(run.log, run.scores), *run.findings, *run.log.notes, sep="\n  ")
    print(f"Report: {args.output}")
    return 0
