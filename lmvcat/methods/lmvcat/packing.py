"""Indices that let the network skip absent views and unknown labels.

They are worked out from the masks in NumPy, on the host, so a step never waits for a GPU.
Shapes throughout the package: n rows, m views, c labels, d width, h heads, t present views in the
batch (tokens), p row-and-label pairs.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor

from lmvcat.training.devices import to_device


@dataclass(frozen=True)
class Packing:
    """Where each token belongs. Tokens are ordered by view, then by row."""

    present: Tensor  # n x m, bool
    rows: Tensor  # t
    views: Tensor  # t
    slots: Tensor  # t: row * m + view
    links: Tensor  # 2 x links: every ordered pair of tokens of one row, itself included
    by_view: Tensor  # m x (most rows with one view): tokens, padded with -1

    @classmethod
    def of(cls, present: np.ndarray, device: torch.device) -> Self:
        views, rows = np.nonzero(present.T)
        tokens = np.arange(len(rows))
        token_at = np.zeros(present.shape, np.int64)
        token_at[rows, views] = tokens
        askers, other_views = np.nonzero(present[rows])
        links = np.stack([askers, token_at[rows[askers], other_views]])
        counts = present.sum(axis=0)
        by_view = np.full((len(counts), counts.max()), -1)
        by_view[np.arange(counts.max()) < counts[:, None]] = tokens
        arrays = (present, rows, views, rows * len(counts) + views, links, by_view)
        return cls(*(to_device(array, device) for array in arrays))

    def spread(self, tokens: Tensor) -> Tensor:
        """t x d -> n x m x d, with zeros for absent views."""
        grid = tokens.new_zeros(self.present.numel(), tokens.shape[1])
        return grid.index_copy_(0, self.slots, tokens).unflatten(0, self.present.shape)

    def pack(self, grid: Tensor) -> Tensor:
        """n x m x d -> t x d."""
        return grid.flatten(0, 1).index_select(0, self.slots)


@dataclass(frozen=True)
class Pairs:
    """The class-token outputs that the auxiliary loss reads, ordered by row."""

    rows: Tensor  # p
    labels: Tensor  # p
    weights: Tensor  # p: 1 / the chance of being drawn
    sampled: bool

    @classmethod
    def draw(
        cls,
        positive: np.ndarray,
        known: np.ndarray,
        samples: int | Literal["all"],
        rng: np.random.Generator,
        device: torch.device,
    ) -> Self:
        """Every known positive, and `samples` known negatives a row. The masks are n x c."""
        drawn, weights = known, np.ones(len(known), np.float32)
        if samples != "all" and samples < known.shape[1]:
            negative = known & ~positive
            lots = rng.random(known.shape) + ~negative  # other entries sort last
            cut = np.partition(lots, samples - 1, axis=1)[:, [samples - 1]]
            drawn = (known & positive) | (negative & (lots <= cut))
            weights = np.maximum(negative.sum(axis=1) / samples, 1).astype(np.float32)
        rows, labels = np.nonzero(drawn)
        weights = np.where(positive[rows, labels], np.float32(1), weights[rows])
        return cls(
            to_device(rows, device),
            to_device(labels, device),
            to_device(weights, device),
            sampled=samples != "all",
        )
