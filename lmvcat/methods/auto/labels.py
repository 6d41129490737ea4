"""Labels that are hidden, but follow from the known ones."""

import copy

import numpy as np

from lmvcat.data.dataset import Dataset

_LIKELY = 0.3  # about half of the hidden labels above it are true


def deduced(train: Dataset) -> Dataset:
    """A row has one class: a known one rules out the others, and all but one rule in the last."""
    if train.task != "classes":
        return train
    labels, known = train.known_labels()
    n_true = labels.sum(axis=1, keepdims=True)
    is_last = (n_true == 0) & ((~known).sum(axis=1, keepdims=True) == 1)
    return _with(train, labels + (is_last & ~known), known | is_last | (n_true == 1))


def completed(train: Dataset, scores: np.ndarray) -> Dataset:
    """With its likely hidden labels as true. A model's scores for its own training rows carry
    what each row's known labels say of the rest."""
    labels, known = train.known_labels()
    added = ~known & (scores > _LIKELY)
    return _with(train, labels + added, known | added)


def _with(train: Dataset, labels: np.ndarray, known: np.ndarray) -> Dataset:
    data = copy.copy(train)
    data.labels, data.label_mask = labels, known
    return data
