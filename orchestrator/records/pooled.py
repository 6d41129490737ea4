"""Metrics over the test rows of all folds together, where one fold is too small to have them."""

import io
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, product

import numpy as np

from lmvcat.errors import LmvcatError
from orchestrator.records.digests import digest
from orchestrator.records.formats import Configuration, Plan, Record
from orchestrator.records.further import built_in
from orchestrator.records.labels import UNREADABLE, read_labels
from orchestrator.records.predictions import read_scores
from orchestrator.records.store import PREDICTIONS_FILE, Store

# These compare rows with each other. The other built-in metrics are means over single rows.
ACROSS_ROWS = ("macro_auc", "macro_ap", "macro_f1", "micro_f1", "balanced_accuracy", "class_f1")

Folds = dict[int, list[Record]]  # a fold -> the record of each of its seeds


def complete_folds(config: Configuration, records: Mapping[str, Record]) -> Folds:
    """Return the records of each fold whose seeds are all complete."""
    return {
        fold: [records[key] for key in keys]
        for fold, keys in enumerate(zip(*config.keys_by_seed, strict=True))
        if all(key in records and records[key].status == "complete" for key in keys)
    }


class Pooled:
    def __init__(self, store: Store, plan: Plan, records: Mapping[str, Record]) -> None:
        self.entries = {entry.name: entry for entry in plan.datasets}  # by the configs' name for it
        self._store, self._plan, self._records = store, plan, records
        self._scores: dict[str, float] = {}  # by the name of the file that keeps it
        self._complete: dict[int, tuple[Configuration, Folds]] = {}  # held, so that its id stays

    def complete(self, config: Configuration) -> Folds:
        """Return `complete_folds`, computed once for all metrics."""
        if id(config) not in self._complete:
            self._complete[id(config)] = config, complete_folds(config, self._records)
        return self._complete[id(config)][1]

    def applies(self, config: Configuration, metric: str = "macro_auc") -> bool:
        """Tell whether a fold's test rows define no AUC, or are too few to hold every class."""
        entry = self.entries.get(config.dataset)
        if not entry or metric not in ACROSS_ROWS or config.stage != "final":
            return False
        tested = [records[0].test for records in self.complete(config).values()]
        lacks_auc = any("one_minus_hl" in test and "macro_auc" not in test for test in tested)
        lacks_classes = entry.task == "classes" and config.n_test < entry.n_labels
        return len(tested) > 1 and (lacks_auc or lacks_classes)

    def scores(self, config: Configuration, metric: str) -> dict[int, float]:
        """Give every finished fold the one pooled score."""
        complete = self.complete(config)
        inputs = [(record.key, record.predictions_digest) for record in chain(*complete.values())]
        name = f"resampled/{digest(inputs)}.pooled.{metric}.npy"
        if name not in self._scores:
            found = cached_array(
                self._store, name, lambda: self._scored(config, metric, [*complete])
            )
            self._scores[name] = math.nan if found is None else found.item()
        score = self._scores[name]
        return dict.fromkeys(complete, score) if math.isfinite(score) else {}

    def files(self) -> dict[str, bytes]:
        """Return every pooled score, as an export keeps them in place of the labels."""
        for config, metric in product(self._plan.finals, self._plan.metric_names):
            if self.applies(config, metric):
                self.scores(config, metric)
        return {name: npy_bytes(np.array(score)) for name, score in self._scores.items()}

    def pseudo_values(
        self, config: Configuration, metric: str, folds: Sequence[int]
    ) -> list[float] | None:
        """Return the jackknife's stand-ins for the folds' scores. Their mean is the pooled one."""
        found = self._scored(config, metric, folds, left_out=folds)
        if found is None or not np.isfinite(found).all():
            return None
        whole, without = found[0], found[1:]
        return (whole + (len(folds) - 1) * (without.mean() - without)).tolist()

    def _scored(
        self, config: Configuration, metric: str, folds: Sequence[int], left_out: Sequence[int] = ()
    ) -> np.ndarray | None:
        """Score these folds together, then without each of `left_out`. None if a file is gone."""
        labels = read_labels(self._store, self.entries[config.dataset])
        if labels is None:
            return None
        function, by_seed = built_in(metric), []
        for keys in config.keys_by_seed:
            try:
                parts = [read_scores(self._store, keys[fold], PREDICTIONS_FILE) for fold in folds]
            except UNREADABLE:
                return None
            scores, rows = map(np.concatenate, zip(*parts, strict=True))
            fold_of = np.repeat(folds, [len(part.rows) for part in parts])
            truth, known = labels.values[rows].astype(np.float32), labels.known[rows]
            taken = (fold_of != fold for fold in (-1, *left_out))
            by_seed.append([function(scores[kept], truth[kept], known[kept]) for kept in taken])
        return np.mean(by_seed, axis=0)


def stored_array(store: Store, name: str) -> np.ndarray | None:
    try:
        return np.load(store.folder / name)
    except UNREADABLE:
        return None


def cached_array(
    store: Store, name: str, compute: Callable[[], np.ndarray | None]
) -> np.ndarray | None:
    """Read an array from the study's folder, or else compute it and keep it there."""
    found = stored_array(store, name)
    if found is None and (found := compute()) is not None:
        with suppress(OSError, LmvcatError):  # the next report then computes it again
            store.write_file(name, npy_bytes(found))
    return found


def npy_bytes(values: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, values)
    return buffer.getvalue()
