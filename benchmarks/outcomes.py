"""Judges a setting by the model that it leaves, against `none`, each at its own best temperature.

    python benchmarks/outcomes.py                        the default and its rivals, on the miniature
    python benchmarks/outcomes.py --trials               each rival's main setting, on a tuning seed
    python benchmarks/outcomes.py default --regimes addition       SmolLM2-135M: hours on a CPU
    python benchmarks/outcomes.py share@0.6 --against default      paired with another setting
    python benchmarks/outcomes.py default --regimes gsm8k          needs a GPU

Stop it and it resumes. Each half of the problems is judged at the temperature that is best on the other.
"""

import argparse
import json
import multiprocessing
import shutil
from collections import ChainMap
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from regimes import ON_THE_MINIATURE, REGIMES, Fields, model_folder
from scipy.stats import ttest_1samp
from transformers import PrinterCallback
from transformers.utils.logging import disable_progress_bar

import rlvr_entropy
from rlvr_entropy.runs import measures
from rlvr_entropy.runs.atomic import replacing
from rlvr_entropy.runs.history import HISTORY_FILE, iter_history, read_history
from rlvr_entropy.training.checkpoint.store import newest_complete
from rlvr_entropy.training.evaluation import evaluate
from rlvr_entropy.training.evaluation.sampling import TransformersSampler

TEST_SEEDS = [2001, 2002, 2003, 2004, 2005, 2006]  # nothing is tuned on these
TUNING_SEEDS = [1]
TEMPERATURES = [0.3, 0.6, 1.0, 1.5, 2.0]
SAMPLES = 8
MODELS = Path("runs/miniatures")
FIGURES = ("greedy", "pass@1", "pass@8")

# Each takes its main setting, which follows an @ in an arm's name.
SETTINGS = {
    "none": lambda: {"entropy_controller": "none"},
    "default": lambda: {},
    "dynamic": lambda: {"dynamic_sampling": True},
    "selection": lambda: {"problem_selection": True},
    "maxrl": lambda: {"advantage": "maxrl"},
    "quantile": lambda: {"advantage": "quantile"},
    "share": lambda share: {"entropy_target": {"share": share}},
    "nats": lambda nats: {"entropy_target": nats},
    "trl_rule": lambda nats: {"use_adaptive_entropy": True, "entropy_target": nats},
    "clip_higher": lambda high: {"entropy_controller": "none", "epsilon_high": high},
    "entrocraft": lambda low: {"entropy_actuator": "entrocraft", "entropy_target": [low, low + 0.1]},
}
TRIALS = {"trl_rule": (0.1, 0.2, 0.4), "clip_higher": (0.28, 0.4, 0.8), "entrocraft": (0.1, 0.2, 0.4)}
ARMS = ["default", "share@0.6", "trl_rule@0.2", "clip_higher@0.28", "entrocraft@0.2"]


def train_and_evaluate(name: str, arm: str, seed: int, output: Path, short: bool = False) -> None:
    """A short run ends at the regime's last mark, and its end is judged by greedy accuracy alone."""
    regime, folder = REGIMES[name], output / name / f"{arm}-{seed}"
    parts = [part.split("@") for part in arm.split("+")]
    fields = ChainMap(*(SETTINGS[name](*map(float, value)) for name, *value in parts))
    algorithm = "PPO" if regime.ppo else "GRPO"
    args = getattr(rlvr_entropy, f"Entropy{algorithm}Config")(
        str(folder / "run"),
        **regime.fields | dict(fields),
        seed=seed,
        save_strategy="steps" if "/" in regime.model else "no",
        save_steps=100,
        save_total_limit=1,
        disable_tqdm=True,
    )
    problems = regime.train()
    trainer = getattr(rlvr_entropy, f"Entropy{algorithm}Trainer")(
        model_folder(regime.model, MODELS),
        regime.reward or problems.reward,
        args,
        problems.to_dataset(),
    )
    trainer.remove_callback(PrinterCallback)
    trainer.recorder.finish = lambda: None  # no report to draw
    sampler = TransformersSampler(
        trainer.model, trainer.processing_class, args.max_completion_length, 256, seed
    )
    judge = partial(
        evaluate,
        trainer.model,
        trainer.processing_class,
        regime.test(),
        temperature=TEMPERATURES,
        max_new_tokens=sampler.max_new_tokens,
        batch_size=sampler.batch_size,
        seed=seed,
        system_prompt=None,
        sampler=replace(sampler, autocast=trainer.autocast_type),
    )

    def at_marks(row: Fields) -> Fields:
        before = sum(each["sampled_tokens"] for each in iter_history(folder / "run" / HISTORY_FILE))
        after = before + row["sampled_tokens"]
        trainer.control.should_training_stop |= short and after >= regime.marks[-1]
        crossed = [mark for mark in regime.marks if before < mark <= after]
        return {f"greedy/{mark}": judge(samples=0).metrics["greedy"] for mark in crossed}

    if regime.marks:
        trainer.recorder.extenders.append(at_marks)
    trainer.train(newest_complete(folder / "run"))

    result = judge(samples=0 if short else SAMPLES)
    shutil.copy(folder / "run" / HISTORY_FILE, folder)
    with replacing(folder / "right.json") as file:
        json.dump({tally.temperature: tally.right for tally in result.tallies}, file)
    shutil.rmtree(folder / "run")


