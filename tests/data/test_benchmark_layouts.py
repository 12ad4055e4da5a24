"""The layouts of public benchmarks, on rows of our own."""

import json

import pytest

from rlvr_entropy.data import load_problems
from rlvr_entropy.errors import InputError

ASKED = "What is 6 times 7?"
TEXTS = ["41", "42", "43"]


@pytest.fixture
def load(tmp_path):
    def write_and_load(*rows, **options):
        (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return load_problems(str(tmp_path / "rows.jsonl"), **options)

    return write_and_load


def questions(loaded):
    return [prompt.rpartition("\n\n")[0] for prompt in loaded.prompts(chat=False)]


@pytest.mark.parametrize(
    "cells",
    [
        {"choices": TEXTS, "answer": 1},
        {"choices": TEXTS, "answer": "42"},
        {"choices": str(TEXTS), "answer": "(b)"},
        {"options": ["(A)41", "(B)42", "(C)43"], "label": ["B"], "answer": None, "passage": None},
        {"options": {"A": 41, "B": 42, "C": 43, "D": None}, "label": "B", "answer": "forty-two"},
        {"options": ["A)A)41", "B)B)42", "C)C)43"], "correct": "B"},
        {"options": "A) 41 B) 42 C) 43", "Answer": "B. 42"},
        {"options": "a ) 41 , b ) 42 , c ) 43", "correct": "b"},
        {"choices": {"text": TEXTS, "label": ["1", "2", "3"]}, "answerKey": "2"},
        {
            "choices": [{"label": label, "text": text} for label, text in zip("ABC", TEXTS, strict=True)],
            "answer": "B",
        },
        {"A": "41", "B": "42", "C": "43", "answer": "B"},
        {"Option 1": "41", "Option 2": "42", "Option 3": "43", "Option 4": "", "answer": "B"},
    ],
)
def test_options_are_listed_once_and_the_gold_is_a_letter(load, cells):
    loaded = load({"question": ASKED, **cells})
    assert questions(loaded) == [f"{ASKED}\n\nA) 41\nB) 42\nC) 43"]
    assert [loaded.problems[0][key] for key in ("kind", "answer", "options")] == ["choice", "B", TEXTS]


@pytest.mark.parametrize(("golds", "letters"), [([0, 2, 1], "ACB"), ([3, 1, 2], "CAB"), (["0", "1.0"], "AB")])
def test_the_whole_file_shows_where_positions_are_counted_from(load, golds, letters):
    rows = [{"question": f"{ASKED} ({n})", "options": TEXTS, "answer": gold} for n, gold in enumerate(golds)]
    assert load(*rows).columns()["answer"] == list(letters)
    assert load(*rows, split="train[-1:]").columns()["answer"] == [letters[-1]]


@pytest.mark.parametrize(
    "cells", [{"options": TEXTS, "answer": 1}, {"choices": ["2", "0", "1"], "answer": "0"}]
)
def test_a_gold_with_two_readings_is_refused(load, cells):
    with pytest.raises(InputError, match=r"the golds may be .* or positions"):
        load({"question": ASKED, **cells})


@pytest.mark.parametrize(
    ("question", "cells", "kind", "gold"),
    [
        ("Which? A. 41 B. 42", {"answer": "B. 42"}, "choice", "B"),
        ("Which?\n(a) 41\n(b) 42", {"answer": "(b)"}, "choice", "B"),
        ("Which? A. 41 B. 42", {"answer": "42", "choice_answer": "B"}, "choice", "B"),
        ("Which? (F) 1 (G) 2 (H) 3 (J) 4 (K) 5", {"answer": "K"}, "choice", "K"),
        ("Which vertex is nearest?", {"answer": "B"}, "math", "B"),
        ("(a) Add a and b. (b) Subtract a.", {"answer": "b"}, "math", "b"),
        ("Add a and b.", {"a": 1, "b": 2, "answer": 3}, "math", "3"),
        (ASKED, {"solution": r"\boxed{42}", "label": "algebra"}, "math", "42"),
    ],
)
def test_a_letter_is_a_choice_where_the_question_lists_options(load, question, cells, kind, gold):
    loaded = load({"question": question, **cells}, {"question": ASKED, **dict.fromkeys(cells, "7")})
    assert (questions(loaded)[0], loaded.problems[0]["kind"], loaded.problems[0]["answer"]) == (
        question,
        kind,
        gold,
    )


def test_a_file_of_letter_golds_is_multiple_choice(load):
    loaded = load(*({"prompt": [{"role": "User", "content": ASKED}], "label": gold} for gold in "BC"))
    assert loaded.columns()["kind"] == ["choice", "choice"]


@pytest.mark.parametrize("column", ["Body", "passage", "context"])
def test_what_a_question_refers_to_stands_before_it(load, column):
    row = {column: "Ann has 3 hens.", "Question": "How many?", "Answer": 3.0}
    assert questions(load(row)) == ["Ann has 3 hens.\n\nHow many?"]
    assert questions(load(row, columns={"context": ""})) == ["How many?"]
    assert questions(load(row | {"Question": "Ann has 3 hens. How many?"})) == ["Ann has 3 hens. How many?"]
    assert questions(load(row | {column: "Ann has 3 hens. How many?"})) == ["Ann has 3 hens. How many?"]


@pytest.mark.parametrize("options", [{"opa": "x", "opb": "y"}, {"endings": ["x", "y"]}])
def test_options_under_rarer_names_reach_the_prompt(load, options):
    loaded = load(*({"question": f"Which, {n}?", "label": n} | options for n in (0, 1)))
    assert loaded.columns()["answer"] == ["A", "B"] and loaded.columns()["options"] == [["x", "y"]] * 2


def test_only_figures_make_a_row_of_totals(tmp_path):
    path = tmp_path / "sums.csv"
    path.write_text("topic,question,answer\nmean,(2+4)/2 = ?,3\nsum,2+3,5\nTotal,2 problems,8\n")
    assert load_problems(str(path)).columns()["answer"] == ["3", "5"]


def test_an_empty_column_gives_way_to_the_next(load):
    loaded = load({"problem": ASKED, "answer": None, "solution": "6 * 7\n#### 42"})
    assert loaded.columns()["answer"] == ["42"] and "taken from 'solution'" in loaded.notes[0]


@pytest.mark.parametrize(
    ("cells", "right", "wrong"),
    [
        ({"answer": ["0.5\n", r"\frac12"]}, "1/2", "0.5, 0.5"),
        ({"answer": "['0.5', '1/2']"}, "1/2", "0.5, 0.5"),
        ({"answer": [2, 2]}, "[2, 2]", "2"),
        ({"answer": [5, 3.5, 1]}, "(5, 7/2, 1)", "[1, 3.5, 5]"),
        ({"answer": ["2", "2"], "Answer_type": "list of integer"}, "[2, 2]", "2"),
    ],
)
def test_a_list_is_one_values_spellings_or_a_vector(load, cells, right, wrong):
    loaded = load({"problem": ASKED, **cells})
    rewards = [loaded.reward([rf"\boxed{{{answer}}}"], **loaded.columns()) for answer in (right, wrong)]
    assert rewards == [[1], [0]]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"answer": "#VALUE!"}, "spreadsheet's error"),
        ({"answer": "#¡DIV/0!"}, "spreadsheet's error"),
        ({"question": "#REF!"}, "spreadsheet's error"),
        ({"options": ["#N/A", "42"], "answer": "B"}, "spreadsheet's error"),
        ({"answer": "2-Jan"}, "a date or a formula"),
        ({"answer": "02-Jan-24"}, "a date or a formula"),
        ({"answer": "2024-01-02 00:00:00"}, "a date or a formula"),
        ({"answer": "TBD"}, "placeholder"),
        ({"answer": "=B2*7"}, "a date or a formula"),
        ({"question": "Grand total"}, "row of totals"),
        ({"body": ""}, "body is empty"),
        ({"answer": ["0.01", "0.02"]}, "different values"),
        ({"answer": [5, None]}, "unusable entry"),
        ({"answer": [5, "n/a"], "answer_type": "list of integer"}, "unusable entry"),
        ({"options": TEXTS, "answer": "AC"}, "several options are right"),
        ({"options": TEXTS, "answer": "D"}, "none of the options"),
        ({"options": "['41' '42']", "answer": "A"}, "not a list"),
        ({"image_1": "7.png"}, "picture"),
        ({"Picture": "images/7.png"}, "picture"),
    ],
)
def test_a_row_that_would_be_misread_is_left_out_with_its_cause(load, cells, cause):
    sound = {"body": "Think.", "question": ASKED, "answer": "42"}
    loaded = load(sound, sound | cells)
    assert len(loaded) == 1 and cause in loaded.notes[0]


