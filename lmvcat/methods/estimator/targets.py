"""What each of a method's classifiers learns, and from which rows."""

from typing import NamedTuple

import numpy as np

from lmvcat.data.dataset import Dataset


class Target(NamedTuple):
    labels: np.ndarray
    """The labels that it scores: one, or two classes or more."""
    rows: np.ndarray
    values: np.ndarray
    """For each of `rows`: 0 or 1 for one label, and else a place in `labels`."""


def frequencies(train: Dataset) -> np.ndarray:
    """Among the known labels. It is the score of a label that no target has."""
    labels, known = train.known_labels()
    return labels.sum(axis=0, dtype=np.float64) / np.maximum(known.sum(axis=0), 1)


def has_whole_classes(train: Dataset) -> bool:
    """Whether every row with a known label has them all, and one class. Noise can undo that."""
    labels, known = train.known_labels()
    rows = known.any(axis=1)
    is_whole = known[rows].all() and (labels[rows].sum(axis=1) == 1).all()
    return train.task == "classes" and bool(is_whole)


def targets(train: Dataset, join_classes: bool = True) -> list[Target]:
    """Without the labels that have one value in all their known rows."""
    (labels, known), frequency = train.known_labels(), frequencies(train)
    varied = np.flatnonzero((frequency > 0) & (frequency < 1))
    if join_classes and len(varied) and has_whole_classes(train):
        rows = np.flatnonzero(known.any(axis=1))
        return [Target(varied, rows, labels[np.ix_(rows, varied)].argmax(axis=1))]
    return [
        Target(np.array([j]), np.flatnonzero(known[:, j]), labels[known[:, j], j].astype(np.int64))
        for j in varied
    ]
