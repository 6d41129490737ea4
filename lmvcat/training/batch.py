"""A data set held on the device, and the batches cut from it: n rows, m views, c labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from lmvcat.data.dataset import Dataset
from lmvcat.data.scaling import Scaler
from lmvcat.training.devices import to_device
from lmvcat.training.params import LoopParams


class Rows:
    """Scaled rows on a device. Absent views are never read or stored."""

    def __init__(
        self, data: Dataset, scalers: Sequence[Scaler], params: LoopParams, device: torch.device
    ) -> None:
        self.params, self.device, self.view_dims = params, device, data.view_dims
        self.present = data.view_mask  # n x m, in NumPy
        self.places = self.present.cumsum(axis=0)  # n x m: a row's place in each view's table
        self.tables = []  # place 0 holds zeros
        for view, has_view, scaler in zip(data.views, self.present.T, scalers, strict=True):
            table = np.zeros((1 + has_view.sum(), view.shape[1]), np.float32)
            scaler.apply(view[has_view], out=table[1:])
            self.tables.append(torch.from_numpy(table).to(device))

    def __len__(self) -> int:
        return len(self.present)

    def take(self, rows: np.ndarray, epoch: int = 0) -> "Batch":
        """Some rows as they are, with no labels."""
        return Batch(self, rows, self.present[rows], epoch)


class TrainingRows(Rows):
    def __init__(
        self,
        data: Dataset,
        scalers: Sequence[Scaler],
        params: LoopParams,
        device: torch.device,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(data, scalers, params, device)
        labels, known = data.known_labels()
        self.rng, self.n_labels = rng, data.n_labels
        self.positive = labels == 1  # n x c, in NumPy; an unknown label is false
        self.known = known if params.mask_labels else np.ones_like(known)  # n x c, in NumPy
        self.labels = torch.tensor(self.positive, device=device).float()
        self.label_mask = torch.tensor(self.known, device=device)

    def cuts(self, smallest: int) -> range:
        """Where an epoch's batches start. A last one under `smallest` rows joins the one before."""
        return range(0, max(len(self) - smallest + 1, 1), self.params.batch_size)

    def batches(self, epoch: int, smallest: int = 1) -> Iterator["Batch"]:
        order = self.rng.permutation(len(self)) if self.params.shuffle else np.arange(len(self))
        for rows in np.split(order, self.cuts(smallest)[1:]):
            shown = drop_views(self.present[rows], self.params.view_dropout, self.rng)
            batch = Batch(self, rows, shown, epoch, train=self)
            batch.labels = self.labels.index_select(0, batch.rows)
            batch.label_mask = self.label_mask.index_select(0, batch.rows)
            yield batch

    def log_odds(self) -> Tensor:
        """Of each label among the known ones, smoothed so that it is finite."""
        positives = self.positive.sum(axis=0)
        negatives = self.known.sum(axis=0) - positives
        return torch.from_numpy(np.log((positives + 0.5) / (negatives + 0.5)))


@dataclass
class Batch:
    """What `forward` and `losses` are given. A tensor is gathered only if it is asked for."""

    source: Rows
    row_numbers: np.ndarray  # `rows`, in NumPy
    shown: np.ndarray  # n x m: the views that the data has, less those that view dropout hid
    epoch: int  # from 1; in prediction, the best epoch
    train: TrainingRows | None = None  # in training only, as are the next two
    labels: Tensor = None  # type: ignore[assignment]  # n x c floats; an unknown label is 0
    label_mask: Tensor = None  # type: ignore[assignment]  # n x c, true where it is known

    def __len__(self) -> int:
        return len(self.row_numbers)

    @cached_property
    def rows(self) -> Tensor:
        """The rows' numbers in the training data, or in the data that is being scored."""
        return to_device(self.row_numbers, self.source.device)

    @cached_property
    def present(self) -> np.ndarray:
        """`view_mask` in NumPy, for choices that should not wait for a GPU."""
        return self.shown if self.source.params.mask_views else np.ones_like(self.shown)

    @cached_property
    def view_mask(self) -> Tensor:
        """n x m, true where a view is present."""
        return to_device(self.present.copy(), self.source.device)

    @cached_property
    def views(self) -> list[Tensor]:
        """Each view's n x features, with zeros where it is absent."""
        return self._gather(np.ones_like(self.shown))

    @cached_property
    def present_views(self) -> list[Tensor]:
        """Each view's present rows x features, for a network that skips the absent ones."""
        return self._gather(self.present)

    def _gather(self, wanted: np.ndarray) -> list[Tensor]:
        source = self.source
        places = (source.places[self.row_numbers] * self.shown).T[wanted.T]
        by_view = to_device(places, source.device).split(wanted.sum(axis=0).tolist())
        return [table.index_select(0, at) for table, at in zip(source.tables, by_view, strict=True)]


def drop_views(present: np.ndarray, rate: float, rng: np.random.Generator) -> np.ndarray:
    """Hide each present view (n x m) with chance `rate`. A row that would lose all keeps one."""
    lots = np.where(present, rng.random(present.shape), -1)
    return (lots >= rate) | (lots == lots.max(axis=1, keepdims=True))
