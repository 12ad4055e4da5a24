import json

import numpy as np
import pytest

from rlvr_entropy.cli import main
from rlvr_entropy.control.plan import ControlSettings, plan_controller
from rlvr_entropy.runs.logs import RunLog
from rlvr_entropy.simulate.closed_loop import simulate


@pytest.fixture
def command(capsys):
    """Runs a command that must succeed, and returns what it prints under --json."""

    def run(*words):
        assert main([*map(str, words), "--json"]) == 0
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    return run


@pytest.fixture
def refusal(capsys):
    """Runs a command that must be refused, and returns its one line."""

    def run(*words):
        assert main([*map(str, words)]) == 2
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run


@pytest.fixture(scope="session")
def run_on():
    def run(plant, law, actuator=None, *, target=0.5, steps=150, runs=50, options=None, **gains):
        control = plan_controller(
            ControlSettings(law=law, actuator=actuator, target=target, total_steps=steps, gains=gains)
        )
        return simulate(plant, *control, steps, runs, **(options or {}))

    return run


@pytest.fixture(scope="session")
def as_logs():
    def logs(runs, actuator):
        names = ["bonus", *(["logit_scale", "tail_penalty"] if actuator == "mid_ranging" else [])]
        return [
            RunLog(
                f"{actuator}-{index}",
                np.arange(len(entropy)) + 1,
                entropy.astype(float),
                columns={name: getattr(runs, name)[index].astype(float) for name in names},
                actuator=actuator,
            )
            for index, entropy in enumerate(runs.entropy)
        ]

    return logs
