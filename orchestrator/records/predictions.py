"""A final trial's stored scores, for its test rows and for its validation rows."""

import io
from typing import NamedTuple

import numpy as np

from orchestrator.records.store import Store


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
