"""Throws mangled completions at the verifier: no verdict may crash or pass its time limit.

python benchmarks/fuzz_grading.py FOLDER [--minutes 10] [--seed 0]

FOLDER holds grading/*.jsonl, whose rows are cut, spliced and padded with the pieces below.
"""

import argparse
import json
import random
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

from rlvr_verifiers import grade, limits
from rlvr_verifiers.reasoning import MARKS

_TOKENS = r"""\boxed{ \boxed{} { } \{ \} ( ) [ ] $ \ \\ \text{ \frac \frac{ \sqrt \operatorname{ \angle
    \forall \in \odot \times \vec{ \overline{ \begin{pmatrix} \end{pmatrix} \pm \cup \le \approx ^ _ ^{ _{
    , ; . : = < > | % ° ² ½ ⟦ ⟧ ' " * ** - / ! ? & # #### ``` 0 7 1e9 1e-9999 ,000 .5 ٣ x m d e A B I PQ
    (A) A) B. Answer: {"answer": {" \u 答案是 答： 或 万 平方 。 ， ✅ ❌ 😀"""
PIECES = [
    *_TOKENS.split(),
    *(f" {words} " for words in ["or", "and", "is", "not", "wait,", "maybe", "for all", "per", "so", "eggs"]),
    *(" the answer is ", " ", "\n", "\r\n", "\t", "\0", "\u00a0", "\ud83d"),
]


def mangled(text: str, others: list[str], rng: random.Random) -> str:
    for _ in range(rng.randint(1, 4)):
        # Answers stand at the end, or in a box.
        at = rng.choice([rng.randint(0, len(text)), len(text), text.rfind("{") + 1, max(text.rfind("}"), 0)])
        pieces = "".join(rng.choices(PIECES, k=rng.randint(1, 4)))
        repeated, mark = pieces * rng.choice([9, 60, 400, 5000]), rng.choice([*MARKS, *MARKS.values()])
        (insert,) = rng.choices([pieces, repeated, rng.choice(others), mark, ""], weights=[10, 3, 2, 1, 2])
        text = text[:at] + insert + text[at + rng.choice([0, 0, 0, 1, 20, len(text)]) :]
    return text


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    files = [
        [json.loads(line) for line in path.read_text().split("\n") if line]
        for path in sorted((args.folder / "grading").glob("*.jsonl"))
    ]
    others = [row["completion"] for rows in files for row in rows[:200]]
    rng, reasons, failures, slowest = random.Random(args.seed), Counter[str](), 0, (0.0, 0.0)
    end = time.monotonic() + 60 * args.minutes
    while time.monotonic() < end:
        row = rng.choice(rng.choice(files))
        completion = mangled(row["completion"], others, rng)
        gold = mangled(row["gold"], others, rng) if rng.random() < 0.1 else row["gold"]
        processor, clock = time.process_time(), time.monotonic()
        fault = None
        try:
            reasons[grade(completion, gold, row["kind"], row.get("options")).reason] += 1
        except Exception:
            fault = traceback.format_exc(limit=-2)
        spent = (time.process_time() - processor, time.monotonic() - clock)
        slowest = (max(slowest[0], spent[0]), max(slowest[1], spent[1]))
        if fault or spent[0] > limits.SYMBOLIC_SECONDS or spent[1] > limits.SYMBOLIC_CLOCK_SECONDS:
            failures += 1
            print(fault or f"took {spent}", json.dumps(row | {"completion": completion, "gold": gold}))
    print(
        f"{reasons.total():,} verdicts, {failures} failures:", {str(r): n for r, n in reasons.most_common()}
    )
    print("slowest: {:.3f} s of this process's time, {:.2f} s on the clock".format(*slowest))
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
