"""Scaling, PCA and mean fill, all learned from the present rows of the training views."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from lmvcat.data.dataset import Dataset
from lmvcat.spellings import synonym

Arrays = dict[str, np.ndarray]
Scaling = Annotated[
    Literal["none", "standard", "zscore", "root"], synonym("zscore", stored="standard")
]


@dataclass(frozen=True)
class Views:
    """Prepared views. Absent rows are zero, which after centring is the training mean."""

    features: list[np.ndarray]  # n x d each
    present: np.ndarray  # n x views

    def __len__(self) -> int:
        return len(self.present)

    def joined(self) -> np.ndarray:
        return np.hstack(self.features)

    def present_rows(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, for each view, the numbers of the rows that have it, and their features."""
        for features, has_view in zip(self.features, self.present.T, strict=True):
            yield np.flatnonzero(has_view), features[has_view]

    def patterns(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each set of present views, as a mask, and the rows that have just those."""
        patterns, pattern_of_row = np.unique(self.present, axis=0, return_inverse=True)
        for number, pattern in enumerate(patterns):
            yield pattern, np.flatnonzero(pattern_of_row.ravel() == number)


def unit_rows(matrix: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(matrix, axis=-1, keepdims=True)
    return matrix / np.where(lengths > 0, lengths, 1)


def with_constant(matrix: np.ndarray) -> np.ndarray:
    return np.hstack([matrix, np.ones((len(matrix), 1), matrix.dtype)])


def learn_pca(
    train: Dataset, scaling: Scaling, components: int, rng: np.random.Generator
) -> Arrays:
    """Learn each view's map to leading components, in which a row's mean squared length is 1."""
    from sklearn.utils.extmath import randomized_svd

    arrays = {}
    for number, rows in enumerate(_present_rows(train, scaling)):
        centre = (rows.sum(axis=0, dtype=np.float64) / max(len(rows), 1)).astype(np.float32)
        scale = _column_scale(rows, scaling)
        basis = np.zeros((rows.shape[1], 1))  # a view that never varies says nothing
        if scale.any():
            _, spread, directions = randomized_svd(
                (rows - centre) * scale,
                min(components, *rows.shape),
                n_iter=3,
                random_state=int(rng.integers(2**31)),
            )
            real = spread > 1e-5 * spread[0]  # the rest is rounding noise
            basis = directions[real].T * (len(rows) ** 0.5 / np.linalg.norm(spread))
        arrays[f"view{number}.centre"] = centre
        arrays[f"view{number}.scale"] = scale
        arrays[f"view{number}.basis"] = np.ascontiguousarray(basis, dtype=np.float32)
    return arrays


def apply_pca(data: Dataset, scaling: Scaling, arrays: Arrays, *, unit: bool) -> Views:
    features = []
    for number, rows in enumerate(_present_rows(data, scaling)):
        scaled = (rows - arrays[f"view{number}.centre"]) * arrays[f"view{number}.scale"]
        reduced = (scaled @ arrays[f"view{number}.basis"]).astype(np.float64)
        features.append(_filled(unit_rows(reduced) if unit else reduced, data.view_mask[:, number]))
    return Views(features, data.view_mask)


def learn_shift(train: Dataset, scaling: Scaling) -> Arrays:
    """Return, for each view, what makes its columns non-negative."""
    arrays = {}
    for number, rows in enumerate(_present_rows(train, scaling)):
        arrays[f"view{number}.floor"] = rows.min(axis=0, initial=0)
        arrays[f"view{number}.scale"] = _column_scale(rows, scaling)
    return arrays


def apply_shift(data: Dataset, scaling: Scaling, arrays: Arrays) -> Views:
    """Make non-negative rows of unit length, in float32 because they keep all their columns."""
    features = []
    for number, rows in enumerate(_present_rows(data, scaling)):
        shifted = np.maximum(rows - arrays[f"view{number}.floor"], 0)
        shifted *= arrays[f"view{number}.scale"]
        features.append(_filled(unit_rows(shifted), data.view_mask[:, number]))
    return Views(features, data.view_mask)


def _present_rows(data: Dataset, scaling: Scaling) -> Iterator[np.ndarray]:
    for view, has_view in zip(data.views, data.view_mask.T, strict=True):
        rows = view[has_view]
        yield np.copysign(np.sqrt(np.abs(rows)), rows) if scaling == "root" else rows


def _column_scale(rows: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Zero for constant columns. Otherwise it brings values near 1, where float32 is safe."""
    scale = np.zeros(rows.shape[1], np.float32)
    if len(rows) > 1:
        deviation = rows.std(axis=0, dtype=np.float64)
        varies = (rows != rows[0]).any(axis=0) & (deviation > 1e-30)
        if varies.any():
            scale[varies] = 1 / (deviation[varies] if scaling == "standard" else deviation.max())
    return scale


def _filled(rows: np.ndarray, has_view: np.ndarray) -> np.ndarray:
    filled = np.zeros((len(has_view), rows.shape[1]), rows.dtype)
    filled[has_view] = rows
    return filled
