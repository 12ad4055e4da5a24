"""What is settled before any vLLM engine starts."""

import inspect
import os
from importlib.util import find_spec

import pytest
from transformers import PreTrainedModel
from trl import GRPOTrainer
from trl.generation.vllm_client import VLLMClient

from rlvr_entropy import EntropyGRPOConfig
from rlvr_entropy.cli import main
from rlvr_entropy.training.adapter.vllm_requests import require_vllm
from rlvr_entropy.training.job.prepare import Job
from rlvr_entropy.training.job.recipe import Recipe
from rlvr_entropy.training.plan import plan_loop
from rlvr_entropy.training.vllm_server import serve_options
from tests.training.processes import train, write_recipe


@pytest.fixture
def no_weights(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        PreTrainedModel, "from_pretrained", lambda *_, **__: pytest.fail("weights were loaded")
    )


@pytest.fixture
def installed(monkeypatch):
    monkeypatch.setattr("rlvr_entropy.training.adapter.vllm_requests.find_spec", lambda _: True)
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if not k.startswith("VLLM_")})


@pytest.mark.skipif(find_spec("vllm") is not None, reason="vLLM is installed")
def test_a_missing_vllm_is_reported_before_weights_load(miniature, tmp_path, no_weights, capsys):
    assert train(write_recipe(tmp_path / "recipe.yaml", miniature, use_vllm=True), "run") == 2
    assert main(["eval", str(miniature), "small_sums", "--vllm"]) == 2
    assert capsys.readouterr().err.count("vLLM is not installed") == 2


@pytest.mark.parametrize("key", ["temperature", "seed"])
def test_a_setting_that_would_overrule_ours_is_refused(
    miniature, tmp_path, no_weights, installed, capsys, key
):
    recipe = write_recipe(tmp_path / "recipe.yaml", miniature, use_vllm=True, generation_kwargs={key: 1})
    assert train(recipe, "run") == 2
    assert f"to the field {key}" in capsys.readouterr().err


def test_an_engine_that_filters_cannot_also_evaluate(miniature, tmp_path, no_weights, installed, capsys):
    fields = {"use_vllm": True, "eval_sets": {"sums": "small_sums"}, "top_k": 50}
    recipe = write_recipe(tmp_path / "recipe.yaml", miniature, **fields)
    assert train(recipe, "run") == 2
    assert "set eval_sets to null" in capsys.readouterr().err
    assert not Job.prepare(Recipe.load(str(recipe), ["--eval_sets", "null"])).eval_sets


def test_the_logit_scale_never_asks_for_a_temperature_that_vllm_refuses(installed):
    loop = plan_loop(
        EntropyGRPOConfig("unused", use_vllm=True, temperature=0.9, bf16=False, entropy_target=2.0)
    )
    actuator, readings = loop.actuator, {"entropy": 0.5, "logp_variance": 1.0, "signal": 1.0, "parked": 0.0}
    state = actuator.initial_state()
    for _ in range(20):
        loop.controller.update(0.5)
        state = actuator.update(state, loop.controller, readings)
    assert 0.9 / actuator.logit_scale(state) == pytest.approx(2) and actuator.on_bound(state)


def test_too_high_a_temperature_is_refused(miniature, tmp_path, no_weights, installed, capsys):
    for law in ("auto", "none"):
        fields = {"use_vllm": True, "temperature": 2.5, "entropy_controller": law}
        assert train(write_recipe(tmp_path / "recipe.yaml", miniature, **fields), "run") == 2
    assert main(["eval", str(miniature), "small_sums", "--vllm", "--temperature", "2.5"]) == 2
    assert capsys.readouterr().err.count("a temperature of at most 2") == 3


def test_usage_statistics_are_off(installed):
    require_vllm()
    assert os.environ["VLLM_NO_USAGE_STATS"] == "1"


@pytest.mark.parametrize(
    "words, adapters, weights",
    [("", False, True), ("--use_peft", True, False), ("--use_peft --use_dora", True, True)],
)
def test_the_server_is_ready_for_what_trl_will_send(words, adapters, weights):
    options = serve_options(Recipe.load("math", words.split()))
    assert all(isinstance(option, str) for option in options)
    assert ("--enable-lora" in options, "--weight-transfer-config" in options) == (adapters, weights)


@pytest.mark.parametrize(
    "words, mask",
    [("", False), ("--top_k 50", True), ("--top_k 50 --vllm_importance_sampling_correction false", False)],
)
def test_the_server_reports_the_candidates_of_filtered_sampling(words, mask, monkeypatch):
    monkeypatch.setattr("rlvr_entropy.training.vllm_server.is_vllm_available", lambda min_version: True)
    options = serve_options(Recipe.load("math", words.split()))
    assert ("--return-sampling-mask" in options) == mask and "--enable-scale-out" in options


def test_trl_has_the_seams_that_we_use_for_vllm():
    assert "self._last_loaded_step" in inspect.getsource(GRPOTrainer._generate_single_turn)
    assert {"prompts", "features", "generation_kwargs"} <= set(
        inspect.signature(VLLMClient.generate).parameters
    )
