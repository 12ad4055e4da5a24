"""Layouts, and the ways in which people save them."""

import csv
import io
import json
import subprocess
import sys
from collections import Counter

import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from rlvr_entropy.data import load_problems, shared_problems
from rlvr_entropy.errors import InputError

GPQA = [
    [
        "Question",
        "Correct Answer",
        "Incorrect Answer 1",
        "Incorrect Answer 2",
        "Incorrect Answer 3",
        "Explanation",
    ],
    ["Which is even;\nthat is, divisible by two? ", "2 ", "None", "[3]", "007", "secret"],
    *(
        [f'What is "{n}" plus one?', str(n + 1), str(n + 2), str(n + 3), str(n + 4), "secret"]
        for n in range(9)
    ),
]
ASKED = "What is 6 times 7?"
CHAT = [{"role": "user", "content": ASKED}]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def as_jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.fixture
def load(tmp_path):
    def write_and_load(name, content, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_problems(str(tmp_path / name), **options)

    return write_and_load


@pytest.mark.parametrize("suffix", ["jsonl", "json", "parquet"])
@pytest.mark.parametrize(
    "row",
    [
        {"problem": ASKED, "level": "Level 1", "solution": r"Not \boxed{41} but $\boxed{42}$."},
        {"problem": ASKED, "solution": r"\boxed{41}", "answer": 42},
        {"question": ASKED, "answer": "6 * 7 = <<6*7=42>>42\n#### 42"},
        {"prompt": CHAT, "reward_model": {"ground_truth": "42", "style": "rule"}},
        {"prompt": CHAT, "reward_model": {"ground_truth": {"question": ASKED, "target": "42"}}},
        {"problem": ASKED, "answer": "42", "messages": [{"role": "assistant", "content": "It is 42"}]},
    ],
    ids=["MATH", "MATH-500", "GSM8K", "verl", "verl with a struct", "open-r1"],
)
def test_layouts_are_known_by_their_columns(tmp_path, row, suffix):
    path = tmp_path / f"problems.{suffix}"
    if suffix == "parquet":
        parquet.write_table(pyarrow.Table.from_pylist([row]), path)
    else:
        path.write_text(json.dumps([row], indent=2) if suffix == "json" else as_jsonl([row]))
    (problem,) = load_problems(str(path)).problems
    assert (problem["answer"], problem["kind"], "messages" in problem) == ("42", "math", False)
    (message,) = problem["prompt"]
    assert message["content"].startswith(ASKED) and message["content"].count(r"\boxed{}") == 1


def test_dapo_keeps_its_own_instruction_and_loses_its_repeats(load):
    prompt = [{"role": "user", "content": f"The last line should be of the form Answer: $Answer.\n\n{ASKED}"}]
    loaded = load("dapo.jsonl", as_jsonl([{"prompt": prompt, "reward_model": {"ground_truth": "42"}}] * 100))
    assert loaded.prompts() == [prompt]
    assert "100 rows repeat 1 problems" in loaded.notes[0]
    assert loaded.reward(completions=["Answer: 42"], **loaded.columns()) == [1]


def test_a_slice_of_a_file_of_repeats_is_refused(load):
    rows = [{"problem": f"What is {n} + 1?", "answer": str(n + 1)} for n in range(5)]
    with pytest.raises(InputError, match="20 rows repeat 5 problems, so other slices"):
        load("tiled.jsonl", as_jsonl(rows * 20), split="train[80%:]")


@pytest.mark.parametrize(
    "solution, gold",
    [
        ("#### Step 1\nAdd them.\n#### Step 2\nWe get $\\boxed{5}$.", "5"),
        ("So it is 4 + 1.\n#### 5", "5"),
        ("$\\frac{\\sqrt{2}}{\\pi}$", "$\\frac{\\sqrt{2}}{\\pi}$"),
        ("no solution", "no solution"),
        ("Adding gives 5.", None),
        ("We add 2 and 3 to get 5, so the answer is 5", None),
    ],
)
def test_a_solution_gives_its_final_answer_or_is_left_out(load, solution, gold):
    rows = [{"problem": "Which?", "solution": solution}, {"problem": ASKED, "solution": "42"}]
    loaded = load("math.jsonl", as_jsonl(rows))
    assert loaded.columns()["answer"] == ([gold, "42"] if gold else ["42"])
    assert any("no \\boxed{} answer" in note for note in loaded.notes) == (gold is None)


def test_other_columns_can_be_named_and_the_rest_reach_the_reward(load):
    rows = [{"Task": ASKED, "meta": {"Target": "042"}, "Topic Name": topic} for topic in ("sums", 3)]
    loaded = load("own.jsonl", as_jsonl(rows), columns={"prompt": "Task", "answer": "meta.Target"})
    dataset = loaded.to_dataset("Be brief.", chat=True)
    assert (dataset["answer"][0], list(dataset["topic_name"])) == ("042", ["sums", "3"])
    assert dataset["prompt"][0][0] == {"role": "system", "content": "Be brief."}
    assert loaded.to_dataset("Be brief.", chat=False)["prompt"][0].startswith(f"Be brief.\n\n{ASKED}")


def test_options_of_ones_own_are_listed_once(load):
    rows = [
        {"question": text, "choices": ["red", "blue"], "answer": "B"}
        for text in ("Sky?", "Sky?\nA. red\nB. blue")
    ]
    loaded = load("own.jsonl", as_jsonl(rows))
    assert [prompt.count("blue") for prompt in loaded.prompts(chat=False)] == [1, 1]
    assert loaded.reward(completions=["Answer: blue", "Answer: A"], **loaded.columns()) == [1, 0]


def test_unusable_rows_are_counted_and_named(load):
    golds = ["1", None, "", r"\frac{1}{2", "0"]
    loaded = load(
        "some.jsonl", as_jsonl([*({"problem": ASKED, "answer": gold} for gold in golds), {"answer": "1"}])
    )
    assert loaded.columns()["answer"] == ["1", "0"]
    assert [note.partition("left out ")[2] for note in loaded.notes] == [
        "2 rows (2, 3; the first is 1): the gold is empty",
        "1 row (4; the first is 1): the gold's braces do not match",
        "1 row (6; the first is 1): the question is empty",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + as_csv(GPQA),
        as_csv(GPQA).replace("\n", "\r\n"),
        as_csv(GPQA, delimiter=";"),
        as_csv(GPQA, delimiter="\t"),
        as_csv([[], *GPQA[:3], [], [""] * 6, *GPQA[3:], []]),
        as_csv([[name.upper() for name in GPQA[0]], *GPQA[1:]]),
        as_csv([*GPQA, ["Total", "47", "54", "63", "79", ""]]),
        as_csv([["Science, second term"], [], *GPQA], delimiter=";"),
    ],
    ids=["byte-order mark", "CRLF", "semicolons", "tabs", "blank rows", "upper case", "totals", "title"],
)
def test_a_csv_file_gives_the_same_problems_however_it_was_saved(load, text):
    assert load("saved.csv", text).problems == load("plain.csv", as_csv(GPQA)).problems


