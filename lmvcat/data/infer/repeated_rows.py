"""Rows that stand in the data more than once, so that test rows have copies in training."""

import hashlib
import math
from collections import defaultdict

import numpy as np

from lmvcat.data.dataset import Dataset
from lmvcat.data.reading import Request

_SHARE = 0.01  # of the rows, below which their copies cannot move a score by much
_CHANCE = 1e-3  # that a row has an equal among the others


def warn_of_repeated_rows(data: Dataset, request: Request) -> None:
    if data.labels is None or data.label_mask is None:
        return
    groups = _equal_rows(data, data.labels, data.label_mask)
    if sum(map(len, groups)) < _SHARE * len(data):
        return
    is_copy = _beyond_chance(data, np.array([rows[0] for rows in groups]))
    groups = [rows for rows, copied in zip(groups, is_copy, strict=True) if copied]
    if sum(map(len, groups)) >= _SHARE * len(data):
        request.warnings.append(
            f"Rows repeat: {sum(len(rows) - 1 for rows in groups):,} of {len(data):,} have the "
            f"features and labels of an earlier row, as row {groups[0][1] + 1} has those of row "
            f"{groups[0][0] + 1}. A test row with a copy in training makes scores too high: keep "
            "one of each."
        )


def _equal_rows(data: Dataset, labels: np.ndarray, known: np.ndarray) -> list[list[int]]:
    # Sums of the bits are exact, and leave few rows to be hashed.
    sums = sum(view.view(np.uint32).sum(axis=1, dtype=np.uint32) for view in data.views)
    _, which, counts = np.unique(sums, return_inverse=True, return_counts=True)
    groups: dict[bytes, list[int]] = defaultdict(list)
    for row in np.flatnonzero((counts[which] > 1) & known.any(axis=1)).tolist():
        cells = b"".join(array[row].tobytes() for array in (*data.views, labels, known))
        groups[hashlib.sha256(cells).digest()].append(row)
    return [rows for rows in groups.values() if len(rows) > 1]


def _beyond_chance(data: Dataset, rows: np.ndarray) -> np.ndarray:
    """Whether each row's values are too rare, feature by feature, for another row to match them."""
    surprise, needed = np.zeros(len(rows)), math.log(len(data) / _CHANCE)
    for view in data.views:
        filled = np.asarray(view.any(axis=1))  # an absent view is all zero, declared or not
        for column in view.T:
            open_ = np.flatnonzero(filled[rows] & (surprise < needed))
            if not len(open_):
                break
            values, own = np.sort(column[filled]), column[rows[open_]]
            counts = values.searchsorted(own, "right") - values.searchsorted(own)
            surprise[open_] += np.log(len(values) / counts)
    return surprise >= needed
