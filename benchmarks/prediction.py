"""Does a dry run predict a real run that its plant never saw?

    python benchmarks/prediction.py miniature MODEL FOLDER   train `identify` and 27 settings; fit the first
    python benchmarks/prediction.py comparison FOLDER        predict comparison.py's runs on the shipped plant

A run's folder holds history.jsonl and fields.json, its changes to the quickstart recipe. Training resumes.
"""

import argparse
import contextlib
import io
import json
from collections import Counter
from pathlib import Path

import numpy as np
from arms import Fields, train_arms
from comparison import RIVALS
from scipy.stats import spearmanr
from transformers import AutoConfig

from rlvr_entropy.cli import main
from rlvr_entropy.runs import measures
from rlvr_entropy.runs.logs import read_runs
from rlvr_entropy.runs.scores import score
from rlvr_entropy.simulate.study import Study
from rlvr_entropy.training.job.recipe import Recipe
from rlvr_entropy.training.plan import plan_loop

MINIATURE = {"dataset_name": "small_sums", "learning_rate": 1e-4, "save_strategy": "no"}
# (law, target, gains, other fields). The miniature starts near 0.8 nats.
SETTINGS = [
    *[("auto", target, {}, {}) for target in (0.35, 0.7, 1.1)],
    *[("fixed_gain", 0.35, {"gain": gain}, {}) for gain in (0.003, 0.03, 0.3, 3.0)],
    ("decaying_gain", 0.7, {}, {}),
    ("adaptive_target", 0.7, {}, {}),
    ("pid", 0.35, {"kp": 0.01, "ki": 0.0005}, {}),
    ("pid", 0.35, {"kp": 0.0, "ki": 0.02}, {}),
    ("pid", 0.35, {}, {}),
    ("pid", 0.7, {"kp": 3.0, "ki": 0.5}, {}),
    ("pid", 0.7, {"kp": 0.0, "ki": 0.5}, {}),
    ("pid", 0.35, {"kp": 0.02, "ki": 1.0}, {}),
    ("augmented_lagrangian", 0.7, {}, {}),
    ("augmented_lagrangian", 0.7, {"penalty": 0.01, "dual_rate": 0.05}, {}),
    ("augmented_lagrangian", 0.35, {"penalty": 0.0, "dual_rate": 0.3}, {}),
    ("none", 1.2, {}, {}),
    *[("constant", 0.7, {}, {"entropy_coef": coef}) for coef in (0.02, 0.2, 0.5)],
    ("skywork", 0.35, {}, {}),
    ("skywork", 0.7, {}, {"entropy_coef_delta": 0.001}),
    ("sac_temperature", 0.7, {"rate": 0.1}, {}),
    ("pid", 0.7, {"kp": 0.1, "ki": 0.01}, {"entropy_actuator": "capped_bonus"}),
    ("pid", 1.1, {}, {"entropy_actuator": "bonus"}),
]


def command(*words: object) -> Fields:
    with contextlib.redirect_stdout(io.StringIO()) as output:
        if main([*map(str, words), "--json"]) == 2:
            raise SystemExit(2)
    return json.loads(output.getvalue())


def overrides(run: Path) -> list[str]:
    fields = json.loads((run / "fields.json").read_text())
    return [word for key, value in fields.items() for word in (f"--{key}", json.dumps(value))]


def calibrate(runs: list[Path], model: str, plant: Path) -> Path:
    command(
        "calibrate", *runs, "--output", plant, "--vocabulary", AutoConfig.from_pretrained(model).vocab_size
    )
    return plant


def on_study(run: Path, start: float) -> tuple[str, float]:
    """The same law, gains, start and target on the study's plant, where the output is a change in nats."""
    args = Recipe.load("quickstart", overrides(run)).trainer_config()
    controller = plan_loop(args, args.max_steps).controller
    controller.update(start, reward=0)
    law, target = controller.law, controller.target
    paths = Study(controller.name, vars(law), steps=args.max_steps, seeds=200, target=target, start=start)
    entropy, _, coef = paths.trajectories().values()
    on_bound = (coef <= np.float32(law.coef_min)) | (coef >= np.float32(law.coef_max))
    verdicts = Counter(measures.verdict(entropy, target, on_bound).tolist())
    return verdicts.most_common(1)[0][0], measures.held(entropy, target).mean()


