import json
import subprocess
import sys
import tracemalloc

import pytest

from rlvr_entropy.cli import main

ROWS = [
    {"completion": r"\boxed{0.5}", "gold": "1/2", "correct": True},
    {"completion": "\\boxed{\x1b[2J7}", "gold": 8, "correct": True},
    {"completion": "Answer: blue", "gold": "B", "options": ["red", "blue"]},
    {"completion": r"\boxed{1}", "gold": None},
]


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "completions.jsonl"
    path.write_text("\n".join(map(json.dumps, ROWS)))
    return str(path)


def test_verdicts_and_summary_as_json(saved, capsys):
    assert main(["grade", saved, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [verdict["correct"] for verdict in result["verdicts"]] == [True, False, True, False]
    assert result["verdicts"][3]["reason"] == "gold cannot be graded"
    assert (result["rows"], result["accuracy"]) == (4, pytest.approx(2 / 3))
    assert (result["false_accepts"], result["false_rejects"]) == (0, 1)


def test_the_terminal_gets_no_control_characters_and_torch_is_not_imported(saved):
    script = (
        f"import sys; from rlvr_entropy.cli import main; main(['grade', {saved!r}])\n"
        "assert 'torch' not in sys.modules"
    )
    shown = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    assert "\x1b" not in shown and r"\x1b[2J7" in shown
    assert "2 of 3 correct (66.7%)" in shown


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("output,target\n1,1\n", "needs the columns completion and gold"),
        ("completion,gold,kind\n1,1,math\n1,1,code\n", "row 2: kind is 'code'"),
        ("completion,gold,correct\n1,1,perhaps\n", "must be true, false or empty"),
    ],
)
def test_bad_files_get_one_message(tmp_path, capsys, text, message):
    (tmp_path / "a.csv").write_text(text)
    assert main(["grade", str(tmp_path / "a.csv")]) == 2
    assert message in capsys.readouterr().err


def test_a_tolerance_comes_from_the_command_or_from_the_file(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("completion,gold,relative_tolerance\n3.1416,3.14,0.01\n2.718,2.72,\n")
    for words, correct in (
        ([], 1),
        (["--relative-tolerance", "0.001"], 2),
        (["--relative-tolerance", "0"], 0),
    ):
        assert main(["grade", str(tmp_path / "a.csv"), "--json", "--summary", *words]) == 0
        assert json.loads(capsys.readouterr().out)["correct"] == correct


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv"])
def test_memory_does_not_grow_with_the_file(tmp_path, capsys, suffix):
    completion = "<think>😀" + "One more. " * 15_000 + "</think>7"
    row = json.dumps({"completion": completion, "gold": 7}, ensure_ascii=False)
    start, line, end = {
        "jsonl": ("", f"{row}\n", ""),
        "json": ("[", f"{row},", "{}]"),
        "csv": ("completion,gold\n", f"{completion},7\n", ""),
    }[suffix]
    path = tmp_path / f"large.{suffix}"
    peaks = []
    for rows in (40, 120):
        path.write_text(start + line * rows + end)
        tracemalloc.start()
        try:
            assert main(["grade", str(path), "--summary"]) == 0
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
        assert f"{rows} of {rows} correct" in capsys.readouterr().out
    assert peaks[1] < 1.25 * peaks[0]
