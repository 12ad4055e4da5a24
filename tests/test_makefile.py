import shutil
import subprocess

import pytest


@pytest.mark.parametrize("target", ["quickstart", "test", "test-gpu", "test-cluster"])
def test_make_pins_versions_unless_that_would_break_vllm(target, tmp_path, pytestconfig):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(pytestconfig.rootpath / name, tmp_path)

    def pinned():
        plan = subprocess.check_output(["make", "--dry-run", target], cwd=tmp_path, text=True)
        return {"--constraint" in line for line in plan.splitlines() if "pip install" in line}

    assert pinned() == {True}
    (tmp_path / ".venv/lib/python3.11/site-packages/vllm").mkdir(parents=True)
    assert pinned() == {False}
