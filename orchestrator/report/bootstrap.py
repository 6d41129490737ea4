"""Trials' scores on resamples of the test rows that their folds share."""

import io
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from lmvcat.metrics import evaluate_resamples
from orchestrator.records.formats import Configuration
from orchestrator.records.labels import UNREADABLE, read_test_labels
from orchestrator.records.results import Results
from orchestrator.records.store import PREDICTIONS_FILE
from orchestrator.report.joining import stored_entry

RESAMPLES = 1000

_FOUND: WeakKeyDictionary[Results, dict[str, np.ndarray | None]] = WeakKeyDictionary()


def resampled_differences(
    results: Results, config: Configuration, full: Configuration, folds: list[int]
) -> np.ndarray | None:
    """The mean difference over `folds`, for each resample. None where a file for it is gone."""
    differences = []
    for fold in folds:
        own, reference = (_resampled(results, side, fold) for side in (config, full))
        if own is None or reference is None:
            return None
        differences.append(own - reference)
    return np.mean(differences, axis=0)


def resampled_files(results: Results) -> dict[str, bytes]:
    """What the comparisons so far have used. An exported study holds these in place of labels."""
    files = {}
    for key, scores in _FOUND.get(results, {}).items():
        if scores is not None:
            np.save(buffer := io.BytesIO(), scores)
            files[_file_name(results, key)] = buffer.getvalue()
    return files


def _file_name(results: Results, key: str) -> str:
    return f"resampled/{key}.{results.plan.metric}.npy"


def _resampled(results: Results, config: Configuration, fold: int) -> np.ndarray | None:
    found, key = _FOUND.setdefault(results, {}), config.keys[fold]
    if key not in found:
        found[key] = _score(results, config.dataset, key)
    return found[key]


def _score(results: Results, dataset: str, key: str) -> np.ndarray | None:
    try:
        with np.load(results.store.trial_folder(key) / PREDICTIONS_FILE) as arrays:
            order = arrays["rows"].argsort()  # so that a resample is the same rows in every trial
            rows, scores = arrays["rows"][order], arrays["scores"][order]
    except UNREADABLE:
        return None
    entry = stored_entry(results, dataset)
    if (labels := read_test_labels(results.store, entry, rows)) is None:
        try:
            return np.load(results.store.folder / _file_name(results, key))
        except UNREADABLE:
            return None
    return evaluate_resamples(scores, *labels, _counts(len(rows)), results.plan.metric)


@lru_cache(maxsize=1)
def _counts(n_rows: int) -> np.ndarray:
    """Resamples x rows: how often each row is drawn."""
    rng, counts = np.random.default_rng(0), np.empty((RESAMPLES, n_rows), np.float32)
    for resample in counts:
        resample[:] = np.bincount(rng.integers(n_rows, size=n_rows), minlength=n_rows)
    return counts
