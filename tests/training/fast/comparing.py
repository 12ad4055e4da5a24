"""Training twice on the same completions."""

from typing import NamedTuple

import torch

from tests.training.helpers import history, step_gradients


class Steps(NamedTuple):
    gradients: list
    history: list
    trained: list  # the shape of the tokens of each forward pass that had a gradient


def varied_reward(completion_ids, **_):
    return [float((sum(ids) + row) % 3) for row, ids in enumerate(completion_ids)]


def one_group_varies(completion_ids, **_):
    return [float(row in (4, 6)) for row in range(len(completion_ids))]


def remember_completions(trainer):
    rollouts, reward = [], trainer.reward_funcs[0]

    def remembering(completion_ids, **columns):
        rollouts.append(completion_ids)
        return reward(completion_ids=completion_ids, **columns)

    trainer.reward_funcs[0] = remembering
    return rollouts


def on_the_same_completions(sampling, replaying):
    rollouts = remember_completions(sampling)

    def replay(input_ids, **_):
        completions = [torch.tensor(tokens).to(input_ids) for tokens in rollouts.pop(0)]
        return torch.cat([input_ids, torch.nn.utils.rnn.pad_sequence(completions, batch_first=True)], dim=1)

    replaying.model.generate = replay
    return _train(sampling), _train(replaying)


def _train(trainer):
    for name, parameter in trainer.model.named_parameters():
        if "lora_B" in name:  # at 0, half the adapter would have no gradient
            parameter.data += 0.01 * torch.arange(parameter.numel()).sin().view_as(parameter).to(parameter)
    shapes = []

    def note(module, ids, output):
        if torch.is_grad_enabled():
            shapes.append(ids[0].shape)

    trainer.model.get_input_embeddings().register_forward_hook(note)
    # TRL shuffles rows with torch's generator, of which the samplers use different amounts.
    reward = trainer.reward_funcs[0]
    trainer.reward_funcs[0] = lambda **columns: (
        torch.manual_seed(trainer.state.global_step),
        reward(**columns),
    )[1]
    gradients = step_gradients(trainer)
    return Steps(gradients, history(trainer), shapes)


def with_generate(trainer):
    """Have it draw stock TRL's random numbers: the fast sampler gives way to a model's own `generate`."""
    trainer.model.generate = trainer.model.generate
    return trainer
