"""A Gaussian kernel on rows that lack views, between any rows and some training rows."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from lmvcat.data.dataset import Dataset
from lmvcat.data.scaling import Scaler, Scaling
from lmvcat.errors import InputError

BLOCK = 2048  # rows


def blocks(n_rows: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK) for start in range(0, n_rows, BLOCK))


class ViewKernel:
    """The sum of each view's centred kernel, over the root of the two rows' numbers of views.

    A view adds nothing for a pair in which either row lacks it.
    """

    def __init__(self, arrays: dict[str, np.ndarray], gamma: float) -> None:
        self.arrays, self.gamma = arrays, gamma

    @classmethod
    def fit(cls, train: Dataset, landmarks: np.ndarray, scaling: Scaling, gamma: float) -> Self:
        """`landmarks` are the training rows that become the kernel's columns."""
        present = train.view_mask[landmarks]
        kernel = cls({"present": present}, gamma)
        for number, view in enumerate(train.views):
            scaler = _to_unit_distance(view[train.view_mask[:, number]], scaling)
            points = scaler.apply(view[landmarks[present[:, number]]])
            means = kernel._gaussian(points, points).sum(axis=1, dtype=np.float64) / len(points)
            own = scaler._asdict() | {"points": points, "means": means.astype(np.float32)}
            kernel.arrays |= {f"view{number}.{name}": array for name, array in own.items()}
        return kernel

    def rows(self, data: Dataset, block: slice) -> np.ndarray:
        """Those rows of `data` x landmarks."""
        has_view, present = data.view_mask[block], self.arrays["present"]
        total = np.zeros((len(has_view), len(present)), np.float32)
        for number, view in enumerate(data.views):
            *scaler, points, means = (
                self.arrays[f"view{number}.{name}"] for name in (*Scaler._fields, "points", "means")
            )
            if len(points):
                with np.errstate(all="ignore"):
                    scaled = Scaler(*scaler).apply(view[block][has_view[:, number]])
                    values = self._gaussian(scaled, points)
                values -= values.mean(axis=1, keepdims=True)
                values -= means - means.mean()
                total[np.ix_(has_view[:, number], present[:, number])] += values
        if not (finite := np.isfinite(total).all(axis=1)).all():
            raise InputError(
                f"Row {block.start + finite.argmin() + 1} overflows the model: its features lie "
                "far outside those of the training rows. Check their units."
            )
        total /= np.sqrt(has_view.sum(axis=1, keepdims=True), dtype=np.float32)
        total /= np.sqrt(present.sum(axis=1), dtype=np.float32)
        return total

    def _gaussian(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        values = rows @ points.T
        values *= 2
        values -= np.einsum("ij,ij->i", rows, rows)[:, None]
        values -= np.einsum("ij,ij->i", points, points)
        np.minimum(values, 0, out=values)  # rounding can leave a squared distance below 0
        values *= self.gamma
        return np.exp(values, out=values)


def _to_unit_distance(rows: np.ndarray, scaling: Scaling) -> Scaler:
    """That scaling, and then a mean squared distance of 1 between two of `rows`."""
    scaler = Scaler.fit(rows, scaling)
    if len(rows) == 0:
        return scaler
    if scaling == "none":  # no distance changes, but float32 keeps its digits
        scaler = scaler._replace(centre=rows.mean(axis=0, dtype=np.float64).astype(np.float32))
    squares = sum(
        np.square(scaler.apply(rows[block]), dtype=np.float64).sum() for block in blocks(len(rows))
    )
    return scaler._replace(spread=scaler.spread * np.float32(np.sqrt(2 * squares / len(rows)) or 1))