def test_a_jsonl_file_gives_the_same_problems_however_it_was_saved(load):
    rows = [{"problem": f"{n} + 1?", "answer": str(n + 1)} for n in range(3)]
    saved = "\ufeff" + as_jsonl(rows).replace("\n", "\r\n\r\n").replace('"problem"', '"Problem"')
    assert load("saved.jsonl", saved).problems == load("plain.jsonl", as_jsonl(rows)).problems


@settings(max_examples=50, derandomize=True, deadline=None)
@given(
    st.lists(
        st.text(',;\t"\n xé', min_size=1).map(lambda text: f"Q{text}?"), min_size=1, max_size=5, unique=True
    ),
    st.sampled_from(",;\t"),
)
def test_any_question_survives_a_csv_file(tmp_path_factory, questions, separator):
    path = tmp_path_factory.mktemp("csv") / "problems.csv"
    path.write_text(
        as_csv([["question", "answer"], *([text, "1"] for text in questions)], delimiter=separator)
    )
    assert [
        prompt.rpartition("\n\n")[0] for prompt in load_problems(str(path)).prompts(chat=False)
    ] == questions


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", "text,label\nx,1\n", {}, r"\['text', 'label'\].*--columns"),
        ("a.csv", "question,answer,Answer\nx,1,2\n", {}, "two columns are named 'answer'"),
        ("a.csv", "question,answer\nx,1,000\n", {}, "line 2: 3 cells under 2 headers"),
        ("a.csv", 'question,answer\n"x,1\n', {}, "check its quotes"),
        ("a.csv", "question,answer\né,1\n".encode("cp1252"), {}, "save the file as UTF-8"),
        ("a.csv", "question,answer\nx,1\n", {"columns": {"answer": "target"}}, "no column 'target'"),
        ("a.csv", "question,answer\nx,1\n", {"columns": {"label": "answer"}}, "not a role"),
        ("a.csv", "question,answer\nx,1\n", {"split": "train[half]"}, r"like train\[:80%\]"),
        ("a.csv", "question,answer\nx,1\n", {"split": "train[5:]"}, "no usable problem in split"),
        ("a.csv", "question,answer\nx,\n", {}, "the gold is empty"),
        ("a.csv", "question;answer\nx;2\ny;0,75\n", {}, "row 2.*decimal comma"),
        ("a.csv", "question,answer\nx,2\ny,(7.5)\n", {}, "row 2.*negative number"),
        ("a.csv", "question,answer\nx,1\n", {"relative_tolerance": 5}, "such as 0.01 for 1%"),
        ("a.csv", "", {}, "holds no rows"),
        ("a.jsonl", '{"problem": "x", "answer": 1}\n{"problem": \n', {}, "line 3: not valid JSON"),
        ("a.json", "[1, 2]", {}, "expected a JSON object"),
        ("a.parquet", "text", {}, "not a readable Parquet file"),
        ("a.xlsx", "text", {}, "save it as one of"),
    ],
)
def test_a_file_that_cannot_be_read_for_sure_gets_a_message(load, name, content, options, message):
    with pytest.raises(InputError, match=message):
        load(name, content, **options)


