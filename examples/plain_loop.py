"""GRPO with transformers and `EntropyLoop` alone. Run it again with more --steps and it goes on.

python examples/plain_loop.py HuggingFaceTB/SmolLM2-135M-Instruct runs/plain --target 0.5
"""

import argparse
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

from rlvr_entropy.data.tasks import generate, last_number_reward
from rlvr_entropy.loop import EntropyLoop, LoopSettings, Tokens
from rlvr_entropy.loop.logit_scale import LogitScale

PROMPTS, GROUP_SIZE, NEW_TOKENS = 4, 8, 12
PLAIN_SAMPLING = {"do_sample": True, "temperature": 1.0, "top_k": 0, "top_p": 1.0, "repetition_penalty": 1.0}


def sample(model: Any, tokenizer: Any, problems: list[dict[str, Any]]) -> tuple[Tensor, Tensor, Tensor]:
    """The prompts' and completions' ids, their attention mask, and the completions' own mask."""
    chats = [problem["prompt"] for problem in problems]
    prompts = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt"
    )
    prompts = prompts.to(model.device)
    ids = model.generate(**prompts, max_new_tokens=NEW_TOKENS, **PLAIN_SAMPLING)
    end_tokens = ids.new_tensor(model.generation_config.eos_token_id)
    ends = torch.isin(ids[:, prompts["input_ids"].size(1) :], end_tokens)
    mask = ends.cumsum(1) - ends.long() == 0  # up to and including the first end token
    return ids, torch.cat([prompts["attention_mask"], mask], dim=1), mask


def score(model: Any, ids: Tensor, attention: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """The last `length` tokens' log-probabilities and entropies."""
    positions = (attention.cumsum(1) - 1).clamp(min=0)
    logits = model(ids, attention, position_ids=positions, logits_to_keep=length + 1).logits[:, :-1]
    policy = torch.distributions.Categorical(logits=logits)
    return policy.log_prob(ids[:, -length:]), policy.entropy()


def train(name: str, folder: Path, task: str, target: float | None, steps: int, rate: float) -> list[dict]:
    torch.manual_seed(0)
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=rate, weight_decay=0.0)
    loop = EntropyLoop(LoopSettings(target=target))
    scale = LogitScale(model)  # acts on sampling, on scoring and on save_pretrained
    parts, history = {"model": model, "optimizer": optimizer, "loop": loop}, []

    folder.mkdir(parents=True, exist_ok=True)
    if (checkpoint := folder / "state.pt").exists():
        saved = torch.load(checkpoint, map_location="cpu")
        for key, part in parts.items():
            part.load_state_dict(saved[key])
        history, scale.value = saved["history"], loop.scale

    everything = generate(task)
    for step in range(len(history), steps):
        torch.manual_seed(step)  # so that a resumed run draws what an unbroken one would
        picks = torch.randint(len(everything), (PROMPTS,)).repeat_interleave(GROUP_SIZE)
        problems = [everything[pick] for pick in picks]

        scale.value = loop.start_rollout()
        ids, attention, mask = sample(model, tokenizer, problems)
        texts = tokenizer.batch_decode(ids[:, -mask.size(1) :], skip_special_tokens=True)
        rewards = torch.tensor(last_number_reward(texts, [p["answer"] for p in problems]), device=device)
        groups = rewards.view(PROMPTS, GROUP_SIZE)
        advantages = ((groups - groups.mean(1, keepdim=True)) / (groups.std(1, keepdim=True) + 1e-4)).view(
            -1, 1
        )

        logps, entropies = score(model, ids, attention, mask.size(1))
        tokens = Tokens(logps, entropies, mask, advantages, loop.outcomes(rewards, mask, GROUP_SIZE))
        policy_loss = -(advantages * logps)[mask].mean()
        (policy_loss + loop.loss(tokens)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

        history.append(row := loop.finish_step())
        print(f"step {step + 1}: reward {row['reward']:.2f}, entropy {row['entropy']:.2f}")

    torch.save({key: part.state_dict() for key, part in parts.items()} | {"history": history}, checkpoint)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return history


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", metavar="MODEL")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--task", default="arithmetic")
    parser.add_argument("--target", type=float, help="in nats")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--rate", type=float, default=2e-5)
    train(**vars(parser.parse_args()))
