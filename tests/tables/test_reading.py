"""The one reader behind problem files, saved completions and CSV logs."""

import io
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlvr_entropy.errors import InputError
from rlvr_entropy.tables import read_table
from rlvr_entropy.tables.json_values import json_values

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text('"\\[]{},é😀\n a'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab"), inner, max_size=3),
    max_leaves=5,
)


class Trickle(io.StringIO):
    """Gives a few characters at a time, so that a read ends inside every kind of token."""

    def __init__(self, text, size):
        super().__init__(text)
        self.size = size

    def read(self, _):
        return super().read(self.size)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.fixed_dictionaries({"cell": values}), max_size=4), st.integers(1, 9), st.booleans())
def test_json_is_read_alike_wherever_a_read_ends(rows, size, as_array):
    text = json.dumps(rows, indent=1) if as_array else "\n".join(map(json.dumps, rows))
    assert json.dumps(list(json_values(Trickle(text, size), Path("a")))) == json.dumps(rows)


@pytest.mark.parametrize(
    "text", ['[{"a": 1},\n{"a": 2}\n{"a": 3}]', '[{"a": 1},\n\n{"a": 2}', '{}\n{}\n{"a": "']
)
def test_broken_json_is_named_by_its_line(text):
    with pytest.raises(InputError, match="line 3: not valid JSON"):
        list(json_values(Trickle(text, 4), Path("a")))


@pytest.mark.parametrize(("name", "start"), [("a.json", '{"a": "'), ("a.csv", 'a,b\n1,"')])
def test_a_row_past_the_limit_is_refused(tmp_path, name, start):
    (tmp_path / name).write_text(start + "x" * (2**25 + 1))
    with pytest.raises(InputError, match=r"33,?554,?432"):
        read_table(tmp_path / name, lambda header: "a" in header)


def test_totals_are_skipped_but_not_a_row_whose_topic_is_the_mean(tmp_path):
    (tmp_path / "a.csv").write_text("topic,question,answer\nmean,What is it?,4\nSubtotal,,4\n,TOTAL:,4\n")
    table = read_table(tmp_path / "a.csv", lambda header: "question" in header)
    assert [row["topic"] for row in table.rows()] == ["mean"] and table.length == 1
