import json
import re

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import ttest_rel

from rlvr_entropy.cli import main
from rlvr_entropy.runs.comparison import Run, compare, group
from rlvr_entropy.runs.comparison.intervals import difference
from rlvr_entropy.runs.history import History
from rlvr_entropy.runs.tallies import Tally


@pytest.fixture
def report(tmp_path, capsys):
    def run(*words):
        assert main(["report", *map(str, words), "--output", str(tmp_path / "page.html"), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def make_run(folder, right, step=3, last_row=None, **recipe):
    """`right` of 100 problems are solved, greedily and at two temperatures."""
    counts = [1] * right + [0] * (100 - right)
    tallies = [
        {"set": "sums", "step": step, "temperature": at, "samples": n, "right": [n * each for each in counts]}
        for at, n in ((0, 1), (0.6, 4), (1.5, 4))
    ]
    History(folder / "history.jsonl").append(
        {"step": 0, "tallies": [tallies[0] | {"step": 0}]} if not last_row else {"step": 0}
    )
    History(folder / "history.jsonl").append(
        {"step": step, "entropy": 1} | (last_row or {"tallies": tallies})
    )
    (folder / "recipe.yaml").write_text(json.dumps({"recipe_version": 1, "output_dir": str(folder)} | recipe))


def eval_file(path, model, correct, gold="4", **more):
    rows = [
        {"problem": problem, "greedy": True, "completion": "", "gold": gold, "correct": each} | more
        for problem, each in enumerate(correct)
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        "".join(json.dumps(row | ({"model": str(model)} if model else {})) + "\n" for row in rows)
    )
    return path


def test_seeds_are_grouped_by_recipe_and_set_against_no_control(tmp_path, report):
    for seed in (1, 2, 3):
        make_run(tmp_path / f"a{seed}", 80 + seed % 2, seed=seed, entropy_target=0.5, save_steps=seed)
        make_run(tmp_path / f"b{seed}", 50 + seed, seed=seed, entropy_controller="none")
        make_run(tmp_path / f"c{seed}", 40 + 6 * seed, seed=seed, entropy_target="<b>")
    better, unclear = report(tmp_path)["comparisons"]
    assert (better["setting"], better["baseline"]) == ("entropy_target=0.5", "entropy_controller=none")
    assert (better["measure"], better["seeds"], better["conclusion"]) == ("greedy", 3, "better")
    assert better["differs"] == {
        "entropy_controller": {"setting": None, "baseline": "none"},
        "entropy_target": {"setting": 0.5, "baseline": None},
    }
    assert better["low"] < better["difference"] == pytest.approx(0.86 / 3) and better["low"] > 0
    assert unclear["conclusion"] == "cannot tell" and "More seeds" in unclear["text"]
    html = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert better["text"] in html and "=<b>" not in html and ": unset → <b>" not in html
    titles = re.findall(r"<figcaption><b>(.*?)</b>", html)
    assert titles[:3] == ["Greedy accuracy", "pass@k", "pass@4"]
    assert report(tmp_path, "--baseline", "a2")["comparisons"][0]["conclusion"] == "worse"


def test_a_seed_run_twice_is_not_two_seeds_and_unequal_steps_are_noted(tmp_path, report):
    make_run(tmp_path / "first", 80)
    make_run(tmp_path / "second", 40, step=30)
    found = report(tmp_path)
    assert [each["conclusion"] for each in found["comparisons"]] == ["one seed"]
    assert "different steps, from 3 to 30" in found["results"][0]["notes"][0]


@pytest.mark.parametrize("with_counts", [True, False])
def test_a_run_that_was_evaluated_only_before_training_is_no_seed(tmp_path, report, with_counts):
    for seed in (1, 2):
        make_run(tmp_path / f"a{seed}", 80, seed=seed)
    start = {"step": 0, "eval/sums/greedy": 0.0}
    counts = {"set": "sums", "step": 0, "temperature": 0, "samples": 1, "right": [0] * 100}
    for row in (start | {"tallies": [counts] * with_counts}, {"step": 1, "entropy": 1}):
        History(tmp_path / "a3/history.jsonl").append(row)
    (tmp_path / "a3/recipe.yaml").write_text('{"recipe_version": 1, "seed": 3}')
    (found,) = report(tmp_path)["results"]
    assert [means["greedy"] for means in found["means"].values()] == [0.8]
    assert found["problems"] == 100 and found["notes"][0].endswith("after training: a3.")


def test_greedy_accuracy_at_its_ceiling_is_pointed_out(tmp_path, report):
    make_run(tmp_path / "a", 100)
    make_run(tmp_path / "b", 100, entropy_controller="none")
    assert "ceiling" in report(tmp_path)["results"][0]["notes"][0]


def test_a_history_with_only_means_is_compared_over_seeds(tmp_path, report):
    for seed in (1, 2, 3):
        make_run(tmp_path / f"new-{seed}", 80 + seed, seed=seed)
        means = {"eval/sums/greedy": 0.5 + seed**2 / 200}
        make_run(tmp_path / f"old-{seed}", 0, last_row=means, seed=seed, entropy_controller="none")
    (found,) = report(tmp_path)["comparisons"]
    expected = ttest_rel([0.81, 0.82, 0.83], [0.505, 0.52, 0.545]).confidence_interval()
    assert (found["setting"], found["baseline"], found["problems"]) == ("new", "old", None)
    assert (found["low"], found["high"]) == pytest.approx(tuple(expected))


def test_evals_files_join_their_runs_and_pair_only_on_the_same_problems(tmp_path, report):
    for name, right in (("auto", 3), ("none", 1)):
        make_run(tmp_path / name, 0, last_row={"reward": 1}, entropy_controller=name)
        eval_file(tmp_path / "eval" / f"{name}.jsonl", tmp_path / name, [n < right for n in range(4)])
    eval_file(tmp_path / "eval" / "early.jsonl", tmp_path / "auto" / "checkpoint-1", [False] * 4)
    eval_file(tmp_path / "eval" / "other.jsonl", None, [True] * 4, gold="5")
    found = report(tmp_path)
    (only,) = found["comparisons"]
    assert (only["setting"], only["difference"], list(only["differs"])) == (
        "auto",
        0.5,
        ["entropy_controller"],
    )
    assert found["results"][1]["means"] == {"other": {"greedy": 1}}


def test_one_model_evaluated_in_two_ways_keeps_both(tmp_path, report):
    files = [
        eval_file(tmp_path / f"{name}.jsonl", "org/model", [True, each])
        for name, each in (("a", True), ("b", True), ("c", False))
    ]
    assert report(*files)["results"][0]["means"] == {
        "org/model": {"greedy": 1},
        "org/model (c)": {"greedy": 0.5},
    }


def test_a_higher_training_reward_is_not_called_better(tmp_path, report):
    for seed in (1, 2, 3):
        for name, reward in (("auto", 0.8), ("none", 0.4 + seed / 100)):
            row = {"reward": reward}
            make_run(tmp_path / f"{name}-{seed}", 0, last_row=row, seed=seed, entropy_controller=name)
    (found,) = report(tmp_path)["comparisons"]
    assert found["conclusion"] == "higher" and found["text"].startswith("auto ends higher than none")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"problem": 0, "greedy": True, "gold": "1"}, "a row has no 'correct'"),
        ({"problem": 0, "greedy": True, "gold": "1", "correct": "no"}, "true or false"),
        (
            {"problem": 0, "greedy": False, "temperature": "hot", "gold": "1", "correct": True},
            "a temperature",
        ),
        ({"run": "a", "temperature": 1, "samples": 2, "right": "013"}, "between 0 and its samples"),
        ({"run": "a", "temperature": 1, "samples": 2, "right": []}, "between 0 and its samples"),
    ],
)
def test_a_broken_evaluation_is_refused_with_the_cause(tmp_path, capsys, row, message):
    (tmp_path / "bad.jsonl").write_text(json.dumps(row) + "\n")
    assert main(["report", str(tmp_path / "bad.jsonl"), "--output", str(tmp_path / "page.html")]) == 2
    assert re.search(f"bad.jsonl.*{message}", capsys.readouterr().err)


