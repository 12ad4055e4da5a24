"""Rows of tokens packed into one, with no padding and each distinct prefix once.

Only attention needs the rows, and spreads the tokens out to them. Every other layer sees the packed tokens.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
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
    def of(cls, tree: PrefixTree, device: torch.device) -> "Packing":
        """The tree's rows must be padded on the right."""
        nodes, places = np.unique(tree.nodes, return_index=True)
        parts = (tree.tokens, tree.positions, tree.nodes.clip(min=0), places[nodes >= 0])
        return cls(*(torch.from_numpy(part).to(device) for part in parts))

    def spread(self, heads: Tensor) -> Tensor:
        """(tokens, heads, head width) to (rows, heads, columns, head width)."""
        return heads.index_select(0, self.layout.flatten()).unflatten(0, self.layout.shape).transpose(1, 2)

    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        device, given = queries.device.type, queries.dtype
        dtype = torch.float32 if device == "cpu" else given  # there, short rows are slower in bf16
        queries, keys, values = (self.spread(heads.to(dtype)) for heads in (queries, keys, values))
        with torch.autocast(device, enabled=False):  # the padding comes last, so no mask is needed
            outputs = scaled_dot_product_attention(queries, keys, values, is_causal=True, enable_gqa=True)
        return outputs.transpose(1, 2).flatten(0, 1).index_select(0, self.places).to(given)
