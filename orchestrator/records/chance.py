"""Whether scores follow their rows' labels, or would fit any other rows as well."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from orchestrator.records.formats import Configuration
from orchestrator.records.labels import UNREADABLE, read_labels
from orchestrator.records.predictions import read_scores
from orchestrator.records.results import Results
from orchestrator.records.store import PREDICTIONS_FILE

_LEAST_Z = 2.5  # shuffled rows reach it about once in a hundred times


def agreement(scores: np.ndarray, labels: np.ndarray, known: np.ndarray) -> float:
    """Return the z-score of the ranks' product with the labels, among all orders of the rows."""
    from scipy.stats import rankdata

    ranks = rankdata(scores, axis=0) - (len(scores) + 1) / 2
    frequency = (labels * known).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    centred = known * (labels - frequency)
    if len(scores) < scores.shape[1]:  # the same sum, through the smaller matrix
        squares = np.square(ranks @ centred.T).sum()
    else:
        squares = ((ranks.T @ ranks) * (centred.T @ centred)).sum()
    if squares <= 0:
        return 0.0
    return float((ranks * centred).sum() / math.sqrt(squares / (len(scores) - 1)))


def is_chance(agreements: Sequence[float]) -> bool:
    """Say whether these folds' agreements, taken together, could come from shuffled rows."""
    return sum(agreements) < _LEAST_Z * math.sqrt(len(agreements))


def is_at_chance(results: Results, config: Configuration) -> bool:
    """Say whether a script's test scores, or outside ones, are unrelated to their rows.

    Other methods cannot lose the rows' order, and `prior` is at chance on purpose.
    """
    plan, store = results.plan, results.store
    is_script = any(m.needs_test_features for m in plan.methods if m.label == config.method)
    if not (is_script or config.predictions):
        return False
    labels = read_labels(store, plan.dataset(config.dataset))
    if labels is None:
        return False
    agreements = []
    for key in config.keys:
        with suppress(*UNREADABLE):  # a fold with no scores
            scores, rows = read_scores(store, key, PREDICTIONS_FILE)
            agreements.append(agreement(scores, labels.values[rows], labels.known[rows]))
    return is_chance(agreements)
