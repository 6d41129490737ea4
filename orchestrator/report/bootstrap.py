"""Trials' scores on resamples of the test rows that their folds share, in whole groups."""

import hashlib
import io
from contextlib import suppress
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from lmvcat.errors import LmvcatError
from lmvcat.metrics import ALL_METRICS, evaluate_resamples
from orchestrator.records.formats import Configuration, FurtherMetric
from orchestrator.records.labels import UNREADABLE, read_labels, read_test_labels
from orchestrator.records.predictions import read_scores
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
        theirs, reference = (_resampled(results, side, fold) for side in (config, full))
        if theirs is None or reference is None:
            return None
        differences.append(theirs - reference)
    return np.mean(differences, axis=0)


def draw_count(results: Results, config: Configuration, fold: int) -> int:
    """How many things a resample draws: the test rows' groups, or else the rows."""
    key = config.keys[fold]
    if stored_entry(results, config.dataset).n_groups:
        with suppress(*UNREADABLE):
            rows = read_scores(results.store, key, PREDICTIONS_FILE).rows
            if (groups := _groups(results, config.dataset, rows)) is not None:
                return len(set(groups))
        with suppress(*UNREADABLE):
            return int(np.load(results.store.folder / _count_file(key)))
    return config.n_test


def resampled_files(results: Results) -> dict[str, bytes]:
    """What the comparisons so far have used. An exported study holds these in place of labels."""
    found = {key: scores for key, scores in _FOUND.get(results, {}).items() if scores is not None}
    files = {_file_name(results, key): _npy(scores) for key, scores in found.items()}
    files |= results.pooled.files()
    return files | {
        _count_file(key): _npy(np.array(draw_count(results, config, fold)))
        for config in results.finals
        for fold, key in enumerate(config.keys)
        if key in found and stored_entry(results, config.dataset).n_groups
    }


def _count_file(key: str) -> str:
    return f"resampled/{key}.draws.npy"


def _file_name(results: Results, key: str) -> str:
    further = results.plan.further_metrics.get(metric := results.plan.metric, FurtherMetric())
    return f"resampled/{key}.{further.own_digest or metric}.npy"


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
    except UNREADABLE:  # as in an export
        return _stored(results, _file_name(results, key))
    entry = stored_entry(results, dataset)
    labels, metric = read_test_labels(results.store, entry, rows), results.plan.metric
    if not labels:
        return _stored(results, _file_name(results, key))
    counts = _row_counts(results, dataset, rows)
    stamp = hashlib.sha256(b"".join(array.tobytes() for array in (scores, *labels, counts)))
    name = _file_name(results, f"{key}.{stamp.hexdigest()[:16]}")
    if (found := _stored(results, name)) is not None:
        return found
    if metric in ALL_METRICS:
        found = evaluate_resamples(scores, *labels, counts, metric)
    elif function := results.own_metrics.get(metric):  # only a run has it
        draws = (np.repeat(np.arange(len(rows)), times.astype(int)) for times in counts)
        truth, known = labels[0].astype(np.float32), labels[1]
        found = np.array([function(scores[draw], truth[draw], known[draw]) for draw in draws])
    else:
        return None
    with suppress(OSError, LmvcatError):  # the next report then works them out again
        results.store.write_file(name, _npy(found))
    return found


def _stored(results: Results, name: str) -> np.ndarray | None:
    try:
        return np.load(results.store.folder / name)
    except UNREADABLE:
        return None


def _npy(values: np.ndarray) -> bytes:
    np.save(buffer := io.BytesIO(), values)
    return buffer.getvalue()


def _groups(results: Results, dataset: str, rows: np.ndarray) -> np.ndarray | None:
    """These rows', numbered from 0."""
    labels = read_labels(results.store, stored_entry(results, dataset))
    if labels is None or labels.groups is None:
        return None
    return np.unique(labels.groups[rows], return_inverse=True)[1]


def _row_counts(results: Results, dataset: str, rows: np.ndarray) -> np.ndarray:
    """Resamples x rows: how often each row is drawn."""
    groups = _groups(results, dataset, rows)
    return _counts(len(rows)) if groups is None else _counts(len(set(groups)))[:, groups]


@lru_cache(maxsize=1)
def _counts(n: int) -> np.ndarray:
    rng, counts = np.random.default_rng(0), np.empty((RESAMPLES, n), np.float32)
    for resample in counts:
        resample[:] = np.bincount(rng.integers(n, size=n), minlength=n)
    return counts
