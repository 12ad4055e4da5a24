"""A batch of token rows packed into one row, in which each distinct prefix stands once."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


@dataclass(frozen=True)
class PrefixTree:
    tokens: NDArray  # (nodes,)
    positions: NDArray  # (nodes,) the column of each
    nodes: NDArray  # (rows, columns): the node of each token, −1 for padding

    @classmethod
    def of(cls, ids: NDArray, mask: NDArray) -> "PrefixTree":
        rows = np.where(mask, ids, -1)
        nodes = np.full(rows.shape, -1)
        tokens, positions, count, previous = [], [], 0, None
        # In sorted order, a row shares its longest prefix with the row before it.
        for row in sorted(range(len(rows)), key=lambda row: rows[row].tobytes()):
            shared = 0
            if previous is not None:
                shared = int(np.argmax(np.append(rows[row] != rows[previous], True)))
                nodes[row, :shared] = nodes[previous, :shared]
            new = shared + np.flatnonzero(mask[row, shared:])
            nodes[row, new] = count + np.arange(len(new))
            tokens.append(ids[row, new])
            positions.append(new)
            count, previous = count + len(new), row
        return cls(np.concatenate(tokens), np.concatenate(positions), nodes)

    def inputs(self, multiple: int, dtype: torch.dtype, device: torch.device) -> dict[str, Tensor]:
        """The model's inputs, padded to a multiple. A node attends to itself and its ancestors."""
        padding = (0, -len(self.tokens) % multiple)
        tokens, positions = (
            torch.from_numpy(np.pad(x, padding)).to(device) for x in (self.tokens, self.positions)
        )
        on_row = torch.zeros(len(self.nodes), len(tokens) + 1, device=device)
        on_row = on_row.scatter_(1, torch.from_numpy(self.nodes + 1).to(device), 1.0)[:, 1:]
        visible = (on_row.T @ on_row > 0).tril_().fill_diagonal_(True)
        bias = torch.zeros(visible.shape, dtype=dtype, device=device).masked_fill_(
            ~visible, torch.finfo(dtype).min
        )
        return {
            "input_ids": tokens[None],
            "position_ids": positions[None],
            "attention_mask": bias[None, None],
        }