def scores(folder: Path) -> Fields:
    right, rows = json.loads((folder / "right.json").read_text()), read_history(folder / HISTORY_FILE)
    counts = np.array([right[str(temperature)] for temperature in TEMPERATURES])
    entropy, target = (np.array([row[key] for row in rows], float) for key in ("entropy", "entropy_target"))
    return {
        "held": measures.held(entropy, target, floor="entropy_target_kind" in rows[-1]),
        "greedy": np.mean(right["0.0"]),
        "pass@1": _at_best_temperature(counts / SAMPLES),
        "pass@8": _at_best_temperature(counts > 0),
        "rewards": measures.trailing_mean([row["reward"] for row in rows])[measures.WINDOW - 1 :],
        "reward": np.mean([row["reward"] for row in rows[-20:]]),
        "entropy": entropy[-20:].mean(),
        "acting": np.mean([row.get("acting", False) for row in rows]),
    }


def _at_best_temperature(figures: np.ndarray) -> float:
    """`figures` is (temperatures, problems)."""
    even, odd = figures[:, ::2], figures[:, 1::2]
    return np.concatenate([even[odd.mean(axis=1).argmax()], odd[even.mean(axis=1).argmax()]]).mean()


def steps_to_half(run: Fields, baseline: Fields) -> int:
    """Until the 10-step mean reward has made half of the baseline's gain; for never, the run's length."""
    half = (baseline["rewards"][0] + baseline["rewards"][-1]) / 2
    return measures.WINDOW + int(np.append(run["rewards"] >= half, True).argmax())


def difference(figures: ArrayLike, baselines: ArrayLike) -> str:
    """In points, with a paired 95% interval."""
    points = 100 * np.subtract(figures, baselines)
    if not np.ptp(points):
        return f"{points.mean():+.1f}"
    return "{:+.1f} ({:.1f} to {:.1f})".format(points.mean(), *ttest_1samp(points, 0).confidence_interval())


def print_regime(name: str, arms: dict[str, list[Fields]], against: str) -> None:
    baselines = arms[against]
    columns = (
        name,
        *FIGURES,
        "steps to half",
        "last reward",
        "last entropy",
        "acting",
        "held",
        "lowest held",
    )
    print(f"\n| {' | '.join(columns)} |")
    for arm, runs in arms.items():
        pairs, cells = list(zip(runs, baselines, strict=True)), []
        for key in FIGURES:
            own, others = ([run[key] for run in each] for each in (runs, baselines))
            cells.append(f"{np.mean(own):.3f}" if arm == against else difference(own, others))
        cells.append(f"{np.mean([steps_to_half(*pair) for pair in pairs]):.0f}")
        cells += [
            f"{np.mean([run[key] for run in runs]):.2f}" for key in ("reward", "entropy", "acting", "held")
        ]
        cells.append(f"{min(run['held'] for run in runs):.2f}")
        print(f"| {arm} | {' | '.join(cells)} |")


def is_done(name: str, arm: str, seed: int, output: Path, short: bool = False) -> bool:
    return (output / name / f"{arm}-{seed}" / "right.json").exists()


def train_all(runs: list[tuple], jobs: int) -> None:
    """Each run is the arguments of `train_and_evaluate`."""
    disable_progress_bar()
    waiting = [run for run in runs if not is_done(*run)]
    context = multiprocessing.get_context("spawn" if torch.cuda.is_available() else "fork")
    with context.Pool(jobs, torch.set_num_threads, (1,)) as pool:
        for name in {run[0] for run in waiting}:
            pool.apply(model_folder, (REGIMES[name].model, MODELS))
        pool.starmap(train_and_evaluate, waiting, chunksize=1)


def arguments(text: str, arms: list[str], regimes: list[str], usual: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=text, formatter_class=argparse.RawDescriptionHelpFormatter)
    names = ", ".join(SETTINGS)
    parser.add_argument("arms", nargs="*", default=arms, help=f"NAME or NAME@VALUE, joined by +, of: {names}")
    parser.add_argument("--regimes", nargs="+", choices=regimes, default=usual)
    parser.add_argument("--seeds", type=int, nargs="+", default=TEST_SEEDS)
    parser.add_argument("--output", type=Path, default=Path("runs/outcomes"))
    parser.add_argument("--jobs", type=int, default=2)
    return parser


def main() -> None:
    parser = arguments(__doc__, ARMS, list(REGIMES), list(ON_THE_MINIATURE))
    parser.add_argument("--trials", action="store_true")
    parser.add_argument("--against", default="none", metavar="ARM")
    options = parser.parse_args()
    if options.trials:
        options.arms = [f"{name}@{value}" for name, values in TRIALS.items() for value in values]
        options.seeds = TUNING_SEEDS

    rivals = [arm for arm in dict.fromkeys(options.arms) if arm != options.against]
    # With one update a rollout no ratio is ever clipped, and clip-higher is `none`.
    arms = {
        name: [options.against, *(arm for arm in rivals if name == "reuse" or "clip_" not in arm)]
        for name in options.regimes
    }
    runs = [
        (name, arm, seed, options.output) for seed in options.seeds for name in arms for arm in arms[name]
    ]
    train_all(runs, options.jobs)
    print(f"In points against `{options.against}`, with paired 95% intervals over the seeds.")
    for name in arms:
        folder = options.output / name
        found = {arm: [scores(folder / f"{arm}-{seed}") for seed in options.seeds] for arm in arms[name]}
        print_regime(name, found, options.against)


if __name__ == "__main__":
    main()
