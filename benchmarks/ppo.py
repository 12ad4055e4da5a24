"""PPO on the miniature: the figures of docs/ppo.md.

python benchmarks/ppo.py {learning,variance,lambda,laws} [--model FOLDER] [--seeds N] [--set FIELD=JSON ...]
"""

import argparse
import json
import random
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from datasets import Dataset
from transformers import PrinterCallback

from rlvr_entropy import EntropyPPOConfig, EntropyPPOTrainer
from rlvr_entropy.data import load_problems
from rlvr_entropy.data.tasks import last_number_reward
from rlvr_entropy.runs.history import HISTORY_FILE, read_history
from rlvr_entropy.training.miniature import TASK, build_miniature

Rows = list[dict[str, Any]]
Train = Callable[..., tuple[EntropyPPOTrainer, Rows]]

_RUN = {
    "learning_rate": 5e-5,
    "lr_scheduler_type": "constant",
    "per_device_train_batch_size": 32,
    "max_completion_length": 12,
    "bf16": False,
    "activation_checkpointing": False,
    "save_strategy": "no",
    "disable_tqdm": True,
}
_SUCCESS_RATES = {"What is 2 + 3?": 0.1, "What is 9 + 10?": 0.5, "What is 16 + 17?": 0.9}


def learning(train: Train, seed: int) -> None:
    """Reward and explained variance over the warm-up's last 50 steps, and over the policy's last 50."""
    _, rows = train(seed=seed, critic_warmup_steps=200, max_steps=270, entropy_target={"share": 0.6})
    warmup = [row for row in rows if row["critic/warmup"]][-50:]
    show(
        seed=seed,
        reward_before=mean(warmup, "reward"),
        reward_after=mean(rows[-50:], "reward"),
        explained_before=explained_variance(warmup),
        explained_after=explained_variance(rows[-50:]),
    )


def variance(train: Train, seed: int) -> None:
    """Rewards are coin flips of known bias. A head learns one bias a run; a model, one for each prompt."""
    coin = random.Random(seed)

    def flip(rate: list[float], **_: Any) -> list[float]:
        return [float(coin.random() < p) for p in rate]

    all_three = [{"prompt": [{"role": "user", "content": q}], "rate": p} for q, p in _SUCCESS_RATES.items()]
    runs = [*(("head", [problem]) for problem in all_three), ("model", all_three)]
    for critic, problems in runs:
        trainer, _ = train(
            flip,
            Dataset.from_list(problems * 128),
            seed=seed,
            critic=critic,
            critic_learning_rate=1e-4 if critic == "model" else None,
            per_device_train_batch_size=128,
            max_completion_length=1,
            critic_warmup_steps=150,
            max_steps=150,
        )
        for problem in problems:
            p, predicted = problem["rate"], variance_at(trainer, problem["prompt"])
            show(seed=seed, critic=critic, p=p, variance=predicted, error=predicted - p * (1 - p))


def variance_at(trainer: EntropyPPOTrainer, prompt: Any) -> float:
    encoded = trainer.processing_class.apply_chat_template(
        prompt, add_generation_prompt=True, return_tensors="pt"
    ).to(trainer.args.device)
    ids, mask = encoded["input_ids"], encoded["attention_mask"]
    # The prediction at a completion's first token is the prompt's own, whatever that token is.
    first = {"completion_ids": ids[:, :1], "completion_mask": mask[:, :1]}
    return trainer.critic_estimates({"prompt_ids": ids, "prompt_mask": mask, **first})["variances"].item()


def lambda_floor(train: Train, seed: int) -> None:
    """With no controller, since a sharper logit scale would raise the reward by itself."""
    for floor in (0.0, 0.5, 0.95):
        _, rows = train(seed=seed, gae_lambda_min=floor, entropy_controller="none", max_steps=60)
        show(seed=seed, floor=floor, reward=mean(rows[-20:], "reward"))


def laws(train: Train, seed: int) -> None:
    for law in ("auto", "none", "variance_linear", "variance_exponential", "variance_multiplicative"):
        _, rows = train(seed=seed, entropy_controller=law, entropy_target=0.5, max_steps=100)
        last = {key: mean(rows[-20:], key) for key in ("reward", "entropy", "critic/variance")}
        show(seed=seed, law=law, **last, coef=rows[-1]["entropy_coef"])


def mean(rows: Rows, key: str) -> float:
    return fmean(row[key] for row in rows)


def explained_variance(rows: Rows) -> float:
    """Pooled: a single step's is undefined when all its rewards are equal."""
    return 1 - mean(rows, "critic/error_variance") / mean(rows, "critic/return_variance")


def show(**figures: Any) -> None:
    print(json.dumps({k: round(v, 3) if isinstance(v, float) else v for k, v in figures.items()}), flush=True)


def main() -> None:
    experiments = {"learning": learning, "variance": variance, "lambda": lambda_floor, "laws": laws}
    parser = argparse.ArgumentParser(description="PPO on the miniature.")
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("--model", type=Path, help="a miniature that is already built")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--set", nargs="+", default=[], metavar="FIELD=JSON", help="fields of the config")
    options = parser.parse_args()
    overrides = {key: json.loads(value) for key, _, value in (text.partition("=") for text in options.set)}

    with TemporaryDirectory() as folder:
        model, run = options.model or build_miniature(Path(folder, "miniature")), Path(folder, "run")

        def train(reward: Any = last_number_reward, problems: Any = None, **fields: Any) -> Any:
            args = EntropyPPOConfig(str(run), **_RUN | fields | overrides)
            trainer = EntropyPPOTrainer(
                str(model), reward, args, problems or load_problems(TASK).to_dataset()
            )
            trainer.remove_callback(PrinterCallback)
            trainer.recorder.finish = lambda: None  # no report to draw
            trainer.train()
            rows = read_history(run / HISTORY_FILE)
            (run / HISTORY_FILE).unlink()
            return trainer, rows

        for seed in range(options.seeds):
            experiments[options.experiment](train, seed)


if __name__ == "__main__":
    main()
