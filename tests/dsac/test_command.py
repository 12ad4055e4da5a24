import json
import os
import signal
import subprocess
import sys

import pytest

from rlvr_entropy.cli import main
from rlvr_entropy.dsac.learner import Learner
from rlvr_entropy.recipe.reading import shipped_recipes

TASKS = ["Humanoid", "Swimmer", "HalfCheetah", "Hopper", "Walker2d", "Ant"]
TABLE_2 = {
    "hidden_layers": 5,
    "hidden_units": 256,
    "activation": "gelu",
    "buffer_size": 500_000,
    "batch_size": 256,
    "gamma": 0.99,
    "update_interval": 2,
    "tau": 0.001,
    "reward_scale": 0.2,
    "num_envs": 6,
    "clip_bound": 10,
}
SHORT = "--max_steps 300 --learning_starts 290 --max_episode_steps 20 --eval_episodes 1 --gamma 0.5"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dsac(line):
    return main(["dsac", *line.split()])


@pytest.mark.parametrize("name", TASKS)
def test_the_papers_recipes_hold_its_table(name, capsys, tmp_path):
    assert dsac(f"{name.lower()} --dry-run --json") == 0
    assert json.loads(capsys.readouterr().out).items() >= (TABLE_2 | {"env_id": f"{name}-v5"}).items()
    assert not (tmp_path / "runs").exists()


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("recipe", shipped_recipes("dsac"))
def test_every_recipe_takes_real_steps(recipe, capsys, tmp_path):
    assert dsac(f"{recipe} {SHORT} --json") == 0
    row = json.loads(capsys.readouterr().out)
    assert (row["algorithm"], row["step"], row["updates"]) == ("dsac", 300, 10)
    for key in ("entropy", "entropy_coef", "reward", "eval_return", "overestimation", "variance"):
        assert isinstance(row[key], float)
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
def test_a_signal_saves_and_the_same_command_resumes(number, monkeypatch, capsys, request):
    if number != signal.SIGTERM:
        request.getfixturevalue("no_report")
    advance, handler = Learner.advance, signal.getsignal(number)

    def advance_under_fire(learner):
        if learner.step == 100:
            os.kill(os.getpid(), number)
        advance(learner)

    monkeypatch.setattr(Learner, "advance", advance_under_fire)
    assert dsac(f"pendulum {SHORT} --eval_steps 150") == 75
    assert signal.getsignal(number) == handler
    assert dsac(f"pendulum {SHORT} --eval_steps 150") == 0
    printed = capsys.readouterr()
    assert "from step 104" in printed.err
    if number == signal.SIGTERM:
        with open(printed.out.split("Report: ")[1].strip(), encoding="utf-8") as page:
            assert "Overestimation" in page.read()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--env_id CartPole-v1", "continuous"),
        ("--env_id Pendlum-v1", "Pendulum"),
        ("--env_kwargs {mass:1}", "cannot use"),
        ("--max_step 5", "max_steps"),
        ("--max_steps 0", "max_steps must be above 0"),
        ("--seed -1", "seed"),
        ("--gamma 1", "gamma"),
        ("--agent td3", "dsac_t"),
        ("--device cuda:99", "GPUs"),
        ("--buffer_size 10", "batch_size"),
        ("--entropy_coef_min 0", "entropy_coef_min must be above 0"),
        ("--entropy_coef 5", "entropy_coef_max"),
        ("--entropy_target 3", "uniform"),
        ("--entropy_controller pid", "variance_linear"),
        ('--entropy_controller_kwargs {"coef":1}', "entropy_coef"),
        ('--entropy_controller_kwargs {"rat":1}', "rate"),
        ("--agent sac --variance_source return_spread", "no spread"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(words, message, capsys, tmp_path):
    assert dsac(f"pendulum {words}") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_without_the_extra_the_command_says_what_to_install():
    script = """
import sys
sys.modules["gymnasium"] = sys.modules["mujoco"] = sys.modules["torch"] = None
from rlvr_entropy.cli import main
open("history.jsonl", "w").write('{"step": 1, "entropy": 0.5}')
assert main(["report", "history.jsonl", "--output", "report.html"]) == 0
sys.exit(main(["dsac", "hopper"]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert 'pip install ".[mujoco]"' in done.stderr


def test_with_gymnasium_but_no_mujoco_it_says_the_same(monkeypatch, capsys):
    for name in [name for name in sys.modules if name.startswith("gymnasium.envs.mujoco")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "mujoco", None)
    assert dsac("hopper") == 2
    assert 'pip install ".[mujoco]"' in capsys.readouterr().err


@pytest.mark.parametrize(
    "task, arguments",
    [("Pendulum-v1", "{g: high}"), ("Hopper-v5", "{healthy_z_range: 1}"), ("Hopper-v5", "{frame_skip: 0}")],
)
def test_an_argument_that_breaks_the_task_is_named(task, arguments, capsys, tmp_path):
    assert main(["dsac", "pendulum", "--env_id", task, "--env_kwargs", arguments]) == 2
    assert "with env_kwargs" in capsys.readouterr().err
    assert not (tmp_path / "runs").exists()


def test_a_task_in_the_working_folder_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    (tmp_path / "own_task.py").write_text(
        "import gymnasium\n"
        "gymnasium.register('Own-v0', 'gymnasium.envs.classic_control:PendulumEnv', max_episode_steps=9)\n"
    )
    assert dsac("pendulum --env_id own_task:Own-v0 --dry-run") == 0


@pytest.mark.usefixtures("no_report")
def test_a_dry_run_finds_a_folder_that_holds_another_run(capsys):
    assert dsac(f"pendulum {SHORT} --output_dir run") == 0
    assert dsac(f"pendulum {SHORT} --output_dir run --dry-run") == 0
    assert dsac(f"pendulum {SHORT} --output_dir run --dry-run --seed 7") == 2
    assert "holds a different run" in capsys.readouterr().err
