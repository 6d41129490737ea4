"""Which views a batch has, and how a network skips the others without changing its result.

The absent rows of a view are all zeros, so a layer needs to see only one of them. Batch
normalisation still counts them all. Indices are found in NumPy, so no step waits for a GPU.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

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
        """A call for each column of `present` (n x calls): its present rows, then an absent one."""
        size, count = present.shape
        starts = size * np.arange(count)
        stand_in = np.where(present, np.arange(size)[:, None], present.argmin(axis=0)) + starts
        order = (stand_in + starts + size * ~present).T.ravel()
        _, computed, places = np.unique(order, return_index=True, return_inverse=True)
        return cls(size, to_device(places, device), to_device(computed, device))

    def expand(self, x: Tensor, rows: Tensor | None = None) -> Tensor:
        """From the computed rows to all rows, or to those in `rows`."""
        if self.places is not None:
            rows = self.places if rows is None else self.places[rows]
        return x if rows is None else x.index_select(0, rows)

    def reduce(self, x: Tensor) -> Tensor:
        """From all rows to the computed ones."""
        return x if self.computed is None else x.index_select(0, self.computed)


class Presence:
    def __init__(self, present: np.ndarray, device: torch.device) -> None:
        self.present, self.device = present, device  # n x m, in NumPy
        self.mask = to_device(present.copy(), device)  # n x m

    @cached_property
    def rows(self) -> list[Tensor]:
        """The rows that have each view."""
        return [to_device(np.flatnonzero(column), self.device) for column in self.present.T]

    @cached_property
    def each_view(self) -> list[Calls]:
        return [Calls.skipping(column[:, None], self.device) for column in self.present.T]

    @cached_property
    def all_views(self) -> Calls:
        return Calls.skipping(self.present, self.device)

    def encode(self, encoders: Iterable[nn.Module], views: Sequence[Tensor]) -> Tensor:
        """Each view's present rows through its own `Layers`, as n x m x d.

        An absent view has the code of a row of zeros.
        """
        codes = [
            encoder(functional.pad(view, (0, 0, 0, int(len(view) < calls.size))), calls)
            for encoder, view, calls in zip(encoders, views, self.each_view, strict=True)
        ]
        return torch.stack(codes, dim=1)

    def share(self, network: nn.Module, codes: Tensor) -> Tensor:
        """What `encode` gave, through one `Layers` that is called once for each view."""
        stacked = self.all_views.reduce(codes.transpose(0, 1).flatten(0, 1))
        return network(stacked, self.all_views).unflatten(0, (-1, len(codes))).transpose(0, 1)

    def mean(self, codes: Tensor) -> Tensor:
        """Over each row's present views: n x m x d -> n x d."""
        return (codes * self.mask[..., None]).sum(dim=1) / self.mask.sum(dim=1, keepdim=True)

    def softmax(self, scores: Tensor) -> Tensor:
        """Over each row's present views, as n x m. `scores` is n x m, or m for all rows."""
        return torch.where(self.mask, scores, -torch.inf).softmax(dim=1)
