"""A data set held on the device, and the batches cut from it: n rows, m views, c labels.

A batch has one of two layouts. A packed batch leaves absent views out, which saves a CPU work.
A padded batch keeps them as zeros, so that every step has one shape and a GPU can replay it.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lmvcat.data.dataset import Dataset
from lmvcat.data.scaling import Scaler
from lmvcat.training.devices import precision_on, to_device
from lmvcat.training.params import LoopParams
from lmvcat.training.scaled import scaled_tables


class NotFixed(Exception):
    """A step cannot be replayed. The message says why, as a clause about the step."""


class Rows:
    """Scaled rows on a device. Absent views are never read or stored."""

    def __init__(
        self, data: Dataset, scalers: Sequence[Scaler], params: LoopParams, device: torch.device
    ) -> None:
        self.params, self.device, self.view_dims = params, device, data.view_dims
        self.present = data.view_mask  # n x m, in NumPy
        self.places = self.present.cumsum(axis=0)  # n x m: a row's place in each view's table
        self.tables = scaled_tables(data, scalers, device)  # place 0 holds zeros

    def __len__(self) -> int:
        return len(self.present)

    def take(self, rows: np.ndarray, epoch: int = 0) -> "Batch":
        """Return some rows as they are, with no labels."""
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
        self.precision = precision_on(device, params.precision)
        self.positive = labels == 1  # n x c, in NumPy; an unknown label is false
        self.known = known if params.mask_labels else np.ones_like(known)  # n x c, in NumPy
        self.labels = torch.tensor(self.positive, device=device).float()
        self.label_mask = torch.tensor(self.known, device=device)

    @cached_property
    def device_places(self) -> Tensor:
        return to_device(self.places, self.device)

    @cached_property
    def tensor_params(self) -> Any:
        """The method's parameters, with each of its own floats but 0 as a tensor."""
        tensors = {
            name: torch.full((), value, dtype=self.labels.dtype, device=self.device)
            for name, value in self.params
            if type(value) is float and value and name not in LoopParams.model_fields
        }
        return self.params.model_copy(update=tensors)

    def cuts(self, smallest: int) -> range:
        """Return where the batches start. A last one under `smallest` rows joins the one before."""
        return range(0, max(len(self) - smallest + 1, 1), self.params.batch_size)

    def batch_sizes(self, smallest: int) -> list[int]:
        return np.diff([*self.cuts(smallest), len(self)]).tolist()

    def batches(self, epoch: int, smallest: int = 1) -> Iterator["Batch"]:
        order = self.rng.permutation(len(self)) if self.params.shuffle else np.arange(len(self))
        for rows in np.split(order, self.cuts(smallest)[1:]):
            shown = drop_views(self.present[rows], self.params.view_dropout, self.rng)
            yield Batch(self, rows, shown, epoch, train=self)

    def log_odds(self) -> Tensor:
        """Return each label's log odds among its known entries, smoothed to be finite."""
        positives = self.positive.sum(axis=0)
        negatives = self.known.sum(axis=0) - positives
        return torch.from_numpy(np.log((positives + 0.5) / (negatives + 0.5)))


class Batch:
    """What `forward` and `losses` are given. A tensor is gathered only if it is asked for."""

    is_padded = False
    epoch: int  # from 1; in prediction, the best epoch

    def __init__(
        self,
        source: Rows,
        row_numbers: np.ndarray,
        shown: np.ndarray,
        epoch: int,
        train: TrainingRows | None = None,
    ) -> None:
        self.source, self.train = source, train  # `train` is None in prediction
        self.row_numbers = row_numbers  # `rows`, in NumPy
        self.shown = shown  # n x m: the views that the data has, less those that view dropout hid
        self.epoch = epoch
        self.params: Any = source.params
        self.drawn: dict[str, Tensor] = {}  # what `draw` returned for this step

    def __len__(self) -> int:
        return len(self.row_numbers)

    @cached_property
    def rows(self) -> Tensor:
        """The rows' numbers in the training data, or in the data that is being scored."""
        return to_device(self.row_numbers, self.source.device)

    @cached_property
    def labels(self) -> Any:
        """n x c floats, with 0 where a label is unknown. None in prediction."""
        return self.train and self.train.labels.index_select(0, self.rows)

    @cached_property
    def label_mask(self) -> Any:
        """n x c, true where a label is known. None in prediction."""
        return self.train and self.train.label_mask.index_select(0, self.rows)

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

    @property
    def layout_views(self) -> list[Tensor]:
        """The views for a network that takes either layout."""
        return self.views if self.is_padded else self.present_views

    def indices(self) -> np.ndarray:
        """Return each row's number and shown views, n x (1 + m), which decide a padded batch."""
        return np.column_stack([self.row_numbers, self.shown]).astype(np.int64, copy=False)

    def _gather(self, wanted: np.ndarray) -> list[Tensor]:
        source = self.source
        places = (source.places[self.row_numbers] * self.shown).T[wanted.T]
        by_view = to_device(places, source.device).split(wanted.sum(axis=0).tolist())
        return [table.index_select(0, at) for table, at in zip(source.tables, by_view, strict=True)]


class PaddedBatch(Batch):
    """A training batch that is gathered on the device, from `Batch.indices`."""

    is_padded = True

    def __init__(self, train: TrainingRows, indices: Tensor, drawn: dict[str, Tensor]) -> None:
        self.source, self.train, self.params, self.drawn = train, train, train.tensor_params, drawn
        self.rows, shown = indices[:, 0].clone(), indices[:, 1:] == 1
        self.labels = train.labels.index_select(0, self.rows)
        self.label_mask = train.label_mask.index_select(0, self.rows)
        self.view_mask = shown if train.params.mask_views else torch.ones_like(shown)
        places = (train.device_places.index_select(0, self.rows) * shown).T.contiguous()
        self.views = [t.index_select(0, at) for t, at in zip(train.tables, places, strict=True)]

    def __len__(self) -> int:
        return len(self.rows)

    def __getattr__(self, name: str) -> Any:
        if name == "epoch":
            raise NotFixed("reads batch.epoch. Compute what depends on the epoch in `draw`")
        if name in ("row_numbers", "shown"):
            raise NotFixed(
                "reads batch.present or batch.present_views, whose shapes change. Use batch.views "
                "and batch.view_mask"
            )
        raise AttributeError(f"A batch has no attribute '{name}'")


def drop_views(present: np.ndarray, rate: float, rng: np.random.Generator) -> np.ndarray:
    """Hide each present view (n x m) with chance `rate`. A row that would lose all keeps one."""
    lots = np.where(present, rng.random(present.shape), -1)
    return (lots >= rate) | (lots == lots.max(axis=1, keepdims=True))
