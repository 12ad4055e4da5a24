"""DSAC on a MuJoCo task: against stable-baselines3's SAC, and under each temperature law.

    python benchmarks/dsac.py sb3      returns, and updates a second
    python benchmarks/dsac.py laws     the paper's variants and baselines

Run it again after an interruption: finished runs are read back from --output. `--field value` overrides the
recipe, for both libraries. Everything runs on one CPU thread, and times are CPU times.
"""

import argparse
import json
import time
from collections.abc import Callable
from dataclasses import asdict, fields, replace
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
import torch
from gymnasium.wrappers import TransformReward
from stable_baselines3 import SAC
from stable_baselines3.common.vec_env import DummyVecEnv

from rlvr_entropy.dsac.config import DSACConfig
from rlvr_entropy.dsac.envs import make_env
from rlvr_entropy.dsac.evaluation import mean_return
from rlvr_entropy.dsac.learner import Learner
from rlvr_entropy.dsac.run import train
from rlvr_entropy.recipe.reading import check_types, read_recipe
from rlvr_entropy.runs.atomic import replacing
from rlvr_entropy.runs.folder import default_output_dir

Figures = dict[str, Any]


def law(name: str, source: str = "reward", **gains: Any) -> dict[str, Any]:
    return {"entropy_controller": name, "entropy_controller_kwargs": gains, "variance_source": source}


VARIANTS = {
    "Constant": law("constant"),
    "Automatic": law("sac_temperature"),
    "Linear decay (18)": law("linear_schedule"),
    "Exponential decay (19)": law("exponential_schedule", compounding=True),
    "Linear adaptive (20), reward": law("variance_linear"),
    "Exponential adaptive (21–22), reward": law("variance_exponential"),
    "Linear adaptive (20), loss": law("variance_linear", "loss"),
    "Exponential adaptive (21–22), loss": law("variance_exponential", "loss"),
    "DSAC-T, automatic": law("sac_temperature") | {"agent": "dsac_t"},
    "SAC, automatic": law("sac_temperature") | {"agent": "sac"},
}


def ours(config: DSACConfig, folder: Path) -> Figures:
    row = train(replace(config, output_dir=str(folder)))
    assert row is not None
    return row


def random_policy(config: DSACConfig, folder: Path) -> Figures:
    generator, shape = np.random.default_rng(config.seed), make_env(config).action_space.shape
    return {"eval_return": mean_return(config, lambda _: generator.uniform(-1, 1, shape))}


def matched_sb3(config: DSACConfig) -> SAC:
    """SAC with every setting that the two share taken from the recipe."""
    envs = [lambda: TransformReward(make_env(config), lambda reward: config.reward_scale * float(reward))]
    return SAC(
        "MlpPolicy",
        DummyVecEnv(envs * config.num_envs),
        learning_rate=config.critic_learning_rate,
        buffer_size=config.buffer_size,
        learning_starts=config.learning_starts,
        batch_size=config.batch_size,
        tau=config.tau,
        gamma=config.gamma,
        gradient_steps=round(config.num_envs * config.updates_per_step),
        target_update_interval=config.update_interval,
        ent_coef=f"auto_{config.entropy_coef}",
        policy_kwargs={
            "net_arch": [config.hidden_units] * config.hidden_layers,
            "activation_fn": {"relu": torch.nn.ReLU, "gelu": torch.nn.GELU}[config.activation],
        },
        seed=config.seed,
        device="cpu",
    )


def sb3(config: DSACConfig, folder: Path) -> Figures:
    model = matched_sb3(config).learn(config.max_steps)
    return {"eval_return": mean_return(config, lambda state: model.predict(state, deterministic=True)[0])}


