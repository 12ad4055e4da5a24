import json
import shlex

import pytest

from rlvr_entropy.cli import main
from rlvr_entropy.control import LAWS
from rlvr_entropy.control.plan import ControlSettings, plan_controller
from rlvr_entropy.recipe.reading import read_fields, shipped_recipes
from rlvr_entropy.runs.folder import claim_folder
from rlvr_entropy.simulate.plant import ACTUATORS, Plant
from rlvr_entropy.simulate.plant_file import load_plant, save_plant
from rlvr_entropy.training.config import EntropyGRPOConfig
from rlvr_entropy.training.plan import plan_loop

WEAK = "--entropy_target 0.5 --entropy_controller pid --entropy_actuator bonus --entropy_coef_max 0.001"


def test_the_quickstart_holds_and_nothing_is_written(dry_run, tmp_path):
    status, result = dry_run()
    assert (status, result["verdict"], result["steps"], result["controller"]) == (0, "holds", 100, "auto")
    assert result["start_entropy"] > result["target"]
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize("recipe", shipped_recipes())
def test_no_shipped_recipe_fails(dry_run, model, recipe, tmp_path):
    (tmp_path / "sums.csv").write_text(
        "problem,answer\n" + "".join(f"{n} + 1?,{n + 1}\n" for n in range(200))
    )
    model(max_position_embeddings=32_768)
    fields = read_fields(shipped_recipes()[recipe])
    unset = [
        f"--{key} null"
        for key in fields
        if key.startswith(("dataset_", "eval_sets")) and key != "dataset_name"
    ]
    assert dry_run(" ".join(["--dataset_name sums.csv", *unset]), recipe)[0] == 0


@pytest.mark.parametrize(
    "words",
    [
        "--entropy_target 0.1",
        "--entropy_target 2",
        "--entropy_target null --start_entropy 0.2",
        "--learning_rate 1e-3 --use_peft true",
        "--learning_rate 1e-7 --lr_scheduler_type cosine --warmup_steps 10",
        "--num_iterations 4 --max_steps 300",
        "--max_steps 1",
    ],
)
def test_the_default_law_passes_sound_recipes(dry_run, words):
    assert dry_run(words)[0] == 0


def test_ppo_is_simulated_from_the_end_of_its_warm_up(dry_run):
    ppo, grpo = (
        dry_run("--warmup_steps 20 --entropy_target 0.5", recipe)[1]
        for recipe in ("ppo_quickstart", "quickstart")
    )
    assert (ppo["steps"], ppo["held"]) == (120, grpo["held"])


@pytest.mark.parametrize(
    ("words", "verdict"),
    [
        (WEAK, "collapses"),
        (
            "--entropy_target 0.5 --entropy_controller pid --entropy_actuator bonus "
            "--entropy_coef_min 0.5 --entropy_coef_max 1",
            "runs away",
        ),
    ],
)
def test_a_feedback_law_that_would_fail_exits_1(dry_run, words, verdict):
    status, result = dry_run(words)
    assert (status, result["verdict"], result["ok"]) == (1, verdict, False)


@pytest.mark.parametrize(
    ("words", "verdict", "note"),
    [
        ("--entropy_controller none", "collapses", "does not read entropy"),
        ("--entropy_coef 0.5", "runs away", "does not read entropy"),
        ("--entropy_controller variance_linear", None, "Not simulated"),
        ("--entropy_actuator clip_cov", None, "Not simulated"),
    ],
)
def test_baselines_and_unmodelled_laws_get_a_note(dry_run, words, verdict, note):
    status, result = dry_run(words)
    assert (status, result["verdict"]) == (0, verdict) and note in result["notes"][-1]


def test_batches_are_checked_for_the_jobs_processes(dry_run):
    small = "--per_device_train_batch_size 2"
    status, error = dry_run(small)
    assert status == 2 and "divisible" in error
    assert dry_run(f"{small} --num_processes 4")[1]["completions_per_rollout"] == 8
    status, error = dry_run("--dataset_name small_sums --num_processes 64")
    assert status == 2 and "one batch needs 256" in error


def test_epochs_are_counted_in_steps(dry_run):
    _, result = dry_run("--dataset_name small_sums --max_steps -1 --num_train_epochs 2 --num_processes 2")
    assert result["steps"] == 2 * (result["problems"] // 8)


def test_a_plant_file_is_scaled_to_the_recipes_learning_rate(dry_run, tmp_path):
    save_plant(Plant(start=0.6, pull=0.05, learning_rate=2e-5), tmp_path / "p.json")
    assert dry_run(f"{WEAK} --plant p.json")[0] == 1
    status, result = dry_run(f"{WEAK} --plant p.json --learning_rate 2e-7")
    assert status == 0 and result["final_entropy"] == pytest.approx(0.56, abs=0.03)


def test_the_command_that_a_failure_suggests_tunes_at_the_recipes_rate(dry_run, tmp_path, capsys):
    save_plant(load_plant("llm"), tmp_path / "p.json")
    notes = dry_run(f"{WEAK} --plant p.json --learning_rate 4e-5")[1]["notes"]
    assert main([*shlex.split(notes[-1].split("`")[1])[1:], "--steps", "40", "--json"]) == 0
    tuned = json.loads(capsys.readouterr().out)
    assert tuned["controller"] == "pid" and any("scaled by 2." in note for note in tuned["notes"])


def test_a_plant_without_a_rate_takes_any_and_the_start_is_the_one_given(dry_run, tmp_path):
    save_plant(Plant(noise=1.0), tmp_path / "p.json")
    _, result = dry_run("--plant p.json --learning_rate 0 --start-entropy 0.1")
    assert result["start_entropy"] == 0.1 and "records no learning rate" in result["notes"][0]


def test_long_completions_are_not_forecast_from_addition(dry_run):
    """SmolLM2-360M on GSM8K ended at 0.24 nats, where the plant of addition says 0.03."""
    words = "--entropy_controller none --max_completion_length 224 --max_steps 236 --learning_rate 1e-5"
    result = dry_run(words)[1]
    low, high = result["final_entropy_range"]
    assert result["plant"] == "reasoning" and 0.05 < low < 0.24 < high


def test_a_folder_that_training_would_refuse_fails_the_check(dry_run, tmp_path):
    with claim_folder(tmp_path / "taken", {"seed": 1}, ()):
        pass
    for folder, cause in (("taken", "holds a different run"), ("model/config.json", "is a file")):
        status, error = dry_run(f"--output_dir {folder}")
        assert status == 2 and cause in error


def test_a_bad_gold_is_found(dry_run, tmp_path):
    rows = [{"problem": f"What is {n} + 1?", "answer": ""} for n in range(8)]
    (tmp_path / "problems.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    status, error = dry_run("--dataset_name problems.jsonl")
    assert status == 2 and "problems.jsonl" in error


def test_a_dry_runs_options_never_start_training(capsys):
    assert main(["train", "quickstart", "--num_processes", "8"]) == 2
    assert "add --dry-run" in capsys.readouterr().err


@pytest.mark.parametrize("actuator", [None, *ACTUATORS])
@pytest.mark.parametrize("law", [name for name in LAWS if not name.startswith("variance")])
def test_simulate_and_tune_take_the_trainers_defaults(law, actuator):
    args = EntropyGRPOConfig("unused", entropy_controller=law, entropy_actuator=actuator, bf16=False)
    trained = plan_loop(args)
    simulated, name = plan_controller(ControlSettings(law=law, actuator=actuator))
    assert (simulated.law, name) == (trained.controller.law, trained.actuator_name)
