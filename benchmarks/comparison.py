"""`auto` against its rivals on the quickstart, and then unchanged on other tasks, models and trainers.

    python benchmarks/comparison.py                    every arm: hours on a CPU; it resumes
    python benchmarks/comparison.py auto none --seeds 42

It prints a table, and draws the curves in the output folder's comparison.html.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
from arms import Fields, scores, train_arms
from scipy.stats import ttest_1samp

from rlvr_entropy.report.page import write_report


def law(name: str, **gains: float) -> Fields:
    return {"entropy_controller": name, "entropy_controller_kwargs": gains or None}


def always_0(completions: list[object], **_: object) -> list[float]:
    return [0.0] * len(completions)


def always_1(completions: list[object], **_: object) -> list[float]:
    return [1.0] * len(completions)


UNSEEN = {"eval_sets": {"unseen": {"name": "arithmetic", "limit": 300}}}
# Each rival's gains come from `tune --controller NAME --target 0.5 --steps 100` on version 0.1.0's plant.
# The plant does not model EntroPIC, which keeps its authors' gains.
RIVALS = {
    "auto": law("auto"),
    "none": law("none"),
    "pid": law("pid", kp=0.639, ki=0.262, kd=0.00849),
    "trl_rule": law("skywork", delta=0.007),
    "constant": law("constant", coef=0.029),
    "entropic": law("pid", kp=1, ki=0.01, kd=0) | {"entropy_actuator": "entropic"},
    "decaying_gain": law("decaying_gain", gain=0.751, decay=0.0412),
    "augmented_lagrangian": law("augmented_lagrangian", dual_rate=0.672, dual_weight=0.417, penalty=0.615),
}
# These run on the first seed alone.
ELSEWHERE = {
    "lora": {"use_peft": True, "lora_target_modules": ["all-linear"], "learning_rate": 2e-4},
    "longer": {
        "dataset_name": "word_problems",
        "max_completion_length": 48,
        "per_device_train_batch_size": 16,
        "entropy_target": {"share": 0.6},
        "attn_implementation": "sdpa",
    },
    "360m": {"model_name_or_path": "HuggingFaceTB/SmolLM2-360M-Instruct"},
    "untrained": UNSEEN | {"max_steps": 1, "learning_rate": 0.0} | law("none"),
    "always_0": UNSEEN | {"reward_funcs": ["comparison:always_0"]},
    "always_1": UNSEEN | {"reward_funcs": ["comparison:always_1"]},
    "ppo": {"recipe": "ppo_quickstart"},
    "ppo_none": {"recipe": "ppo_quickstart", **law("none")},
}
# On a CPU under bf16, eager attention decodes faster than SDPA.
FOR_SPEED = {"attn_implementation": "eager", "per_device_eval_batch_size": 288}
PLAIN = ["held", "parked", "jitter", "entropy", "scale", "reward"]
EVALUATED = ["greedy", "pass@1", "pass@8"]


def arm(name: str, seed: int) -> Fields:
    return {"seed": seed} | FOR_SPEED | (UNSEEN | RIVALS[name] if name in RIVALS else ELSEWHERE[name])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("arms", nargs="*", help=", ".join(RIVALS | ELSEWHERE))
    parser.add_argument("--seeds", type=int, nargs="+", default=[42, 43, 44])
    parser.add_argument("--output", type=Path, default=Path("runs/comparison"))
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()

    arms = {
        f"{name}-{seed}": arm(name, seed)
        for name in options.arms or RIVALS | ELSEWHERE
        for seed in (options.seeds if name in RIVALS else options.seeds[:1])
    }
    train_arms(arms, options.output, options.jobs)
    folders = [options.output / name for name in arms]
    runs = {folder.name: scores(folder) for folder in folders}
    print_table(runs)
    if len(options.seeds) > 1:
        laws = [name for name in options.arms or RIVALS if name in RIVALS]
        print_means({name: [runs[f"{name}-{seed}"] for seed in options.seeds] for name in laws})
    write_report(folders, options.output / "comparison.html")


def print_table(runs: dict[str, Fields]) -> None:
    print("| run | verdict |", " | ".join(PLAIN + EVALUATED), "|")
    for name, run in runs.items():
        cells = [f"{run[key]:.2f}" for key in PLAIN]
        cells += [
            f"{run[key]:.2f} ({run[f'{key}_low']:.2f}–{run[f'{key}_high']:.2f})"
            for key in EVALUATED
            if key in run
        ]
        print(f"| {name} | {run['verdict']} |", " | ".join(cells), "|")


def print_means(laws: dict[str, list[Fields]]) -> None:
    """Each law's mean and range over the seeds, and how it differs from `none` on the same seeds."""
    print("\n| law |", " | ".join(PLAIN + EVALUATED), "|")
    for name, runs in laws.items():
        series = ([run[key] for run in runs] for key in PLAIN + EVALUATED)
        cells = [f"{np.mean(values):.3f} ({min(values):.2f}–{max(values):.2f})" for values in series]
        print(f"| {name} |", " | ".join(cells), "|")
    others = [name for name in laws if name != "none"] if "none" in laws else []
    for name, key in product(others, EVALUATED):
        points = [100 * (run[key] - none[key]) for run, none in zip(laws[name], laws["none"], strict=True)]
        low, high = ttest_1samp(points, 0).confidence_interval()
        print(f"{name} − none, {key}: {np.mean(points):+.1f} points (95%: {low:.1f} to {high:.1f})")


if __name__ == "__main__":
    main()
