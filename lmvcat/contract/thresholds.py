"""A threshold for each label: choosing them on validation rows, and keeping them with a model."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel, FiniteFloat

from lmvcat.atomic import replacing
from lmvcat.errors import InputError

DEFAULT = 0.5
THRESHOLDS_FILE = "thresholds.json"
_FEWEST_POSITIVES = 5  # a label with fewer keeps the common threshold
_SWEEPS = 3


class _Stored(BaseModel):
    thresholds: list[FiniteFloat]
    """A label is predicted where its score is above its threshold."""


def tune_thresholds(scores: np.ndarray, labels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Maximise micro F1 plus macro F1. All arrays are rows x labels.

    All labels start from the one threshold with the best micro F1, and then move one at a time.
    A label's own F1 alone would have a rare one predicted nearly everywhere, at micro F1's cost.
    """
    scores, true = scores.astype(np.float64), (labels == 1) & known
    n_true, n_labels = true.sum(axis=0), scores.shape[1]
    if not true.any():
        return np.full(n_labels, DEFAULT)
    cuts, n_hit, n_said = _cuts(scores[known], true[known])
    thresholds = np.full(n_labels, cuts[(n_hit / (n_said + n_true.sum())).argmax()])
    said = (scores > thresholds) & known
    hit, said = (said & true).sum(axis=0), said.sum(axis=0)
    curves = {
        label: _cuts(scores[known[:, label], label], true[known[:, label], label])
        for label in np.flatnonzero(n_true >= _FEWEST_POSITIVES)
    }
    for _ in range(_SWEEPS):
        for label, (cuts, n_hit, n_said) in curves.items():
            all_hit, all_said = hit.sum() - hit[label] + n_hit, said.sum() - said[label] + n_said
            micro = all_hit / (all_said + n_true.sum())
            best = (micro + n_hit / (n_said + n_true[label]) / n_labels).argmax()
            thresholds[label], hit[label], said[label] = cuts[best], n_hit[best], n_said[best]
    return thresholds


def _cuts(scores: np.ndarray, true: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List the thresholds between scores, falling, with the true and all scores above each."""
    order = np.argsort(-scores, kind="stable")
    edges = np.r_[1.0, scores[order], 0.0]
    n_above = np.flatnonzero(np.r_[True, edges[1:-1] > edges[2:]])
    n_hit = np.r_[0, true[order].cumsum()][n_above]
    return (edges[n_above] + edges[n_above + 1]) / 2, n_hit, n_above


def write_thresholds(folder: Path, thresholds: np.ndarray | None) -> None:
    if thresholds is None:
        (folder / THRESHOLDS_FILE).unlink(missing_ok=True)  # an earlier model's
        return
    with replacing(folder / THRESHOLDS_FILE) as temporary:
        text = _Stored(thresholds=thresholds.tolist()).model_dump_json()
        temporary.write_text(text, encoding="utf-8")


def read_thresholds(folder: Path, n_labels: int) -> np.ndarray | None:
    path = folder / THRESHOLDS_FILE
    if not path.exists():
        return None
    try:
        return np.reshape(_Stored.model_validate_json(path.read_bytes()).thresholds, n_labels)
    except (OSError, ValueError):
        raise InputError(
            f"{path} does not hold {n_labels} thresholds. Copy or train the model again, or "
            f"delete that file to use {DEFAULT}."
        ) from None
