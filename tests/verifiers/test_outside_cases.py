"""The verifier on labelled cases, real completions and MATH-500."""

import json

import pytest

from rlvr_verifiers import grade


def read(path):
    return [json.loads(line) for line in path.read_text().split("\n") if line]


@pytest.mark.parametrize("name", ["cases", "cases-2", "model_outputs"])
def test_verdicts_agree_with_the_labels(test_data, name):
    rows = read(test_data / f"grading/{name}.jsonl")
    assert rows
    assert [
        row["id"]
        for row in rows
        if grade(row["completion"], row["gold"], row["kind"], row.get("options")).correct != row["correct"]
    ] == []


def test_math500_solutions_pass_their_own_answer_and_no_other(test_data):
    rows = read(test_data / "problems/math500.jsonl")
    assert all(grade(row["solution"], row["answer"]).correct for row in rows)
    for row, after in zip(rows, rows[1:] + rows[:1], strict=True):
        same = row["answer"].removeprefix("x=") == after["answer"].removeprefix("x=")
        assert grade(row["solution"], after["answer"]).correct == same
