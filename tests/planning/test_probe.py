import json
from pathlib import Path

import pytest

from rlvr_entropy.cli import main
from rlvr_entropy.runs.history import read_history


@pytest.fixture
def probe(miniature, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(words="", recipe="quickstart"):
        shared = ["--model_name_or_path", str(miniature), "--bf16", "false"]
        shared += [] if recipe.endswith(".yaml") else ["--dataset_name", "small_sums"]
        assert main(["train", recipe, *shared, "--probe", "--json", *words.split()]) == 0
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    return run


def test_it_measures_the_starting_model_and_saves_nothing(probe, miniature, tmp_path):
    result = probe("--rollouts 4 --learning_rate 0.1 --entropy_target 0.05 --save_steps 1")
    assert not any(tmp_path.iterdir())
    words = f"--model_name_or_path {miniature} --dataset_name small_sums --bf16 false --max_steps 4"
    words += " --learning_rate 0 --entropy_controller none --output_dir run"
    assert main(["train", "quickstart", *words.split()]) == 0
    rows = read_history("run/history.jsonl")
    for figure, key in (("start_entropy", "entropy"), ("reward", "reward"), ("truncated", "truncated")):
        assert result[figure] == pytest.approx(sum(row[key] for row in rows) / 4, abs=0.02)
    assert result["signal_share"] == pytest.approx(1 - sum(row["no_signal_share"] for row in rows) / 4)
    counts = result["problems_by_successes"]
    assert sum(counts) == 16 and sum(n * count for n, count in enumerate(counts)) == 128 * result["reward"]
    assert result["hours"] == pytest.approx(100 * result["seconds_per_step"] / 3600)
    assert result["whole_run_memory_gib"] >= result["memory_gib"] > 0.1


def test_too_short_a_limit_shows_as_truncation_and_no_signal(probe):
    result = probe("--rollouts 2 --max_completion_length 1 --reward_funcs math_reward")
    assert result["truncated"] > 0.9 and result["unreadable"] > 0.5 and result["signal_share"] < 0.3
    assert any("Raise max_completion_length" in note for note in result["notes"])


def test_too_hot_a_policy_is_told_to_cool(probe):
    assert probe("--temperature 1.5 --per_device_train_batch_size 256")["better_temperature"] == "lower"


def test_a_cold_policy_whose_reward_is_for_variety_is_told_to_warm(probe, own_reward):
    reward = own_reward(
        "def reward(completions, **_):\n"
        "    groups = [completions[row // 8 * 8 :][:8] for row in range(len(completions))]\n"
        "    return [float(group.count(each) == 1) for each, group in zip(completions, groups)]"
    )
    result = probe(f"{reward} --temperature 0.3 --per_device_train_batch_size 256")
    assert result["better_temperature"] == "higher"


def test_it_sees_the_recipes_mix_and_the_groups_that_would_be_dropped(probe, own_reward):
    reward = own_reward("def reward(train_set, **_):\n    return [float(each == 'a') for each in train_set]")
    sets = "{a: {name: small_sums, limit: 4, weight: 3}, b: {name: small_sums, weight: 1}}"
    Path("sets.yaml").write_text(f"train_sets: {sets}\nmax_completion_length: 4")
    words = f"{reward} --rollouts 2 --per_device_train_batch_size 32"
    result = probe(f"{words} --dynamic_sampling true", "sets.yaml")
    assert (result["reward"], result["signal_share"], result["completions"]) == (0.75, 0, 64)


def test_ppo_and_reused_rollouts_count_each_completion_once(probe):
    result = probe("--rollouts 2 --num_iterations 2", "ppo_quickstart")
    assert result["completions"] == 64 and result["start_entropy"] > 0


@pytest.mark.parametrize("words", ["--probe --dry-run", "--probe --gpu H100", "--rollouts 3"])
def test_options_of_the_other_kind_are_refused(words):
    assert main(["train", "quickstart", *words.split()]) == 2
