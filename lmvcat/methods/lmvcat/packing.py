"""Where a batch's tokens lie, in each of its two layouts.

Shapes throughout the package: n rows, m views, c labels, d width, h heads, t tokens, and p
row-and-label pairs. Tokens are ordered by view, then by row.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from lmvcat.training.batch import Batch
from lmvcat.training.devices import to_device


@dataclass(frozen=True)
class Packing:
    """A token for each present view. The indices are found in NumPy, so no step waits for a GPU."""

    present: Tensor  # n x m, bool
    rows: Tensor  # t
    views: Tensor  # t
    slots: Tensor  # t: row * m + view
    links: Tensor  # 2 x links: every ordered pair of tokens of one row, itself included
    members: Tensor  # m x k, the most rows with one view: tokens, padded with -1

    @classmethod
    def of(cls, present: np.ndarray, device: torch.device) -> Self:
        views, rows = np.nonzero(present.T)
        tokens = np.arange(len(rows))
        token_at = np.zeros(present.shape, np.int64)
        token_at[rows, views] = tokens
        askers, other_views = np.nonzero(present[rows])
        links = np.stack([askers, token_at[rows[askers], other_views]])
        counts = present.sum(axis=0)
        members = np.full((len(counts), counts.max()), -1)
        members[np.arange(counts.max()) < counts[:, None]] = tokens
        arrays = (present, rows, views, rows * len(counts) + views, links, members)
        return cls(*(to_device(array, device) for array in arrays))

    def spread(self, tokens: Tensor) -> Tensor:
        """Put the tokens in their rows, with zeros for absent views: t x d -> n x m x d."""
        grid = tokens.new_zeros(self.present.numel(), tokens.shape[1])
        return grid.index_copy_(0, self.slots, tokens).unflatten(0, self.present.shape)

    def pack(self, grid: Tensor) -> Tensor:
        """Take the present views' tokens: n x m x d -> t x d."""
        return grid.flatten(0, 1).index_select(0, self.slots)

    def sum_by_row(self, tokens: Tensor) -> Tensor:
        """Add up each row's tokens: t x d -> n x d."""
        if not tokens.is_cpu:  # a GPU's atomic adds come in any order, so their sums do not repeat
            return self.spread(tokens).sum(dim=1)
        return tokens.new_zeros(len(self.present), tokens.shape[1]).index_add_(0, self.rows, tokens)

    def by_view(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Group the tokens as m x k x d, and mark the m x k places that hold a present view."""
        chosen = tokens.index_select(0, self.members.clamp_min(0).flatten())
        return chosen.unflatten(0, self.members.shape), self.members >= 0

    def pairs_by_view(self, values: Tensor) -> Tensor:
        """Arrange values of pairs of rows in the order of `by_view`: n x n -> m x k x k."""
        rows = self.rows[self.members.clamp_min(0)]
        return values[rows[:, :, None], rows[:, None, :]]


@dataclass(frozen=True)
class Padding:
    """A token for every view of every row. Those of absent views are computed, and never read."""

    present: Tensor  # n x m, bool

    def spread(self, tokens: Tensor) -> Tensor:
        return torch.where(self.present[:, :, None], self.by_view(tokens)[0].transpose(0, 1), 0)

    def pack(self, grid: Tensor) -> Tensor:
        return grid.transpose(0, 1).flatten(0, 1)

    def sum_by_row(self, tokens: Tensor) -> Tensor:
        return self.spread(tokens).sum(dim=1)

    def by_view(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        return tokens.unflatten(0, self.present.T.shape), self.present.T

    def pairs_by_view(self, values: Tensor) -> Tensor:
        return values[None]


Layout = Packing | Padding


def layout_of(batch: Batch) -> Layout:
    if batch.is_padded:
        return Padding(batch.view_mask)
    return Packing.of(batch.present, batch.source.device)
