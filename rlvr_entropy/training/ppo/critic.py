"""The critic's weights and optimizer. They stay outside the policy, which thus saves as a plain model."""

from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import AutoModel
from trl.trainer.utils import disable_dropout_in_model

from rlvr_entropy.training.adapter.loading import with_local_kernels
from rlvr_entropy.training.ppo.config import EntropyPPOConfig
from rlvr_entropy.training.ppo.head import ValueHead

_WEIGHTS_FILE = "weights.safetensors"
_OPTIMIZER_FILE = "optimizer.pt"


class Critic(nn.Module):
    """A value head, and with `critic: model` a backbone of its own. Each rank holds a whole copy."""

    def __init__(self, policy: Any, args: EntropyPPOConfig) -> None:
        super().__init__()
        self.args = args
        # The same start on every rank, and the sampler's random numbers stay what they would be in GRPO.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(args.seed)
            self.backbone = _load_backbone(policy, args) if args.critic == "model" else None
            config = (policy if self.backbone is None else self.backbone).config.get_text_config()
            width = getattr(config, "word_embed_proj_dim", config.hidden_size)  # OPT projects its last state
            self.head = ValueHead(width, args.critic_distributional, args.critic_reads_confidence)
        self.to(args.device)

        groups = [{"params": list(self.head.parameters()), "lr": args.critic_head_learning_rate}]
        if self.backbone is not None:
            trained = [weight for weight in self.backbone.parameters() if weight.requires_grad]
            groups.append({"params": trained, "lr": args.critic_model_learning_rate})
        self.optimizer = torch.optim.Adam(groups, fused=args.device.type in ("cpu", "cuda"))

    def step(self) -> Tensor:
        """Apply the gradients gathered since the last step, averaged over ranks. Returns their norm."""
        weights = list(self._trained().values())
        if self.args.world_size > 1:
            for weight in weights:
                if weight.grad is None:  # such as an expert that only other ranks used
                    weight.grad = torch.zeros_like(weight)
                torch.distributed.all_reduce(weight.grad.div_(self.args.world_size))
        limit = self.args.max_grad_norm if self.args.max_grad_norm > 0 else torch.inf  # as for the policy
        norm = nn.utils.clip_grad_norm_(weights, limit)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return norm

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        save_file(self._trained(), folder / _WEIGHTS_FILE)
        if not self.args.save_only_model:
            torch.save(self.optimizer.state_dict(), folder / _OPTIMIZER_FILE)

    @torch.no_grad()
    def load(self, folder: Path) -> None:
        saved = load_file(folder / _WEIGHTS_FILE)
        for name, weight in self._trained().items():
            weight.copy_(saved[name])
        state = torch.load(folder / _OPTIMIZER_FILE, map_location="cpu", weights_only=True)
        self.optimizer.load_state_dict(state)

    def _trained(self) -> dict[str, Tensor]:
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}


def _load_backbone(policy: Any, args: EntropyPPOConfig) -> Any:
    options = {"trust_remote_code": args.trust_remote_code}
    if args.critic_model_name_or_path is None:
        given = args.model_init_kwargs or {}
        options |= {key: given[key] for key in given.keys() - {"dtype", "device_map", "quantization_config"}}
    # Small updates are lost on 16-bit weights, so only frozen ones follow the policy's type.
    dtype = policy.dtype if args.critic_lora_r else torch.float32
    name = args.critic_model_name_or_path or policy.config.name_or_path
    backbone = AutoModel.from_pretrained(name, dtype=dtype, **with_local_kernels(options)).train()
    disable_dropout_in_model(backbone)
    if args.critic_lora_r:
        lora = LoraConfig(
            r=args.critic_lora_r, lora_alpha=2 * args.critic_lora_r, target_modules="all-linear"
        )
        inject_adapter_in_model(lora, backbone)
        for weight in backbone.parameters():
            if weight.requires_grad:
                weight.data = weight.data.float()
    if args.gradient_checkpointing:
        backbone.gradient_checkpointing_enable({"use_reentrant": False})
    return backbone
