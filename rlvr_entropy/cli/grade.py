import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlvr_entropy.data.completions import SavedCompletion
    from rlvr_verifiers import Verdict

EXAMPLE = "rlvr-entropy grade completions.jsonl"
_SHOWN_CHARACTERS = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="JSON Lines, JSON, CSV or Parquet with the columns completion and gold, and optionally kind "
        "(math or choice), options, id and correct (a label to compare the verdict with)",
    )
    parser.add_argument(
        "--relative-tolerance",
        type=float,
        metavar="SHARE",
        help="let a number miss its gold by this share of it, such as 0.01, if the golds are rounded",
    )
    parser.add_argument("--summary", action="store_true", help="leave out the verdict on each row")
    parser.add_argument("--json", action="store_true", help="print the verdicts and the summary as JSON")


def run(args: argparse.Namespace) -> int:
    from rlvr_entropy.data.completions import CompletionFile, Tally

    saved, tally = CompletionFile(args.file, args.relative_tolerance), Tally()
    width = min(saved.longest_id, _SHOWN_CHARACTERS)
    # Each verdict is printed as it comes, so in JSON the verdicts stand before the summary.
    listing = args.json and not args.summary
    if listing:
        print('{\n  "verdicts": [', end="")
    for index, (row, verdict) in enumerate(saved.graded()):
        tally.add(row, verdict)
        if listing:
            print("," * bool(index), "\n    ", json.dumps({"id": row.id, **vars(verdict)}), sep="", end="")
        elif not args.summary:
            print(f"{_safe(row.id):{width}}  {_described(row, verdict)}")
    if args.json:
        print(json.dumps(tally.summary(), indent=2).replace("{", "\n  ]," if listing else "{", 1))
    else:
        _print_summary(tally.summary())
    return 0


def _described(row: "SavedCompletion", verdict: "Verdict") -> str:
    answer = "" if verdict.answer is None else f"answer {_safe(verdict.answer)}  "
    disputed = "  (against its label)" if row.label not in (None, verdict.correct) else ""
    mark = "right" if verdict.correct else "wrong"
    return f"{mark}  {verdict.reason:27}  {answer}gold {_safe(row.gold)}{disputed}"


def _print_summary(summary: dict[str, Any]) -> None:
    share = "" if summary["accuracy"] is None else f" ({summary['accuracy']:.1%})"
    print(f"{summary['correct']:,} of {summary['graded']:,} correct{share}")
    for reason, count in summary["reasons"].items():
        print(f"{count:8,}  {reason}")
    if "false_accepts" in summary:
        errors = f"{summary['false_accepts']} false accepts, {summary['false_rejects']} false rejects"
        print(f"Against the labels: {errors}")


def _safe(value: object) -> str:
    """One short line in which a model's control characters cannot drive the terminal."""
    text = str(value)
    text = text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 3] + "..."
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
