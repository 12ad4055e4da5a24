import json
from itertools import combinations
from statistics import fmean

import pytest
import torch
from peft import LoraConfig, get_peft_model
from scipy.stats import binomtest
from transformers import AutoModelForCausalLM, AutoTokenizer

from rlvr_entropy.cli import main
from rlvr_entropy.data import ProblemSet, load_problems
from rlvr_entropy.runs.tallies import confidence_interval, pass_at_k
from rlvr_entropy.training.evaluation import evaluate
from rlvr_entropy.training.evaluation.sampling import Sample, TransformersSampler

SETTINGS = {
    "samples": 4,
    "temperature": 1.0,
    "max_new_tokens": 8,
    "batch_size": 16,
    "seed": 0,
    "system_prompt": None,
}
PROBLEMS = load_problems("arithmetic", split="test", limit=6)


@pytest.fixture
def model(miniature):
    return AutoModelForCausalLM.from_pretrained(miniature)


@pytest.fixture
def tokenizer(miniature):
    return AutoTokenizer.from_pretrained(miniature)


def run_eval(capsys, *words):
    assert main(["eval", *map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("correct", range(7))
def test_pass_at_k_is_the_mean_over_every_subset(correct):
    outcomes = [index < correct for index in range(6)]
    for k in range(1, 7):
        assert pass_at_k(6, correct, k) == pytest.approx(fmean(map(any, combinations(outcomes, k))))


@pytest.mark.parametrize("right", [0, 3, 20])
def test_the_interval_is_wilsons(right):
    expected = binomtest(right, 20).proportion_ci(method="wilson")
    assert confidence_interval([1.0] * right + [0.0] * (20 - right)) == pytest.approx(tuple(expected))


def test_metrics_follow_each_problems_own_samples(tokenizer):
    two = ProblemSet("two", PROBLEMS.problems[:2], reward=PROBLEMS.reward)
    first, second = two.columns()["answer"]

    def sampler(prompts, temperature):
        texts = [first, "0", "0", "0", "0", "0"] if temperature else ["0", second]
        return [Sample(text, truncated=False) for text in texts]

    metrics = evaluate(None, tokenizer, two, **SETTINGS | {"samples": 3}, sampler=sampler).metrics
    expected = {
        "greedy": 1 / 2,
        "pass@1": 1 / 6,
        "pass@2": 1 / 3,
        "pass@3": 1 / 2,
        "maj@2": 1 / 4,
        "maj@3": 0,
    }
    assert {name: value for name, value in metrics.items() if "_" not in name} == pytest.approx(expected)
    assert all(metrics[f"{name}_low"] <= metrics[name] < metrics[f"{name}_high"] for name in expected)


@pytest.mark.parametrize(
    ("kind", "gold", "answers", "expected"),
    [
        ("math", "3", ["3", "3.0", "0.5", r"\frac12", "2/4"], 0),
        ("math", "3", ["3", r"\frac62", "1", "2", "4"], 1),
        ("math", "3", ["3", "3", "x+1", "1+x", None], 1 / 2),
        ("math", "3", ["3", None, None, None, None], 1),
        ("math", "3", [None] * 5, 0),
        ("choice", "A", ["A", "A", "B", "(B)", "two"], 0),
        ("last_number", "3", ["3", "3", "1,000", "1000", "1000.0"], 0),
    ],
)
def test_the_majority_counts_equal_answers_as_one(tokenizer, kind, gold, answers, expected):
    options = ["one", "two"] if kind == "choice" else None
    problem = PROBLEMS.problems[0] | {"answer": gold, "kind": kind, "options": options}
    problems = ProblemSet("one", [problem], **({"reward": PROBLEMS.reward} if kind == "last_number" else {}))
    drawn = [Sample(rf"So \boxed{{{answer}}}" if answer else "I give up", False) for answer in answers]

    def sampler(prompts, temperature):
        return drawn[: len(prompts)]

    result = evaluate(None, tokenizer, problems, **SETTINGS | {"samples": 5}, sampler=sampler)
    assert result.metrics["maj@5"] == expected


def test_several_temperatures_give_what_each_gives_alone(miniature, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    words = [miniature, "small_sums", "--split=train", "--limit=8", "--samples=4", "--max-new-tokens=12"]
    words.append("--temperature")
    both, cool, hot = (run_eval(capsys, *words, *each) for each in ([0.6, 3], [0.6], [3]))
    assert both["temperatures"] == cool["temperatures"] + hot["temperatures"]
    assert both["pass@1"] == cool["pass@1"] > hot["pass@1"] == both["T=3/pass@1"]
    (tmp_path / "saved.json").write_text(json.dumps(both, indent=2))
    assert main(["report", "saved.json", both["completions"], "--json"]) == 0
    (means,) = json.loads(capsys.readouterr().out)["results"][0]["means"].values()
    for name, there in {"greedy": "greedy", "maj@4": "maj@4 at 0.6", "T=3/pass@2": "pass@2 at 3"}.items():
        assert means[there] == pytest.approx(both[name])
    narrow = run_eval(capsys, *words, 3, "--top-p", 1e-6)
    assert narrow["pass@1"] == narrow["pass@4"] == narrow["greedy"] > 0


@pytest.mark.parametrize("special", [False, True])
def test_another_models_reasoning_must_close_unless_decoding_hides_its_mark(tokenizer, special):
    tokenizer.chat_template = "{{ messages[0].content }}[THINK]"
    tokenizer.add_tokens(["[/THINK]"], special_tokens=special)
    problems = ProblemSet("one", [PROBLEMS.problems[0] | {"answer": "4", "kind": "math"}])

    def sampler(prompts, temperature):
        return [Sample(r"\boxed{4}", False)] * len(prompts)

    assert evaluate(None, tokenizer, problems, **SETTINGS, sampler=sampler).metrics["greedy"] == special


def test_a_tolerance_is_used_and_saved_for_grading_again(tokenizer, tmp_path):
    (tmp_path / "set.jsonl").write_text('{"question": "What is pi?", "answer": "3.14"}\n')
    problems = load_problems(str(tmp_path / "set.jsonl"), relative_tolerance=0.01)

    def sampler(prompts, temperature):
        return [Sample(r"\boxed{3.1416}", False)] * len(prompts)

    row = evaluate(None, tokenizer, problems, **SETTINGS, sampler=sampler).completions[0]
    assert (row["correct"], row["relative_tolerance"]) == (True, 0.01)


def test_reasoning_opened_by_the_template_and_never_closed_has_no_answer(tokenizer):
    tokenizer.chat_template = "{{ messages[0].content }}<think>\n"
    problems = ProblemSet("one", [PROBLEMS.problems[0] | {"answer": "4", "kind": "math"}])

    def sampler(prompts, temperature):
        return [Sample(r"</think>\boxed{4}" if temperature else r"\boxed{4}", False) for _ in prompts]

    metrics = evaluate(None, tokenizer, problems, **SETTINGS, sampler=sampler).metrics
    assert (metrics["greedy"], metrics["pass@1"]) == (0, 1)


@pytest.mark.parametrize("lora", [False, True])
def test_training_state_and_generation_config_neither_change_nor_matter(model, tokenizer, lora):
    plain = evaluate(model, tokenizer, PROBLEMS, **SETTINGS)
    model.generation_config.update(do_sample=True, top_k=1, top_p=0.1, min_p=0.9, repetition_penalty=5.0)
    model = (
        get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear"))
        if lora
        else model
    )
    model.train()
    model.get_input_embeddings().eval()
    modes, random_state = [module.training for module in model.modules()], torch.get_rng_state()

    assert evaluate(model, tokenizer, PROBLEMS, **SETTINGS) == plain
    assert [module.training for module in model.modules()] == modes
    assert torch.equal(torch.get_rng_state(), random_state)
    assert model.generation_config.top_k == 1
    assert evaluate(model, tokenizer, PROBLEMS, **SETTINGS | {"seed": 1}) != plain


def test_samples_follow_the_plain_softmax(model, tokenizer):
    prompt = tokenizer("What is 47 + 38?")["input_ids"]
    with torch.no_grad():
        chances = (model(torch.tensor([prompt])).logits[0, -1] / 3).softmax(-1)
    drawn = [sample.text for sample in TransformersSampler(model, tokenizer, 1, 500, 0)([prompt] * 2000, 3.0)]
    likeliest = int(chances.argmax())
    text = tokenizer.decode([likeliest], skip_special_tokens=True)
    same = [
        token for token in range(len(chances)) if tokenizer.decode([token], skip_special_tokens=True) == text
    ]
    assert drawn.count(text) / 2000 == pytest.approx(float(chances[same].sum()), abs=0.035)


def test_padding_changes_no_greedy_completion(model, tokenizer):
    prompts = [
        tokenizer(text)["input_ids"] for text in ("What is 1 + 2?", "What is 47 + 38? What is 5?", "What")
    ]
    alone, together = (TransformersSampler(model, tokenizer, 6, size, 0)(prompts, 0.0) for size in (1, 3))
    assert alone == together


def test_a_base_model_gets_plain_text(model, tokenizer):
    tokenizer.chat_template, seen = None, []

    def sampler(prompts, temperature):
        seen.extend(prompts)
        return TransformersSampler(model, tokenizer, 4, 8, 0)(prompts, temperature)

    result = evaluate(model, tokenizer, PROBLEMS, **SETTINGS | {"samples": 0}, sampler=sampler)
    assert seen == tokenizer(PROBLEMS.prompts(chat=False))["input_ids"]
    assert set(result.metrics) == {"greedy", "greedy_low", "greedy_high"}


def test_saved_completions_grade_again_to_the_same_figures(miniature, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    result = run_eval(capsys, miniature, "small_sums", "--limit", 20, "--samples", 2, "--max-new-tokens", 12)
    assert result["pass@2"] > 0
    assert main(["grade", result["completions"], "--json"]) == 0
    graded = json.loads(capsys.readouterr().out)
    assert (graded["rows"], graded["correct"]) == (60, round(20 * result["greedy"] + 40 * result["pass@1"]))


def test_an_adapter_is_applied_to_its_base_model(miniature, model, tokenizer, tmp_path, capsys):
    torch.manual_seed(0)
    adapted = get_peft_model(model, LoraConfig(target_modules="all-linear", init_lora_weights=False))
    adapted.save_pretrained(tmp_path / "adapter")
    words = ["arithmetic", "--limit", 6, "--samples", 4, "--max-new-tokens", 8, "--batch-size=16", "--output"]
    run_eval(capsys, tmp_path / "adapter", *words, tmp_path / "adapter.jsonl")
    run_eval(capsys, miniature, *words, tmp_path / "base.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "adapter.jsonl").read_text().splitlines()]
    base = [json.loads(line) for line in (tmp_path / "base.jsonl").read_text().splitlines()]
    direct = evaluate(adapted, tokenizer, PROBLEMS, **SETTINGS).completions
    saved, expected, unadapted = ([row["completion"] for row in each] for each in (rows, direct, base))
    assert saved == expected != unadapted


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--samples", "-1"], "samples must be 0 or more"),
        (["--temperature", "0"], "temperature must be above 0"),
        (["--temperature", "1", "0.6", "1.0"], "temperature 1 is given twice"),
        (["--top-p", "0"], "top_p must be above 0"),
        (["--max-new-tokens", "1000000"], "the longest prompt has"),
        (["--columns", "prompt"], "ROLE=NAME"),
        (["--output", "a.csv"], ".jsonl"),
    ],
)
def test_bad_settings_are_refused(miniature, tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    assert main(["eval", str(miniature), "arithmetic", "--limit", "2", *words]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_folder_with_no_model_is_refused(tmp_path, capsys):
    assert main(["eval", str(tmp_path), "arithmetic"]) == 2
    assert "holds no model" in capsys.readouterr().err
