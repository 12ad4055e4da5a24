"""Multiple choice. The labels are model-labelled."""

import pytest

from rlvr_verifiers import grade

OPTIONS = ["The proton", "4.2 kJ", "A catalyst lowers the barrier", r"$1.0 \times 10^{2}$ m/s"]


def rewarded(completion, options=None):
    return "".join(letter for letter in "ABCD" if grade(completion, letter, "choice", options).correct)


@pytest.mark.parametrize("options", [None, OPTIONS])
@pytest.mark.parametrize(
    "completion",
    [
        "B",
        "(b)",
        "**B.**",
        "B) 4.2 kJ",
        "A and C fail.\n\n**B**",
        r"\boxed{(B)}",
        r"\boxed{\mathrm{B}}",
        r"$\boxed B$",
        r"\boxed{\text{Option B}}",
        r"\boxed{\textbf{(B)}\ 4.2 \text{ kJ}}",
        r"\boxed{B: 4.2\,\text{kJ}}",
        r"\boxed{B. 4.2 kJ}",
        r"\boxed{\text{Answer: B}}",
        "<answer>B</answer>",
        '{"answer": "B"}',
        "Answer: [B]",
        "Answer - B",
        "Answer: (B) I and III only",
        "Answer: B. II.",
        "Answer: B. E. coli",
        "Answer: B. A is too small.",
        "Answer：B",
        "Answer: Option B",
        "Answer: B (4.2 kJ)",
        "Answer: B - 4.2 kJ",
        "__Answer:__ *B*",
        "## Final Answer\n\n**(B)**",
        "Correct option: B",
        "The correct choice is **B) 4.2 kJ**.",
        "The best answer is B, because (A) and (C) ignore heat.",
        "The answer is B and A is a distractor.",
        "The answer is (B), not (C).",
        "The answer is B, while C is too large.",
        "The answer is most likely B.",
        "The answer is \\(\\text{B}\\).",
        "The answer is not A. The answer is B.",
        "I'll go with (B).",
        "I would choose B.",
        "The answer is A. No wait, B.",
        "Answer: 4.2 kJ (B)",
        "We get 4.2 kJ, which corresponds to option B.",
        "Option A is wrong. Option B is correct.",
        "Therefore, (B) is the correct answer.",
        "Answer: B\n\nA) is too small.\nC) is too large.\nD) has the wrong unit.",
        "Answer: B. Option C claims more, which is incorrect.",
        "Answer: B\nIf the answer is C, energy is not conserved.",
        "Answer: B\nThe answer is a consequence of the first law.",
        "Answer: A. Actually, it's B.",
        "\\boxed{A}\nOn second thought, the answer is B.",
        "Answer: B\nHere $\\boxed{E = mc^2}$ was used.",
        "Answer: B ✅",
        "Answer:\u00a0B",
        "故选：B",
        "故选B。",
        "答案：（B）",
        '{"why": "A is too small, so not A.", "answer": "B"}',
        "Hence the heat released is **B. 4.2 kJ**",
        "Thus, the closest value is:\n\n(B) 4.2 kJ",
        "The most likely value is B.",
        "So the heat is option B.",
        "Answer: B\nWithout the catalyst the answer would be C.",
        "[THINK]Answer: A[/THINK]Answer: B",
    ],
)
def test_one_chosen_letter_is_rewarded(completion, options):
    assert rewarded(completion, options) == "B"


