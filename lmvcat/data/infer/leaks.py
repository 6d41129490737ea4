"""Finding what inflates scores: repeated rows, and labels that are given away."""

import copy
import hashlib
import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lmvcat.data.dataset import Dataset
from lmvcat.data.reading import commas

logger = logging.getLogger("lmvcat")

# From these shares on, AP or macro AUC was measured to rise by 0.01.
_MATERIAL_COPIES = 0.05  # of the rows, that have a copy
_MATERIAL_POSITIVES = 0.01  # of the positive labels, that a feature gives away
_NOTABLE_COPIES = 0.01
_FEWEST_ROWS = 5  # on each side of a label
_SAMPLE = 12  # rows from each side that rule out nearly every feature, before all are looked at
_CHANCE = 1e-3  # of a false alarm


class Leak(NamedTuple):
    message: str
    is_material: bool
    """If so, the data is not split until the option allow_leaks is set."""


def checked_for_leaks(
    data: Dataset, name: object, warnings: Iterable[str] = (), *, allow: bool | None
) -> Dataset:
    """Return the data with its leaks added to `warnings`, which are logged under `name`."""
    leaks, checked = _find_leaks(data), copy.copy(data)
    checked.warnings = list(dict.fromkeys([*warnings, *(leak.message for leak in leaks)]))
    for warning in checked.warnings:
        logger.warning("%s: %s", name, warning)
    material = " ".join(leak.message for leak in leaks if leak.is_material)
    if material and not allow:
        checked.split_refusal = (
            f"These rows cannot be split as they are. {material} If the data is meant so, add the "
            "option allow_leaks=true, which also keeps the trials of a study that has run on it."
        )
    return checked


def _find_leaks(data: Dataset) -> list[Leak]:
    if data.labels is None or data.label_mask is None:
        return []
    checks = _telling_features, _repeated_rows, _no_negatives
    return [leak for check in checks for leak in check(data, data.labels, data.label_mask)]


def _no_negatives(data: Dataset, labels: np.ndarray, known: np.ndarray) -> Iterator[Leak]:
    if known.any() and not known.all() and labels[known].all():
        yield Leak(
            "Every known label is 1, and an empty label counts as unknown, so any ranking of them "
            "is perfect. If an empty label means no, write 0.",
            is_material=True,
        )


def _telling_features(data: Dataset, labels: np.ndarray, known: np.ndarray) -> Iterator[Leak]:
    """Find the features that separate a label's positive rows from its negative ones."""
    log_pairs = math.log(2 * sum(data.view_dims) * data.n_labels / _CHANCE)
    found, is_told = [], np.zeros_like(known)
    for view, name, present in zip(data.views, data.view_names, data.view_mask.T, strict=True):
        for label, label_name in enumerate(data.label_names):
            seen, is_yes = present & known[:, label], labels[:, label] == 1
            yes, no = np.flatnonzero(seen & is_yes), np.flatnonzero(seen & ~is_yes)
            if min(len(yes), len(no)) < _FEWEST_ROWS or _log_orders(len(yes), len(no)) < log_pairs:
                continue
            likely = np.flatnonzero(_separates(view[_sample(yes)], view[_sample(no)]))
            sure = likely[_separates(view[np.ix_(yes, likely)], view[np.ix_(no, likely)])]
            if len(sure):
                found.append(f"{_title(data, name, int(sure[0]))} tells '{label_name}'")
                is_told[yes, label] = True
    if found:
        yield Leak(
            f"A feature gives a label away in every row: {commas(found, 5)}. If it was made from "
            "the label, scores will be too high: leave it out with the option ignore or views.",
            is_told.sum() >= _MATERIAL_POSITIVES * labels.sum(),
        )


def _log_orders(first: int, second: int) -> float:
    return math.lgamma(first + second + 1) - math.lgamma(first + 1) - math.lgamma(second + 1)


def _sample(rows: np.ndarray) -> np.ndarray:
    return rows[:: max(1, len(rows) // _SAMPLE)]


def _separates(yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    return (yes.min(axis=0) > no.max(axis=0)) | (yes.max(axis=0) < no.min(axis=0))


def _title(data: Dataset, view: str, column: int) -> str:
    names = [f.name for f in data.read_as.features.get(view, ()) for _ in range(f.width)]
    return f"'{names[column]}'" if names else f"feature {column + 1} of '{view}'"


def _repeated_rows(data: Dataset, labels: np.ndarray, known: np.ndarray) -> Iterator[Leak]:
    """Find the copies of a row that a split may part, which those within one group are not."""
    sets = _equal_rows(data, labels, known)
    if groups := data.groups:
        sets = [rows for rows in sets if len({groups[row] for row in rows}) > 1]
    if sum(map(len, sets)) < _NOTABLE_COPIES * len(data):
        return
    is_copy = _beyond_chance(data, np.array([rows[0] for rows in sets]))
    sets = [rows for rows, copied in zip(sets, is_copy, strict=True) if copied]
    if (n_rows := sum(map(len, sets))) >= _NOTABLE_COPIES * len(data):
        yield Leak(
            f"Rows repeat: {n_rows - len(sets):,} of {len(data):,} have the features and labels of "
            f"an earlier row, as row {sets[0][1] + 1} has those of row {sets[0][0] + 1}. A test "
            "row with a copy in training makes scores too high: keep one of each, or give the "
            "copies one group with the option groups.",
            n_rows >= _MATERIAL_COPIES * len(data),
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
