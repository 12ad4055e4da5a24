"""Ways to look at a trainer from outside."""

from pathlib import Path
from statistics import fmean

import torch
from transformers import TrainerCallback

from rlvr_entropy.runs.history import read_history


def history(trainer):
    return read_history(Path(trainer.args.output_dir) / "history.jsonl")


def timeless(trainer):
    return [row | {"seconds": None} for row in history(trainer)]


def late_entropy(trainer, steps):
    return fmean(row["entropy"] for row in history(trainer)[-steps:])


def weights(trainer):
    return torch.cat([parameter.detach().flatten() for parameter in trainer.model.parameters()])


def step_gradients(trainer):
    """Train, and return each optimizer step's gradient as one vector."""
    gradients = []

    class Keep(TrainerCallback):
        def on_pre_optimizer_step(self, *_, model, **__):
            gradients.append(torch.cat([p.grad.flatten() for p in model.parameters() if p.requires_grad]))

    trainer.add_callback(Keep())
    trainer.train()
    return gradients


def trained_batches(trainer):
    batches, compute = [], trainer.compute_loss
    trainer.compute_loss = lambda model, batch, **more: batches.append(batch) or compute(model, batch, **more)
    return batches


def relative_gap(a, b):
    return ((a - b).norm() / b.norm()).item()


class Spy:
    """A reward function that remembers each rollout, and scores it with `model` as it is at that moment."""

    __name__ = "spy"

    def __init__(self, reward):
        self.reward = reward
        self.trainer = None
        self.rows = []  # of each rollout: its prompts, paired with their completions
        self.rollouts = []  # each: the log-softmax at every completion token

    def __call__(self, prompts, completion_ids, **columns):
        self.rows.append(list(zip(prompts, completion_ids, strict=True)))
        self.rollouts.append(self.score(-1))
        return self.reward(**columns)

    def score(self, rollout):
        return torch.cat([self.logps(self.trainer.model, *row) for row in self.rows[rollout]])

    @torch.no_grad()
    def logps(self, model, prompt, completion):
        ids = self.trainer.processing_class.apply_chat_template(prompt, add_generation_prompt=True)[
            "input_ids"
        ]
        logits = model(torch.tensor([ids + completion], device=model.device)).logits[0, len(ids) - 1 : -1]
        return (logits.double().cpu() / self.trainer.args.temperature).log_softmax(-1)

    def entropies(self, rollout):
        return _entropies(self.rollouts[rollout])

    def entropies_now(self, rollout):
        """An earlier rollout's text under the present weights."""
        return _entropies(self.score(rollout))


def _entropies(logps):
    return -(logps.exp() * logps).sum(-1)
