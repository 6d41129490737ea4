"""Scores beyond the nine that a record holds. They come from a trial's stored predictions.

A record never changes, so they lie in a file beside it, each under the digest of its metric's code.
"""

import json
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

import numpy as np

from lmvcat.metrics import ALL_METRICS, evaluate
from orchestrator.records.formats import DatasetEntry, Plan, Record
from orchestrator.records.labels import UNREADABLE, Labels, read_labels
from orchestrator.records.predictions import read_scores
from orchestrator.records.store import PREDICTIONS_FILE, VALIDATION_FILE, Store, StoreError

FURTHER_FILE = "further.json"

MetricFunction = Callable[[np.ndarray, np.ndarray, np.ndarray], float]

_PARTS = {"validation": VALIDATION_FILE, "test": PREDICTIONS_FILE}


def built_in(name: str) -> MetricFunction:
    return partial(_built_in, name)


def _built_in(name: str, scores: np.ndarray, labels: np.ndarray, known: np.ndarray) -> float:
    return evaluate(scores, labels, known, metrics=[name])[name]


class FurtherScores:
    """`functions` has the user's functions. Without them, those metrics are only read."""

    def __init__(
        self, store: Store, plan: Plan, functions: Mapping[str, MetricFunction] = {}
    ) -> None:
        self._store, self._plan, self._own = store, plan, functions
        self._added: dict[str, Record] = {}
        self._labels: dict[str, Labels | None] = {}

    def add_to(self, record: Record, dataset: DatasetEntry | str) -> None:
        """Put them into this record in memory."""
        if not self._plan.further_metrics or (record.status, record.search) != ("complete", None):
            return
        if self._added.get(record.key) is record:
            return
        self._added[record.key] = record
        path = self._store.trial_folder(record.key) / FURTHER_FILE
        stored: dict[str, dict[str, float]] = {}
        with suppress(OSError, ValueError):
            stored = json.loads(path.read_bytes())
        found = dict(stored)
        for name, metric in self._plan.further_metrics.items():
            place = f"{name} {metric.scores_id or ''}".strip()
            function = built_in(name) if name in ALL_METRICS else self._own.get(name)
            is_scored = place in found and all(map(math.isfinite, found[place].values()))
            if not is_scored and function and (new := self._score(record, dataset, function)):
                found[place] = new
            for part, value in found.get(place, {}).items():
                getattr(record, part).update({name: value} if math.isfinite(value) else {})
        if json.dumps(found) != json.dumps(stored):  # NaN equals nothing
            with suppress(StoreError):  # a folder that is only read gets them in memory
                self._store.write_file(
                    f"trials/{record.key}/{FURTHER_FILE}", json.dumps(found).encode()
                )

    def _score(
        self, record: Record, dataset: DatasetEntry | str, function: MetricFunction
    ) -> dict[str, float]:
        entry = self._plan.dataset(dataset) if isinstance(dataset, str) else dataset
        if entry.digest not in self._labels:
            self._labels[entry.digest] = read_labels(self._store, entry)
        labels, values = self._labels[entry.digest], {}
        if labels is None:
            return {}
        for part, file in _PARTS.items():
            try:
                scores, rows = read_scores(self._store, record.key, file)
            except UNREADABLE:
                continue
            truth = labels.values[rows].astype(np.float32), labels.known[rows]
            values[part] = function(scores, *truth)
        return values
