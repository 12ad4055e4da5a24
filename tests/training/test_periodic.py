import json

import pytest
import yaml

from rlvr_entropy.cli import main
from rlvr_entropy.runs.history import read_history


@pytest.fixture
def train(miniature, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(own, *words):
        seen = {"name": "small_sums", "split": "train", "limit": 6}
        recipe = {
            "model_name_or_path": str(miniature),
            "dataset_name": "small_sums",
            "output_dir": "run",
            "max_steps": 1,
            "max_completion_length": 12,
            "per_device_train_batch_size": 8,
            "use_cpu": True,
            "eval_sets": {"usual": seen, "own": seen | own},
            "eval_samples": 2,
            "eval_on_start": True,
        }
        (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False))
        return main(["train", "recipe.yaml", *words])

    return run


def test_each_set_is_sampled_its_own_way_from_a_baseline_that_a_resume_keeps(train, capsys):
    own = {"samples": 3, "temperature": [0.6, 2], "top_p": 0.9, "max_new_tokens": 1}
    assert train(own) == 0
    assert "step 0  usual: greedy" in capsys.readouterr().err
    assert train(own, "--max_steps", "2") == 0
    assert "step 0 " not in capsys.readouterr().err
    rows = read_history("run/history.jsonl")
    assert [(row["step"], "entropy" in row) for row in rows] == [(0, False), (1, True), (2, True)]
    sampling = [
        (each["set"], each["temperature"], each["samples"], each["top_p"]) for each in rows[0]["tallies"]
    ]
    assert sampling == [
        ("usual", 0, 1, 1),
        ("usual", 1, 2, 1),
        ("own", 0, 1, 1),
        ("own", 0.6, 3, 0.9),
        ("own", 2, 3, 0.9),
    ]
    assert rows[0]["eval/usual/greedy"] > rows[0]["eval/own/greedy"]  # one token is too few for its answers

    assert main(["report", "run", "--json"]) == 0
    means = {each["set"]: each["means"]["run"] for each in json.loads(capsys.readouterr().out)["results"]}
    assert means["usual"]["maj@2 at 1"] == pytest.approx(rows[-1]["eval/usual/maj@2"])


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"temperature": 0}, "temperature must be above 0"),
        ({"samples": "many"}, "samples must be a whole number"),
    ],
)
def test_a_sets_bad_sampling_is_refused_before_training(train, tmp_path, capsys, own, message):
    assert train(own) == 2
    assert f"eval_sets.own: {message}" in capsys.readouterr().err and not (tmp_path / "run").exists()
