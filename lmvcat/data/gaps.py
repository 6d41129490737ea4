"""Empty cells in a view that is present, under the reader option `missing_features=mean`."""

from collections.abc import Mapping, Sequence

import numpy as np

Gaps = Mapping[int, np.ndarray]  # by the view's number: bool, rows x features


def find_gaps(view: np.ndarray, present: np.ndarray) -> np.ndarray:
    empty = np.isnan(view)
    return empty & (present & ~empty.all(axis=1))[:, None]


def feature_means(
    views: Sequence[np.ndarray], gaps: Gaps, counted: np.ndarray
) -> list[list[float]]:
    """Over the cells with a value in the rows that `counted` (rows x views) marks; or else 0."""
    means = []
    for number, view in enumerate(views):
        has_value = counted[:, [number]] & ~gaps.get(number, np.zeros((1, 1), bool))
        total = view.sum(axis=0, dtype=np.float64, where=has_value)
        means.append((total / np.maximum(has_value.sum(axis=0), 1)).astype(np.float32).tolist())
    return means


def filled(
    views: Sequence[np.ndarray], gaps: Gaps, values: Sequence[Sequence[float] | float]
) -> list[np.ndarray]:
    return [
        np.where(gaps[number], np.asarray(values[number], np.float32), view)
        if number in gaps
        else view
        for number, view in enumerate(views)
    ]
