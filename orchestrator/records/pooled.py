"""Metrics over the test rows of all folds together, where one fold is too small to have them."""

import io
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain, product

import numpy as np

from lmvcat.errors import LmvcatError
from orchestrator.records.digests import digest
from orchestrator.records.formats import Configuration, Plan, Record
from orchestrator.records.further import MetricFunction, built_in
from orchestrator.records.labels import UNREADABLE, read_labels
from orchestrator.records.predictions import read_scores
from orchestrator.records.store import PREDICTIONS_FILE, Store

# These compare rows with each other. The other built-in metrics are means over single rows.
ACROSS_ROWS = ("macro_auc", "macro_ap", "macro_f1", "micro_f1", "balanced_accuracy", "class_f1")


def complete_folds(config: Configuration, records: Mapping[str, Record]) -> dict[int, list[Record]]:
    """Return the records of each fold whose seeds are all complete."""
    return {
        fold: [records[key] for key in keys]
        for fold, keys in enumerate(zip(*config.keys_by_seed, strict=True))
        if all(key in records and records[key].status == "complete" for key in keys)
    }


class Pooled:
    def __init__(self, store: Store, plan: Plan, records: Mapping[str, Record]) -> None:
        self._store, self._plan, self._records = store, plan, records
        self._entries = {entry.name: entry for entry in plan.datasets}
        self._scores: dict[str, float] = {}  # by the name of the file that keeps it

    def applies(self, config: Configuration, metric: str = "macro_auc") -> bool:
        """Whether a fold's test rows define no AUC, or are too few to hold every class."""
        entry = self._entries.get(config.dataset)
        if not entry or metric not in ACROSS_ROWS or config.stage != "final":
            return False
        tested = [records[0].test for records in complete_folds(config, self._records).values()]
        lacks_auc = any("one_minus_hl" in test and "macro_auc" not in test for test in tested)
        lacks_classes = entry.task == "classes" and config.n_test < entry.n_labels
        return len(tested) > 1 and (lacks_auc or lacks_classes)

    def scores(self, config: Configuration, metric: str) -> dict[int, float]:
        """Give every finished fold the one pooled score."""
        complete = complete_folds(config, self._records)
        inputs = [(record.key, record.predictions_digest) for record in chain(*complete.values())]
        name = f"resampled/{digest(inputs)}.pooled.{metric}.npy"
        if name not in self._scores:
            try:  # an export has this file, and no labels
                self._scores[name] = float(np.load(self._store.folder / name))
            except UNREADABLE:
                found = self._scored(config, built_in(metric), list(complete), leave_out=False)
                self._scores[name] = found[0] if found else math.nan
                with suppress(OSError, LmvcatError):
                    if found:
                        self._store.write_file(name, _npy(found[0]))
        score = self._scores[name]
        return dict.fromkeys(complete, score) if math.isfinite(score) else {}

    def files(self) -> dict[str, bytes]:
        """Return every pooled score, as an export keeps them."""
        for config, metric in product(self._plan.finals, self._plan.metric_names):
            if self.applies(config, metric):
                self.scores(config, metric)
        return {name: _npy(score) for name, score in self._scores.items()}

    def pseudo_values(
        self, config: Configuration, metric: str, folds: Sequence[int]
    ) -> list[float] | None:
        """Return the jackknife's stand-ins for the folds' scores. Their mean is the pooled one."""
        found = self._scored(config, built_in(metric), folds, leave_out=True)
        if not (found and np.isfinite(found).all()):
            return None
        whole, without = found[0], np.array(found[1:])
        return (whole + (len(folds) - 1) * (without.mean() - without)).tolist()

    def _scored(
        self, config: Configuration, function: MetricFunction, folds: Sequence[int], leave_out: bool
    ) -> list[float]:
        """Score these folds together, and then without each in turn. Empty if a file is gone."""
        if (labels := read_labels(self._store, self._entries[config.dataset])) is None:
            return []
        by_seed = []
        for keys in config.keys_by_seed:
            try:
                parts = [read_scores(self._store, keys[fold], PREDICTIONS_FILE) for fold in folds]
            except UNREADABLE:
                return []
            scores, rows = map(np.concatenate, zip(*parts, strict=True))
            fold_of = np.repeat(folds, [len(part.rows) for part in parts])
            truth, known = labels.values[rows].astype(np.float32), labels.known[rows]
            taken = (fold_of != fold for fold in (-1, *(folds if leave_out else ())))
            by_seed.append([function(scores[kept], truth[kept], known[kept]) for kept in taken])
        return np.mean(by_seed, axis=0).tolist()


def _npy(score: float) -> bytes:
    np.save(buffer := io.BytesIO(), score)
    return buffer.getvalue()
