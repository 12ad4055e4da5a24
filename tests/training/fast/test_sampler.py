"""The fast sampler against the model's own forward pass."""

import pytest
import torch
from peft import LoraConfig, get_peft_model
from scipy.stats import chisquare
from torch.fx.experimental.proxy_tensor import make_fx
from transformers import AutoTokenizer

from rlvr_entropy.training.evaluation.sampling import Sample
from rlvr_entropy.training.fast.drawing import Distribution
from rlvr_entropy.training.fast.eligibility import SHARING_MODELS, why_not_sampled
from rlvr_entropy.training.fast.sampler import FastSampler
from tests.training.fast.models import random_model

PROMPTS = [[5, 6, 7, 8], [5, 6, 9], [4], [5, 6, 7, 8], [9, 3, 3, 3, 3, 3, 2]] * 3
ENDS = [1, 2]


def small_model(architecture="llama", vocabulary=48, **changes):
    size = {"hidden_size": 32, "head_dim": 8, "initializer_range": 0.2, "sliding_window": None}
    return random_model(architecture, vocabulary, **size | changes)


def sample(model, distribution, prompts=PROMPTS, length=20, ends=ENDS, batch_size=10_000, **options):
    torch.manual_seed(0)
    batches = FastSampler(model, ends, length, **options).batches(prompts, distribution, batch_size)
    return [completion for batch in batches for completion in batch]


@torch.no_grad()
def own_logps(model, prompt, tokens, temperature=1.0):
    logits = model(torch.tensor([prompt + tokens], device=model.device)).logits[0, len(prompt) - 1 : -1]
    return (logits.float() / temperature).log_softmax(-1).cpu()


def assert_scores_are_the_models(model, completions, temperature, tolerance=1e-4):
    for prompt, (tokens, logps, entropies) in zip(PROMPTS, completions, strict=True):
        expected = own_logps(model, prompt, tokens, temperature)
        assert logps == pytest.approx(expected[range(len(tokens)), tokens].tolist(), abs=tolerance)
        assert entropies == pytest.approx((-expected.exp() * expected).sum(-1).tolist(), abs=tolerance)


@pytest.mark.parametrize("architecture", SHARING_MODELS)
def test_greedy_tokens_are_those_of_generate(architecture):
    model = small_model(architecture)
    for prompt, completion in zip(PROMPTS[:5], sample(model, Distribution(0)), strict=False):
        expected = model.generate(torch.tensor([prompt]), max_new_tokens=20, eos_token_id=ENDS)
        assert completion.tokens == expected[0, len(prompt) :].tolist()


@pytest.mark.parametrize("lora", [None, {}, {"use_dora": True}], ids=str)
def test_rows_that_branch_end_and_outgrow_the_cache_keep_the_models_scores(lora):
    model = small_model("qwen2", 128)
    if lora is not None:
        model = get_peft_model(
            model, LoraConfig(target_modules="all-linear", init_lora_weights=False, **lora)
        )
    completions = sample(model, Distribution(0.8), length=80)
    lengths = {len(completion.tokens) for completion in completions}
    assert min(lengths) < 40 and max(lengths) == 80
    for tokens, *_ in completions:
        assert not set(tokens[:-1]) & set(ENDS) and (tokens[-1] in ENDS or len(tokens) == 80)
    assert_scores_are_the_models(model, completions, 0.8)


def test_pairs_of_tokens_follow_the_models_distribution():
    model, prompt, count = small_model(vocabulary=6, initializer_range=0.1), [3, 4], 6000
    chances = torch.stack([own_logps(model, prompt, [first, 0], 1.3) for first in range(6)]).double()
    chances = (chances[0, 0, :, None] + chances[:, 1]).flatten().softmax(0)
    drawn = sample(model, Distribution(1.3), [prompt] * count, length=2, ends=[])
    seen = torch.tensor([6 * tokens[0] + tokens[1] for tokens, *_ in drawn]).bincount(minlength=36)
    assert chisquare(seen, count * chances).pvalue > 1e-4


