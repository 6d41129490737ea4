"""Warnings of what inflates scores: a feature that gives a label away, and repeated rows."""

import hashlib
import math
from collections import defaultdict

import numpy as np

from lmvcat.data.dataset import Dataset
from lmvcat.data.reading import Request, commas

_FEWEST = 5  # rows on each side
_SAMPLE = 12  # rows from each side that rule out nearly every feature, before all are looked at
_CHANCE = 1e-3


def warn_of_leaks(data: Dataset, request: Request) -> None:
    if data.labels is None or data.label_mask is None:
        return
    log_pairs = math.log(2 * sum(data.view_dims) * data.n_labels / _CHANCE)
    found = []
    for view, name, present in zip(data.views, data.view_names, data.view_mask.T, strict=True):
        for label, label_name in enumerate(data.label_names):
            seen, is_yes = present & data.label_mask[:, label], data.labels[:, label] == 1
            yes, no = np.flatnonzero(seen & is_yes), np.flatnonzero(seen & ~is_yes)
            if min(len(yes), len(no)) < _FEWEST or _log_orders(len(yes), len(no)) < log_pairs:
                continue
            likely = np.flatnonzero(_separates(view[_some(yes)], view[_some(no)]))
            sure = likely[_separates(view[np.ix_(yes, likely)], view[np.ix_(no, likely)])]
            found += [f"{_title(data, name, int(c))} tells '{label_name}'" for c in sure[:1]]
    if found:
        request.warnings.append(
            f"A feature gives a label away in every row: {commas(found, 5)}. If it was made from "
            "the label, scores will be too high: leave it out with the option ignore or views."
        )


def _log_orders(first: int, second: int) -> float:
    return math.lgamma(first + second + 1) - math.lgamma(first + 1) - math.lgamma(second + 1)


def _some(rows: np.ndarray) -> np.ndarray:
    return rows[:: max(1, len(rows) // _SAMPLE)]


def _separates(yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    return (yes.min(axis=0) > no.max(axis=0)) | (yes.max(axis=0) < no.min(axis=0))


def _title(data: Dataset, view: str, column: int) -> str:
    names = [f.name for f in data.read_as.features.get(view, ()) for _ in range(f.width)]
    return f"'{names[column]}'" if names else f"feature {column + 1} of '{view}'"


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
            undecided = np.flatnonzero(filled[rows] & (surprise < needed))
            if not len(undecided):
                break
            values, picked = np.sort(column[filled]), column[rows[undecided]]
            counts = values.searchsorted(picked, "right") - values.searchsorted(picked)
            surprise[undecided] += np.log(len(values) / counts)
    return surprise >= needed
