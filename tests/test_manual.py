"""The README's and getting started's commands and snippets, run as written but on the miniature."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from rlvr_entropy.cli import COMMANDS, main
from rlvr_entropy.runs.history import read_history

ROOT = Path(__file__).parents[1]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BLOCK = re.compile(r"(?:Save this as `([^`]+)`:\s+)?```(\w+)\n(.*?)```", re.DOTALL)


def follow(page, miniature):
    text = (ROOT / page).read_text().replace(MODEL, str(miniature))
    for name, language, body in BLOCK.findall(re.sub(r"(max_steps:? \d)0", r"\1", text)):
        if name:
            Path(name).write_text(body)
        elif language == "python":
            exec(body, {})
        else:
            for line in body.splitlines():
                program, *words = shlex.split(line, comments=True)
                if program == "make":  # `.ci/run` runs make itself; this is the command behind the target
                    assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
                    if words[0] != "quickstart":
                        continue
                    words = ["train", "quickstart"]
                if words[:2] == ["train", "quickstart"]:
                    words += ["--model_name_or_path", str(miniature), "--max_steps", "2"]
                assert main(words) == 0, line


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    for name in ("my_rewards", "my_control"):
        sys.modules.pop(name, None)


def test_getting_started(miniature):
    follow("docs/getting-started.md", miniature)
    steps = {name: len(read_history(f"runs/{name}/history.jsonl")) for name in ("auto", "none", "script")}
    assert steps == {"auto": 5, "none": 4, "script": 3}
    assert "none" in Path("compare.html").read_text()


def test_your_own_trainer_law_or_actuator(miniature):
    follow("docs/loop.md", miniature)
    (history,) = Path("runs").glob("*/history.jsonl")
    assert read_history(history)[-1]["actuator"] == "my_control:SquareRootBonus"


def test_the_readme(miniature):
    follow("README.md", miniature)
    assert len(list(Path("runs").glob("*/report.html"))) == 2


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in headings]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_commands_help_has_an_example(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert f"example:\n  rlvr-entropy {command} " in capsys.readouterr().out
