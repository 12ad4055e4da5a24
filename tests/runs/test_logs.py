import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlvr_entropy.errors import InputError
from rlvr_entropy.runs.history import History
from rlvr_entropy.runs.logs import read_runs

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def read(folder, text, name="log.txt", **options):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_runs(folder / name, **options)


def curve(run):
    return dict(zip(run.step.tolist(), run.entropy.tolist(), strict=True))


@pytest.mark.parametrize(
    ("name", "column", "steps"),
    [
        ("madeup_trl_trainer_state.json", "entropy", [30]),
        ("madeup_verl_console.log", "actor/entropy", [30]),
        ("madeup_verl_console_old.log", "actor/entropy_loss", [30]),
        ("madeup_wandb_export.csv", "actor/entropy", [30, 24]),
        ("rfs_*.csv", "entropy_avg", [500] * 4),
        ("smollm2_*.jsonl", "entropy", [100] * 5),
    ],
)
def test_collected_logs_are_read_whole(test_data, name, column, steps):
    runs = [run for path in (test_data / "logs").glob(name) for run in read_runs(path)]
    assert [len(run.step) for run in runs] == steps
    for run in runs:
        assert run.entropy_column == column and (np.diff(run.step) == 1).all() and (run.entropy > 0).all()
        assert "wandb" in name or np.isfinite(run.reward).all()


@pytest.mark.parametrize(
    "text",
    [
        "step,entropy,reward\n999,0.5,0.25\n1000,0.125,1",
        "\ufeffMy entropy run\r\n\r\n Step ;ENTROPY;Reward\r\n999;0,5;25%\r\n"
        ";;\r\n1.000;0,125;1\r\nTotal;0,6;1\r\n",
        'step,entropy,reward\n"1,000",0.125,1\nstep,entropy,reward\n999,0.5,0.25\n',
        "_step\ttrain/global_step\ttrain/entropy\ttrain/reward\n"
        "0\t999\t.5\t.25\n1\t999\t\t\n2\t1000\t.125\t1\n",
        '{"step": 999, "entropy": 0.5, "reward": 0.25}\n'
        '{"step": 1000, "entropy": "0.125", "reward": 1}\n{"st',
        json.dumps(
            {
                "log_history": [
                    {"step": 999, "entropy": 0.5, "reward": 0.25, "grad_norm": float("nan")},
                    {"step": 999, "eval_entropy": 9, "eval_reward": 9},
                    {"step": 1000, "entropy": 0.125, "reward": 1},
                    {"step": 1000, "train_loss": 0},
                ]
            }
        ),
        "{'config': 1}\nstep:0 - val-core/x/mean@1:0.2\n"
        "\x1b[36m(pid=1)\x1b[0m step:999 - actor/entropy:np.float64(0.5) - critic/score/mean:0.25\n"
        "Progress: 5%\r"
        "step:1000 - timing_s/step:3 - actor/entropy:0.125 - critic/score/mean:1.0 [repeated 2x]\n",
        '{"step":0,"data":{"val-core/x/acc/mean@1":0.2}}\n'
        '{"step":999,"data":{"actor/entropy":0.5,"critic/score/mean":0.25,"training/global_step":999}}\n'
        '{"step":1000,"data":{"actor/entropy":0.125,"critic/score/mean":1,"training/global_step":1000}}\n',
        "{'entropy_coef': 0}\n(pid=1) INFO ✨ Global step 999: {'entropy_loss': 0.5, 'reward': 0.25}\n"
        "INFO Global step 1000: {'reward': np.float64(1.0), 'note': 'a, b', 'entropy_loss': 0.125}\n",
        '{"type": "rollout", "grpo_step": 999, "reward": 0.25, "time_per_step": 3}\n'
        '{"type": "train", "optimizer_step": 1, "grpo_step": 999, "token_entropy": 0.5, "entropy_loss": -1}\n'
        '{"type": "eval", "optimizer_step": 1, "grpo_step": 999, "reward": 9}\n'
        '{"type": "train", "optimizer_step": 2, "grpo_step": 1000, "token_entropy": 0.125, "reward": 1}\n',
    ],
    ids=[
        "csv",
        "spreadsheet",
        "newest first",
        "wandb",
        "jsonl",
        "trl",
        "verl",
        "verl file",
        "openrlhf",
        "typed",
    ],
)
def test_every_format_gives_the_same_run(tmp_path, text):
    (run,) = read(tmp_path, text)
    assert curve(run) == {999: 0.5, 1000: 0.125} and run.reward.tolist() == [0.25, 1]


