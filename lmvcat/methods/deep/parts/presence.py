"""Which views a batch has, and how a network skips the others without changing its result.

The absent rows of a view are all zeros, so a layer needs to see only one of them. Batch
normalisation still counts them all. Indices are found in NumPy, so no step waits for a GPU.
In a padded batch nothing is skipped, and masks take the place of those indices.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lmvcat.training.batch import Batch
from lmvcat.training.devices import to_device


@dataclass(frozen=True)
class Calls:
    """Several calls of one network, each on `size` rows, stacked so that they share its products.

    Where a call's absent rows are alike, only its present rows and one absent row are computed.
    """

    size: int
    places: Tensor | None = None  # of every row, among the computed ones
    computed: Tensor | None = None  # the rows that are computed, among all

    @classmethod
    def skipping(cls, present: np.ndarray, device: torch.device) -> Self:
        """Make a call for each column of `present` (n x calls): its rows, and one absent row."""
        size, count = present.shape
        starts = size * np.arange(count)
        stand_in = np.where(present, np.arange(size)[:, None], present.argmin(axis=0)) + starts
        order = (stand_in + starts + size * ~present).T.ravel()
        _, computed, places = np.unique(order, return_index=True, return_inverse=True)
        return cls(size, to_device(places, device), to_device(computed, device))

    def expand(self, x: Tensor, rows: Tensor | None = None) -> Tensor:
        """Spread the computed rows over all rows, or over those in `rows`."""
        if self.places is not None:
            rows = self.places if rows is None else self.places[rows]
        return x if rows is None else x.index_select(0, rows)

    def reduce(self, x: Tensor) -> Tensor:
        """Select the computed rows from all rows."""
        return x if self.computed is None else x.index_select(0, self.computed)


@dataclass(frozen=True)
class Selection:
    """Some of a tensor's rows: by their `index` if packed, and by the mask `counted` if padded."""

    index: Tensor | None = None
    counted: Tensor | None = None

    @classmethod
    def of(cls, mask: np.ndarray | Tensor, device: torch.device) -> Self:
        if isinstance(mask, Tensor):
            return cls(counted=mask)
        return cls(index=to_device(np.flatnonzero(mask), device))

    def take(self, x: Tensor, dim: int = 0) -> Tensor:
        """Return the rows to compute, which are all rows if padded."""
        return x if self.index is None else x.index_select(dim, self.index)

    def keep(self, taken: Tensor, dim: int = 0) -> Tensor:
        """Zero what `take` gave beyond the selected rows."""
        if self.counted is None:
            return taken
        counted = self.counted.view(-1, *[1] * (taken.ndim - dim - 1))
        return torch.where(counted, taken, taken.new_zeros(()))

    def mean(self, taken: Tensor) -> Tensor:
        """Average all elements of the selected rows."""
        if self.counted is None:
            return taken.mean()
        return self.keep(taken).mean(dim=1).sum() / self.counted.sum()

    def spread(self, taken: Tensor, like: Tensor) -> Tensor:
        """Put the selected rows back in their places, among zeros."""
        if self.index is None:
            return self.keep(taken)
        return torch.zeros_like(like).index_copy(0, self.index, taken)


class Presence:
    """The views of a packed batch."""

    present: Any  # n x m, in NumPy if packed

    def __init__(self, present: np.ndarray, device: torch.device) -> None:
        self.present, self.device = present, device
        self.mask = to_device(present.copy(), device)  # n x m

    @staticmethod
    def of(batch: Batch) -> "Presence":
        if batch.is_padded:
            return PaddedPresence(batch.view_mask)
        return Presence(batch.present, batch.source.device)

    def rows(self, view: int) -> Selection:
        """Select the rows that have this view."""
        return Selection.of(self.present[:, view], self.device)

    def cells(self) -> Selection:
        """Select the present ones among the n m views of the batch, ordered by row."""
        return Selection.of(self.present.flatten(), self.device)

    def sources_of(self, view: int) -> tuple[Selection, Tensor, Tensor]:
        """Select the m n codes, ordered by view, whose rows have both their view and this one.

        Also returns each one's place among this view's rows, and its row's number of views.
        """
        present, has_view = self.present, self.present[:, view]
        source, row = np.nonzero(present.T & has_view)
        indices = source * len(present) + row, has_view.cumsum()[row] - 1, present.sum(axis=1)[row]
        codes, places, counts = to_device(np.stack(indices), self.device)
        return Selection(index=codes), places, counts

    @cached_property
    def each_view(self) -> list[Calls]:
        return [Calls.skipping(column[:, None], self.device) for column in self.present.T]

    @cached_property
    def all_views(self) -> Calls:
        return Calls.skipping(self.present, self.device)

    def encode(self, encoders: Iterable[nn.Module], views: Sequence[Tensor]) -> Tensor:
        """Return each view's rows through its own `Layers`, as n x m x d.

        An absent view has the code of a row of zeros.
        """
        codes = [
            encoder(functional.pad(view, (0, 0, 0, 1)) if len(view) < calls.size else view, calls)
            for encoder, view, calls in zip(encoders, views, self.each_view, strict=True)
        ]
        return torch.stack(codes, dim=1)

    def share(self, network: nn.Module, codes: Tensor) -> Tensor:
        """Pass what `encode` gave through one `Layers`, which is called once for each view."""
        stacked = self.all_views.reduce(codes.transpose(0, 1).flatten(0, 1))
        return network(stacked, self.all_views).unflatten(0, (-1, len(codes))).transpose(0, 1)

    def mean(self, codes: Tensor) -> Tensor:
        """Average over each row's present views: n x m x d -> n x d."""
        return (codes * self.mask[..., None]).sum(dim=1) / self.mask.sum(dim=1, keepdim=True)

    def softmax(self, scores: Tensor) -> Tensor:
        """Take the softmax over each row's present views. `scores` is n x m, or m for all rows."""
        return torch.where(self.mask, scores, -torch.inf).softmax(dim=1)


class PaddedPresence(Presence):
    def __init__(self, mask: Tensor) -> None:
        self.present, self.device, self.mask = mask, mask.device, mask
        self.all_views = Calls(len(mask))
        self.each_view = [self.all_views] * mask.shape[1]

    def sources_of(self, view: int) -> tuple[Selection, Tensor, Tensor]:
        mask, (n, m) = self.mask, self.mask.shape
        codes = Selection(counted=(mask.T & mask[:, view]).flatten())
        return codes, torch.arange(n, device=self.device).repeat(m), mask.sum(dim=1).repeat(m)
