from dataclasses import dataclass, field
from typing import Any, Literal

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rlvr_entropy.errors import InputError
from rlvr_entropy.recipe.reading import check_types, read_recipe, shipped_recipes
from rlvr_entropy.runs.folder import claim_folder

KNOWN = ["learning_rate", "max_steps", "use_peft", "save_strategy", "system_prompt", "value"]
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@dataclass
class Settings:
    steps: int = 1
    rate: float = 0.1
    flag: bool = False
    name: str | None = None
    modules: list[str] | None = None
    gains: dict[str, Any] = field(default_factory=dict)
    algorithm: Literal["grpo", "ppo"] = "grpo"


def read(folder, text, *words):
    (folder / "mine.yaml").write_text(text, encoding="utf-8")
    return read_recipe(str(folder / "mine.yaml"), list(words), KNOWN)


def test_overrides_replace_the_files_fields(tmp_path):
    text = "\ufefflearning_rate: 2e-5\r\nmax_steps: 3\r\nsave_strategy: no\r\n"
    assert read(tmp_path, text, "--use-peft", "--max_steps=7") == (
        "mine",
        {"learning_rate": 2e-5, "max_steps": 7, "save_strategy": "no", "use_peft": True},
    )


@pytest.mark.parametrize(
    ("words", "value"),
    [
        (["-0.5"], -0.5),
        (["1e-3"], 0.001),
        (["null"], None),
        (["none"], "none"),
        (["010"], "010"),
        (["2026-01-01"], "2026-01-01"),
        (["Answer: one number # only"], "Answer: one number # only"),
        (["{kp: 1e-2}"], {"kp": 0.01}),
        (["[0.3, 0.5]"], [0.3, 0.5]),
        (["q_proj", "v_proj"], ["q_proj", "v_proj"]),
    ],
)
def test_a_command_line_value_means_what_was_typed(tmp_path, words, value):
    assert read(tmp_path, "max_steps: 1", "--value", *words)[1]["value"] == value


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        ("lerning_rate: 1", [], "did you mean 'learning_rate'"),
        ("value: 1", ["--max_step", "1"], "command line; did you mean 'max_steps'"),
        ("value: 1\nvalue: 2", [], "value is set again on line 2"),
        ("value: {a: 1, a: 2}", [], "a is set again"),
        ("value: 1", ["--max_steps=1", "--max-steps=2"], "given twice"),
        ("value: 1", ["max_steps=1"], "--field value"),
        ("value: 1\nmax_steps: [", [], "line 2: not valid YAML"),
        ("- 1", [], "not a recipe"),
        ("recipe_version: 2", [], "upgrade"),
        ("value: !!python/name:os.getcwd", [], "YAML tag"),
        ("value: &a [*a]", [], "holds itself"),
        ("value: " + "[" * 500 + "]" * 500, [], "nested 20 deep"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            [],
            "at most",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_recipe_names_its_cause(tmp_path, text, words, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, *words)


def test_shipped_recipes_are_found_by_name_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "quickstart" in shipped_recipes() and "quickstart" not in shipped_recipes("dsac")
    with pytest.raises(InputError, match=r"unknown field .*quickstart\.yaml"):
        read_recipe("quickstart", [], [])
    with pytest.raises(InputError, match="did you mean 'quickstart'"):
        read_recipe("quikstart", [], [])


@quick
@given(st.text(alphabet="value: -[]{}&*!|>'\"#?,\n\t01e._%", max_size=30))
def test_any_text_is_a_recipe_or_one_clear_error(tmp_path_factory, text):
    for arguments in (["value: " + text], ["value: 1", "--value=" + text]):
        try:
            assert "value" in read(tmp_path_factory.getbasetemp(), *arguments)[1]
        except InputError as error:
            assert "\n" not in str(error)


@quick
@example(["1e5", "no", "010", "", "null", 1e-7, 1e22])
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
        lambda inner: (
            st.lists(inner, max_size=3) | st.dictionaries(st.text("ab1", min_size=1), inner, max_size=3)
        ),
        max_leaves=6,
    )
)
def test_a_stored_recipe_reads_back_unchanged(tmp_path_factory, value):
    with claim_folder(tmp_path_factory.mktemp("run"), {"value": value}, ()) as folder:
        assert read_recipe(str(folder / "recipe.yaml"), [], KNOWN)[1] == {"value": value}


def test_values_are_coerced_to_their_annotations():
    given = {"steps": 1e3, "rate": 1, "flag": "no", "name": 7, "modules": "all-linear", "other": [1]}
    checked = check_types(given, Settings)
    assert checked == {
        "steps": 1000,
        "rate": 1,
        "flag": False,
        "name": "7",
        "modules": ["all-linear"],
        "other": [1],
    }
    assert (type(checked["steps"]), type(checked["rate"])) == (int, float)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"steps": 2.5}, "steps must be a whole number, not 2.5"),
        ({"steps": True}, "steps must be a whole number, not True"),
        ({"steps": None}, "whole number"),
        ({"rate": "nan"}, "rate must be a number"),
        ({"flag": "maybe"}, "true or false"),
        ({"name": 1.10}, "put it in quotes"),
        ({"gains": 3}, "a mapping"),
        ({"algorithm": "dpo"}, "'grpo' or 'ppo'"),
    ],
)
def test_a_wrong_type_names_the_field(fields, message):
    with pytest.raises(InputError, match=message):
        check_types(fields, Settings)


def test_trls_own_configs_can_be_checked():
    from trl import GRPOConfig, ModelConfig

    fields = {
        "save_strategy": "no",
        "bf16": "no",
        "report_to": "none",
        "lora_r": "8",
        "reward_weights": [1, 2],
    }
    assert check_types(fields, GRPOConfig, ModelConfig) == fields | {"bf16": False, "lora_r": 8}
    with pytest.raises(InputError, match="parallelism_config"):
        check_types({"parallelism_config": 3}, GRPOConfig)