def test_an_unknown_baseline_is_refused(tmp_path, capsys):
    make_run(tmp_path / "mine", 1)
    assert main(["report", str(tmp_path), "--baseline", "typo", "--output", str(tmp_path / "page.html")]) == 2
    assert "'typo' is not one of: mine" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("names", "settings"),
    [
        ("held_0.5_1 held_0.5_2 held_0.2_1 held_0.2_2", "held_0.5 held_0.2"),
        ("a-seed7 a-seed42 a_s3", "a"),
        ("batch_32 batch_64", "batch_32 batch_64"),
        ("lr_1e-5 lr_1e-6", "lr_1e-5 lr_1e-6"),
        ("target_0.1 target_0.2", "target_0.1 target_0.2"),
    ],
)
def test_without_recipes_only_a_seed_in_the_name_groups_runs(names, settings):
    assert [each.name for each in group([Run(name) for name in names.split()])] == settings.split()


def claims(rng, seeds, problems, seed_noise, gain=0.0, trials=400):
    """How often the interval excludes 0. Each arm is better at some problems, and each seed has its luck."""
    count = 0
    for _ in range(trials):
        shared = rng.normal(0, 1.5, problems)
        scores = [
            rng.random((n, problems))
            < expit(shared + lift + rng.normal(0, 0.7, problems) + rng.normal(0, seed_noise, (n, 1)))
            for n, lift in zip(seeds, (gain, 0), strict=True)
        ]
        found = difference(*(each.astype(float) for each in scores), same_seeds=seeds[0] == seeds[1])
        count += not found.low <= 0 <= found.high
    return count / trials


