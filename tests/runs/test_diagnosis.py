import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlvr_entropy.runs.diagnosis import Watcher, course, diagnose, summary
from rlvr_entropy.runs.history import History, read_history
from rlvr_entropy.runs.logs import RunLog, read_runs
from rlvr_entropy.runs.scores import score

STEPS = np.arange(1, 121)
HEALTHY = 0.5 + 0.3 * 0.8**STEPS
FLOOR = {"entropy_target_kind": "floor", "entropy_target_low": 0.3, "entropy_target_high": 3.0}
RISING = 0.2 + STEPS / 300


def make_rows(**series):
    series = {"step": STEPS, "entropy": HEALTHY, "entropy_target": 0.5, "controller": "auto"} | series
    columns = {key: np.broadcast_to(values, STEPS.shape).tolist() for key, values in series.items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def as_run(folder, rows):
    for row in rows:
        History(folder / "history.jsonl").append(row)
    return read_runs(folder)[0]


def watch(rows, rows_so_far=()):
    watcher = Watcher(rows_so_far)
    return [line for row in rows for line in watcher.see(row)]


@pytest.mark.parametrize(
    ("series", "kind", "advice"),
    [
        (
            {"entropy": 0.8 * 0.9**STEPS, "controller": "none", "on_bound": True},
            "collapses",
            "entropy_controller",
        ),
        ({"entropy": 0.8 * 0.9**STEPS}, "collapses", "entropy_coef_max"),
        ({"entropy": 0.8 * 0.9**STEPS, "entropy_target": None}, "collapses", "learning_rate"),
        ({"entropy": 0.5 + STEPS / 20, "actuator": "bonus"}, "runs away", "entropy_actuator"),
        ({"entropy": 0.5 + 0.2 * np.sin(STEPS / 5)}, "oscillates", "larger batch"),
        ({"entropy": 0.4, "on_bound": True}, "saturates", "entropy_coef_min"),
        ({"entropy": 0.4, "on_bound": True, "actuator": "mid_ranging"}, "saturates", "logit scale"),
        ({"parked": STEPS / 150}, "parks", "entropy_target"),
        ({"sampler_gap": 0.01 + STEPS / 1000}, "sampler drifts", "vLLM"),
        ({"length": np.where(STEPS < 50, 900, 2)}, "replies shrink", "giving up"),
        ({"truncated": STEPS / 120}, "truncates", "max_completion_length"),
        ({"entropy": 0.1, "entropy_target": 0.3} | FLOOR, "collapses", "entropy_coef_max"),
        ({"entropy": 0.5 + STEPS / 10, "entropy_target": 0.3} | FLOOR, "runs away", "learning_rate"),
        ({"no_signal_share": 1.0}, "no signal", "num_generations"),
        ({"no_signal_share": 1.0, "reward": 1.0}, "no signal", "Check the reward"),
        ({"no_signal_share": STEPS > 40, "reward": np.minimum(STEPS / 40, 1)}, "solved", "harder problems"),
        ({"entropy": np.where(STEPS < 105, 0.5, np.nan)}, "no reading", "max_completion_length"),
    ],
)
def test_a_trouble_is_said_once_with_its_remedy_live_and_afterwards(tmp_path, series, kind, advice):
    rows = make_rows(**series)
    (finding,) = diagnose(as_run(tmp_path, rows))
    assert finding.kind == kind and advice in finding.advice
    assert watch(rows) == [f"{finding.text} {finding.advice}"]
    before, after = rows[: finding.step - 1], rows[finding.step - 1 :]
    assert watch(after, before) == watch(rows) and watch(after[1:], before + after[:1]) == []


@pytest.mark.parametrize(
    "series",
    [
        {"entropy": 0.5 - 0.45 * 0.9**STEPS, "on_bound": STEPS < 25},
        {"entropy": 0.5 + 2.5 * 0.8**STEPS},
        {"entropy": np.where((STEPS > 4) & (STEPS < 18), 0.2, 0.5)},
        {"entropy_target": [None] * 5 + [0.5] * 115},
        {"entropy": 0.2, "entropy_target_low": 0.1, "entropy_target_high": 0.9},
        {"parked": 0.4, "sampler_gap": 0.05},
        {"entropy": np.where(STEPS == 115, 9, 0.5), "entropy_target": None, "controller": "none"},
        {"entropy": np.where(STEPS == 1, 0.2, 1.2), "entropy_target": None, "controller": "none"},
        {"entropy": 0.5 + STEPS / 60, "entropy_target": 0.3, "acting": False, "reward": RISING} | FLOOR,
        {"entropy": 1.5, "entropy_target": 0.3} | FLOOR | {"entropy_target_high": None},
        {"entropy": 0.8, "controller": "none", "on_bound": True},
        {"reward": 0.97},
        {"algorithm": "dsac", "entropy": 1 - STEPS / 10, "entropy_target": -1},
    ],
    ids=[
        *(
            "low start",
            "high start",
            "early dip",
            "late target",
            "band",
            "steady from the start",
            "one spike",
        ),
        *("odd first step", "above a floor", "no ceiling", "no control", "solved", "dsac"),
    ],
)
def test_a_healthy_run_raises_no_alarm(tmp_path, series):
    rows = make_rows(**series)
    assert watch(rows) == diagnose(as_run(tmp_path, rows)) == []


def test_batch_noise_rarely_raises_an_alarm():
    noise = np.random.default_rng(0).normal(1, 0.2, (30, len(STEPS)))
    assert sum(bool(watch(make_rows(entropy=HEALTHY * run))) for run in noise) <= 1


def test_a_collapse_that_ended_needs_no_remedy(tmp_path):
    run = as_run(tmp_path, make_rows(entropy=np.where((STEPS > 40) & (STEPS < 52), 0.05, 0.5)))
    assert [(found.kind, found.recovered) for found in diagnose(run)] == [("collapses", True)]


def test_the_summary_gives_the_figures_and_the_verdicts_remedy(tmp_path):
    lines = summary(as_run(tmp_path, make_rows(entropy=0.6, reward=STEPS / 100)))
    assert lines[:4] == [
        "Reward: 0.030 over the first 5 steps, 1.155 over the last 10.",
        "Entropy: 0.600 nats at the start, 0.600 over the second half, against a target of 0.500.",
        "Held: 0.00 of the steps after the first 30.",
        "Verdict: sluggish.",
    ]
    assert "had not settled" in lines[4]


def test_dsac_gets_no_language_model_verdict(tmp_path):
    run = as_run(tmp_path, make_rows(algorithm="dsac", entropy=-3, entropy_target=-1, on_bound=True))
    assert [line.split(":")[0] for line in summary(run)] == ["Entropy"]
    assert [found.kind for found in diagnose(run)] == ["saturates"]


def standing(run):
    return {found.kind for found in diagnose(run) if not found.recovered}


@pytest.mark.parametrize(
    ("series", "verdict", "kinds"),
    [
        ({"reward": 0.0}, "no learning", {"no learning"}),
        ({"reward": np.where(STEPS < 3, 0.53, 0.77)}, "no learning", {"no learning"}),
        ({"reward": 0.3, "eval/set/greedy": RISING}, "holds", set()),
        ({"reward": np.where(STEPS < 70, 0.7, 0.1)}, "gets worse", {"gets worse"}),
        ({"reward": RISING, "eval/set/greedy": 1 - RISING}, "evaluation falls", {"evaluation falls"}),
        ({"reward": RISING / 4, "no_signal_share": 0.7}, "few successes", {"few successes"}),
        ({"reward": RISING / 4, "no_signal_share": 0.7, "acting": False} | FLOOR, "holds", set()),
        ({"entropy": 0.2 + 0.95**STEPS, "controller": "none", "reward": RISING}, "no control", {"falls"}),
        ({"entropy": 0.2 + 0.95**STEPS, "controller": "none"}, "collapses", {"collapses"}),
        ({"entropy": 0.4 + STEPS / 100, "controller": "none", "reward": RISING}, "no control", {"rises"}),
        ({"entropy": 0.4 + STEPS / 20, "controller": "none", "reward": RISING}, "runs away", {"runs away"}),
        ({"entropy": 0.7, "controller": "mine:Law"}, "sluggish", {"sluggish"}),
    ],
)
def test_reward_and_evaluation_weigh_on_the_verdict(tmp_path, series, verdict, kinds):
    run = as_run(tmp_path, make_rows(**series))
    assert (score(run).verdict, standing(run)) == (verdict, kinds)


def test_noise_in_the_reward_is_rarely_taken_for_a_trend():
    noise = np.random.default_rng(0).normal(0, 0.1, (100, len(STEPS)))
    for reward, verdict in ((RISING, "holds"), (0.4, "no learning")):
        runs = [RunLog("", STEPS, HEALTHY, target=np.full(120, 0.5), reward=reward + each) for each in noise]
        assert sum(score(run).verdict == verdict for run in runs) >= 80


def test_a_reused_rollouts_reward_is_not_counted_as_many():
    steps = np.arange(1, 321)
    rewards = np.repeat(np.linspace(0.3, 0.7, 20) + np.random.default_rng(0).normal(0, 0.12, (50, 20)), 16, 1)
    assert sum(bool(diagnose(RunLog("", steps, np.full(320, 0.5), reward=each))) for each in rewards) <= 4


@pytest.mark.filterwarnings("error")
@given(
    st.lists(st.sampled_from([np.nan, 0.01, 0.2, 0.5, 0.5, 0.7, 3.0]), min_size=1, max_size=8),
    st.integers(1, 25),
    st.sampled_from(["auto", "none", None]),
    st.sampled_from([None, "target", "floor"]),
    st.booleans(),
)
def test_a_verdict_never_contradicts_its_findings(levels, length, controller, goal, on_bound):
    entropy = np.repeat(levels, length)
    run = RunLog(
        "",
        np.arange(1, len(entropy) + 1),
        entropy,
        target=goal and np.full(len(entropy), 0.5),
        reward=entropy[::-1] / 3,
        columns={"on_bound": np.full(len(entropy), on_bound)},
        controller=controller,
        floor=goal == "floor",
    )
    verdict, kinds = score(run).verdict, standing(run)
    if verdict in ("holds", "no target", "no control", "too short"):
        assert kinds <= {"falls", "rises"} | ({"no learning"} if verdict != "holds" else set())
    else:
        assert verdict in kinds
    assert controller == "auto" or verdict not in ("sluggish", "oscillates", "saturates")
    assert "nan" not in course(run)


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("logs/rfs_7_3*", "runs away"),
        ("logs/rfs_7_4*", "collapses"),
        ("logs/rfs_7_5*", "runs away"),
        ("logs/rfs_7_6*", "runs away"),
        ("logs/*constant_bonus*", "runs away"),
        ("logs/smollm2_none*", "collapses"),
        ("logs/*sudden_collapse*", "collapses"),
        ("logs/*3b_hump*", "no target"),
        ("logs/*slow_fall*", "no target"),
        ("runs/gsm8k_default*", "few successes"),
        ("runs/sums_none_1*", "collapses"),
        ("runs/sums_annealed*", "holds"),
        ("runs/sums_held_0.5_1*", "holds"),
        ("failing/log_low_first*", "no target"),
        ("failing/log_hump*", "no target"),
        ("failing/log_rows*", "collapses"),
        ("failing/log_trl*", "collapses"),
    ],
)
def test_collected_runs_get_the_verdict_that_their_description_gives(test_data, name, verdict):
    (run,) = read_runs(next(test_data.glob(name)))
    assert score(run).verdict == verdict
    assert standing(run) == set() if verdict in ("holds", "no target") else verdict in standing(run)


def test_the_best_gsm8k_run_is_never_told_to_change(test_data):
    path = test_data / "runs" / "gsm8k_none_1.jsonl"
    (run,) = read_runs(path)
    assert (score(run).verdict, standing(run), watch(read_history(path))) == ("no control", {"falls"}, [])


def test_control_gets_its_time_to_settle_after_a_critics_warmup(tmp_path):
    climbing = 2.0 - 1.2 * 0.8 ** np.maximum(STEPS - 50, 0)
    rows = make_rows(entropy=climbing, entropy_target=2.0, **{"critic/warmup": STEPS <= 50})
    assert watch(rows) == []
    assert "collapses" not in [found.kind for found in diagnose(as_run(tmp_path, rows))]
