"""Which part of a completion is its answer. The labels are model-labelled."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlvr_verifiers import Reason, grade, last_box

quick = settings(max_examples=200, derandomize=True, deadline=None)

# Each of these answers 12, and not the 7 that it may also mention.
ANSWERS_12 = [
    "12",
    r"\boxed {12}",
    r"$\boxed 12$",
    r"\framebox{12}",
    "<answer>12</answer>",
    "<think>7?</think>\n<answer>\n12\n</answer>",
    "From 7 cases.\nAnswer: 12",
    "From 7 cases.\r\nANSWER: 12\r\n",
    "From 7 cases.\nAnswer = 12",
    "From 7 cases.\n**Answer**: $12$",
    "From 7 cases.\n### Final Answer\n\n12",
    "From 7 cases.\n**Final Answer:**\n\\[\n12\n\\]",
    "From 7 cases.\nA: 12",
    "From 7 cases. #### 12",
    "#### 7. Add them\nDone.\n#### 12",
    "#### 12\n\nI hope that helps.",
    "Final Answer: The final answer is $12$. I hope it is correct.",
    "Final Answer: The number of cases is 12.",
    "Answer: $12",
    "Answer: 12 (twelve)",
    "The answer is: 12",
    "The answer is **12 apples**.",
    "The answer is \\(12\\), since 7 + 5 = 12.",
    "The answer is 12 because 7 is too small.",
    "The answer is 12, not 7.",
    "The answer is therefore x = 12.",
    "The answer is twelve.",
    "So the answer is 12!",
    "Ans: 12",
    r"\boxed{7}. Wait, I dropped a term, so it is really 12.",
    r"The answer is \boxed{12}. (A common mistake is \boxed{7}.)",
    "The answer to the question is 12.",
    "The answer is not 7. The answer is 12.",
    "The answer is 7. Wait, I miscounted. The answer is 12.",
    r"The answer is \boxed{12}, not \boxed{7}.",
    r"It is not \boxed{7} but \boxed{12}.",
    r"\boxed{12}. If the answer is 7, the sum is odd.",
    r"\boxed{12}. Let us check the answer: 7 + 5 = 12.",
    r"\boxed{12}. This answer is 7 more than the last one.",
    r"\boxed{12}. The answer is correct.",
    r"\boxed{12}. The answer is yes.",
    r"\boxed{12}. Wait, let me check: 7 + 5 = 12. Yes.",
    r"\boxed{12}. The tempting answer is 7.",
    r"\boxed{12}, and I put it in \boxed{} as asked.",
    r"\boxed{12} months, or 1 year.",
    r"\boxed{12}, or equivalently \boxed{\frac{24}{2}}.",
    r"We have $2x = 24$, or $x = \boxed{12}$.",
    r"The side is $4s$, or $\boxed{12}$.",
    r"First $a = \boxed{7}$, so the total is $\boxed{12}$.",
    "Step 1 gives \\boxed{7}.\n\nStep 2 adds five more to it.\n\\[\\boxed{12}\\]",
    r"\boxed{7}. Actually, the answer is 12.",
    r"\boxed{7}. Wait, it should be 12.",
    r"\boxed{7}, or rather \boxed{12}.",
    r"Maybe \boxed{7}? Let me recompute. It is \boxed{12}.",
    r"\boxed{7}. Hmm, that may be off. Counting again, I get \boxed{12}.",
    "\\boxed{7}\n\nCorrection: \\boxed{12}",
    "\\boxed{7}\n\nFinal answer: \\boxed{12}",
    "\\boxed{7}\nThat was a mistake.\nFinal answer: the count is 12.",
    r"\boxed{7 oh, let me restart. \boxed{12}",
    r"<think>\boxed{7}</think><think>\boxed{7}</think>\boxed{12}",
    "The answer is \\begin{align*} 7 + 5 \\\\\n&= \\boxed{12}\\end{align*}",
    r"The answer is $1007 + 5$, and its last two digits are $\boxed{12}$.",
    "The answer is 12 ✅",
    "Answer: 12 🎉🎉",
    "**Answer:** 12 ✔️",
    "The\u00a0answer\u00a0is\u00a012.",
    "Final answer:\u202f12\u200b",
    "The answer is 12</s>",
    "Answer: 12 hens",
    "Answer: 12 boys",
    '{"work": "The answer is 7 at first.", "final_answer": 12}',
    '{"answer": "12", "check": "7 + 5", "confidence": 0.7}',
    'Here it is:\n```json\n{"steps": [{"answer": 7}], "Answer": "\\boxed{12}"}\n```\nDone.',
    r'{"answer": "\frac{24}{2}"}',
    r'{"answer": "\\frac{24}{2}"}',
    r'{"answer": 7} Wait, that misses five: \boxed{12}',
    "共有 7 种。\n最终答案：12",
    "**答案**：12 个",
    "因此，答案为 $12$，因为 7 太小。",
    "答：一共有12个。",
    "【答案】12",
    "答案是 7。不对，答案是 12。",
    "答案是 12，而不是 7。",
    r"所以答案是 $\boxed{12}$。如果不计顺序，答案是 7。",
    "答えは12です。",
    "{'work': 'add 7', 'answer': 12}",
    '{"result": 7, "answer": {"value": 12}}',
    "The answer is <|begin_of_box|>12<|end_of_box|>.",
    "The answer is 12.\n\nQuestion: Tom has 7 apples and buys three more at the market. How many does he",
    r"\boxed{12}. Had repeats been allowed, the final answer would be 7.",
    r"\boxed{12}. Someone who forgot the rule would say the answer is 7.",
    r"\boxed{12}. With repeats allowed, the answer is 7.",
    r"\boxed{12}. Had we ignored order, the answer would be 7.",
    r"\boxed{12}. If we used five instead, the answer would be 7.",
    r"\boxed{12}. Note: the answer is 7 when zero is left out.",
    "Answer: 12\nIn base five the answer is 7.",
    "The answer is 12. Without the rule, the answer would be 7.",
    r"\boxed{7}. Adding the other five, the final answer is 12.",
    r"\boxed{7} for one side. So the answer is 12.",
    "Maybe the answer is 7. Counting again gives more. So the answer would be 12.",
    "Maybe the answer is 12. Let me check: 7 + 5 = 12. Yes, that works.",
    "The answer is 12.\n\nLet me know if you have any other questions",
    "The answer is 12. The reasons:\n- seven come from the rows\n- five more come from the columns",
    "So it is \\boxed{12}.\n\nLet's confirm with code:\nfor row in",
    r"[THINK]\boxed{7}[/THINK]The answer is 12.",
    r"◁think▷\boxed{7}◁/think▷\boxed{12}",
    r"<|channel|>analysis<|message|>\boxed{7}<|end|><|start|>assistant<|channel|>final<|message|>12",
    r"<think>I could use <reasoning> tags. \boxed{7}</think>\boxed{12}",
    "<reasoning>The answer is 7.</reasoning>\n<answer>12</answer>",
    "<answer>12</answer>\n<reasoning>Seven and five.</reasoning>",
    r"analysis of the 7 cases gives \boxed{12}",
]
# None of these commits to 12 or to 7.
NO_ANSWER = [
    "We have 7 + 5 = 12",
    "There are 7 cases.\n12",
    "#### 12 ways to count\nFirst take 7",
    "A: 12\nB: 7",
    "Is the answer 12?",
    "Maybe the answer is 12?",
    "The answer is not 12.",
    "I don't think the answer is 12.",
    "If the answer is 12, then we are done.",
    "The answer is greater than 12.",
    "The answer is 12 or 7.",
    "The answer is 12, or maybe 7.",
    "The answer is 12, but it could also be 7.",
    "The answer is 12. Or 7.",
    "The answer is 12 (or 7).",
    "The answer is either 7 or 12.",
    "The answer is between 7 and 12.",
    "Answer: 7, 12",
    r"\boxed{7}. Wait, or maybe it is 12.",
    r"\boxed{12}, unless zero counts, in which case it is 7.",
    r"Under one reading it is \boxed{7}. Under another, it is \boxed{12}.",
    "Answer: 7 12",
    "Answer: 7\nAnswer: 12",
    "Answer: 12 is wrong",
    r"\boxed{7}\boxed{12}",
    "\\boxed{7}\n\\boxed{12}",
    "Candidates:\n1. \\boxed{7}\n2. \\boxed{12}",
    "Option one: \\boxed{7}\nOption two: \\boxed{12}",
    r"\boxed{7} and \boxed{12}",
    r"\boxed{12} or 7",
    r"$\boxed{12}$ (or possibly $7$)",
    r"It is either 7 or \boxed{12}.",
    r"The answer is \boxed{7}. Alternatively, it is \boxed{12}.",
    r"The answer is \boxed{7}. Or perhaps \boxed{12}.",
    r"The answer is \boxed{7}. Another possible answer is \boxed{12}.",
    r"The answer is \boxed{7}. But \boxed{12} is also possible.",
    r"The answer is \boxed{7}. It can also be \boxed{12}.",
    r"The answer is \boxed{12}. It might also be 7.",
    r"If order matters, \boxed{7}. If it does not, \boxed{12}.",
    r"If order matters, \boxed{7}; otherwise we get \boxed{12}.",
    r"I get \boxed{7}, or, if I made a mistake, \boxed{12}.",
    r"I get \boxed{7} or \boxed{12}. So the answer is \boxed{7} or \boxed{12}.",
    r"The answer is not \boxed{12}.",
    r"\boxed{12} is wrong.",
    r"\boxed{12}. Wait, that's not right. Let me start over and",
    r"\boxed{12}. No, the answer is \boxed{7",
    r"\boxed{12}. Final answer: \boxed{}",
    r"\boxed{12}</think>",
    r"\boxed{12}</think> I am not sure.",
    r"<think>done</think>\boxed{12}<think>but",
    r"[THINK]\boxed{12}[/THINK]",
    r"<thinking>It is \boxed{12}.",
    r"<seed:think>It is \boxed{12}.",
    r"<|begin_of_thought|>It is \boxed{12}.",
    "<|channel>thought\nIt is \\boxed{12}.",
    r"analysisWe get \boxed{12}.",
    r"<think>I end with </reasoning> and \boxed{12}.",
    "Perhaps the answer is 12. Let me test it on the second equation.",
    r"My guess is \boxed{12}. Now the odd case, where we have 7 +",
    "So the answer is 12. Wait, the second row has",
    "So the answer is 12. The problem also asks for distinct digits, and the first of them must then be",
    r"We get \boxed{12}. Hmm, but then the corners are counted in",
    r"\boxed{7}. Without that rule it would be \boxed{12}.",
    "Answer: 12 ❌",
    "The answer is 12 🤔",
    '{"reasoning": "The answer is 12.", "answer": null}',
    '{"answer": [7, 12]}',
    '{"answer": "7 or 12"}',
    "答案是 12 或 7。",
    "答案是 12，也可能是 7。",
    "答案是 12 吗？",
    "我不认为答案是12。",
    "答案可能是12，我再检查一下，第一行有",
    "Answer: ➖12",
    '{"answer": 12} or {"answer": 7}',
    "So the answer is 12. Wait, that seems too easy. Row one has 9.",
    r"Is it \boxed{12}? Let me recount the rows: 9, 8",
    "答案是不是 12",
    "如果答案是 12，那么矛盾。",
    "答案是 12。不对。",
    "答：至少有12个。",
]


@pytest.mark.parametrize("completion", ANSWERS_12)
def test_the_final_answer_counts_and_no_other(completion):
    assert grade(completion, "12").correct
    assert not grade(completion, "7").correct


@pytest.mark.parametrize("completion", NO_ANSWER)
def test_mentions_hedges_and_retractions_earn_nothing(completion):
    assert not grade(completion, "12").correct
    assert not grade(completion, "7").correct


@pytest.mark.parametrize(
    ("completion", "gold"),
    [
        (r"$x = \boxed{7}$ or $x = \boxed{12}$", "12, 7"),
        ("The roots are\n\\[\\boxed{7}\\]\nand\n\\[\\boxed{12}\\]", r"\{7, 12\}"),
        (r"$\boxed{x = 7}$ and $\boxed{y = 12}$", "(7, 12)"),
        ("The answer is Monday.", r"\text{Monday}"),
        ("The answer is 4:30 p.m.", r"\text{4:30 p.m.}"),
        ("The answer is $1,250.50.", "1250.5"),
        ("The answer is (3, -4).", "(3,-4)"),
        (r"The answer is $\frac{\pi}{2}$.", r"\pi/2"),
        (r"\boxed{\frac13}, so the answer is approximately 0.33.", "1/3"),
        (r"\boxed{\{1, 2\}}", "2, 1"),
        (r'{"answer": 1} No, wait: \boxed{\begin{pmatrix}1\\2\end{pmatrix}}', "(1, 2)"),
    ],
)
def test_answers_of_other_shapes(completion, gold):
    assert grade(completion, gold).correct


@pytest.mark.parametrize(
    ("completion", "answer", "reason"),
    [
        (r"\boxed{12}", "12", Reason.EQUAL),
        (r"\boxed{7}", "7", Reason.DIFFERENT),
        (r"\boxed{7} or \boxed{12}", "7, 12", Reason.SEVERAL),
        (r"\boxed{\foo 3}", r"\foo 3", Reason.UNREADABLE),
        ("I give up.", None, Reason.NO_ANSWER),
        (r"\boxed{12", None, Reason.UNCLOSED_BOX),
        (r"<think>\boxed{12}", None, Reason.UNCLOSED_THINK),
        (r"\boxed{12}. That is wrong.", None, Reason.RETRACTED),
    ],
)
def test_a_verdict_says_what_was_found_and_why(completion, answer, reason):
    verdict = grade(completion, "12")
    assert (verdict.answer, verdict.reason) == (answer, reason)


PIECES = (
    r"\boxed{ \boxed { } \{ \} ( ) [ ] $ \ \\ \text{ \frac \sqrt ^ _ , . : "
    r"= < % ° ² ½ ⟦ \pm \cup 0 3 x A or Answer: #### /"
)
debris = st.lists(st.sampled_from([*PIECES.split(), " ", "\n"]) | st.text(max_size=2), max_size=25).map(
    "".join
)
balanced = st.recursive(
    st.sampled_from(["1", "x", r"\{", r"\}", " + ", r"\frac"]),
    lambda inner: st.lists(inner, max_size=3).map(lambda parts: "{" + "".join(parts) + "}"),
)


@quick
@given(debris, debris, st.sampled_from(["math", "choice"]))
def test_any_text_gets_a_verdict(completion, gold, kind):
    for text in (completion, rf"\boxed{{{completion}}}"):
        verdict = grade(text, gold if kind == "math" else "A", kind, [gold, completion])
        assert verdict.correct == (verdict.reason is Reason.EQUAL)


@quick
@given(debris, st.integers())
def test_nothing_in_a_think_block_counts(thought, number):
    assert grade(rf"<think>{thought}</think>\boxed{{{number}}}", number).correct
    assert not grade(rf"<think>{thought}\boxed{{{number}}}</think>", number).correct


@quick
@given(debris, balanced)
def test_a_box_is_read_to_its_own_closing_brace(before, content):
    assert last_box(rf"{before} \boxed{{{content}}} and {{more}}") == content.strip()


@quick
@given(st.integers(0, 10**30), st.data())
def test_a_cut_off_box_is_never_right(number, data):
    whole = rf"So the answer is $\boxed{{{number}}}"
    cut = whole[: data.draw(st.integers(0, len(whole) - 1))]
    assert not grade(cut, cut.partition("{")[2] or number).correct


@pytest.mark.parametrize("tag", ["Thinking", "THOUGHT", "Reasoning", "reason", "Scratchpad"])
def test_a_reasoning_tag_is_known_in_any_case(tag):
    assert not grade(rf"<{tag}>\boxed{{5}} and so", "5").correct
    assert grade(rf"<{tag}>\boxed{{4}}</{tag}>\boxed{{5}}", "5").correct


@pytest.mark.parametrize(
    "remark",
    [
        r"(a common slip gives \boxed{5})",
        r"Some students get $\boxed{5}$ by mistake.",
        r"Many wrongly get \boxed{5}.",
        r"Note that \boxed{5} is a common error.",
    ],
)
def test_a_box_that_is_called_a_mistake_replaces_nothing(remark):
    assert grade(rf"\boxed{{4}}. {remark}", "4").correct
