"""Trials' scores on resamples of the test rows that their folds share, in whole groups."""

import hashlib
from functools import lru_cache

import numpy as np

from lmvcat.metrics import ALL_METRICS, evaluate_resamples
from orchestrator.records.formats import Configuration, DatasetEntry, FurtherMetric
from orchestrator.records.labels import UNREADABLE, read_labels, read_test_labels
from orchestrator.records.pooled import cached_array, npy_bytes, stored_array
from orchestrator.records.predictions import read_scores
from orchestrator.records.store import PREDICTIONS_FILE
from orchestrator.report.joining import Report, once, rows_tested

RESAMPLES = 1000


def resampled_differences(
    report: Report, config: Configuration, full: Configuration, folds: list[int]
) -> np.ndarray | None:
    """Return each resample's mean difference over `folds`, or None if a file for it is gone."""
    differences = []
    for fold in folds:
        theirs, reference = (_resampled(report, side, fold) for side in (config, full))
        if theirs is None or reference is None:
            return None
        differences.append(theirs - reference)
    return np.mean(differences, axis=0)


def draw_count(report: Report, config: Configuration, fold: int) -> int:
    """Count what a resample draws: the test rows' groups, or else the rows."""
    key, entry = config.keys[fold], report.stored_entries[config.dataset]
    if not entry.n_groups:
        return config.n_test
    groups = _groups(report, entry, np.array(sorted(rows_tested(report, key)), int))
    if groups is not None and len(groups):
        return len(set(groups))
    exported = stored_array(report.store, _count_file(key))
    return config.n_test if exported is None else int(exported)


def resampled_files(report: Report) -> dict[str, bytes]:
    """Return the scores that the comparisons have used, which an export holds for the labels."""
    files = report.pooled.files()
    for config in report.finals:
        for fold, key in enumerate(config.keys):
            if (scores := _used(report).get(key)) is not None:
                files[_file_name(report, key)] = npy_bytes(scores)
                if report.stored_entries[config.dataset].n_groups:
                    files[_count_file(key)] = npy_bytes(np.array(draw_count(report, config, fold)))
    return files


@once
def _used(report: Report) -> dict[str, np.ndarray | None]:
    """Return the resampled scores so far, by their trial's key."""
    return {}


def _count_file(key: str) -> str:
    return f"resampled/{key}.draws.npy"


def _file_name(report: Report, key: str) -> str:
    further = report.plan.further_metrics.get(report.plan.metric, FurtherMetric())
    return f"resampled/{key}.{further.own_digest or report.plan.metric}.npy"


def _resampled(report: Report, config: Configuration, fold: int) -> np.ndarray | None:
    used, key = _used(report), config.keys[fold]
    if key not in used:
        used[key] = _score(report, report.stored_entries[config.dataset], key)
    return used[key]


def _score(report: Report, entry: DatasetEntry, key: str) -> np.ndarray | None:
    try:
        scores, rows = read_scores(report.store, key, PREDICTIONS_FILE)
        labels = read_test_labels(report.store, entry, np.sort(rows))
    except UNREADABLE:
        labels = None
    if labels is None:  # as in an export
        return stored_array(report.store, _file_name(report, key))
    scores = scores[rows.argsort()]  # so that a resample is the same rows in every trial
    groups = _groups(report, entry, np.sort(rows))
    counts = _counts(len(rows)) if groups is None else _counts(len(set(groups)))[:, groups]
    (truth, known), metric = labels, report.plan.metric

    def compute() -> np.ndarray | None:
        if metric in ALL_METRICS:
            return evaluate_resamples(scores, truth, known, counts, metric)
        if (function := report.own_metrics.get(metric)) is None:  # only a run has it
            return None
        draws = (np.repeat(np.arange(len(rows)), times.astype(int)) for times in counts)
        return np.array([function(scores[d], truth[d].astype(np.float32), known[d]) for d in draws])

    stamp = hashlib.sha256(b"".join(array.tobytes() for array in (scores, truth, known, counts)))
    name = _file_name(report, f"{key}.{stamp.hexdigest()[:16]}")
    return cached_array(report.store, name, compute)


def _groups(report: Report, entry: DatasetEntry, rows: np.ndarray) -> np.ndarray | None:
    """Number these rows' groups from 0."""
    labels = read_labels(report.store, entry)
    if labels is None or labels.groups is None:
        return None
    return np.unique(labels.groups[rows], return_inverse=True)[1]


@lru_cache(maxsize=1)
def _counts(n: int) -> np.ndarray:
    """Draw the resamples: how often each one takes each of `n` things."""
    rng, counts = np.random.default_rng(0), np.empty((RESAMPLES, n), np.float32)
    for resample in counts:
        resample[:] = np.bincount(rng.integers(n, size=n), minlength=n)
    return counts
