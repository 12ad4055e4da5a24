"""Changing a gold's number, sign, variable or exponent never passes, however the two are written."""

from dataclasses import dataclass, replace

from hypothesis import given, settings
from hypothesis import strategies as st

from rlvr_verifiers import grade

# Among them every letter that could pass for a unit, an operator or a constant.
VARIABLES = [*"abdghmnstxyEIJKLNTVW", r"\alpha", r"\gamma", r"\theta", r"\vec{u}", r"\bar{z}", "x_{1}", "y'"]
SHAPES = [
    "{}",
    r"\frac{{{}}}{{7}}",
    r"\sqrt{{2}} ({})",
    "f(r) = {}",
    "PQ = {}",
    "(1, {})",
    r"\{{0, {}\}}",
    "$0$,${}$",
    r"{} \text{{ cm}}",
    r"\text{{(B) }} {}",
]
REPLIES = [r"So $\boxed{{{}}}$.", "Answer: ${}$", '{{"answer": "${}$"}}']


@dataclass(frozen=True)
class Term:
    number: int
    powers: dict[str, int]

    def written(self, space):
        factors = [
            name if power == 1 else f"{name}^{{{power}}}" for name, power in self.powers.items() if power
        ]
        return space.join([str(self.number), *(f"{f} " if f[0] == "\\" else f for f in factors)])


@st.composite
def changes(draw):
    names = draw(st.lists(st.sampled_from(VARIABLES), min_size=3, max_size=3, unique=True))
    powers = {name: draw(st.integers(1, 3)) for name in names[: draw(st.integers(0, 2))]}
    term = Term(draw(st.integers(-999, 999).filter(bool)), powers)
    changed = [
        replace(term, number=term.number + draw(st.integers(1, 9))),
        replace(term, number=term.number * 100),
        replace(term, number=-term.number),
    ]
    for name, power in powers.items():
        others = {other: value for other, value in powers.items() if other != name}
        changed += [
            replace(term, powers=others),
            replace(term, powers=others | {names[2]: power}),
            replace(term, powers=powers | {name: power + 1}),
            replace(term, powers=powers | {name: -power}),
        ]
    return term, draw(st.sampled_from(changed[::-1]))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(changes(), st.sampled_from(SHAPES), st.sampled_from(REPLIES), *[st.sampled_from(["", " "])] * 2)
def test_a_changed_gold_never_passes(change, shape, reply, gold_space, space):
    term, changed = change
    gold = shape.format(term.written(gold_space))
    assert grade(REPLIES[0].format(gold), gold).correct
    assert not grade(reply.format(shape.format(changed.written(space))), gold).correct