def measured(run: Callable[[DSACConfig, Path], Figures], config: DSACConfig, output: Path) -> Figures:
    folder = output / default_output_dir(f"{run.__name__}-seed{config.seed}", asdict(config), ()).name
    result = folder / "result.json"
    if not result.exists():
        folder.mkdir(parents=True, exist_ok=True)
        resumed, start = any(folder.glob("*.pt")), time.process_time()
        figures = run(config, folder) | {"cpu_seconds": np.nan if resumed else time.process_time() - start}
        with replacing(result) as file:
            json.dump(figures, file)
    return json.loads(result.read_text())


def update_rates(config: DSACConfig, updates: int, rounds: int = 5) -> list[float]:
    """Updates a CPU second of SB3's SAC and our three agents, timed in turns so that load hits all alike.

    SB3 updates its actor every time, so here ours do too.
    """
    config = replace(config, update_interval=1, learning_starts=1000, entropy_controller_kwargs={})
    model = matched_sb3(config).learn(config.learning_starts)
    contenders: list[Callable[[], object]] = [lambda: model.train(updates, config.batch_size)]
    for agent in ("dsac", "dsac_t", "sac"):
        learner = Learner(replace(config, agent=agent, entropy_controller="sac_temperature"))
        while learner.step < config.learning_starts:
            learner.advance()
        contenders.append(lambda learner=learner: [learner.update() for _ in range(updates)])
    rates: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds):
        for seen, contender in zip(rates, contenders, strict=True):
            start = time.process_time()
            contender()
            seen.append(updates / (time.process_time() - start))
    return [median(seen) for seen in rates]


def cell(runs: list[Figures], key: str) -> str:
    values = [run.get(key, np.nan) for run in runs]
    return f"{fmean(values):.0f} ({', '.join(f'{value:.0f}' for value in values)})"


def table(*rows: list[str]) -> None:
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print("| " + " | ".join(row) + " |")
    print()


def compare_with_sb3(configs: list[DSACConfig], output: Path) -> None:
    rows = []
    for name, run in {"Random": random_policy, "DSAC": ours, "SB3's SAC": sb3}.items():
        runs = [measured(run, config, output) for config in configs]
        rows.append([name, cell(runs, "eval_return"), f"{fmean(r['cpu_seconds'] for r in runs):.0f}"])
    table(["Policy", "Return", "CPU seconds a run"], *rows)
    rows = []
    for layers, units, updates in ((2, 64, 200), (2, 256, 50), (5, 256, 20)):
        theirs, *rates = update_rates(replace(configs[0], hidden_layers=layers, hidden_units=units), updates)
        rows.append(
            [f"{layers} × {units}", f"{theirs:.0f}", *(f"{r:.0f} ({r / theirs:.1f}×)" for r in rates)]
        )
    table(["Updates a CPU second", "SB3's SAC", "DSAC", "DSAC-T", "Our SAC"], *rows)


def compare_laws(configs: list[DSACConfig], output: Path) -> None:
    rows = []
    for name, changes in VARIANTS.items():
        runs = [measured(ours, replace(config, **changes), output) for config in configs]
        bound, alpha = (fmean(run[key] for run in runs) for key in ("on_bound_share", "entropy_coef"))
        rows.append(
            [name, cell(runs, "eval_return"), cell(runs, "overestimation"), f"{bound:.0%}", f"{alpha:.2g}"]
        )
    table(["Temperature", "Return", "Overestimation", "On a bound", "Last α"], *rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("comparison", choices=["sb3", "laws"])
    parser.add_argument("--recipe", default="halfcheetah_cpu")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--output", type=Path, default=Path("runs/dsac-benchmark"))
    args, words = parser.parse_known_args()
    _, given = read_recipe(args.recipe, words, [field.name for field in fields(DSACConfig)], shelf="dsac")
    base = replace(DSACConfig(**check_types(given, DSACConfig)), device="cpu", num_threads=1)
    torch.set_num_threads(1)
    compare = compare_with_sb3 if args.comparison == "sb3" else compare_laws
    compare([replace(base, seed=seed) for seed in args.seeds], args.output)


if __name__ == "__main__":
    main()