@pytest.mark.parametrize("options", [None, OPTIONS])
@pytest.mark.parametrize(
    "completion",
    [
        "Answer: A/B",
        "Answer: A. and B.",
        "Answer: A. B. C. D.",
        "Answer: A. Also B.",
        "Answer: A - D",
        "Answer: A, plus B",
        "Answer: (A) and I",
        r"\boxed{(A) \lor B}",
        r"\boxed{(A) \text{ else } B}",
        "A)\n\nProtons are positive.\n\nB)",
        "The answer is A as well as C.",
        "Answer: anything other than (B)",
        "Answer: not (B)",
        "Answer: A and B",
        "Answer: (A), (B)",
        "Answer: A B C D",
        "Answer: ABCD",
        "Answer: a or b",
        "Answer: B (or C)",
        "Answer: B, or maybe C",
        "Answer: B, possibly C",
        "Answer: B. It could also be C.",
        "Answer: B, but C is also possible.",
        "Answer: A) one or C) two",
        "Answer: A\nAnswer: B\nAnswer: C\nAnswer: D",
        "Answer:\nA) one\nB) two\nC) three\nD) four",
        "The options are:\nA) one\nB) two\nC) three\nD) four",
        "A\nB\nC\nD",
        "A is correct. B is correct.",
        "The answer is either A or B.",
        "The answer is not B.",
        "Answer: B is incorrect",
        "Answer: A larger mass is needed.",
        "The answer is B cells.",
        "The answer is D-glucose.",
        "The answer is C2H6.",
        "Answer: E",
        "Answer: B\nWait, that is wrong.",
        "Answer: B\nFinal answer: none of these",
        r"\boxed{A} \boxed{B}",
        r"\boxed{\text{(A) one (B) two}}",
        r"\boxed{A + B}",
        r"\boxed{c = 3 \times 10^8}",
        r"\boxed{B",
        "A neutron has no charge.",
        "Answer: A 5 kg mass stays at rest.",
        "Answer: (B) or none of them",
        "Answer: B or E",
        "The answer is B and T cells.",
        "The answer is A and C are both right.",
        "So the one to eliminate is (B).",
        "Therefore the least likely value is:\n\nB. 4.2 kJ",
        "So the best value is (B) or (C).",
        "So is it true that the best value is (B)?",
        "So the remaining options are:\n\nB. one\nC. two",
        "So the missing vitamin is B 12 or so.",
        "The first point is B.",
        "Option B is correct. Wait, the second law says that the",
        "答案不是 B。",
        "不应选B",
        "Answer: B is unlikely",
        "Answer: B only if it is dry",
        "So the option we drop is (B).",
        "The most common error is (B).",
    ],
)
def test_no_letter_is_rewarded_without_one_choice(completion, options):
    assert rewarded(completion, options) == ""


@pytest.mark.parametrize(
    ("completion", "letter"),
    [
        ("The answer is the proton.", "A"),
        (r"\boxed{\text{proton}}", "A"),
        (r"\boxed{4.2\ \text{kJ}}", "B"),
        (r"\boxed{4.2}", "B"),
        ("Answer: A catalyst lowers the barrier.", "C"),
        (r"\boxed{100 \text{ m/s}}", "D"),
        (r"\boxed{4.2\ \text{J}}", ""),
        (r"\boxed{\text{A) 4.2 kJ}}", ""),
        ("Answer: the proton or 4.2 kJ", ""),
        ("The proton is heavy.", ""),
    ],
)
def test_the_text_of_an_option_counts(completion, letter):
    assert rewarded(completion, OPTIONS) == letter


def test_a_letter_is_a_label_even_when_the_options_are_letters():
    blood = ["B", "O", "AB", "A"]
    answers = ["A", "O", "AB", "D) A", "(A) B"]
    assert [rewarded(rf"\boxed{{{answer}}}", blood) for answer in answers] == ["A", "B", "C", "D", "A"]


def test_case_tells_options_apart_when_it_must():
    assert rewarded("Answer: Co", ["CO", "Co", "Ni", "Fe"]) == "B"


@pytest.mark.parametrize(
    ("answer", "chosen"),
    [
        ("I", True),
        ("(I) nine", True),
        ("I - nine", True),
        ("I, because it is odd", True),
        ("I only", False),
        ("I. and II", False),
        ("I; II", False),
        ("(i), (ii)", False),
        ("I and II", False),
        ("I, II, and IV", False),
        ("I (and II)", False),
        ("I for one cannot say", False),
    ],
)
def test_a_numeral_or_a_pronoun_is_not_option_i(answer, chosen):
    options = [*"12345678", "nine", "ten"]
    assert grade(f"The answer is {answer}.", "I", "choice", options).correct == chosen
