"""The keys and values of texts that grow a token at a time, branch and end."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from rlvr_entropy.training.fast.packing import Packing, packed_inputs
from rlvr_entropy.training.fast.prefix_tree import PrefixTree

_PREFILL_TOKENS = 8192  # in one forward pass, padding included


class KVCache:
    """Each text has a slot: its prompt, a gap up to the longest prompt's length, and then its completion.

    The slots in use come first. `extend` keeps every tensor's shape and address, so it can be recorded.
    """

    def __init__(self, backbone: Any, prompts: list[tuple[int, ...]], slots: int, new_tokens: int) -> None:
        self.backbone, self.slots, device = backbone, slots, backbone.device
        self.lengths = np.array([len(prompt) for prompt in prompts])
        self.width = int(self.lengths.max())
        self.ids = np.array([prompt + (0,) * (self.width - len(prompt)) for prompt in prompts])
        self.layers: list[Tensor] = []  # keys and values, (slots, 2, heads, columns, head width)
        self.positions = torch.tensor(self.lengths, device=device)  # of each text's next token
        self.column = torch.tensor([self.width], device=device)  # where those go
        self.visible = torch.arange(self.width + new_tokens, device=device) < self.positions[:, None]

    @property
    def room(self) -> int:
        """The length that completions can reach before the cache must grow."""
        return self.visible.size(1) - self.width

    def prefill(self) -> Tensor:
        """Run the prompts, and return the hidden state after each."""
        size, count = max(_PREFILL_TOKENS // self.width, 1), len(self.ids)
        return torch.cat([self._prefill(slice(at, min(at + size, count))) for at in range(0, count, size)])

    def _prefill(self, rows: slice) -> Tensor:
        lengths = self.lengths[rows]
        tree = PrefixTree.of(self.ids[rows, : lengths.max()], np.arange(lengths.max()) < lengths[:, None])
        packing = Packing.of(tree, self.backbone.device)

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            if layer == len(self.layers):
                _, heads, head_width = keys.shape
                self.layers.append(keys.new_zeros(self.slots, 2, heads, self.visible.size(1), head_width))
            for index, new in enumerate((keys, values)):
                self.layers[layer][rows, index, :, : lengths.max()] = packing.spread(new)
            return packing.attend(layer, queries, keys, values)

        states = self.backbone(**packed_inputs(packing.tokens, packing.positions, attend)).last_hidden_state
        return states[0, packing.layout[np.arange(len(lengths)), lengths - 1]]

    def branch(self, parents: NDArray) -> NDArray:
        """Replace the texts with copies of those in the slots `parents`, and return each copy's slot."""
        # Copying is the cost, so the first copy of a text stays where that text is, if it can.
        slots = np.full(len(parents), -1)
        own, first = np.unique(parents, return_index=True)
        slots[first[own < len(slots)]] = own[own < len(slots)]
        moved = slots < 0
        slots[moved] = np.setdiff1d(np.arange(len(slots)), own)
        sources, targets, order = (
            torch.from_numpy(indices).to(self.column.device)
            for indices in (parents[moved], slots[moved], parents[np.argsort(slots)])
        )
        if len(targets):
            for cached in self.layers:
                cached.index_copy_(0, targets, cached.index_select(0, sources))
        self.visible, self.positions = self.visible[order], self.positions[order]
        return slots

    def grow(self, slots: int, more_tokens: int) -> None:
        """Make more room, in only so many slots. One layer is copied at a time, to keep the peak low."""
        for layer, cached in enumerate(self.layers):
            self.layers[layer] = pad(cached[:slots], (0, 0, 0, more_tokens))
        self.visible = pad(self.visible, (0, more_tokens))

    def extend(self, tokens: Tensor) -> Tensor:
        """Add a token to each text, and return the hidden state after it."""
        self.visible.index_fill_(1, self.column, True)
        visible = self.visible[:, None, None]
        bias = self.layers[0].new_full(visible.shape, -torch.inf).masked_fill_(visible, 0)

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            cached = self.layers[layer][: len(tokens)]
            cached.index_copy_(3, self.column, torch.stack([keys, values], dim=1).unsqueeze(3))
            # The heads that share a key head stand in for a sequence of queries, so no key is repeated.
            grouped = queries.unflatten(1, (keys.size(1), -1))
            return scaled_dot_product_attention(grouped, cached[:, 0], cached[:, 1], bias).flatten(1, 2)

        states = self.backbone(**packed_inputs(tokens, self.positions, attend)).last_hidden_state
        self.column += 1
        self.positions += 1
        return states[0]