def test_trls_console_counts_its_training_lines(tmp_path):
    text = (
        " 50%|█| 1/2 [00:01<00:01]\r{'loss': '0.1', 'entropy': '0.5', 'rewards/format/mean': '1e-05'}\n"
        "{'eval_loss': 1, 'eval_entropy': 9, 'eval_reward': 0.75}\n"
        "{'loss': 0.1, 'grad_norm': nan, 'entropy': 0.4, 'completions/clipped_ratio': 0.25}\n"
        "{'train_runtime': '61.2', 'train_loss': '0.001'}\n"
    )
    (run,) = read(tmp_path, text)
    assert curve(run) == {1: 0.5, 2: 0.4}
    np.testing.assert_equal(run.evaluations["eval_reward"], ([1], [0.75]))
    assert (run.columns["reward/format"][0], run.columns["truncated"][1]) == (1e-5, 0.25)


def write_events(folder, suffix, entropies):
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(folder, filename_suffix=suffix) as writer:
        writer.add_text("args", "{}")
        for step, entropy in entropies.items():
            writer.add_scalar("train/entropy", entropy, step)
            writer.add_scalar("train/reward", step, step, new_style=True)
            writer.add_histogram("weights", np.arange(3), step)


def test_tensorboard_events_are_read_with_their_restarts(tmp_path):
    folder = tmp_path / "project" / "mine"
    write_events(folder, ".a", {1: 1, 2: 2, 3: 3})
    (first,) = folder.iterdir()
    first = first.rename(folder / "events.out.tfevents.1.host")
    write_events(folder, ".b", {2: 0.5, 3: 0.25})
    for path in (folder, folder.parent, tmp_path):
        (run,) = read_runs(path)
        assert (run.name, curve(run), run.reward.tolist()) == ("mine", {1: 1, 2: 0.5, 3: 0.25}, [1, 2, 3])
    first.write_bytes(first.read_bytes()[:-9])  # still being written
    assert curve(read_runs(first)[0]) == {1: 1, 2: 2, 3: 3}
    first.write_text("step,entropy\n1,0.5\n")
    with pytest.raises(InputError, match="TensorBoard finds no scalars"):
        read_runs(first)


def test_a_restart_drops_the_abandoned_steps(tmp_path):
    (run,) = read(tmp_path, "step,entropy\n1,1\n2,2\n3,3\n4,4\n2,0.2\n3,0.3\n")
    assert curve(run) == {1: 1, 2: 0.2, 3: 0.3} and run.notes == ("A restart replaced 3 earlier steps.",)


@pytest.mark.parametrize(
    "text",
    [
        "Step,a - 1 - entropy,a - 1 - entropy__MAX,b - entropy\n1,0.5,9,0.7\n2,0.4,9,\n",
        "run,step,entropy\na - 1,1,0.5\nb,1,0.7\na - 1,2,0.4\n",
        "```csv\nrun,step,entropy\n,-,-\na - 1,1,0.5\nb,1,0.7\na - 1,2,0.4\n```\n",
        "Method,split,step,entropy\na - 1,train,1,0.5\n,eval,1,9\n,train,2,0.4\n"
        "b,train,1,0.7\nb,Validation,1,9\n",
        '{"run": "a - 1", "step": 1, "entropy": 0.5}\n{"run": "a - 1", "step": 2, "entropy": 0.4}\n'
        '{"run": "b", "step": 1, "entropy": 0.7}\n',
    ],
)
def test_several_runs_in_one_file(tmp_path, text):
    assert {run.name: curve(run) for run in read(tmp_path, text)} == {
        "a - 1": {1: 0.5, 2: 0.4},
        "b": {1: 0.7},
    }


