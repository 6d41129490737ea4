"""A data set's views as one matrix."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lmvcat.data.dataset import Dataset
from lmvcat.data.scaling import Scaler, Scaling

_FURTHEST = 6  # z-score; a feature that is nearly always 0 would otherwise outweigh the rest


@dataclass(frozen=True)
class SideBySide:
    """An absent view is NaN, or else its training mean, with a column that says who has it.

    Only a view that some training rows have and others lack gets that column. One that none has
    is zeros in every row. `fit` takes `as_nan` for all views at once, or for each.
    """

    arrays: dict[str, np.ndarray]

    @classmethod
    def fit(cls, train: Dataset, scaling: Scaling, as_nan: np.ndarray | bool = False) -> Self:
        seen, complete = train.view_mask.any(axis=0), train.view_mask.all(axis=0)
        is_nan = np.asarray(seen & as_nan)
        arrays: dict[str, Any] = {"seen": seen, "flagged": seen & ~complete & ~is_nan}
        for number in np.flatnonzero(seen):
            rows = train.views[number][train.view_mask[:, number]]
            scaler = Scaler.fit(rows, scaling)
            view = scaler._asdict()
            view["limit"] = np.array(np.inf if scaling == "none" or scaler.rooted else _FURTHEST)
            is_raw = scaling == "none"
            view["fill"] = rows.mean(axis=0, dtype=np.float64) if is_raw else np.array(0)
            if is_nan[number]:
                view["fill"] = np.array(np.nan)
            arrays |= {f"view{number}.{name}": array for name, array in view.items()}
        return cls(arrays)

    def matrix(self, data: Dataset) -> np.ndarray:
        """float32, rows x (features + flagged views)."""
        flags, ends = data.view_mask[:, self.arrays["flagged"]], np.cumsum([0, *data.view_dims])
        matrix = np.zeros((len(data), ends[-1] + flags.shape[1]), np.float32)
        matrix[:, ends[-1] :] = flags
        for number in np.flatnonzero(self.arrays["seen"]):
            *scaler, limit, fill = (
                self.arrays[f"view{number}.{name}"] for name in (*Scaler._fields, "limit", "fill")
            )
            part = matrix[:, ends[number] : ends[number + 1]]
            Scaler(*scaler).apply(data.views[number], out=part)
            part.clip(-float(limit), float(limit), out=part)
            part[~data.view_mask[:, number]] = fill
        return matrix
