import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rlvr_entropy.runs.comparison import Table

EXAMPLE = "rlvr-entropy report runs/auto runs/none verl.log --output compare.html"
_IN_FULL_UP_TO = 4  # runs; of more, the console gives only verdicts and standing findings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="RUN_OR_LOG",
        help="a run's folder, a folder of runs, `eval`'s file, or a log (TRL, verl, TensorBoard, CSV ...)",
    )
    parser.add_argument(
        "--output", type=Path, default=Path("report.html"), metavar="FILE", help="default: report.html"
    )
    parser.add_argument(
        "--baseline", metavar="NAME", help="default: the setting with no control, or the first"
    )
    parser.add_argument("--target", type=float, metavar="NATS", help="the target for logs that record none")
    parser.add_argument("--entropy-column", metavar="NAME", help="the column that holds mean token entropy")
    parser.add_argument(
        "--json", action="store_true", help="print the comparisons, figures and findings as JSON"
    )


def run(args: argparse.Namespace) -> int:
    from rlvr_entropy.report.page import write_report
    from rlvr_entropy.runs.diagnosis import course, describe

    report = write_report(
        args.paths,
        args.output,
        target=args.target,
        entropy_column=args.entropy_column,
        baseline=args.baseline,
    )
    if args.json:
        print(json.dumps({"report": str(args.output)} | report.as_json(), indent=2, default=str))
        return 0
    blocks = [[table.title, *_table(table)] for table in report.tables]
    for run in report.runs.values():
        if len(report.runs) > _IN_FULL_UP_TO:
            blocks.append([f"{run.name}: {run.scores.verdict or 'no verdict'}"])
            blocks[-1] += [str(found) for found in run.findings if not found.recovered]
        else:
            blocks.append([f"{run.name} ({run.scores.steps:,} steps, column {run.log.entropy_column})"])
            blocks[-1] += [course(run.log), *describe(run.log, run.scores), *map(str, run.findings)]
        blocks[-1] += run.log.notes
    for lines in blocks:
        print(*filter(None, lines), sep="\n  ")
    print(f"Report: {args.output}")
    return 0


def _table(table: "Table") -> list[str]:
    from rlvr_entropy.report.accuracy import headings
    from rlvr_entropy.runs.comparison.settings import show
    from rlvr_entropy.runs.comparison.tables import is_share

    shown, width = headings(table), max(len(row.setting.name) for row in table.rows)
    lines = [f"{'':{width}}  seeds" + "".join(f"{heading:>16}" for heading in shown.values())]
    for row in table.rows:
        cells = {name: format(mean, ".1%" if is_share(name) else ".4g") for name, mean in row.means.items()}
        figures = "".join(f"{cells.get(name, '-'):>16}" for name in shown)
        lines.append(f"{row.setting.name:{width}}  {len(row.results):5}{figures}")
    for each in table.comparisons:
        differs = each.row.setting.differences(each.baseline.setting)
        fields = ", ".join(
            f"{key} ({show(own)} against {show(other)})" for key, (own, other) in differs.items()
        )
        lines.append(each.text + (f" They differ in {fields}." if fields else ""))
    return lines + table.notes
