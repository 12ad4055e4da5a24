import pytest
import torch
from peft import LoraConfig
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig, GRPOTrainer

from rlvr_entropy import EntropyGRPOConfig, EntropyGRPOTrainer
from rlvr_entropy.data import load_problems
from rlvr_entropy.data.tasks import last_number_reward

SMALL_RUN = {
    "max_steps": 4,
    "learning_rate": 1e-4,
    "lr_scheduler_type": "constant",
    "per_device_train_batch_size": 16,
    "num_generations": 4,
    "max_completion_length": 10,
    "bf16": False,
    "gradient_checkpointing": False,
    "use_cpu": True,
    "save_strategy": "no",
    "disable_tqdm": True,
}


@pytest.fixture
def make_trainer(miniature, tmp_path, monkeypatch):
    """Builds our trainer on the miniature or, with stock=True, TRL's. Other keywords go to its config."""
    monkeypatch.setenv("CI", "true")  # the only thing that keeps stock TRL from sending telemetry
    monkeypatch.setattr("rlvr_entropy.report.page.write_report", lambda *_: None)  # the CLI's tests draw it

    def build(
        name="run", *, stock=False, lora=False, model=None, reward=last_number_reward, problems=64, **fields
    ):
        config, trainer = (GRPOConfig, GRPOTrainer) if stock else (EntropyGRPOConfig, EntropyGRPOTrainer)
        if not stock and not fields.get("use_adaptive_entropy"):
            fields = {"entropy_target": 0.5} | fields  # under the default floor, a short run sees no control
        return trainer(
            model or str(miniature),
            reward_funcs=reward,
            args=config(str(tmp_path / name), **SMALL_RUN | fields),
            train_dataset=load_problems("small_sums", limit=problems).to_dataset(),
            processing_class=AutoTokenizer.from_pretrained(miniature, padding_side="left"),
            peft_config=LoraConfig(r=4, target_modules="all-linear", task_type="CAUSAL_LM") if lora else None,
        )

    return build


@pytest.fixture
def load_miniature(miniature):
    return lambda: AutoModelForCausalLM.from_pretrained(miniature, dtype=torch.float32)
