"""Scoring completions through the model's own forward pass, with no work on padding or repeated tokens."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rlvr_entropy.training.adapter.attention import replaceable_attention
from rlvr_entropy.training.fast.cpu_head import head_scores
from rlvr_entropy.training.fast.packing import Packing, packed_inputs
from rlvr_entropy.training.fast.prefix_tree import PrefixTree

_MAX_MASKED_NODES = 8192  # their mask is dense
_WORTHWHILE = 0.9  # of the padded rows' estimated cost


@dataclass(frozen=True)
class Scorer:
    share: bool  # whether rows may share their prefixes
    pack: bool  # whether attention then spreads them out to rows again; if not, it takes a dense mask
    multiple: int  # of which padded lengths are, for kernels that are built anew for each shape
    cpu_head_temperature: float | None = None  # if set, `cpu_head` takes the place of TRL's

    def __call__(
        self, model: Any, backbone: Any, ids: Tensor, mask: Tensor, completion_length: int
    ) -> tuple[Tensor, Tensor | None]:
        """Log-probabilities and entropies, (rows, completion_length), with no head on prompt or padding.

        `model` has TRL's fused head and may be wrapped; `backbone` is the part of it below the head.
        With `pack`, a backward pass that recomputes activations must run under `replaceable_attention`.
        """
        host_ids, host_mask = torch.stack([ids, mask.to(ids.dtype)]).cpu().numpy()
        host_mask = host_mask.astype(bool)
        inputs, nodes = self._shared_inputs(backbone, host_ids, host_mask, ids.device) or (
            {"input_ids": ids, "attention_mask": mask},
            np.arange(ids.numel()).reshape(ids.shape),
        )

        # Each distinct completion token is scored once, from the hidden state of the token before it.
        scored = host_mask[:, -completion_length:]
        _, first, inverse = np.unique(
            nodes[:, -completion_length:][scored], return_index=True, return_inverse=True
        )
        sources = nodes[:, -completion_length - 1 : -1][scored][first]
        labels = host_ids[:, -completion_length:][scored][first]
        slots = np.full(scored.shape, len(first))
        slots[scored] = inverse
        # One more slot, which scores 0, serves all padding, and keeps an empty batch joined to the weights.
        sources_, labels_, slots_ = (
            torch.from_numpy(x).to(ids.device)
            for x in (np.append(sources, 0), np.append(labels, -100), slots)
        )
        output = self._forward(model, backbone, inputs, sources_, labels_)
        slots_ = slots_.to(output.log_probs.device)
        return output.log_probs[0, slots_], None if output.entropy is None else output.entropy[0, slots_]

    def _shared_inputs(
        self, backbone: Any, ids: NDArray, mask: NDArray, device: torch.device
    ) -> tuple[dict[str, Any], NDArray] | None:
        """The inputs of one packed row and each token's place in it, or None if padded rows cost less."""
        if not self.share:
            return None
        lengths = mask.sum(axis=1)
        columns = lengths.max() + -lengths.max() % self.multiple
        front = np.arange(columns) < lengths[:, None]  # moved left, prompts of unequal length share a prefix
        moved, nodes = np.zeros(front.shape, dtype=ids.dtype), np.full(ids.shape, -1)
        moved[front] = ids[mask]
        tree = PrefixTree.of(moved, front)
        nodes[mask] = tree.nodes[front]
        if self.pack:
            packing = Packing.of(replace(tree, nodes=np.unique(tree.nodes, axis=0)), device)
            return packed_inputs(packing.tokens, packing.positions, packing.attend), nodes
        if _mask_is_cheaper(len(tree.tokens), ids.shape, backbone.config.hidden_size):
            return tree.inputs(self.multiple, backbone.dtype, device), nodes
        return None

    def _forward(
        self, model: Any, backbone: Any, inputs: dict[str, Any], sources: Tensor, labels: Tensor
    ) -> Any:
        """The model's output, with scores of `labels` from the hidden states at `sources`."""
        temperature, kept = self.cpu_head_temperature, []
        for_trl = slice(None) if temperature is None else slice(0)

        def keep_sources(module: nn.Module, args: Any, output: Any) -> None:
            states = output.last_hidden_state
            states = states.flatten(0, 1)[sources.to(states.device)]
            output.last_hidden_state = states[None, for_trl]
            kept.extend([output, states])

        def score_on_cpu(module: nn.Module, args: Any, output: Any) -> None:
            assert temperature is not None
            backbone_output, states = kept
            backbone_output.last_hidden_state = states[None]  # for other hooks
            weight = getattr(model, "module", model).get_output_embeddings().weight
            scores = head_scores(states, weight, labels.clamp(min=0), temperature)
            output.log_probs, output.entropy = (x.masked_fill(labels < 0, 0)[None] for x in scores)

        with ExitStack() as stack:
            stack.enter_context(backbone.register_forward_hook(keep_sources))
            if temperature is not None:
                stack.enter_context(model.register_forward_hook(score_on_cpu, prepend=True))
            if "attend" in inputs:
                stack.enter_context(replaceable_attention(backbone))
            return model(**inputs, shift_labels=labels[None, for_trl], fused_lm_head=True)


def _mask_is_cheaper(nodes: int, shape: tuple[int, ...], width: int) -> bool:
    # Per token, attention over n tokens costs about n / (6 · width) of the rest; half that when causal.
    rows, columns = shape
    plain = rows * columns * (1 + columns / (12 * width))
    return nodes <= _MAX_MASKED_NODES and nodes * (1 + nodes / (6 * width)) < _WORTHWHILE * plain
