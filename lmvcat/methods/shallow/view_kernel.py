"""A Gaussian kernel on rows that lack views, between any rows and some training rows."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from lmvcat.data.dataset import Dataset
from lmvcat.data.scaling import Scaler, Scaling, row_blocks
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
            points = view[landmarks[present[:, number]]]
            for block in row_blocks(*points.shape):
                scaler.apply(points[block], out=points[block])
            squares = _squares(points)
            among = kernel._gaussian(points @ points.T, squares, squares)
            means = among.sum(axis=1, dtype=np.float64) / len(points)
            del among
            fitted = scaler._asdict() | {"points": points, "means": means.astype(np.float32)}
            kernel.arrays |= {f"view{number}.{name}": array for name, array in fitted.items()}
        return kernel

    def rows(self, data: Dataset, block: slice) -> np.ndarray:
        """Compute the kernel between a block of rows and the landmarks."""
        has_view, present = data.view_mask[block], self.arrays["present"]
        total = np.zeros((len(has_view), len(present)), np.float32)
        for number, view in enumerate(data.views):
            *scaler, points, means = (
                self.arrays[f"view{number}.{name}"] for name in (*Scaler._fields, "points", "means")
            )
            if len(points):
                rows = block.start + np.flatnonzero(has_view[:, number])
                values = np.empty((len(rows), len(points)), np.float32)
                squares = np.empty(len(rows), np.float32)
                with np.errstate(all="ignore"):
                    for part in row_blocks(len(rows), view.shape[1]):
                        scaled = Scaler(*scaler).apply(view[rows[part]])
                        np.matmul(scaled, points.T, out=values[part])
                        squares[part] = _squares(scaled)
                    self._gaussian(values, squares, _squares(points))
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

    def _gaussian(
        self, values: np.ndarray, of_rows: np.ndarray, of_points: np.ndarray
    ) -> np.ndarray:
        """Turn the inner products of rows and points into the kernel, in place."""
        values *= 2
        values -= of_rows[:, None]
        values -= of_points
        np.minimum(values, 0, out=values)  # rounding can leave a squared distance below 0
        values *= self.gamma
        return np.exp(values, out=values)


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def _to_unit_distance(rows: np.ndarray, scaling: Scaling) -> Scaler:
    """Fit the scaling, and then scale to a mean squared distance of 1 between two rows."""
    scaler = Scaler.fit(rows, scaling)
    if len(rows) == 0:
        return scaler
    if scaling == "none":  # no distance changes, but float32 keeps its digits
        scaler = scaler._replace(centre=rows.mean(axis=0, dtype=np.float64).astype(np.float32))
    parts = (scaler.apply(rows[block]) for block in row_blocks(*rows.shape))
    squares = sum(np.einsum("ij,ij->", part, part, dtype=np.float64) for part in parts)
    return scaler._replace(spread=scaler.spread * np.float32(np.sqrt(2 * squares / len(rows)) or 1))
