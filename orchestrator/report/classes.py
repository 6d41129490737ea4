"""A method's confusion matrix, ROC curve and calibration, from its stored test scores.

An export holds them in place of the scores, beside which a curve would give the labels away.
"""

import io
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from orchestrator.records.digests import digest
from orchestrator.records.formats import FULL, Configuration
from orchestrator.records.labels import UNREADABLE, read_labels
from orchestrator.records.predictions import read_scores
from orchestrator.records.results import Results
from orchestrator.records.store import PREDICTIONS_FILE
from orchestrator.report.joining import stored_entry

FALSE_POSITIVE_RATES = np.linspace(0, 1, 101)
BINS = 10

_Fold = tuple[np.ndarray, np.ndarray, np.ndarray]  # scores, positives and known: rows x classes


class ClassCurves(NamedTuple):
    confusion: np.ndarray  # true x predicted class, summed over the folds
    true_positive_rates: np.ndarray  # the mean over classes and folds; empty where undefined
    calibration: np.ndarray  # bins x 3: the scores in it, their sum, and their positives
    folds: np.ndarray  # one number


def class_curves(results: Results, config: Configuration) -> ClassCurves | None:
    """Compute the classes' curves. None for multi-label data, or if no scores are stored."""
    entry = stored_entry(results, config.dataset)
    if entry.task not in ("classes", "binary"):
        return None
    if (labels := read_labels(results.store, entry)) is None:
        with suppress(*UNREADABLE), np.load(results.store.folder / _name(config)) as arrays:
            return ClassCurves(*(arrays[name] for name in ClassCurves._fields))
        return None
    folds: list[_Fold] = []
    for key in filter(results.records.__contains__, config.keys):
        with suppress(*UNREADABLE):
            scores, rows = read_scores(results.store, key, PREDICTIONS_FILE)
            folds.append((scores, labels.values[rows] & labels.known[rows], labels.known[rows]))
    return curves_of(folds) if folds else None


def curves_of(folds: list[_Fold]) -> ClassCurves:
    rates = [
        _true_positive_rates(scores[known], positive[known])
        for fold in folds
        for scores, positive, known in zip(*(part.T for part in fold), strict=True)
        if 0 < positive.sum() < known.sum()
    ]
    scores, positive, known = map(np.concatenate, zip(*folds, strict=True))
    confusion, has_class = np.zeros((scores.shape[1],) * 2, int), positive.any(axis=1)
    np.add.at(confusion, (positive[has_class].argmax(axis=1), scores[has_class].argmax(axis=1)), 1)
    bins = (scores[known] * BINS).astype(int).clip(0, BINS - 1)
    sums = [np.bincount(bins, weights, BINS) for weights in (None, scores[known], positive[known])]
    mean = np.mean(rates, axis=0) if rates else np.empty(0)
    return ClassCurves(confusion, mean, np.column_stack(sums), np.array(len(folds)))


def class_files(results: Results) -> dict[str, bytes]:
    files = {}
    for config in (config for config in results.finals if config.variant == FULL):
        if curves := class_curves(results, config):
            np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, **curves._asdict())
            files[_name(config)] = buffer.getvalue()
    return files


def _true_positive_rates(scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Tied scores give a slope, so that constant ones give the diagonal."""
    steps = np.unique(-scores.astype(np.float64), return_inverse=True)[1]
    true, false = (np.r_[0, np.bincount(steps, rows).cumsum()] for rows in (positive, ~positive))
    return np.interp(FALSE_POSITIVE_RATES, false / false[-1], true / true[-1])


def _name(config: Configuration) -> str:
    return f"by_label/{digest(config.keys)}.npz"
