"""The manual's commands and snippets, run as written, but on the miniature and for fewer steps."""

import re
import shlex
import shutil
import sys
from contextlib import chdir
from pathlib import Path

import pytest
import yaml

from rlvr_entropy.cli import COMMANDS, main
from rlvr_entropy.runs.history import read_history

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FIRST_PAGE = ROOT / "docs" / "getting-started.md"  # the others build on its files
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BLOCK = re.compile(r"(?:Save this as `([^`]+)`:\s+)?```(\w*)\n(.*?)```", re.DOTALL)
NEEDS = re.compile(r"# Needs ((a GPU|the Hub|SLURM)(, | and |\n))+")
SMALLER = {
    "train quickstart": "--model_name_or_path {model} --max_steps 2",
    "train ppo_quickstart": "--model_name_or_path {model} --max_steps 2",
    "train identify": "--model_name_or_path {model} --max_steps 12",
    "dsac": "--max_steps 120 --learning_starts 90 --hidden_layers 1 --hidden_units 8 --batch_size 8 "
    "--eval_episodes 1 --max_episode_steps 20 --gamma 0.5",
    "sweep": "--seeds 1",
    "tune": "--steps 40",
    "reproduce": "--seeds 10",
}


def follow(text, miniature):
    text = re.sub(r"(max_steps:? \d|checkpoint-\d)0", r"\1", text.replace(MODEL, str(miniature)))
    for name, language, body in BLOCK.findall(text):
        if name:
            Path(name).write_text(body)
        elif language == "python":
            exec(body, {})
        elif language != "text" and not NEEDS.match(body):
            {"sh": run_commands, "yaml": train_with}[language](body, miniature)


def run_commands(body, miniature):
    for line in body.splitlines():
        program, *words = shlex.split(line, comments=True)
        if program == "make":  # `.ci/run` runs make itself; this is the command behind the target
            assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
            if words[0] != "quickstart":
                continue
            program, words = "rlvr-entropy", ["train", "quickstart"]
        smaller = SMALLER.get(" ".join(words[:2]), SMALLER.get(words[0], ""))
        assert program == "rlvr-entropy", line
        assert main([*words, *shlex.split(smaller.format(model=shlex.quote(str(miniature))))]) == 0, line


def train_with(body, miniature):
    """Fields of a recipe."""
    small = {"model_name_or_path": str(miniature), "max_steps": 1, "max_completion_length": 12}
    Path("fields.yaml").write_text(yaml.safe_dump(small | yaml.safe_load(body)))
    assert main(["train", "fields.yaml"]) == 0


@pytest.fixture(scope="module")
def first_pages_files(tmp_path_factory, miniature):
    with chdir(folder := tmp_path_factory.mktemp("manual")):
        follow(FIRST_PAGE.read_text(), miniature)
    yield folder
    for name in ("my_rewards", "my_control"):
        sys.modules.pop(name, None)


def test_the_pages_in_turn(first_pages_files, miniature, tmp_path, subtests):
    """One test, so that workers do not each follow the first page."""
    assert len(read_history(first_pages_files / "runs/auto/history.jsonl")) == 5
    for page in PAGES:
        if page != FIRST_PAGE:
            with subtests.test(page.name), chdir(shutil.copytree(first_pages_files, tmp_path / page.stem)):
                follow(page.read_text(), miniature)
    assert "entropy_controller" in (tmp_path / "comparing/compare.html").read_text()
    branch = read_history(tmp_path / "comparing/runs/branch/history.jsonl")
    assert [row["entropy_target"] == 0.8 for row in branch] == [True]
    (own,) = tmp_path.glob("loop/runs/quickstart-*/history.jsonl")
    assert read_history(own)[-1]["actuator"] == "my_control:SquareRootBonus"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_benchmarks_that_a_page_names_exist_with_their_options(page):
    for script, words in re.findall(r"`python (benchmarks/\w+\.py)([^`]*)`", page.read_text()):
        source = (ROOT / script).read_text()
        if "from outcomes import" in source:
            source += (ROOT / "benchmarks/outcomes.py").read_text()
        assert all(option in source for option in re.findall(r"--[\w-]+", words)), script


@pytest.mark.parametrize("page", [*PAGES, *ROOT.glob("C*.md")], ids=lambda page: page.name)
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
