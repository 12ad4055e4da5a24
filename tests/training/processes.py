"""Real processes, forked from a server that has done the imports, and small runs to give them."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

import torch
import yaml
from safetensors.torch import load_file

from rlvr_entropy.cli import main
from rlvr_entropy.runs.history import read_history

PATIENCE = 900  # seconds, after which a process counts as hung

# A fork cannot use a GPU that an import has touched.
_CONTEXT = multiprocessing.get_context("spawn" if torch.cuda.is_available() else "forkserver")
multiprocessing.set_forkserver_preload(
    [
        "rlvr_entropy.training.job.run",
        "rlvr_entropy.training.ppo.trainer",
        "rlvr_entropy.report.page",
        "transformers.models.llama.modeling_llama",
    ]
)


def run(target, *args, ranks=1):
    """`target(*args)` on each rank. Returns their exit statuses, which are what it returns, and outputs."""
    with tempfile.TemporaryDirectory() as folder:
        logs = [Path(folder, f"{rank}.log") for rank in range(ranks)]
        processes = [
            _CONTEXT.Process(target=_be_a_rank, args=(rank, logs, dict(os.environ), target, args))
            for rank in range(ranks)
        ]

        for process in processes:
            process.start()
        try:
            for process in processes:
                process.join(PATIENCE)
            statuses = [process.exitcode for process in processes]
        finally:
            for process in processes:
                process.kill()
                process.join()
        output = [log.read_text() for log in logs]
    print(*output, sep="\n")  # pytest shows it if the test fails
    return statuses, output


def _be_a_rank(rank, logs, environment, target, args):
    with logs[rank].open("w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    os.environ.update(environment, OMP_NUM_THREADS="1")
    torch.set_num_threads(1)
    if (ranks := len(logs)) > 1:
        place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks}
        os.environ.update({key: str(value) for key, value in place.items()})
        os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        meeting = logs[0].with_name("meeting").as_uri()
        torch.distributed.init_process_group("gloo", meeting, rank=rank, world_size=ranks)
    sys.exit(target(*args))


def write_recipe(path, model, **fields):
    small = {
        "model_name_or_path": str(model),
        "dataset_name": "small_sums",
        "entropy_target": 0.5,  # under the default floor, a short run sees no control
        "max_steps": 4,
        "learning_rate": 1e-4,
        "lr_scheduler_type": "constant",
        "per_device_train_batch_size": 8,
        "num_generations": 4,
        "max_completion_length": 10,
        "bf16": False,
        "gradient_checkpointing": False,
    }
    path.write_text(yaml.safe_dump(small | fields))
    return path


def train(recipe, folder, *words):
    return main(["train", str(recipe), "--output_dir", str(folder), *map(str, words)])


def rows(folder):
    return [row | {"seconds": None} for row in read_history(folder / "history.jsonl")]


def assert_same_run(folder, whole):
    assert rows(whole) and rows(folder) == rows(whole)
    (name,) = (path.name for path in whole.glob("*.safetensors"))
    found, expected = load_file(folder / name), load_file(whole / name)
    assert found.keys() == expected.keys()
    assert all(torch.equal(found[key], expected[key]) for key in expected)
