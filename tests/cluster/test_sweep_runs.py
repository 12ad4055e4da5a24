"""`sweep` and `submit` from a wheel, away from the checkout, with real processes and real kills."""

import json
import os
import signal
import subprocess
import sys
import zipfile

import pytest

from tests.cluster.slurm_jobs import wait_until
from tests.training.processes import PATIENCE, rows, write_recipe

pytestmark = pytest.mark.cluster

COMMAND = [sys.executable, "-m", "rlvr_entropy"]
SWEEP = [
    "sweep",
    "my recipe.yaml",
    "--grid",
    "entropy_target=0.4,0.8",
    "--seeds",
    "2",
    "--output_dir",
    "a sweep",
]
RUNS = [f"entropy_target={target}-seed{seed}" for seed in (0, 1) for target in (0.4, 0.8)]
# The second run's first start hangs in step 3, to be killed there.
PAUSING_REWARD = """
import pathlib, time, sys
from rlvr_entropy.data.tasks import last_number_reward

def reward(trainer_state, **columns):
    paused, words = pathlib.Path("paused"), " ".join(sys.argv).replace("=", " ")
    if trainer_state.global_step == 2 and "--only 1" in words and not paused.exists():
        paused.touch()
        time.sleep(3000)
    return last_number_reward(**columns)
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory, pytestconfig):
    """The variable under which Python finds the unpacked wheel first."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "-o", folder, pytestconfig.rootpath], check=True
    )
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "installed")
    return {"PYTHONPATH": str(folder / "installed")}


def prepare(folder, miniature):
    (folder / "pausing.py").write_text(PAUSING_REWARD)
    evaluation = {
        "eval_sets": {"sums": {"name": "small_sums", "split": "train", "limit": 8}},
        "eval_samples": 2,
    }
    write_recipe(
        folder / "my recipe.yaml", miniature, reward_funcs=["pausing:reward"], save_steps=2, **evaluation
    )


def assert_finished(folder):
    page = (folder / "a sweep" / "report.html").read_text()
    for name in RUNS:
        assert [row["step"] for row in rows(folder / "a sweep" / name) if row["step"]] == [1, 2, 3, 4]
        assert name in page


def test_a_sweep_survives_a_kill(wheel, miniature, tmp_path):
    prepare(tmp_path, miniature)
    options = {"cwd": tmp_path, "env": os.environ | wheel}
    with subprocess.Popen([*COMMAND, *SWEEP], start_new_session=True, **options) as sweep:
        try:
            wait_until(lambda: (tmp_path / "paused").exists() or sweep.poll() is not None)
        finally:
            os.killpg(sweep.pid, signal.SIGKILL)
    again = subprocess.run(
        [*COMMAND, *SWEEP, "--json"], capture_output=True, text=True, timeout=PATIENCE, **options
    )
    assert again.returncode == 0, again.stderr
    assert (
        "Run 1 of 4" not in again.stderr and f"Resuming from a sweep/{RUNS[1]}/checkpoint-2" in again.stderr
    )
    assert len(json.loads(again.stdout)["runs"]) == 4
    assert_finished(tmp_path)


def test_a_submitted_sweep_is_an_array_that_requeues_and_reports(wheel, miniature, site):
    prepare(site.folder, miniature)
    small = ["--sbatch=--cpus-per-task=1", "--sbatch=--parsable"]
    site.jobs.append(job := site.call(*COMMAND, "submit", *SWEEP, *small, **wheel).strip())
    site.wait_for(job, site.folder / "paused")
    site.call("scontrol", "requeue", f"{job}_1")  # which kills it in its step, as a preemption would

    assert sorted(site.outcomes(job)) == [("COMPLETED", 0)] * 3 + [("COMPLETED", 1)]
    assert f"Resuming from a sweep/{RUNS[1]}/checkpoint-2" in site.log(f"{job}_1")
    assert_finished(site.folder)
    assert wheel["PYTHONPATH"] in site.call(*COMMAND, "submit", *SWEEP, "--print", **wheel)
