"""Scaled rows on a device, and keeping one fold's from one fit to the next."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from lmvcat.data.dataset import Dataset
from lmvcat.data.scaling import Scaler, Scaling

if TYPE_CHECKING:
    import torch


@dataclass
class _Kept:
    """What the latest fit made of some rows, and the settings that it made them with."""

    data: Dataset
    scaling: Scaling | None = None
    scalers: list[Scaler] = field(default_factory=list)  # fitted on these rows
    applied: list[Scaler] = field(default_factory=list)  # those behind `tables`
    tables: list[Any] = field(default_factory=list)
    versions: list[int] = field(default_factory=list)  # torch counts each write to a tensor


_kept: list[_Kept] = []


def keep_scaled(*parts: Dataset) -> None:
    """Let later fits reuse the scaling of these rows, and forget any others.

    The caller must keep their arrays unchanged.
    """
    _kept[:] = [_kept_for(data) or _Kept(data) for data in parts]


def fit_scalers(train: Dataset, scaling: Scaling) -> list[Scaler]:
    kept = _kept_for(train) or _Kept(train)
    if kept.scaling != scaling:
        views = zip(train.views, train.view_mask.T, strict=True)
        kept.scalers = [Scaler.fit(view[has_view], scaling) for view, has_view in views]
        kept.scaling = scaling
    return _copies(kept.scalers)


def scaled_tables(
    data: Dataset, scalers: Sequence[Scaler], device: "torch.device"
) -> list["torch.Tensor"]:
    """Return a table for each view: a row of zeros, and then the view's present rows, scaled."""
    import torch

    kept = _kept_for(data) or _Kept(data)
    if not _serves(kept, scalers, device):
        kept.tables, tables = [], []
        for view, has_view, scaler in zip(data.views, data.view_mask.T, scalers, strict=True):
            table = np.zeros((1 + has_view.sum(), view.shape[1]), np.float32)
            scaler.apply(view[has_view], out=table[1:])
            with torch.inference_mode(False):  # such a tensor would count no writes
                tables.append(torch.from_numpy(table).to(device))
        kept.tables, kept.applied = tables, _copies(scalers)
        kept.versions = [table._version for table in tables]
    return list(kept.tables)


def _kept_for(data: Dataset) -> _Kept | None:
    arrays = list(map(id, [data.view_mask, *data.views]))
    same = (k for k in _kept if list(map(id, [k.data.view_mask, *k.data.views])) == arrays)
    return next(same, None)


def _serves(kept: _Kept, scalers: Sequence[Scaler], device: "torch.device") -> bool:
    if not kept.tables or kept.tables[0].device != device:
        return False
    is_untouched = kept.versions == [table._version for table in kept.tables]
    return is_untouched and all(
        all(map(np.array_equal, scaler, applied))
        for scaler, applied in zip(scalers, kept.applied, strict=True)
    )


def _copies(scalers: Sequence[Scaler]) -> list[Scaler]:
    return [Scaler(*map(np.array, scaler)) for scaler in scalers]