def test_the_right_option_is_spread_evenly_and_naming_it_scores_one(load):
    letters, by_question = Counter(), set()
    for seed in range(200):
        loaded = load("gpqa.csv", as_csv(GPQA), seed=seed)
        golds = loaded.columns()["answer"]
        letters.update(golds)
        by_question.add(len(set(golds)))
        for prompt, gold, row in zip(loaded.prompts(chat=False), golds, GPQA[1:], strict=True):
            assert f"\n{gold}) {row[1].strip()}\n" in prompt and "secret" not in prompt
        assert (
            loaded.reward(completions=[f"Answer: {gold}" for gold in golds], **loaded.columns()) == [1] * 10
        )
    assert all(abs(letters[letter] - 500) < 60 for letter in "ABCD")  # three standard deviations
    assert min(by_question) > 1
    assert sorted(loaded.problems[0]["options"]) == ["007", "2", "None", "[3]"]


def test_slices_of_one_file_are_disjoint_and_keep_each_order_of_options(load):
    whole, head, tail = (
        load("gpqa.csv", as_csv(GPQA), split=split) for split in (None, "train[:80%]", "train[80%:]")
    )
    assert (len(head), head.problems + tail.problems) == (8, whole.problems)
    assert shared_problems(head, tail) == []
    assert len(shared_problems(head, load("gpqa.csv", as_csv(GPQA), seed=1))) == 8
    assert load("gpqa.csv", as_csv(GPQA), limit=3).problems == whole.problems[:3]


def test_shared_problems_are_found_under_other_instructions(load):
    asked = f"{ASKED}  Let's think step by step and output the final answer within \\boxed{{}}."
    a = load("a.jsonl", as_jsonl([{"problem": ASKED, "answer": "42"}]))
    b = load("b.jsonl", as_jsonl([{"problem": asked, "answer": "42"}, {"problem": "And 8?", "answer": "48"}]))
    assert shared_problems(a, b) == b.problems[:1]


def test_loading_imports_no_torch(tmp_path):
    (tmp_path / "a.csv").write_text(as_csv(GPQA))
    script = (
        "import sys; from rlvr_entropy.data import load_problems; load_problems('a.csv', split='train[:5]')\n"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
