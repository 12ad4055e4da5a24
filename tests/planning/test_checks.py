import json
from pathlib import Path

import pytest

from rlvr_entropy.cli import main
from rlvr_entropy.training.adapter import vllm_requests


def write_problems(questions):
    Path("p.jsonl").write_text("".join(json.dumps({"problem": q, "answer": "2"}) + "\n" for q in questions))
    return "--dataset_name p.jsonl"


def test_all_mistakes_come_in_one_try(dry_run, own_reward):
    mistakes = {
        "--lerning_rate 1": "did you mean 'learning_rate'",
        "--seed many": "seed must be a whole number",
        "--loss_type dpo": "loss_type is 'dpo'",
        "--entropy_controller pdi": "pdi",
        "--per_device_train_batch_size 3": "divisible",
        "--max_completion_length 32768": "8,192 positions",
        "--gpu Z80": "Z80",
        "--plant nothing.json": "no plant file",
        own_reward("def reward(completions, level, **_): ..."): "'level'",
    }
    status, error = dry_run(" ".join(mistakes))
    assert status == 2 and f"{len(mistakes)} mistakes" in error
    assert all(cause in error for cause in mistakes.values())


def test_a_mistake_brings_no_false_ones_after_it(dry_run):
    Path("r.yaml").write_text("entropy_controller: pdi\nentropy_controller_kwargs: {kd: 1}\nmax_steps: 2")
    for words, recipe in (("", "r.yaml"), ("--num_generations 5", "quickstart")):
        status, error = dry_run(words, recipe)
        assert status == 2 and len(error.splitlines()) == 1


def test_data_and_a_model_that_are_both_missing_are_both_named_by_training_too(tmp_path, capsys):
    assert (
        main(["train", "quickstart", f"--dataset_name={tmp_path}/p.csv", f"--model_name_or_path={tmp_path}"])
        == 2
    )
    error = capsys.readouterr().err
    assert "2 mistakes" in error and "p.csv" in error and "cannot load the model" in error


def test_completions_must_fit_the_models_positions(dry_run, model):
    model(max_position_embeddings=4096)
    status, error = dry_run("--max_completion_length 32768")
    assert status == 2 and "4,096 positions" in error and "32,768" in error
    room = 4096 - dry_run()[1]["tokens"]["longest_prompt"]
    assert dry_run(f"--max_completion_length {room}")[0] == 0
    assert f"Lower max_completion_length to {room:,}" in dry_run(f"--max_completion_length {room + 1}")[1]


def test_stretched_positions_count(dry_run, model):
    rope = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 4096}
    model(max_position_embeddings=4096, rope_parameters=rope)
    assert [dry_run(f"--max_completion_length {length}")[0] for length in (16000, 17000)] == [0, 2]


def test_one_long_prompt_among_thousands_is_found(dry_run, model):
    model(max_position_embeddings=256)
    questions = [f"What is {n} + 1?" for n in range(3000)]
    questions[1234] = "What is " + "1 + " * 300 + "1?"
    status, error = dry_run(write_problems(questions))
    assert status == 2 and "problem 1,235" in error


def test_an_evaluations_own_length_is_checked(dry_run):
    Path("r.yaml").write_text("max_steps: 2\neval_sets: {a: {name: small_sums, max_new_tokens: 9000}}")
    assert "eval_sets.a.max_new_tokens is 9,000" in dry_run(recipe="r.yaml")[1]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def reward(completions, level, **_): ...", "columns are: answer"),
        ("def reward(**columns): return columns['level']", "KeyError: 'level'"),
        ("def reward(completions, answer): ...", "unexpected keyword"),
        ("def reward(completions, **_): return [c.strip() for c in completions]", "no attribute 'strip'"),
        ("def reward(**_): return 1.0", "returned 1.0"),
        ("def reward(**_): return [1.0]", "for each completion"),
        ("def reward(answer, **_): return answer", "a finite number"),
        ("async def reward(level, **_): ...", "'level'"),
    ],
)
def test_a_reward_that_training_could_not_use_is_refused(dry_run, own_reward, source, cause):
    status, error = dry_run(own_reward(source))
    assert status == 2 and cause in error


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_reward_gets_all_that_trl_gives(dry_run, own_reward, kind):
    source = f"""
{kind} reward(prompts, completions, completion_ids, answer, trainer_state, log_extra, log_metric, **_):
    log_metric("progress", trainer_state.global_step / trainer_state.max_steps)
    assert all(gold in completion[0]["content"] for completion, gold in zip(completions, answer))
    return [None, *map(len, completion_ids[1:])]
"""
    assert dry_run(own_reward(source))[0] == 0


@pytest.mark.parametrize("mode", ["colocate", "server"])
def test_a_login_node_plans_for_vllm_without_it(dry_run, monkeypatch, mode):
    for module in (vllm_requests.__name__, "rlvr_entropy.planning.dry_run"):
        monkeypatch.setattr(f"{module}.find_spec", lambda _: None)
    status, result = dry_run(f"--use_vllm true --vllm_mode {mode}")
    assert status == 0 and "vLLM is not installed here" in result["notes"][0]


def test_a_config_alone_is_enough(dry_run):
    for path in Path("model").glob("tokenizer*"):
        path.unlink()
    status, result = dry_run()
    assert status == 0 and "no tokenizer" in result["notes"][0] and result["tokens"]["longest_prompt"] > 0
