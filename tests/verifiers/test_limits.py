"""Every verdict ends, wherever it is asked for, and runs none of the model's text."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from rlvr_verifiers import Reason, grade, grade_many

SLOW = r"\boxed{\binom{10^{9}}{10^{8}}}"


@pytest.mark.parametrize(
    "answer",
    [
        "9^{9^{9^{9}}}",
        "9^9^9^9",
        "x + 9^{9^{9^{9}}}",
        "2^{-9^{9^{9}}}",
        "(10^{9})!",
        "((9!)!)!",
        "2^{5000!}",
        "e^{e^{e^{e^{e}}}}",
        pytest.param("{" * 10_000 + "7" + "}" * 10_000, id="nested braces"),
        pytest.param("(" * 900 + "7" + ")" * 900, id="nested parentheses"),
        pytest.param("7" * 10**7, id="ten million digits"),
    ],
)
def test_huge_answers_are_refused(answer):
    assert grade(rf"\boxed{{{answer}}}", "7").reason is Reason.SIZE_LIMIT


@pytest.mark.parametrize("answer", [r"\boxed{7}", "\nAnswer: 7\n"])
def test_an_answer_is_found_at_either_end_of_ten_megabytes(answer):
    filler = "We add one more. " * 600_000
    assert grade(filler + answer, "7").correct
    assert grade(answer + filler, "7").correct
    assert not grade(answer + filler + "The answer is 8.", "7").correct


def test_a_long_chain_of_names_is_decided():
    assert not grade(r"\boxed{" + "A:" * 35 + "! = 7}", "7").correct


def test_a_slow_comparison_is_stopped_in_a_thread_and_the_next_is_sound():
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(grade, SLOW, "7").result().reason is Reason.TIME_LIMIT
        assert thread.submit(grade, r"\boxed{(t+1)^2}", "t^2+2t+1").result().correct


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_daemonic_process_has_the_same_limits():
    assert grade(r"\boxed{u+u}", "2u").correct  # the parent has a worker that the child must not share
    with multiprocessing.get_context("fork").Pool(1) as pool:
        slow, sound = pool.starmap(grade, [(SLOW, "8"), (r"\boxed{v+v}", "2v")])
    assert (slow.reason, sound.correct) == (Reason.TIME_LIMIT, True)
    assert grade(r"\boxed{w+w}", "2w").correct


def test_a_large_batch_keeps_its_order():
    completions = [rf"\boxed{{{n}x + x}}" if n % 8 == 0 else rf"\boxed{{{n + 1}x}}" for n in range(64)]
    golds = [f"{n + 1}x" if n % 16 != 8 else "x" for n in range(64)]
    assert [verdict.correct for verdict in grade_many(completions, golds)] == [n % 16 != 8 for n in range(64)]


def test_code_in_an_answer_is_not_run(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    for answer in (code, rf"\text{{{code}}}", f"x_{{{code}}}", "print(7)"):
        assert not grade(rf"\boxed{{{answer}}}", "7").correct
    assert not list(tmp_path.iterdir())


def test_plain_answers_need_neither_sympy_nor_a_worker():
    script = (
        "import subprocess, sys; from rlvr_verifiers import grade; subprocess.Popen = None\n"
        r"assert grade(r'\boxed{0.5}', r'\frac12').correct and not grade(r'\boxed{\sqrt{50}}', '7').correct"
        "\nassert 'sympy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
