import subprocess
import sys
from importlib.metadata import version

import pytest

from rlvr_entropy.errors import InputError
from rlvr_entropy.recipe.reading import read_record
from rlvr_entropy.runs.folder import claim_folder, default_output_dir

FIELDS = {"seed": 1, "gains": {"kp": 0.1, "ki": 0.2}, "band": (0.3, 0.5), "max_steps": 10}
MAY_DIFFER = ["max_steps"]


def claim(path, **changes):
    with claim_folder(path, FIELDS | changes, MAY_DIFFER):
        return (path / "recipe.yaml").read_text()


def test_the_default_folder_depends_only_on_what_defines_the_run():
    folder = default_output_dir("a", FIELDS, MAY_DIFFER)
    same = FIELDS | {"max_steps": 99, "gains": {"ki": 0.2, "kp": 0.1}, "hub_token": "x"}
    assert folder.parent.name == "runs" and folder.name.startswith("a-")
    assert default_output_dir("a", same, MAY_DIFFER) == folder
    assert default_output_dir("a", FIELDS | {"seed": 2}, MAY_DIFFER) != folder


def test_more_steps_are_the_same_run(tmp_path):
    claim(tmp_path)
    assert "max_steps: 20" in claim(tmp_path, max_steps=20)


def test_an_upgrade_between_starts_is_told_and_recorded(tmp_path, capsys):
    recipe, now = tmp_path / "recipe.yaml", version("torch")
    recipe.write_text(claim(tmp_path).replace(f"torch: {now}", "torch: 1.0.0"))
    claim(tmp_path)
    assert f"torch 1.0.0 to {now}" in capsys.readouterr().err
    claim(tmp_path)
    assert not capsys.readouterr().err
    assert [each["torch"] for each in read_record(recipe).versions] == ["1.0.0", now]


def test_a_different_run_is_refused_and_nothing_changes(tmp_path):
    before = claim(tmp_path)
    with pytest.raises(InputError, match=r"beta is unset there and 0\.1 here; seed is 1 there and 2 here"):
        claim(tmp_path, seed=2, beta=0.1)
    assert (tmp_path / "recipe.yaml").read_text() == before == claim(tmp_path)


@pytest.mark.parametrize("name", ["recipe.yaml", "history.jsonl", "model.safetensors", "checkpoint-5"])
def test_foreign_files_are_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("seed: 1")
    with pytest.raises(InputError, match=f"would overwrite .{name}"):
        claim(tmp_path)
    assert (tmp_path / name).read_text() == "seed: 1"


def test_a_jobs_own_output_does_not_block_it(tmp_path):
    (tmp_path / "slurm-1.out").touch()
    assert "recipe_version: 1" in claim(tmp_path)


def test_secrets_are_not_stored(tmp_path):
    stored = claim(
        tmp_path,
        hub_token="hunter2",
        model_init_kwargs={"token": "hunter2"},
        url="http://me:hunter2@localhost:8000",
        eos_token="<end>",
    )
    assert "hunter2" not in stored and "<end>" in stored and "http://localhost:8000" in stored


def test_the_lock_keeps_a_second_job_out_and_dies_with_the_first(tmp_path):
    program = (
        "import sys; from rlvr_entropy.runs.folder import claim_folder\n"
        f"with claim_folder(sys.argv[1], {FIELDS}, ()): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, tmp_path], **pipes) as job:
        try:
            job.stdout.readline()
            with pytest.raises(InputError, match="another job"):
                claim(tmp_path)
        finally:
            job.kill()
    assert "seed: 1" in claim(tmp_path)
