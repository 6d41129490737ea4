"""A final trial's stored scores, for its test rows and for its validation rows."""

import io
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lmvcat.errors import InputError
from orchestrator.records.formats import Configuration, Plan
from orchestrator.records.labels import UNREADABLE, read_labels
from orchestrator.records.store import PREDICTIONS_FILE, Store

if TYPE_CHECKING:
    import pandas as pd


class Scored(NamedTuple):
    scores: np.ndarray
    rows: np.ndarray


def scores_file(scores: np.ndarray, rows: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, scores=scores, rows=rows)
    return buffer.getvalue()


def read_scores(store: Store, key: str, name: str) -> Scored:
    with np.load(store.trial_folder(key) / name) as arrays:
        return Scored(arrays["scores"], arrays["rows"])


def scores_frame(store: Store, plan: Plan, config: Configuration, fold: int) -> "pd.DataFrame":
    import pandas as pd

    if fold not in range(config.folds):
        raise InputError(f"fold must be from 0 to {config.folds - 1}, not {fold}.")
    labels = read_labels(store, plan.dataset(config.dataset))
    if labels is None:
        raise InputError(
            "This folder lacks the labels' names. Run the study again, which trains nothing."
        )
    try:
        scores, rows = read_scores(store, str(config.fold_plans[fold].key), PREDICTIONS_FILE)
    except UNREADABLE:
        raise InputError(
            f"Fold {fold} of {config.method} has no stored test scores. Run the study to its end; "
            "`lmvcat-sweep status` shows what it lacks."
        ) from None
    order = rows.argsort()
    names = [labels.row_ids[row] for row in rows[order]] if labels.row_ids else rows[order] + 1
    index = pd.Index(names, name="id" if labels.row_ids else "row")
    return pd.DataFrame(scores[order], index=index, columns=labels.names)
