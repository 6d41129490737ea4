"""What the report computes from the data's labels, and the files that an export holds instead.

An export has no row's scores either, since beside a curve they would give the labels away.
"""

import io
import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from lmvcat.metrics import label_aucs
from orchestrator.records.digests import digest
from orchestrator.records.formats import Configuration, DatasetEntry
from orchestrator.records.labels import UNREADABLE, Labels, read_labels
from orchestrator.records.pooled import npy_bytes, stored_array
from orchestrator.records.predictions import read_scores
from orchestrator.records.store import PREDICTIONS_FILE
from orchestrator.report.joining import Report, once

FALSE_POSITIVE_RATES = np.linspace(0, 1, 101)
BINS = 10
_FOLDER = "by_label"
_FACTS = f"{_FOLDER}/datasets.json"

_Fold = tuple[np.ndarray, ...]  # scores, positives and known, each rows x labels


class ClassCurves(NamedTuple):
    confusion: np.ndarray  # true x predicted class, summed over the folds
    true_positive_rates: np.ndarray  # the mean over classes and folds; empty where undefined
    calibration: np.ndarray  # bins x 3: the scores in it, their sum, and their positives
    folds: np.ndarray  # one number


@dataclass(frozen=True)
class LabelFacts:
    names: list[str]
    positives: list[int]  # among all rows
    unlabelled: float  # the share of the scored rows that have no positive


@once
def _labels(report: Report) -> dict[str, Labels | None]:
    return {name: read_labels(report.store, entry) for name, entry in report.stored_entries.items()}


def _as_exported(report: Report, dataset: str) -> dict:
    entry = report.stored_entries[dataset]
    try:
        facts = dict(json.loads((report.store.folder / _FACTS).read_bytes())).get(entry.name, {})
    except (OSError, ValueError):
        return {}
    return facts if facts.get("digest") == entry.digest else {}


def label_facts(report: Report, dataset: str) -> LabelFacts | None:
    """Describe a data set's labels. None where the folder lacks them."""
    if labels := _labels(report)[dataset]:
        positive, scored = labels.values & labels.known, labels.known.any(axis=1)
        share = float((~positive[scored].any(axis=1)).mean()) if scored.any() else 0.0
        return LabelFacts(labels.names, positive.sum(axis=0).tolist(), share)
    facts = _as_exported(report, dataset).get("labels")
    return LabelFacts(**facts) if facts else None


@once
def row_groups(report: Report) -> dict[str, int]:
    """Number the data sets, so that those which share their rows have the same number."""
    groups = {entry.name: number for number, entry in enumerate(report.plan.datasets)}
    for one, other in combinations(report.plan.datasets, 2):
        if _share_rows(report, one, other):
            kept, dropped = sorted((groups[one.name], groups[other.name]))
            groups = {name: kept if group == dropped else group for name, group in groups.items()}
    return groups


def _share_rows(report: Report, one: DatasetEntry, other: DatasetEntry) -> bool:
    """Tell whether two entries have the same content, file or labels."""
    if (one.digest and one.digest == other.digest) or one.source == other.source:
        return True
    first, second = (_labels(report)[entry.name] for entry in (one, other))
    if first is None or second is None:
        ours, theirs = (_as_exported(report, entry.name).get("rows") for entry in (one, other))
        return ours is not None and ours == theirs
    if first.values.shape != second.values.shape:
        return False
    known = first.known & second.known
    return bool(first.values[known].any() and (first.values == second.values)[known].all())


def label_scores(report: Report, config: Configuration) -> dict[str, np.ndarray]:
    """Compute each trial's test AUC by label, and for the main method a second row with its AP.

    Where the folds are too small for that, every trial gets the scores of all folds together.
    """
    if _labels(report)[config.dataset] is None:
        stored = {key: stored_array(report.store, f"{_FOLDER}/{key}.npy") for key in config.keys}
        return {key: scores for key, scores in stored.items() if scores is not None}
    metrics = [label_aucs, _ap] if config.method == report.plan.main.label else [label_aucs]

    def scored(fold: _Fold) -> np.ndarray:
        return np.array([metric(*fold) for metric in metrics])

    folds = _tested_folds(report, config)
    if folds and report.pooled.applies(config):
        return dict.fromkeys(folds, scored(_together(list(folds.values()))))
    return {key: scored(fold) for key, fold in folds.items()}


