"""From a final trial's scores to its record and its files, wherever the scores come from."""

import math
from typing import Any

import numpy as np

from lmvcat.data.dataset import Dataset, digest_arrays
from lmvcat.data.folds import FoldLayout
from lmvcat.metrics import evaluate
from orchestrator.engine.analysis import breakdown
from orchestrator.records.predictions import scores_file
from orchestrator.records.store import PREDICTIONS_FILE, VALIDATION_FILE

Scored = tuple[dict[str, Any], dict[str, bytes]]  # fields of a record, and its files


def metrics_of(scores: np.ndarray, rows: Dataset) -> dict[str, float]:
    """Compute the metrics that these labels define."""
    values = evaluate(scores, *rows.known_labels())
    return {name: value for name, value in values.items() if math.isfinite(value)}


def scored(
    layout: FoldLayout,
    train: Dataset,
    test: tuple[Dataset, np.ndarray],
    validation: tuple[Dataset, np.ndarray] | None = None,
) -> Scored:
    """Score each part, given as its rows and their scores. Outside scores have no validation."""
    rows, scores = test
    fields = {
        "status": "complete",
        "test": metrics_of(scores, rows),
        "breakdown": breakdown(scores, train, rows),
    }
    files = {PREDICTIONS_FILE: scores_file(scores, layout.test_rows)}
    if validation:
        rows, scores = validation
        fields["validation"] = metrics_of(scores, rows)
        files[VALIDATION_FILE] = scores_file(scores, layout.validation_rows)
    fields["predictions_digest"] = digest_arrays(test[1], validation and validation[1])[:20]
    return fields, files
