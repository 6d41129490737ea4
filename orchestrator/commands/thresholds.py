"""Thresholds for a refitted model, from a study's folds or from rows held out for them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from lmvcat.contract.ensemble import blended
from lmvcat.contract.method import Method
from lmvcat.contract.thresholds import DEFAULT, tune_thresholds
from lmvcat.data.dataset import Dataset
from lmvcat.data.folds import Condition, draw_layout
from lmvcat.errors import LmvcatError
from lmvcat.metrics import METRIC_TITLES, default_metric, evaluate
from orchestrator.records.formats import DatasetEntry, Record
from orchestrator.records.labels import UNREADABLE
from orchestrator.records.predictions import Scored, read_scores
from orchestrator.records.store import MODEL_FOLDER, PREDICTIONS_FILE, VALIDATION_FILE, Store
from orchestrator.study.sources import Source
from orchestrator.terminal.display import Display

_F1 = ("micro_f1", "macro_f1")


class HeldOut:
    """Stands in for folds with hidden views or hidden or wrong labels, whose models score on
    another scale than one that trains on the data as it is."""

    def __init__(self, data: Dataset, seed: int, stratify: bool = False) -> None:
        layout = draw_layout(data, Condition(), 0, seed, stratify=stratify)
        self.train = layout.take(data, layout.train_rows)
        rows = np.r_[layout.validation_rows, layout.test_rows]
        self._truth = [array[rows] for array in data.known_labels()]
        self._rows = replace(layout, label_mask=np.zeros_like(layout.label_mask)).take(data, rows)
        self._scores = np.zeros((len(rows), data.n_labels))

    def add(self, model: Method, weight: float = 1.0) -> None:
        """Add the scores of a model, or of an ensemble's member, that was trained on `train`."""
        self._scores += weight * np.asarray(model.predict_scores(self._rows))

    def thresholds(self) -> np.ndarray:
        return tune_thresholds(self._scores, *self._truth)


def held_out_if_needed(
    source: Source, entry: DatasetEntry, record: Record, display: Display
) -> HeldOut | None:
    data = source.data
    if data.task == "classes":
        return None
    if not entry.masks:
        layout = source.layout(record.condition, record.fold)
        seen = np.r_[layout.train_rows, layout.validation_rows]
        pairs: Any = (layout.view_mask, data.view_mask), (layout.label_mask, data.label_mask)
        if layout.flipped is None and all(np.array_equal(a[seen], b[seen]) for a, b in pairs):
            return None
    held_out = HeldOut(data, source.seed, source.stratify)
    display.say(
        "The folds hid or changed part of the data, so their thresholds would not fit this model. "
        f"They come from one more training, which holds {len(data) - len(held_out.train):,} rows "
        "out."
    )
    return held_out


def validation_scores(
    store: Store, record: Record, method: type[Method], source: Source
) -> Scored | None:
    """Read a trial's validation scores. Where they are missing, its kept model gives them again."""
    if (stored := _stored(store, record.key, VALIDATION_FILE)) or not record.has_model:
        return stored
    with suppress(LmvcatError):
        layout = source.layout(record.condition, record.fold)
        rows = layout.take(source.data, layout.validation_rows)
        model = method.load(store.trial_folder(record.key) / MODEL_FOLDER)
        rows.read_as = model.read_as  # the digest has shown that these are its columns
        scores = model.predict_scores(rows)
        metric = default_metric(rows.n_labels)
        found = evaluate(scores, *rows.known_labels(), metrics=[metric])[metric]
        if abs(found - record.validation.get(metric, np.nan)) < 1e-3:
            return Scored(scores, layout.validation_rows)
    return None


def blended_validation_scores(store: Store, record: Record, weights: list[float]) -> Scored | None:
    """Blend a fold's validation scores with the final weights, which may give another scale."""
    used = {n: weight for n, weight in enumerate(weights) if weight}
    keys = (record.diagnostics["members"][n] for n in used)
    members = [found for key in keys if (found := _stored(store, key, VALIDATION_FILE))]
    if len(members) < len(used):
        return None
    return Scored(blended(used.values(), (member.scores for member in members)), members[0].rows)


def thresholds_from(
    store: Store, by_key: Mapping[str, Scored | None], data: Dataset, display: Display
) -> np.ndarray | None:
    if data.task == "classes":  # the highest score decides
        return None
    validated = {key: scored for key, scored in by_key.items() if scored}
    if not validated:
        display.warn(
            "The study has neither validation predictions nor a kept model for these folds, so "
            f"no thresholds are saved and `predict --labels` uses {DEFAULT}. To tune them, run it "
            "again with another --out."
        )
        return None
    n_again = sum(not (store.trial_folder(key) / VALIDATION_FILE).exists() for key in validated)
    again = (
        f" The study stored none for {n_again}, so its kept models gave them." if n_again else ""
    )
    display.say(
        f"Thresholds come from the validation predictions of {len(validated)} fold(s).{again}"
    )
    labels, known = data.known_labels()
    if gains := _gains(store, validated, labels, known):
        display.say(f"Tuned within each fold, they give on its test rows: {gains}")
    scores, rows = map(np.concatenate, zip(*validated.values(), strict=True))
    return tune_thresholds(scores, labels[rows], known[rows])


def _gains(
    store: Store, validated: dict[str, Scored], labels: np.ndarray, known: np.ndarray
) -> str:
    """Describe the test F1 with and without thresholds, each tuned within its own fold."""
    folds = []
    for key, scored in validated.items():
        if test := _stored(store, key, PREDICTIONS_FILE):
            tuned_on = _stored(store, key, VALIDATION_FILE) or scored
            tuned = tune_thresholds(tuned_on.scores, labels[tuned_on.rows], known[tuned_on.rows])
            truth = labels[test.rows], known[test.rows]
            pair = (evaluate(test.scores > cut, *truth, metrics=_F1) for cut in (DEFAULT, tuned))
            folds.append([[values[name] for name in _F1] for values in pair])
    if not folds:
        return ""
    return ", ".join(
        f"{METRIC_TITLES[name]} {after:.3f} (at {DEFAULT}: {before:.3f})"
        for name, before, after in zip(_F1, *np.mean(folds, axis=0), strict=True)
    )


def _stored(store: Store, key: str, name: str) -> Scored | None:
    with suppress(*UNREADABLE):
        return read_scores(store, key, name)
    return None