def class_curves(report: Report, config: Configuration) -> ClassCurves | None:
    """Compute the classes' curves. None for multi-label data, or if no scores are stored."""
    if report.stored_entries[config.dataset].task not in ("classes", "binary"):
        return None
    if folds := list(_tested_folds(report, config).values()):
        return curves_of(folds, report.pooled.applies(config))
    with suppress(*UNREADABLE), np.load(report.store.folder / _curves_file(config)) as arrays:
        return ClassCurves(*(arrays[name] for name in ClassCurves._fields))
    return None


def curves_of(folds: list[_Fold], is_pooled: bool = False) -> ClassCurves:
    rates = [
        _true_positive_rates(scores[known], positive[known])
        for fold in ([_together(folds)] if is_pooled else folds)
        for scores, positive, known in zip(*(part.T for part in fold), strict=True)
        if 0 < positive.sum() < known.sum()
    ]
    scores, positive, known = _together(folds)
    confusion, has_class = np.zeros((scores.shape[1],) * 2, int), positive.any(axis=1)
    np.add.at(confusion, (positive[has_class].argmax(axis=1), scores[has_class].argmax(axis=1)), 1)
    bins = (scores[known] * BINS).astype(int).clip(0, BINS - 1)
    sums = [np.bincount(bins, weights, BINS) for weights in (None, scores[known], positive[known])]
    mean = np.mean(rates, axis=0) if rates else np.empty(0)
    return ClassCurves(confusion, mean, np.column_stack(sums), np.array(len(folds)))


def label_files(report: Report) -> dict[str, bytes]:
    """Return what an export holds in place of the labels."""
    datasets = {}
    for name, entry in report.stored_entries.items():
        facts = label_facts(report, name)
        summary = {"rows": row_groups(report)[name], "labels": facts and asdict(facts)}
        datasets[entry.name] = {"digest": entry.digest, **summary}
    files = {_FACTS: json.dumps(datasets).encode()}
    for config in report.fulls:
        for key, scores in label_scores(report, config).items():
            files.setdefault(f"{_FOLDER}/{key}.npy", npy_bytes(scores))
        if curves := class_curves(report, config):
            buffer = io.BytesIO()
            np.savez_compressed(buffer, allow_pickle=False, **curves._asdict())
            files[_curves_file(config)] = buffer.getvalue()
    return files


def _curves_file(config: Configuration) -> str:
    return f"{_FOLDER}/{digest(config.keys)}.npz"


def _tested_folds(report: Report, config: Configuration) -> dict[str, _Fold]:
    """Read each recorded trial's test scores, with the labels of their rows."""
    labels = _labels(report)[config.dataset]
    folds: dict[str, _Fold] = {}
    for key in config.keys:
        if labels and key in report.records:
            with suppress(*UNREADABLE):
                scores, rows = read_scores(report.store, key, PREDICTIONS_FILE)
                folds[key] = scores, labels.values[rows] & labels.known[rows], labels.known[rows]
    return folds


def _together(folds: list[_Fold]) -> _Fold:
    return tuple(map(np.concatenate, zip(*folds, strict=True)))


def _true_positive_rates(scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Interpolate a ROC curve. Tied scores give a slope, so constant ones give the diagonal."""
    steps = np.unique(-scores.astype(np.float64), return_inverse=True)[1]
    true, false = (np.r_[0, np.bincount(steps, rows).cumsum()] for rows in (positive, ~positive))
    return np.interp(FALSE_POSITIVE_RATES, false / false[-1], true / true[-1])


def _ap(scores: np.ndarray, positive: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Compute each label's average precision. A row counts with all that tie with it."""
    found = np.full(scores.shape[1], np.nan)
    for label in np.flatnonzero(positive.any(axis=0)):
        true, every = (np.sort(-scores[rows[:, label], label]) for rows in (positive, known))
        found[label] = (true.searchsorted(true, "right") / every.searchsorted(true, "right")).mean()
    return found
