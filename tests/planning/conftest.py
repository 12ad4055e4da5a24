import json
import shutil
import sys

import pytest

from rlvr_entropy.cli import main


@pytest.fixture
def model(miniature, tmp_path, monkeypatch):
    """Makes the folder `model`, the miniature with no weights. What it returns changes the config."""
    shutil.copytree(miniature, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    monkeypatch.chdir(tmp_path)

    def change(**fields):
        config = json.loads((miniature / "config.json").read_text())
        (tmp_path / "model" / "config.json").write_text(json.dumps(config | fields))

    return change


@pytest.fixture
def dry_run(model, capsys):
    """Returns the exit status, and the figures or the error."""

    def run(words="", recipe="quickstart"):
        named = [] if "--model_name_or_path" in words else ["--model_name_or_path", "model"]
        status = main(["train", recipe, *named, "--dry-run", "--json", *words.split()])
        out, err = capsys.readouterr()
        return status, err if status == 2 else json.loads(out, parse_constant=pytest.fail)

    return run


@pytest.fixture
def own_reward(tmp_path, monkeypatch):
    """Writes a reward function, and returns the option that names it."""
    monkeypatch.chdir(tmp_path)

    def write(source):
        (tmp_path / "own_reward.py").write_text(source)
        return "--reward_funcs own_reward:reward"

    yield write
    sys.modules.pop("own_reward", None)