@pytest.mark.parametrize("name", ["none", "None", "NA", "mean", "sum"])
def test_any_word_can_name_a_run(tmp_path, name):
    text = f"run,step,entropy\nauto,1,0.5\nauto,2,0.5\n{name},1,0.2\n{name},2,0.1\nTotal,6,1.3\n"
    found = {run.name: curve(run) for run in read(tmp_path, text)}
    assert found == {"auto": {1: 0.5, 2: 0.5}, name: {1: 0.2, 2: 0.1}}


def test_steps_repeated_under_an_unknown_label_are_not_taken_for_a_restart(tmp_path):
    with pytest.raises(InputError, match="step 1 is logged twice, with different values of 'arm'"):
        read(tmp_path, "arm,step,entropy\na,1,0.5\na,2,0.5\nnone,1,0.2\nnone,2,0.1\n")
    (run,) = read(tmp_path, "time,step,entropy\n9:01,1,0.5\n9:02,2,0.5\n9:03,1,0.2\n9:04,2,0.1\n")
    assert curve(run) == {1: 0.2, 2: 0.1}


@pytest.mark.parametrize("gap", [None, float("nan")])
def test_gaps_beside_a_steps_readings_hide_none_of_them(tmp_path, gap):
    rows = [[gap, gap, gap], [1, 0.5, gap], [1, gap, 0.25], [2, gap, 1], [2, 0.4, gap], [1, gap, gap]]
    text = json.dumps([dict(zip(("global_step", "entropy", "reward"), row, strict=True)) for row in rows])
    (run,) = read(tmp_path, text)
    assert (curve(run), run.reward.tolist(), run.notes) == ({1: 0.5, 2: 0.4}, [0.25, 1], ())


def test_a_target_stands_until_the_next_and_truth_values_are_numbers(tmp_path):
    text = "step,entropy,entropy_target,on_bound\n0,,0.5,\n1,1,,False\n2,1,0.3,TRUE\n3,1,,True\n"
    (run,) = read(tmp_path, text)
    assert (run.target.tolist(), run.columns["on_bound"].tolist()) == ([0.5, 0.3, 0.3], [0, 1, 1])


TENSORBOARD = "Wall time,Step,Value\n1e9,10,0.5\n2e9,20,0.4\n"


@pytest.mark.parametrize(
    "name", ["run-bonus-tag-train_entropy", "run-test_q3-tag-actor_entropy_loss", "run-.-tag-Entropy (1)"]
)
def test_tensorboard_names_its_series_in_the_file_name(tmp_path, name):
    (run,) = read(tmp_path, TENSORBOARD, f"{name}.csv")
    assert curve(run) == {10: 0.5, 20: 0.4} and "every 10 steps" in run.notes[0]


@pytest.mark.parametrize("name", ["run-entropy-tag-train_reward", "run-a-tag-entropy_coef", "high_entropy"])
def test_a_runs_name_does_not_make_a_series_entropy(tmp_path, name):
    with pytest.raises(InputError, match=r"no entropy column.*--entropy-column"):
        read(tmp_path, TENSORBOARD, f"{name}.csv")
    assert curve(read(tmp_path, TENSORBOARD, f"{name}.csv", entropy_column="Value")[0]) == {10: 0.5, 20: 0.4}


def test_our_history_keeps_unread_steps_and_early_evaluations(tmp_path):
    history = History(tmp_path / "mine" / "history.jsonl")
    history.append({"step": 0, "eval/set/greedy": 0.25})
    for step, entropy in enumerate([0.5, None, 0.4], 1):
        row = {"step": step, "entropy": entropy, "entropy_target": 0.3, "entropy_coef": step}
        history.append(row | {"on_bound": step == 3, "logit_scale": 1.5, "controller": "pid"})
    history.append({"step": 3, "eval/set/greedy": 0.75})
    (run,) = read_runs(tmp_path)
    np.testing.assert_equal([run.entropy, run.target, run.coef], [[0.5, np.nan, 0.4], [0.3] * 3, [1, 2, 3]])
    np.testing.assert_equal(run.evaluations, {"eval/set/greedy": ([0, 3], [0.25, 0.75])})
    assert (run.name, run.controller, run.reward) == ("mine", "pid", None)
    assert run.columns["on_bound"].tolist() == [0, 0, 1] and run.columns["logit_scale"][0] == 1.5


