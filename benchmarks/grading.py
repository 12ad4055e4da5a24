"""Our verifier beside math-verify: errors, speed and hostile answers.

python benchmarks/grading.py FOLDER

FOLDER holds grading/cases.jsonl, cases-2.jsonl and model_outputs.jsonl, and problems/math500.jsonl.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

HOSTILE = {
    "power tower": r"\boxed{9^{9^{9^{9}}}}",
    "huge factorial": r"\boxed{(10^{9})!}",
    "slow for SymPy": r"\boxed{\binom{10^{9}}{10^{8}}}",
    "10,000 nested braces": r"\boxed{" + "{" * 10_000 + "8" + "}" * 10_001,
    "10 MB of prose": "We add one more. " * 600_000 + r"\boxed{8}",
    "10 MB of open boxes": r"\boxed{" * 1_500_000,
    "10 MB of answer lines": "The answer is 8, " * 600_000,
}


def read(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().split("\n") if line]


def verifier(name: str) -> Callable[[dict[str, Any]], bool]:
    if name == "ours":
        from rlvr_verifiers import grade

        return lambda row: grade(row["completion"], row["gold"], row["kind"], row.get("options")).correct
    from math_verify import parse, verify

    return lambda row: verify(parse(f"${row['gold']}$"), parse(row["completion"]))


def measure(name: str, path: Path) -> dict[str, float]:
    """In a process of its own, so every cache is cold. The clock also covers any worker that it starts."""
    rows = read(path)
    start = time.perf_counter()
    correct = verifier(name)
    imported = time.perf_counter()
    outcomes = [(row["correct"], correct(row)) for row in rows]
    end = time.perf_counter()
    errors = {"false_accepts": outcomes.count((False, True)), "false_rejects": outcomes.count((True, False))}
    return errors | {"grading": end - imported, "with import": end - start}


def compare(path: Path, repeats: int) -> None:
    runs: dict[str, list[dict[str, float]]] = {"ours": [], "math-verify": []}
    for _ in range(repeats):
        for name, results in runs.items():
            command = [sys.executable, __file__, str(path), "--only", name]
            results.append(json.loads(subprocess.run(command, capture_output=True, check=True).stdout))
    print(path.name)
    for name, results in runs.items():
        print(
            f"  {name}:", "{false_accepts} false accepts, {false_rejects} false rejects".format(**results[0])
        )
    for span in ("grading", "with import"):
        ours, theirs = (statistics.median(result[span] for result in results) for results in runs.values())
        print(f"  {span}: {ours:.3f} s against {theirs:.3f} s, {theirs / ours:.1f} times as fast")


def math500(path: Path) -> None:
    from rlvr_verifiers import grade

    rows = read(path)
    own = sum(grade(row["solution"], row["answer"]).correct for row in rows)
    pairs = [
        pair for pair in zip(rows, rows[1:] + rows[:1], strict=True) if pair[0]["answer"] != pair[1]["answer"]
    ]
    passed = [
        (row["answer"], after["answer"])
        for row, after in pairs
        if grade(row["solution"], after["answer"]).correct
    ]
    print(
        f"MATH-500: {own} of {len(rows)} pass their own answer,",
        f"{len(passed)} of {len(pairs)} the next one's {passed}",
    )


def hostile() -> None:
    from rlvr_verifiers import grade

    def timed(completion: str) -> str:
        start = time.perf_counter()
        reason = grade(completion, "7").reason
        return f"{time.perf_counter() - start:.4f} s ({reason})"

    resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
    grade(r"\boxed{x + x}", "2x")
    print("From a thread, under a 2 GiB cap:")
    with ThreadPoolExecutor(1) as thread:
        for name, completion in HOSTILE.items():
            print(f"  {name}: {thread.submit(timed, completion).result()}")
        for megabytes in (1, 10, 100):
            print(f"  {megabytes} MB: {thread.submit(timed, 'One more. ' * 100_000 * megabytes).result()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["ours", "math-verify"], help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.only:
        print(json.dumps(measure(args.only, args.folder)))
        return
    compare(args.folder / "grading/cases.jsonl", repeats=1)
    compare(args.folder / "grading/cases-2.jsonl", repeats=1)
    compare(args.folder / "grading/model_outputs.jsonl", repeats=5)
    math500(args.folder / "problems/math500.jsonl")
    hostile()


if __name__ == "__main__":
    main()
