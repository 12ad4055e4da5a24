"""`sweep` and `submit`, short of real child processes and SLURM, which tests/cluster/ has."""

import json
import shlex
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlvr_entropy.cli import main, parse
from rlvr_entropy.cli.grid import Grid
from rlvr_entropy.recipe import recipe_yaml
from rlvr_entropy.recipe.reading import parse_overrides, read_fields
from tests.training.processes import rows, write_recipe

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=4,
)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sweep(miniature, monkeypatch):
    """Runs a sweep's children in this process. `ends` gives a status in place of running a child."""
    recipe = write_recipe(Path("recipe.yaml"), miniature, max_steps=1)

    def sweep(*words, ends=None):
        def start(command, **_):
            only = next((word for word in command if word.startswith("--only")), None)
            sweep.started += [only] if only else []
            return nullcontext(SimpleNamespace(wait=lambda: (ends or {}).get(only) or main(command[3:])))

        sweep.started = []
        monkeypatch.setattr("rlvr_entropy.cli.sweep.subprocess", SimpleNamespace(Popen=start))
        return main(["sweep", str(recipe), "--output_dir=out", *words])

    return sweep


def plan(line):
    return Grid.plan(parse(["sweep", *shlex.split(line)])[1])


@given(VALUES)
def test_any_value_reaches_its_run_unchanged(value):
    word = f"--field={recipe_yaml.dump_word(value)}"
    assert repr(parse_overrides([word])) == repr({"field": json.loads(json.dumps(value, sort_keys=True))})


def test_the_grid_is_every_combination_for_one_seed_after_another():
    grid = plan(
        "quickstart --grid 'entropy_target=0.3,{share: 0.5},[0.2, 0.4]' learning_rate=1e-5,2e-5 --seeds 2"
    )
    fields = [parse_overrides(run.words[2:]) for run in grid.runs]
    assert [each["seed"] for each in fields] == [0] * 6 + [1] * 6
    assert [each["entropy_target"] for each in fields[:6:2]] == [0.3, {"share": 0.5}, [0.2, 0.4]]
    assert [each["learning_rate"] for each in fields[:2]] == [1e-5, 2e-5]
    assert grid.runs[0].folder.name == "entropy_target=0.3-learning_rate=1.0e-05-seed0"


def test_each_run_has_a_folder_of_its_own_inside_the_sweeps():
    grid = plan(
        f"""quickstart --grid 'system_prompt=a b,a_b,A_b,../a_b,null,"null",{"x" * 300},{"x" * 301}'"""
    )
    assert len({run.folder.name.lower() for run in grid.runs}) == 8 * 3
    assert all(run.folder.parent == grid.folder and len(run.folder.name) < 130 for run in grid.runs)


def test_more_values_seeds_or_steps_go_on_in_the_same_folders():
    small = plan("quickstart --grid beta=0.1 --seeds 1")
    assert small.runs[0].folder == plan("quickstart --grid beta=0,0.1 --max_steps 500").runs[1].folder
    assert small.folder != plan("quickstart --grid beta=0.1 --temperature 0.5").folder


def test_a_dsac_recipe_is_swept_with_dsac():
    assert [run.words[0] for run in plan("pendulum --grid seed=4,7").runs] == ["dsac", "dsac"]


@pytest.mark.parametrize(
    "line, message",
    [
        ("--grid entropy_target", "FIELD=A,B"),
        ("--grid beta=0,0", "each given once"),
        ("--grid beta=0 beta=1", "twice"),
        ("--grid beta=0,1 --beta 2", "cannot also be in --grid"),
        ("--seed 3", "--grid seed=A,B"),
        ("--grid beta=0,1 --seeds 501", "1,002 runs"),
        ("--grid entropy_taget=0.3,0.5", "did you mean 'entropy_target'"),
        ("--grid entropy_target=0.3,-1 --seeds 1", "entropy_target=-1-seed0. No run was started"),
    ],
)
def test_a_bad_grid_is_refused_before_any_run(sweep, capsys, line, message):
    assert sweep(*line.split()) == 2
    assert message in capsys.readouterr().err and not Path("out").exists()


def test_a_sweep_goes_past_a_crash_stops_on_request_and_resumes_to_its_report(sweep):
    words = ["--grid", "entropy_target=0.4,0.6,0.8", "--seeds=1"]
    assert sweep(*words, ends={"--only=0": -9, "--only=1": 75}) == 75
    assert sweep.started == ["--only=0", "--only=1"] and not Path("out/report.html").exists()

    assert sweep(*words, ends={"--only=0": 1}) == 1
    assert "entropy_target=0.4" not in Path("out/report.html").read_text()
    assert sweep(*words) == 0 and sweep.started == ["--only=0"]
    for target in (0.4, 0.6, 0.8):
        folder = Path(f"out/entropy_target={target}-seed0")
        assert [row["entropy_target"] for row in rows(folder)] == [target]
        assert read_fields(folder / "recipe.yaml")["seed"] == 0
        assert folder.name in Path("out/report.html").read_text()
    assert plan(f"recipe.yaml --output_dir out {' '.join(words)} --max_steps 2").unfinished == [0, 1, 2]


def test_submit_prints_a_script_that_keeps_each_word_whole(capsys):
    words = ["quickstart", "--system_prompt", "it's $HOME; `id`\n#SBATCH --nodes=9", "--max_steps", "5"]
    assert main(["submit", "train", *words, "--gpus", "4", "--sbatch=--mem=64G", "--print"]) == 0
    header, _, job = capsys.readouterr().out.partition("|| exit 2\n")
    assert shlex.split(job)[2:] == words
    assert {"--ntasks-per-node=4", "--gpus-per-node=4", "--mem=64G", "--requeue"} <= set(header.split())
    assert "--signal=B:USR1@" in header and "--mem-per-cpu" not in header


@pytest.mark.parametrize(
    "line, message",
    [
        ("dsac pendulum --gpus 2", "one process"),
        ("train math --vllm-node", "--nodes 2"),
        ("train math --accelerate fsdp3", "fsdp2"),
        ("train math --sbatch=-p", "long form"),
        ("train math --partition 'a\nb'", "line break"),
        ("train math --dry-run", "--print"),
        ("train quickstart --entropy_taget 1", "did you mean"),
    ],
)
def test_submit_refuses_a_bad_job_before_it_queues(line, message, monkeypatch, capsys):
    monkeypatch.setattr("shutil.which", lambda _: "sbatch")
    monkeypatch.setattr("rlvr_entropy.cli.submit.subprocess", None)
    assert main(["submit", *shlex.split(line)]) == 2
    assert message in capsys.readouterr().err
