import os
import subprocess
import sys

from rlvr_entropy.runs.progress import Progress, say

ROW = {"entropy": 0.42, "entropy_target": None, "entropy_coef": -2e-4, "reward": 0.5}


def test_a_log_file_gets_a_few_plain_lines(capsys):
    with Progress(1003, start=500) as progress:
        for step in range(501, 1004):
            progress.update(ROW | {"step": step})
        say("[bold]as typed[/bold] :smile:")
    out, err = capsys.readouterr()
    *lines, said = err.splitlines()
    assert out == "" and said == "[bold]as typed[/bold] :smile:"
    assert len(lines) == 12 and lines[0].startswith("step 501/1003")
    assert lines[-1] == "step 1003/1003  entropy 0.420  target -  coef -2.0e-04  reward 0.500"


def test_a_floor_and_a_scale_go_by_their_names(capsys):
    with Progress(1) as progress:
        progress.update(ROW | {"step": 1, "entropy_target_kind": "floor", "logit_scale": 0.9})
    assert capsys.readouterr().err == "step 1/1  entropy 0.420  floor -  scale 0.900  reward 0.500\n"


def test_a_log_file_is_told_the_time_left(capsys, monkeypatch):
    with Progress(100, start=50) as progress:
        for step in range(51, 56):
            monkeypatch.setattr("time.monotonic", lambda step=step: 10.0 * step)
            progress.update(ROW | {"step": step})
    assert capsys.readouterr().err.endswith("reward 0.500  0:07:30 left\n")


def test_a_terminal_gets_a_bar_with_every_figure():
    program = (
        f"from rlvr_entropy.runs.progress import *\nwith Progress(90) as p: p.update({ROW | {'step': 45}})"
    )
    terminal = os.environ | {"TTY_COMPATIBLE": "1", "FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "80"}
    shown = subprocess.run(
        [sys.executable, "-c", program], env=terminal, capture_output=True, text=True
    ).stderr
    assert (
        "━" in shown and "45/90" in shown and "entropy 0.420  target -  coef -2.0e-04  reward 0.500" in shown
    )
