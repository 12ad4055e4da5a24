"""What dynamic sampling, problem selection, other advantages and the floor each gain for the tokens sampled.

    python benchmarks/savings.py --regimes sparse        the miniature: minutes
    python benchmarks/savings.py default default+dynamic --regimes addition     SmolLM2-135M: hours on a CPU

`none` makes stock TRL's update, and runs to its end. The other arms stop at the regime's last mark. Stop it
and it resumes; it shares its runs with outcomes.py.
"""

import json
from pathlib import Path

import numpy as np
from outcomes import arguments, difference, is_done, train_all
from regimes import REGIMES

from rlvr_entropy.runs.history import HISTORY_FILE, read_history

ARMS = ["default", "none+dynamic", "none+selection", "none+maxrl", "none+quantile"]


def print_regime(name: str, arms: dict[str, list[Path]]) -> None:
    marks = REGIMES[name].marks
    histories = {arm: [read_history(each / HISTORY_FILE) for each in runs] for arm, runs in arms.items()}
    final = [np.mean(json.loads((each / "right.json").read_text())["0.0"]) for each in arms["none"]]
    tokens, seconds = (
        np.mean([sum(row[key] for row in rows) for rows in histories["none"]])
        for key in ("sampled_tokens", "seconds")
    )
    print(f"\n{name}: `none` ends at {np.mean(final):.3f}, after {tokens:,.0f} tokens and {seconds:,.0f} s.")
    shares = " | ".join(f"at {mark / tokens:.0%} of its tokens" for mark in marks)
    print(f"| arm | {shares} | mean over marks, against none | last mark, against its end | time |")
    greedy = {arm: np.array([_at_marks(rows, marks) for rows in runs]) for arm, runs in histories.items()}
    for arm, runs in histories.items():
        spent = np.mean([_seconds_to(rows, marks[-1]) for rows in runs])
        cells = [
            *(f"{value:.3f}" for value in greedy[arm].mean(axis=0)),
            difference(greedy[arm].mean(axis=1), greedy["none"].mean(axis=1)),
            difference(greedy[arm][:, -1], final),
            f"{spent / seconds:.2f}",
        ]
        print(f"| {arm} | {' | '.join(cells)} |")


def _at_marks(rows: list[dict], marks: tuple[int, ...]) -> list[float]:
    return [next(row[key] for row in rows if key in row) for key in (f"greedy/{mark}" for mark in marks)]


def _seconds_to(rows: list[dict], mark: int) -> float:
    last = next(row["step"] for row in rows if f"greedy/{mark}" in row)
    return sum(row["seconds"] for row in rows[:last])


def main() -> None:
    marked = [name for name, regime in REGIMES.items() if regime.marks]
    options = arguments(__doc__, ARMS, marked, ["sparse"]).parse_args()
    waiting, folders = [], {}
    for name in options.regimes:
        for arm in dict.fromkeys(["none", *options.arms]):
            for seed in options.seeds:
                whole = arm == "none" or is_done(name, arm, seed, options.output)
                output = options.output if whole else options.output / "short"
                waiting.append((name, arm, seed, output, not whole))
                folders.setdefault(name, {}).setdefault(arm, []).append(output / name / f"{arm}-{seed}")
    train_all(waiting, options.jobs)
    print("Greedy accuracy. Differences are in points, with paired 95% intervals over the seeds.")
    for name, arms in folders.items():
        print_regime(name, arms)


if __name__ == "__main__":
    main()