def compare(plants: dict[Path, Path]) -> None:
    """`plants` gives each run the plant that is to predict it."""
    rows = []
    print(f"{'run':30}{'real':18}{'fitted plant':18}study's plant")
    for run, plant in plants.items():
        real = score(read_runs(run)[0])
        dry = command("train", "quickstart", *overrides(run), "--dry-run", "--plant", plant)
        rows.append(
            [
                (real.verdict, real.held),
                (dry["verdict"], dry["held"] or 0.0),
                on_study(run, dry["start_entropy"]),
            ]
        )
        print(
            f"{run.name:30}" + "".join(f"{verdict:11}{held:<7.2f}" for verdict, held in rows[-1]), flush=True
        )
    (verdicts, held), *predicted = (zip(*column, strict=True) for column in zip(*rows, strict=True))
    print(f"Real verdicts: {dict(Counter(verdicts).most_common())}")
    for name, (their_verdicts, their_held) in zip(("Fitted", "Study's"), predicted, strict=True):
        right = np.equal(verdicts, their_verdicts)
        print(
            f"{name} plant: {right.sum()} of {right.size} verdicts right ({right.mean():.0%}), "
            f"rank correlation of Held {spearmanr(held, their_held).statistic:.3f}"
        )


def pinned(fields: Fields, run: Path) -> Fields:
    """The fields with every default gain written out, so that a run is predicted as it was trained."""
    if not (run / "fields.json").exists():
        args = Recipe.load("quickstart", []).with_fields(**fields).trainer_config()
        loop = plan_loop(args, args.max_steps)
        constants = {key: value for key, value in vars(loop.actuator).items() if not key.startswith("_")}
        gains = {key: value for key, value in vars(loop.controller.law).items() if not key.startswith("coef")}
        fields |= {"entropy_controller_kwargs": gains, "entropy_actuator_kwargs": constants}
        run.mkdir(parents=True, exist_ok=True)
        (run / "fields.json").write_text(json.dumps(fields))
    return json.loads((run / "fields.json").read_text())


def miniature(model: str, folder: Path, seed: int, jobs: int) -> None:
    shared, arms = {"model_name_or_path": model, **MINIATURE}, {}
    for number, (law, target, gains, more) in enumerate(SETTINGS, 1):
        control = {"entropy_controller": law, "entropy_target": target, "entropy_controller_kwargs": gains}
        name = f"{number:02}-{law}"
        arms[name] = pinned(shared | control | more | {"seed": seed + number}, folder / name)
    train_arms({"identify": shared | {"recipe": "identify", "seed": seed}, **arms}, folder, jobs)
    plant = calibrate([folder / "identify"], model, folder / "plant.json")
    compare({folder / name: plant for name in arms})


def comparison(folder: Path) -> None:
    runs = []
    for name in RIVALS.keys() - {"entropic"}:  # the plant does not model it
        for run in folder.glob(f"{name}-*"):
            (run / "fields.json").write_text(json.dumps(RIVALS[name]))
            runs.append(run)
    compare(dict.fromkeys(sorted(runs), Path("llm")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parts = parser.add_subparsers(required=True)
    part = parts.add_parser("miniature")
    part.add_argument("model", help="from: python -m rlvr_entropy.training.miniature MODEL")
    part.add_argument("folder", type=Path)
    part.add_argument("--seed", type=int, default=0)
    part.add_argument("--jobs", type=int, default=1)
    part.set_defaults(part=miniature)
    part = parts.add_parser("comparison")
    part.add_argument("folder", type=Path)
    part.set_defaults(part=comparison)
    options = vars(parser.parse_args())
    options.pop("part")(**options)
