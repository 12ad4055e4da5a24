"""When the scripts requeue, on a real SLURM. A shell script plays the trainer, which makes these cheap."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster.slurm_jobs import wait_until

TRAINER = """#!/usr/bin/env bash
[[ " $* " != *" --dry-run "* ]] || exit "${DRY_STATUS:-0}"
printf '%s\\n' "$@" >"words-${SLURM_ARRAY_TASK_ID:-0}"
trap 'exit 75' USR1 TERM
echo >>starts
eval "$ACT"
"""
FIRST_START_WAITS = "((${SLURM_RESTART_COUNT:-0})) || while :; do sleep 0.2; done"


@pytest.fixture
def submit(site):
    trainer = site.checkout / "trainer"
    trainer.write_text(TRAINER)
    trainer.chmod(0o755)

    def submit(act, script="one-node.sbatch", words=("recipe",), **settings):
        return site.submit(script, *words, ACT=act, RLVR_PYTHON=str(trainer), **settings)

    return submit


def starts(site):
    path = site.folder / "starts"
    return len(path.read_text()) if path.exists() else 0


def test_the_scripts_pass_shellcheck(pytestconfig):
    scripts = sorted((pytestconfig.rootpath / "slurm").iterdir())
    shellcheck = Path(sys.executable).with_name("shellcheck")
    subprocess.run([shellcheck, "--external-sources", *scripts], check=True, cwd=pytestconfig.rootpath)


@pytest.mark.cluster
class TestRequeueing:
    def test_a_crash_of_one_rank_ends_the_job(self, site, submit):
        job = submit("((RANK == 0)) || exit 1; sleep 3000", "multi-node.sbatch", RLVR_EXIT_WAIT="2")
        assert site.outcomes(job) == [("FAILED", 0)]

    def test_a_server_that_cannot_start_ends_the_job(self, site, submit):
        job = submit("exit 1", "vllm-node.sbatch")
        assert site.outcomes(job) == [("FAILED", 0)]
        assert "The vLLM server did not start" in site.log(job)

    def test_requeues_have_a_limit(self, site, submit):
        job = submit("exit 75", RLVR_MAX_REQUEUES="1")
        assert site.outcomes(job) == [("FAILED", 1)]
        assert starts(site) == 2 and "Submit it again" in site.log(job)

    @pytest.mark.parametrize("status, runs", [(1, 1), (2, 0)])
    def test_bad_input_stops_a_job_and_a_bad_forecast_does_not(self, site, submit, status, runs):
        job = submit("true", DRY_STATUS=str(status))
        assert site.outcomes(job) == [("COMPLETED" if runs else "FAILED", 0)]
        assert starts(site) == runs

    @pytest.mark.parametrize(
        "command, outcome",
        [
            (["scancel", "--signal=TERM"], ("COMPLETED", 1)),  # as at the start of a preemption's grace time
            (["scontrol", "requeue"], ("COMPLETED", 1)),  # as on a preemption without one
            (["scancel"], ("CANCELLED", 0)),
        ],
        ids=["term", "requeue", "cancel"],
    )
    def test_a_preempted_job_comes_back_and_a_cancelled_one_does_not(self, site, submit, command, outcome):
        job = submit(FIRST_START_WAITS)
        wait_until(lambda: starts(site))
        site.call(*command, job)
        assert site.outcomes(job) == [outcome]

    def test_a_job_that_reaches_its_time_limit_comes_back(self, site, submit):
        job = submit(FIRST_START_WAITS, options=["--time=1", "--signal=B:CONT@1"])
        assert site.outcomes(job) == [("COMPLETED", 1)]

    def test_one_task_of_an_array_requeues_alone(self, site, submit):
        act = "((SLURM_ARRAY_TASK_ID < 3 || ${SLURM_RESTART_COUNT:-0})) || exit 75"
        grid = {"RLVR_LAWS": "pid auto", "RLVR_SEEDS": "4 5"}
        job = submit(act, "sweep.sbatch", ("a b", "recipe"), options=["--array=0-3"], **grid)
        assert sorted(site.outcomes(job)) == [("COMPLETED", 0)] * 3 + [("COMPLETED", 1)]
        folders = [(site.folder / f"words-{task}").read_text().splitlines()[-1] for task in range(4)]
        assert folders == ["a b/pid-seed4", "a b/pid-seed5", "a b/auto-seed4", "a b/auto-seed5"]

    def test_the_dsac_array_spans_its_grid_and_no_more(self, site, submit):
        job = submit("true", "dsac.sbatch", ("d",), options=["--array=0,143,144"])
        assert sorted(site.outcomes(job)) == [("COMPLETED", 0), ("COMPLETED", 0), ("FAILED", 0)]
        folders = [(site.folder / f"words-{task}").read_text().splitlines()[-1] for task in (0, 143)]
        assert folders == ["d/humanoid/sac_temperature-seed0", "d/ant/variance_multiplicative-seed3"]
        assert "--array=0-143" in site.log(f"{job}_144")
