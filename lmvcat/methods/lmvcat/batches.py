"""A data set held on the device, and the packed batches cut from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lmvcat.data.dataset import Dataset
from lmvcat.data.scaling import Scaler
from lmvcat.methods.lmvcat.packing import Packing, Pairs, to_device
from lmvcat.methods.lmvcat.params import Params
from lmvcat.methods.lmvcat.reconstruction import principal_components


@dataclass(frozen=True)
class Batch:
    views: list[Tensor]  # each present rows x features
    packing: Packing
    labels: Tensor  # n x c
    known: Tensor  # n x c
    pairs: Pairs | None
    # For the reconstruction loss: n x m x components, and the n x m mask from before view dropout.
    targets: tuple[Tensor, Tensor] | None


class Features:
    """The scaled rows of present views. Absent ones are never read or stored."""

    def __init__(
        self, data: Dataset, scalers: Sequence[Scaler], mask_views: bool, device: torch.device
    ) -> None:
        self.present, self.mask_views, self.device = data.view_mask, mask_views, device
        # n x m: a row's place in each view's table. Place 0 holds zeros.
        self._places = self.present.cumsum(axis=0)
        self._tables = []
        for view, has_view, scaler in zip(data.views, self.present.T, scalers, strict=True):
            table = np.zeros((1 + has_view.sum(), view.shape[1]), np.float32)
            scaler.apply(view[has_view], out=table[1:])
            self._tables.append(torch.from_numpy(table).to(device))

    def __len__(self) -> int:
        return len(self.present)

    def take(self, rows: np.ndarray, present: np.ndarray) -> tuple[list[Tensor], Packing]:
        """The network's inputs for some rows, with the views that `present` (n x m) marks."""
        used = present if self.mask_views else np.ones_like(present)
        places = to_device((self._places[rows] * present).T[used.T], self.device)
        by_view = places.split(used.sum(axis=0).tolist())
        views = [table.index_select(0, at) for table, at in zip(self._tables, by_view, strict=True)]
        return views, Packing.of(used, self.device)

    def reconstruction_targets(self) -> tuple[Tensor, Tensor]:
        """Every row's principal components in each view, and where they count."""
        places = to_device(self._places * self.present, self.device)
        components = [
            principal_components(table).index_select(0, at)
            for table, at in zip(self._tables, places.T, strict=True)
        ]
        counted = self.present | (not self.mask_views)
        return torch.stack(components, dim=1), to_device(counted, self.device)


class Batches:
    """Each iteration is one epoch, with fresh draws."""

    def __init__(
        self, features: Features, data: Dataset, params: Params, rng: np.random.Generator
    ) -> None:
        self.features, self.params, self.rng = features, params, rng
        labels, known = data.known_labels()
        self.positive = labels == 1
        self.known = known if params.mask_labels else np.ones_like(known)
        self._labels = torch.tensor(self.positive, device=features.device)
        self._known = torch.tensor(self.known, device=features.device)
        self._targets = features.reconstruction_targets() if params.reconstruction_weight else None

    def __len__(self) -> int:
        return -(-len(self.features) // self.params.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        count, size = len(self.features), self.params.batch_size
        order = self.rng.permutation(count) if self.params.shuffle else np.arange(count)
        for start in range(0, count, size):
            yield self._batch(order[start : start + size])

    def log_odds(self) -> Tensor:
        """Of each label among the known ones, smoothed so that it is finite."""
        positives = self.positive.sum(axis=0)
        negatives = self.known.sum(axis=0) - positives
        return torch.from_numpy(np.log((positives + 0.5) / (negatives + 0.5)))

    def _batch(self, rows: np.ndarray) -> Batch:
        params, device = self.params, self.features.device
        present = drop_views(self.features.present[rows], params.view_dropout, self.rng)
        pairs = None
        if params.cformer_layers and params.beta:
            pairs = Pairs.draw(
                self.positive[rows], self.known[rows], params.class_samples, self.rng, device
            )
        index = to_device(rows, device)
        labels, known = (t.index_select(0, index).float() for t in (self._labels, self._known))
        targets = self._targets and (self._targets[0][index], self._targets[1][index])
        return Batch(*self.features.take(rows, present), labels, known, pairs, targets)


def drop_views(present: np.ndarray, rate: float, rng: np.random.Generator) -> np.ndarray:
    """Hide each present view (n x m) with chance `rate`. A row that would lose all keeps one."""
    lots = np.where(present, rng.random(present.shape), -1)
    return (lots >= rate) | (lots == lots.max(axis=1, keepdims=True))
