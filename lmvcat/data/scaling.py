"""Feature scaling, fitted for each view on its present training rows."""

from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np

from lmvcat.spellings import synonym

Scaling = Annotated[
    Literal["power", "zscore", "standard", "none"], synonym("standard", stored="zscore")
]

# `power` discards a row's length, which is too much of what a narrower view says.
_NARROWEST_HISTOGRAM = 10
BLOCK_CELLS = 2**24  # of a view that are worked on at once, so that a wide one is not copied whole


def row_blocks(n_rows: int, n_features: int) -> Iterator[slice]:
    step = max(1, BLOCK_CELLS // n_features)
    return (slice(start, start + step) for start in range(0, n_rows, step))


class Scaler(NamedTuple):
    """Maps a row x to (x - centre) / spread, after `unit_fourth_root` if `rooted`."""

    rooted: np.ndarray  # one bool
    centre: np.ndarray  # features
    spread: np.ndarray  # features

    @classmethod
    def fit(cls, rows: np.ndarray, scaling: Scaling) -> Self:
        """Fit it to a view. `power` gives z-scores if the view is narrow or has negatives."""
        n_features = rows.shape[1]
        if scaling == "none" or len(rows) == 0:
            ones = np.ones(n_features, np.float32)
            return cls(np.array(False), np.zeros_like(ones), ones)
        rooted = scaling == "power" and n_features >= _NARROWEST_HISTOGRAM and rows.min() >= 0

        def blocks() -> Iterator[np.ndarray]:
            parts = (rows[block] for block in row_blocks(*rows.shape))
            return map(unit_fourth_root, parts) if rooted else parts

        total, variance = np.zeros(n_features), np.zeros(n_features)
        for part in blocks():
            total += part.sum(axis=0, dtype=np.float64)
        centre = (total / len(rows)).astype(np.float32)
        for deviations in (part - centre for part in blocks()):
            variance += np.einsum("ij,ij->j", deviations, deviations, dtype=np.float64)
        variance /= len(rows)
        if rooted:  # one spread for all, so that nearly empty bins are not blown up
            variance[:] = variance.mean()
        spread = np.sqrt(variance).astype(np.float32)
        return cls(np.array(rooted), centre, np.where(spread > 0, spread, np.float32(1)))

    def apply(self, rows: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        scaled = np.subtract(unit_fourth_root(rows) if self.rooted else rows, self.centre, out=out)
        scaled /= self.spread
        return scaled


def unit_fourth_root(rows: np.ndarray) -> np.ndarray:
    """Take fourth roots, and scale each row to length 1. A negative value counts as 0."""
    roots = np.maximum(rows, 0)
    np.sqrt(np.sqrt(roots, out=roots), out=roots)
    lengths = np.sqrt(np.einsum("ij,ij->i", roots, roots))[:, None]
    roots /= np.where(lengths > 0, lengths, 1)
    return roots