def test_a_tolerance_reaches_the_reward(load):
    for tolerance, reward in ((None, 0), (0.01, 1)):
        loaded = load({"problem": "Pi?", "answer": 3.14}, relative_tolerance=tolerance)
        assert loaded.reward([r"\boxed{\pi}"], **loaded.columns()) == [reward]


@pytest.mark.parametrize(
    ("name", "answers"),
    [
        ("body_and_question.jsonl", "44;40;34;48"),
        ("choice_gold_with_text.jsonl", "A;C;D;B"),
        ("choice_index_gold.jsonl", "A;C;D;B"),
        ("choice_label_column.jsonl", "A;C;D;B"),
        ("choice_lettered_options.jsonl", "A;C;D;B"),
        ("choice_options_in_one_string.jsonl", "A;C;D;B"),
        ("messages_and_label.jsonl", "44;40;34;48"),
        ("gold_in_several_spellings.json", "1/2;300000;45;42"),
        ("gold_is_a_vector.json", "[5, 3];[7, 1];[3, 4];44"),
    ],
)
def test_collected_layouts_reward_their_answers_and_no_others(test_data, name, answers):
    loaded = load_problems(str(test_data / "failing" / name))
    boxes = [rf"\boxed{{{answer}}}" for answer in answers.split(";")]
    assert loaded.notes == [] and loaded.reward(boxes, **loaded.columns()) == [1] * 4
    assert loaded.reward(boxes[::-1], **loaded.columns()) == [0] * 4


def test_a_stray_letter_among_hundreds_of_values_stays_math(load):
    rows = [{"problem": f"What is {n} + 1?", "answer": n + 1} for n in range(300)]
    loaded = load({"problem": "Which? A. 41 B. 42", "answer": "B"}, *rows)
    assert set(loaded.columns()["kind"]) == {"math"}