@pytest.mark.parametrize(
    "filters, kept",
    [({}, 4), ({"top_k": 3}, 3), ({"top_p": 0.6}, 2), ({"min_p": 0.3}, 3), ({"top_k": 2, "top_p": 0.55}, 1)],
    ids=str,
)
def test_evenly_spread_numbers_draw_each_kept_token_in_proportion(filters, kept):
    chances = torch.tensor([0.0, 0.2, 0.4, 0.0, 0.1, 0.3, 0.0])
    logits = torch.stack([torch.zeros(7), chances.log()])
    uniforms = torch.arange(1000, dtype=torch.float64) / 1000
    tokens, logps, entropies = Distribution(**filters).draw(logits, torch.ones(1000).long(), uniforms)
    expected = chances * (chances >= chances.topk(kept).values[-1])
    assert tokens.bincount(minlength=7) / 1000 == pytest.approx(expected / expected.sum(), abs=1.1e-3)
    assert logps.exp() == pytest.approx(chances[tokens]) and expected[tokens].all()
    assert entropies == pytest.approx(torch.special.entr(chances).sum().item())


def test_batches_and_long_prompts_in_pieces_change_no_completion(monkeypatch):
    model = small_model()
    whole = sample(model, Distribution())
    monkeypatch.setattr("rlvr_entropy.training.fast.kv_cache._PREFILL_TOKENS", 14)
    assert [c.tokens for c in sample(model, Distribution(), batch_size=7)] == [c.tokens for c in whole]


def test_rows_that_would_not_fit_the_memory_wait_for_a_later_batch(monkeypatch):
    monkeypatch.setattr("rlvr_entropy.training.fast.sampler.free_bytes", lambda _: 1_300_000)
    # A row's keys and values: 2 layers × 2 × 2 heads × 8 × 4 bytes × 1,007 tokens, or 257,792 bytes.
    batches = FastSampler(small_model(), range(48), 1000).batches(PROMPTS, Distribution())
    assert [len(batch) for batch in batches] == [3] * 5


def test_a_recorded_step_replays_to_the_same_completions():
    """As a CUDA graph does, a trace repeats the tensor operations alone, and refuses to read a value."""
    recordings = []

    def record(step):
        trace = []
        recordings.append(trace)
        return lambda: trace[0]() if trace else trace.append(make_fx(lambda: step())())

    model, distribution = small_model(), Distribution(top_k=40, top_p=0.99)
    replayed = sample(model, distribution, length=70, ends=[1], record=record)
    assert [c.tokens for c in replayed] == [
        c.tokens for c in sample(model, distribution, length=70, ends=[1])
    ]
    assert 1 < len(recordings) < 7


def test_only_distinct_unfinished_texts_are_computed():
    model, computed = small_model(), []
    model.get_input_embeddings().register_forward_hook(lambda _, ids, __: computed.append(ids[0].numel()))
    completions = sample(model, Distribution(0.3))
    texts = [(*prompt, *tokens[:-1]) for prompt, (tokens, *_) in zip(PROMPTS, completions, strict=True)]
    assert sum(computed) == len({text[: end + 1] for text in texts for end in range(len(text))})


def test_mixed_precision_samples_from_a_copy_and_leaves_the_model_as_it_was():
    model, types = small_model().train(), set()
    before = [(weight, weight.clone()) for weight in model.parameters()]
    with model.lm_head.register_forward_hook(lambda head, *_: types.add(head.weight.dtype)):
        completions = sample(model, Distribution(), autocast=torch.bfloat16)
    assert types == {torch.bfloat16} and model.training
    for now, (weight, values) in zip(model.parameters(), before, strict=True):
        assert now is weight and now.dtype == torch.float32 and torch.equal(now, values)
    assert_scores_are_the_models(model, completions, 1.0, tolerance=0.15)


def test_a_diverged_model_stops_the_sampler():
    model = small_model()
    model.lm_head.weight.data[3] = torch.nan
    with pytest.raises(RuntimeError, match="not finite"):
        sample(model, Distribution())


def test_each_model_that_is_not_served_gets_its_reason():
    assert why_not_sampled(small_model(), False) is None
    assert "sliding window" in why_not_sampled(small_model("mistral", sliding_window=4), False)
    assert "architecture" in why_not_sampled(small_model("gemma2"), False)
    assert "experimental_gpu_paths" in why_not_sampled(small_model().to("meta"), False)
    offloaded = small_model()
    offloaded.lm_head.to("meta")
    assert "offloaded" in why_not_sampled(offloaded, True)


@pytest.mark.parametrize("special", [True, False])
def test_a_sample_keeps_the_mark_that_closes_a_thought(miniature, special):
    tokenizer = AutoTokenizer.from_pretrained(miniature)
    tokenizer.add_tokens(["</think>"], special_tokens=special)
    tokens = tokenizer("So we</think>get 7<end> 8")["input_ids"]
    assert Sample.of(tokens, [tokenizer.eos_token_id], tokenizer) == ("So we</think>get 7", False)
