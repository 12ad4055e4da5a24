"""Which law and actuator a config means, and what is refused before any weights load."""

import pytest
from transformers import HfArgumentParser, PreTrainedModel
from trl import GRPOConfig

from rlvr_entropy import EntropyGRPOConfig, EntropyGRPOTrainer
from rlvr_entropy.data import load_problems
from rlvr_entropy.data.tasks import last_number_reward


@pytest.mark.parametrize(
    "fields, law, actuator",
    [
        ({}, "auto", "mid_ranging"),
        ({"entropy_coef": 0.0}, "auto", "mid_ranging"),
        ({"entropy_controller": "augmented_lagrangian"}, "augmented_lagrangian", "mid_ranging"),
        ({"entropy_controller": "sac_temperature"}, "sac_temperature", "bonus"),
        ({"entropy_controller": "none", "entropy_actuator": "mid_ranging"}, "none", "bonus"),
        ({"entropy_coef": 0.01}, "constant", "bonus"),
        ({"use_adaptive_entropy": True}, "skywork", "bonus"),
        ({"entropy_actuator": "clip_cov"}, "none", "clip_cov"),
    ],
    ids=str,
)
def test_unset_fields_follow_from_the_rest(make_trainer, fields, law, actuator):
    trainer = make_trainer(**fields)
    assert (trainer.loop.controller.name, trainer.loop.actuator_name) == (law, actuator)


def test_trls_rule_gets_trls_defaults(make_trainer, tmp_path):
    controller, stock = (
        make_trainer(use_adaptive_entropy=True).loop.controller,
        GRPOConfig(tmp_path, use_cpu=True),
    )
    law = controller.law
    assert (controller.target, law.coef, law.coef_min, law.coef_max, law.delta) == (
        stock.entropy_target,
        stock.entropy_coef,
        stock.entropy_coef_min,
        stock.entropy_coef_max,
        stock.entropy_coef_delta,
    )


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"entropy_controller": "atuo"}, "Did you mean 'auto'"),
        ({"entropy_controller_kwargs": {"kpp": 1}}, "Did you mean 'kp'"),
        ({"entropy_actuator": "midranging"}, "Did you mean 'mid_ranging'"),
        ({"entropy_actuator_kwargs": {"capp": 1}}, "Did you mean 'cap'"),
        ({"entropy_target": 0}, "above 0"),
        ({"entropy_target": -1, "entropy_controller": "sac_temperature"}, "above 0"),
        ({"entropy_target": 7.0}, "uniform choice"),
        ({"entropy_variance_source": "critic"}, "offers: reward, loss"),
        ({"problems": 3}, "3 problems, but one batch needs 4"),
        ({"num_generations": 5}, "divisible"),
        ({"generation_kwargs": {"temperature": 0.5}}, "scoring would not see"),
        ({"generation_kwargs": {"do_sample": False}}, "needs sampled completions"),
        ({"use_transformers_continuous_batching": True}, "capped_bonus"),
        ({"enable_jit_checkpoint": True}, "request_stop"),
        ({"use_adaptive_entropy": True, "entropy_controller": "pid"}, "drop one"),
        ({"entropy_actuator": "kl_cov"}, "ratio is always 1"),
        ({"entropy_actuator": "clip_cov", "entropy_controller": "pid"}, "would do nothing"),
    ],
    ids=str,
)
def test_a_mistake_is_refused_before_weights_load(make_trainer, monkeypatch, fields, message):
    monkeypatch.setattr(
        PreTrainedModel, "from_pretrained", lambda *_, **__: pytest.fail("weights were loaded")
    )
    with pytest.raises(ValueError, match=message):
        make_trainer(**fields)


def test_transformers_own_parser_reads_the_config(tmp_path):
    words = [
        "--output_dir",
        str(tmp_path),
        "--entropy_target",
        "0.4",
        "--entropy_controller_kwargs",
        '{"kp": 0.2}',
    ]
    (args,) = HfArgumentParser(EntropyGRPOConfig).parse_args_into_dataclasses(words)
    assert (args.entropy_target, args.entropy_controller_kwargs) == (0.4, {"kp": 0.2})


def test_the_defaults_need_no_gpu_and_send_nothing(miniature, tmp_path, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.setattr("trl.trainer.base_trainer.send_telemetry", lambda *_, **__: pytest.fail("telemetry"))
    problems = load_problems("small_sums").to_dataset()
    trainer = EntropyGRPOTrainer(
        str(miniature), last_number_reward, EntropyGRPOConfig(str(tmp_path)), problems
    )
    assert (trainer.args.report_to, trainer.args.push_to_hub) == ([], False)
