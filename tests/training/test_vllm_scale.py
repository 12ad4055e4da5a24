"""How the logit scale reaches vLLM, shown on a stand-in for TRL's `VLLMGeneration`."""

import json
from types import SimpleNamespace

import pytest
from torch import nn
from torch.distributed.fsdp import FSDPModule

from rlvr_entropy.errors import InputError
from tests.training.helpers import history


class Engine:
    def __init__(self, trainer, folder, lora_sync):
        self.model, self.folder, self.lora_sync = trainer.model, folder, lora_sync
        self.temperatures, self.syncs = [], 0
        trainer.use_vllm, trainer.vllm_generation = True, self
        trainer.vllm_importance_sampling_correction = False
        trainer._request_seeds = SimpleNamespace(restart=lambda *_: None)

    def sync_weights(self):
        self.syncs += 1
        if self.lora_sync:
            self.model.save_pretrained(self.folder)
            assert not json.loads((self.folder / "adapter_config.json").read_text())["modules_to_save"]

    def generate(self, prompts, **_):
        self.temperatures.append(self.temperature)
        return None, [[40, 41, 1]] * len(prompts), [[[-1.0]] * 3] * len(prompts), None, None

    def sleep(self):
        pass


def train_with_an_engine(make_trainer, folder, lora):
    trainer = make_trainer(lora=lora, temperature=0.8, entropy_target=0.05, max_steps=3)
    engine = Engine(trainer, folder, lora_sync=lora)
    trainer.train()
    scales = [row["logit_scale"] for row in history(trainer)]
    assert scales[-1] != 1 and engine.temperatures == pytest.approx([0.8 / scale for scale in scales])
    return trainer, engine


def test_once_the_weights_hold_the_scale_the_temperature_is_the_plain_one(make_trainer, tmp_path):
    trainer, engine = train_with_an_engine(make_trainer, tmp_path, lora=False)
    assert engine.temperature == 0.8
    trainer._generate_single_turn([[40]], None, 1)
    assert (engine.temperatures[-1], engine.syncs) == (0.8, 4)


def test_weights_are_back_in_shards_before_every_round(make_trainer, tmp_path):
    """TRL sends them by itself to wake a sleeping engine, and fails on any that were left whole."""
    trainer, events = (
        make_trainer(dynamic_sampling=True, dynamic_sampling_limit=2, max_steps=1, reward=no_reward),
        [],
    )

    class Sharded(nn.Module, FSDPModule):
        def __new__(cls):  # FSDP's own would build the module that it had wrapped
            return object.__new__(cls)

        def reshard(self):
            events.append("reshard")

    trainer.model.sharded = Sharded()
    engine = Engine(trainer, tmp_path, lora_sync=False)
    engine.sleep = lambda: events.append("sampled")
    trainer.train()
    assert events == ["reshard", "sampled"] * 2


def no_reward(completions, **_):
    return [0.0] * len(completions)


def test_a_server_that_takes_adapters_never_gets_the_scaled_norm(make_trainer, tmp_path):
    trainer, engine = train_with_an_engine(make_trainer, tmp_path / "adapter", lora=True)
    assert engine.temperature == engine.temperatures[-1]
    with pytest.raises(InputError, match="a vLLM server cannot load"):
        trainer.train()
