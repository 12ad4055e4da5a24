import pytest

from rlvr_verifiers import Reason, answer_reward, choice_reward, gold_fault, grade, math_reward


def test_text_and_conversations_are_rewarded_as_trl_calls():
    conversation = [
        {"role": "assistant", "content": r"\boxed{3}"},
        {"role": "assistant", "content": r"\boxed{4}"},
        {"role": "tool", "content": r"\boxed{3}"},
    ]
    extras = {"prompts": ["p"] * 3, "completion_ids": [[1]] * 3, "trainer_state": None}
    assert math_reward(
        completions=[r"\boxed{4}", conversation, conversation], answer=[4, "4", "3"], **extras
    ) == [1, 1, 0]
    assert choice_reward(completions=["Answer: B", "Answer: B"], answer=["B", "C"]) == [1, 0]


def test_each_row_is_graded_by_its_own_kind():
    completions = [r"\boxed{0.5}", r"\boxed{\text{blue}}"]
    columns = {"answer": ["1/2", "B"], "kind": ["math", "choice"], "options": [None, ["red", "blue"]]}
    assert answer_reward(completions, **columns) == [1, 1]


@pytest.mark.parametrize(("opening", "closing"), [("<think>\n", "</think>"), ("[THINK]", "[/THINK]")])
def test_a_think_block_opened_by_the_prompt_must_be_closed(opening, closing):
    completions = [r"perhaps \boxed{4}", rf"yes{closing}\boxed{{4}}"]
    assert math_reward(completions, answer=["4", "4"], prompts=[f"2 + 2?\n{opening}"] * 2) == [0, 1]


def test_each_row_has_its_own_tolerance():
    columns = {"answer": ["3.14"] * 2, "relative_tolerance": [None, 0.001]}
    assert math_reward([r"\boxed{\pi}"] * 2, **columns) == [0, 1]
    with pytest.raises(ValueError, match="below 1, not 5"):
        grade("3", "3", relative_tolerance=5)


@pytest.mark.parametrize(
    "gold",
    [
        None,
        "",
        " ",
        "$$",
        float("nan"),
        "proof",
        "#DIV/0!",
        "#N/A",
        "7-",
        r"\frac{1}{2",
        ["1"],
        "word " * 20,
        "1" * 3000,
    ],
)
def test_a_gold_that_cannot_be_graded_neither_earns_nor_denies(gold):
    completion = rf"\boxed{{{gold}}}"
    assert gold_fault(gold)
    assert grade(completion, gold).reason is Reason.BAD_GOLD
    with pytest.warns(UserWarning, match="no reward for gold"):
        assert math_reward([completion], answer=[gold]) == [None]


def test_a_choice_gold_is_the_letter_of_an_option():
    assert gold_fault("(b)", "choice") is None
    assert gold_fault("C", "choice", ["yes", "no"]) == "the gold is not a letter from A to B"


def test_mistakes_of_the_caller_are_named():
    with pytest.raises(ValueError, match="column named 'answer'"):
        math_reward([r"\boxed{4}"], solution=["4"])
    with pytest.raises(ValueError, match="math or choice"):
        grade("4", "4", kind="code")
