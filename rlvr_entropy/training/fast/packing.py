"""Rows of tokens packed into one, with no padding and each distinct prefix once.

Only attention needs the rows, and spreads the tokens out to them. Every other layer sees the packed tokens.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from rlvr_entropy.training.fast.prefix_tree import PrefixTree

# (layer, queries, keys, values) -> the heads' outputs. Each tensor is (tokens, heads, head width).
Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]


def packed_inputs(tokens: Tensor, positions: Tensor, attend: Attend) -> dict[str, Any]:
    """A model's inputs under `replaceable_attention`."""
    unused_mask = tokens.new_empty(1, 1, 0, 0)  # given four dimensions, the model builds none of its own
    return {
        "input_ids": tokens[None],
        "position_ids": positions[None],
        "attention_mask": unused_mask,
        "use_cache": False,
        "attend": attend,
    }


@dataclass(frozen=True)
class Packing:
    tokens: Tensor  # (tokens,)
    positions: Tensor  # (tokens,)
    layout: Tensor  # (rows, columns): the packed token at each place, and any token in the padding
    places: Tensor  # (tokens,): one place of each in the flattened layout

    @classmethod
    def of(cls, ids: NDArray, lengths: NDArray, device: torch.device) -> "Packing":
        """`ids` is (rows, columns), padded on the right."""
        tree = PrefixTree.of(ids, np.arange(ids.shape[1]) < lengths[:, None])
        nodes, places = np.unique(tree.nodes, return_index=True)
        parts = (tree.tokens, tree.positions, tree.nodes.clip(min=0), places[nodes >= 0])
        return cls(*(torch.from_numpy(part).to(device) for part in parts))

    def spread(self, heads: Tensor) -> Tensor:
        """(tokens, heads, head width) to (rows, heads, columns, head width)."""
        return heads.index_select(0, self.layout.flatten()).unflatten(0, self.layout.shape).transpose(1, 2)

    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        # The padding comes last, so causal attention needs no mask.
        outputs = scaled_dot_product_attention(
            self.spread(queries), self.spread(keys), self.spread(values), is_causal=True, enable_gqa=True
        )
        return outputs.transpose(1, 2).flatten(0, 1).index_select(0, self.places)
