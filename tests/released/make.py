"""Makes 0.1.0.tar.xz: what that release stored, for a tiny random model.

    git worktree add ../released 4050909
    PYTHONPATH=../released:../released/verifiers python tests/released/make.py

Each run has taken 3 steps. Its last checkpoint and its model are left out, as after a kill in step 3.
"""

import json
import os
import runpy
import shutil
import tarfile
import tempfile
from pathlib import Path

import yaml

from rlvr_entropy.cli import main

HERE = Path(__file__).resolve().parent
COMMON = {
    "model_name_or_path": "model",
    "dataset_name": "small_sums",
    "reward_funcs": ["released_reward:reward"],
    "max_steps": 3,
    "save_steps": 2,
    "learning_rate": 1e-3,
    "lr_scheduler_type": "constant",
    "per_device_train_batch_size": 8,
    "num_generations": 4,
    "max_completion_length": 4,
    "bf16": False,
    "use_cpu": True,
}
RECIPES = {
    "unset_target": {},
    "lora": {"use_peft": True, "lora_r": 2, "entropy_target": 3.0, "dataset_name": "problems.jsonl"},
    "skywork": {"entropy_controller": "skywork", "entropy_target": 5.5, "num_iterations": 3},
    "ppo": {"algorithm": "ppo", "critic_warmup_steps": 1, "entropy_target": {"share": 0.8}},
}
DSAC = "pendulum --max_steps 40 --learning_starts 20 --hidden_units 8 --batch_size 8 --eval_episodes 1"
KEPT = ("recipe.yaml", "history.jsonl", "samples.jsonl", "checkpoint-2")


def make() -> None:
    runpy.run_path(str(HERE.parent / "training" / "families.py"))["build"]("llama", Path("model"))
    problems = ({"problem": f"What is {n} + 2?", "answer": str(n + 2)} for n in range(8))
    Path("problems.jsonl").write_text("\n".join(map(json.dumps, problems)))
    Path("released_reward.py").write_text(
        "def reward(completion_ids, **_):\n    return [float(sum(ids) % 2) for ids in completion_ids]\n"
    )
    for name, fields in RECIPES.items():
        Path(f"{name}.yaml").write_text(yaml.safe_dump(COMMON | fields))
        assert main(["train", f"{name}.yaml"]) == 0
    for path in Path("runs").glob("*/*"):
        if path.name not in KEPT:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert main(["dsac", *DSAC.split(), "--output_dir", "dsac"]) == 0
    shutil.copy(HERE.parents[1] / "benchmarks/smollm2_runs/auto_1/history.jsonl", "history.jsonl")
    assert main(["calibrate", "history.jsonl", "--steps", "30"]) == 0
    for path in ("dsac/report.html", "plant.png", "history.jsonl"):
        Path(path).unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, tarfile.open(HERE / "0.1.0.tar.xz", "w:xz") as archive:
        os.chdir(folder)
        make()
        archive.add(".", filter=lambda member: None if "__pycache__" in member.name else member)