def test_a_trl_folder_is_read_from_its_newest_checkpoint(tmp_path):
    for step in (9, 10):
        (tmp_path / f"checkpoint-{step}").mkdir()
        state = {"log_history": [{"step": step, "entropy": 1}]}
        (tmp_path / f"checkpoint-{step}" / "trainer_state.json").write_text(json.dumps(state, indent=2))
    (run,) = read_runs(tmp_path)
    assert (run.name, curve(run)) == (tmp_path.name, {10: 1})


def test_an_ambiguous_column_is_the_users_choice(tmp_path):
    text = "step,entropy_a,entropy_b\n1,0.1,0.2\n"
    with pytest.raises(InputError, match=r"entropy_a, entropy_b.*--entropy-column"):
        read(tmp_path, text)
    assert curve(read(tmp_path, text, entropy_column="entropy_b")[0]) == {1: 0.2}
    with pytest.raises(InputError, match="counts the steps"):
        read(tmp_path, text, entropy_column="step")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step,entropy\n1,0\n2,0.0\n", "0 at every step"),
        ("step,entropy\n1,0.5\n2,-0.1\n", "negative at step 2"),
        ("Step,log - reward,b - entropy\n1,1,1\n", "run log: there is no entropy column"),
        ("step,entropy\n1,48\n", "summed over each sequence"),
        ("step,objective/entropy\n1,4\n", "summed over each sequence"),
        ("step,loss,entropy_coef,eval_entropy\n1,2,3,4\n", r"no entropy column \(columns: step, loss"),
        ('{"step": 1, "entropy": null}\n', "no reading at any step"),
        ("step,entropy\n1,#DIV/0!\n", "step 1 is '#DIV/0!'"),
        ("step,entropy\n1,0,5\n", "line 2: 3 cells under 2"),
        ("step,entropy\n1.5,1\n", "not a whole number"),
        ("step,entropy,entropy\n1,1,2\n", "two columns named"),
        ("step,entropy\n", "no rows"),
        ('{"step": 0, "tallies": []}\n', "no training step has been logged yet"),
        ("", "is empty"),
        ('# mine\n{"step": 1, "entropy": 1}\n', "line 1: not a JSON object"),
        ('{"log_history": ' + "[" * 100_000, "nested too deeply"),
        ("step,entropy\n1,1".encode("utf-16"), "not UTF-8"),
        (b"\x1f\x8b\x08\x00", "is a binary file"),
        ("{'loss': 0.1, 'reward': 1}\n", r"no entropy column \(columns: loss, reward"),
        ('{"step": 1, "entropy": 1, "tallies": [{"right": [1]}]}\n', "an evaluation needs"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_log_that_cannot_be_trusted_is_refused_with_the_reason(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@quick
@given(st.lists(st.floats(1e-9, 12), min_size=1, max_size=8), st.sampled_from(",;\t"), st.booleans())
def test_csv_numbers_survive_any_separator_and_decimal_mark(tmp_path_factory, values, separator, comma):
    cells = [repr(value).replace(".", "," if comma else ".") for value in values]
    text = f"step{separator}entropy\n" + "".join(f'{n}{separator}"{cell}"\n' for n, cell in enumerate(cells))
    assert read(tmp_path_factory.getbasetemp(), text)[0].entropy.tolist() == values


PIECES = [
    "step",
    "entropy",
    "run",
    ",",
    ";",
    "\n",
    "\r",
    '"',
    "1",
    "0.5",
    "1e999",
    "nan",
    " - ",
    ":",
    "{",
    "}",
    "[",
]
STARTS = [
    "",
    "step,entropy\n1,",
    "run,entropy\n",
    "step:1 - entropy:",
    '{"step": 1, "entropy": ',
    "Step,a - entropy\n",
]


@settings(quick, max_examples=300)
@given(st.sampled_from(STARTS), st.lists(st.sampled_from(PIECES), max_size=12))
def test_any_text_is_a_run_or_one_clear_error(tmp_path_factory, start, pieces):
    try:
        runs = read(tmp_path_factory.getbasetemp(), start + "".join(pieces))
    except InputError as error:
        assert "log.txt" in str(error)
    else:
        assert runs and all(
            len(run.step) == len(run.entropy) and (np.diff(run.step) > 0).all() for run in runs
        )