@pytest.mark.parametrize("seeds", [(2, 2), (3, 3), (2, 6), (8, 8)])
@pytest.mark.parametrize(("problems", "seed_noise"), [(30, 0), (200, 0.1), (200, 0.8)])
def test_equal_arms_are_called_different_at_most_7_percent_of_the_time(seeds, problems, seed_noise):
    assert claims(np.random.default_rng(0), seeds, problems, seed_noise) <= 0.07


def test_a_real_difference_is_found():
    assert claims(np.random.default_rng(0), (5, 5), 500, 0.1, gain=0.6, trials=100) > 0.9


def test_agreement_on_a_few_problems_is_no_certainty():
    found = difference(np.ones((3, 30)), np.ones((3, 30)), same_seeds=True)
    assert (found.high, found.limited_by) == (pytest.approx(3 / 30, abs=0.01), "problems")


def test_one_seed_never_makes_a_claim():
    runs = [Run(name, tallies=[Tally(0, 1, [right] * 99 + [1])]) for name, right in (("a", 0), ("b", 1))]
    (found,) = compare(group(runs))[0].comparisons
    assert found.measures["greedy"].low > 0.9 and found.conclusion == "one seed"


def test_the_gpu_evaluations_give_the_means_that_were_published_with_them(test_data, report):
    found = report(test_data / "gpu-evaluations.jsonl")
    means = {name: each for result in found["results"] for name, each in result["means"].items()}
    published = {
        "sums_none": (0.76, 0.75, 0.86),
        "sums_annealed": (0.79, 0.78, 0.90),
        "sums_held_0.2": (0.80, 0.78, 0.90),
        "sums_held_0.5": (0.84, 0.80, 0.91),
        "sums_seekfloor": (0.82, 0.74, 0.91),
        "gsm8k_none_1": (0.18, 0.15, 0.38),
        "gsm8k_lower_1": (0.17, 0.12, 0.40),
        "gsm8k_default_1": (0.13, 0.10, 0.39),
    }
    for name, figures in published.items():
        ours = [means[name][measure] for measure in ("greedy", "pass@1 at 1", "best pass@8")]
        assert ours == pytest.approx(figures, abs=0.0051)
    assert {each["conclusion"] for each in found["comparisons"] if each["set"] == "gsm8k"} == {"one seed"}
