"""PPO's uses of TRL's private names: the hidden state before each completion token, (rows, positions, width).

Both scoring paths put the model's `log_probs` in that order by indexing. States that ride along as further
channels come out in the same order, whether rows were padded or packed into a prefix tree.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from trl.models.utils import disable_gradient_checkpointing

from rlvr_entropy.training.adapter.grpo import Batch, sequences
from rlvr_entropy.training.adapter.overriding import overriding
from rlvr_entropy.training.fast.eligibility import can_share
from rlvr_entropy.training.grpo import EntropyGRPOTrainer


class StateReadingTrainer(EntropyGRPOTrainer):
    _states: list[Tensor] | None = None

    def loss_needs_every_row(self) -> bool:
        return True  # advantages are seldom zero, and the critic may read each row's states

    def policy_scores(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The policy's log-probabilities, entropies and states, from a forward pass with no gradient."""
        with (
            torch.no_grad(),
            disable_gradient_checkpointing(self.model, self.args.gradient_checkpointing_kwargs),
            self._states_riding_on_scores(self.model),
        ):
            scores, entropies, _ = self._get_per_token_logps_and_entropies(
                self.model, *sequences(batch), compute_entropy=True, images=batch.get("images")
            )
        assert entropies is not None
        return scores[..., 0], entropies, scores[..., 1:]

    def backbone_states(self, backbone: Any, batch: Batch) -> Tensor:
        """Those of another model, which has no output head."""

        def forward(shift_labels: Tensor, fused_lm_head: bool, **inputs: Any) -> Any:
            states = backbone(**inputs | {"use_cache": False}).last_hidden_state
            return SimpleNamespace(log_probs=states, entropy=None)

        scorer = self._scorer(self.args.fast_paths and can_share(backbone))
        return self._run_scorer(scorer, forward, backbone, *sequences(batch))[0]

    @contextmanager
    def keeping_loss_states(self, model: Any) -> Iterator[list[Tensor]]:
        """The list receives the states of the loss's own forward pass, with their gradient."""
        states: list[Tensor] = []
        with overriding(self, _states=states), self._states_riding_on_scores(model):
            yield states

    def watching_scores(self, on_scores: Callable[[Tensor, Tensor], Tensor]) -> Any:
        def take_states_off(scores: Tensor, entropies: Tensor) -> Tensor:
            if self._states is None:
                return on_scores(scores, entropies)
            self._states.append(scores[..., 1:])
            return on_scores(scores[..., 0], entropies)

        return super().watching_scores(take_states_off)

    @contextmanager
    def _states_riding_on_scores(self, model: nn.Module) -> Iterator[None]:
        outputs: list[Any] = []

        def attach(module: nn.Module, args: Any, output: Any) -> None:
            # Read only now, after the fast path has cut the backbone's output down to the scored states.
            logps = output.log_probs
            states = outputs.pop().last_hidden_state[:, : logps.size(1)]
            output.log_probs = torch.cat([logps[..., None], states.to(logps)], dim=-1)

        with (
            self._backbone(model).register_forward_hook(lambda module, args, output: outputs.append(output)),
            model.register_forward_hook(attach),
        ):
            yield
