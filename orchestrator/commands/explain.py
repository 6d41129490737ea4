"""`lmvcat-sweep explain`: the views and features that a method's test scores rest on."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from lmvcat.commands.saving import check_writable
from lmvcat.contract.ensemble import blended
from lmvcat.contract.method import Method
from lmvcat.contract.seeding import seeded_globally
from lmvcat.contract.supervision import Supervision
from lmvcat.data.dataset import Dataset
from lmvcat.data.folds import FoldLayout
from lmvcat.errors import InputError, LmvcatError, explained
from lmvcat.importance import HeldOutFold, feature_columns, feature_importance, view_scores
from lmvcat.metrics import ALL_METRICS, AMONG_LABELS, METRICS, evaluate
from orchestrator.commands import inspection
from orchestrator.commands.as_run import (
    Request,
    finished_folds,
    masks_as_run,
    method_as_run,
    require_models,
    require_same_folds,
    runnable_code,
    source_as_run,
)
from orchestrator.engine.ambient import collected_warnings, limited_threads
from orchestrator.engine.folds import read_only
from orchestrator.records.choosing import choose_config
from orchestrator.records.ensembles import predictions_stamp
from orchestrator.records.formats import Configuration, Plan, Record
from orchestrator.records.importance import FeatureEntry, Importance, ViewEntry, write_importance
from orchestrator.records.results import Results
from orchestrator.records.store import MODEL_FOLDER, Store
from orchestrator.report.tables.importance import printed
from orchestrator.study.code.protocol import Code
from orchestrator.study.sources import Source
from orchestrator.terminal.display import Display

Predict = Callable[[Dataset], np.ndarray]
_AS_PRINTED = 5e-4  # scores that differ by less count as the same


def explain(store: Store, request: Request) -> None:
    display, results = Display(), Results.load(store)
    plan = results.plan
    config = choose_config(
        plan, request.dataset, request.method or plan.main.label, request.condition
    )
    require_models(results, config, "explain", request)
    records = finished_folds(results, config, display)
    check_writable(store.folder, "--out")
    entry = plan.dataset(config.dataset)
    source = source_as_run(plan, entry, request.study, request.overrides)
    source.masks = masks_as_run(store, entry, request)
    require_same_folds(plan, entry, source)
    display.say(
        f"{config.name} on {config.dataset} at {config.condition}, in {len(records)} fold(s)."
    )
    models, warnings = _Models(results, source, request, display), list[str]()
    with collected_warnings(warnings):
        folds = [models.fold(config, record) for record in records]
        with (
            seeded_globally(plan.seed),
            display.phase("hiding views and shuffling features", lambda: f"{models.calls:,} runs"),
        ):
            importance = _measured(plan, source.data, records, folds)
    importance.names_digest = source.names_digest
    write_importance(store, config, importance)
    for warning in warnings:
        display.warn(warning)
    if importance.unmatched:
        display.warn(
            f"The model of fold(s) {', '.join(map(str, importance.unmatched))} does not give the "
            "recorded test scores again, so it is not quite the one that the tables scored. A "
            "study with keep_models: all keeps each fold's own."
        )
    for part in printed(results, config, importance):
        display.say(part)
    inspection.report(store, request.study, {})


class _Models:
    """Each fold's model as its trial had it: the kept one, or else one that is trained again."""

    def __init__(
        self, results: Results, source: Source, request: Request, display: Display
    ) -> None:
        self._results, self._source, self._display = results, source, display
        self._request = request
        self._codes: dict[str, Code] = {}
        self.calls = 0

    def fold(self, config: Configuration, record: Record) -> HeldOutFold:
        data, layout = self._source.data, self._source.layout(config.condition, record.fold)
        labels = [label for label, _ in config.members] or [config.method]
        keys = record.diagnostics["members"] if config.members else [record.key]
        weights = record.diagnostics["weights"] if config.members else [1.0]
        members = [
            self._member(label, key, layout)
            for label, key, weight in zip(labels, keys, weights, strict=True)
            if weight
        ]

        def predict(rows: Dataset) -> np.ndarray:
            self.calls += 1
            return blended(filter(None, weights), (member(rows) for member in members))

        groups = data.group_numbers()
        units = layout.test_rows if groups is None else groups[layout.test_rows]
        return HeldOutFold(predict, layout.take(data, layout.test_rows), units)

    def _member(self, label: str, key: str, layout: FoldLayout) -> Predict:
        store, record = self._results.store, self._results.records.get(key)
        if record is None:
            raise InputError(f"A trial of {label} has been deleted. Run the study again first.")
        entry = self._results.plan.method(label)
        if label not in self._codes:
            self._codes[label] = runnable_code(store, entry, self._request)
        code = self._codes[label]
        with _running(code, label):
            method = method_as_run(code, entry)
            is_whole = record.model_is_whole or not entry.source_digest
            kept = self._kept(method, record) if is_whole else None
            model = kept or self._trained(method, label, record, layout)

        def predict(rows: Dataset) -> np.ndarray:
            rows.read_as = model.read_as or rows.read_as  # the digest has shown that they fit
            with _running(code, label):
                return np.array(model.predict_scores(rows))

        return predict

    def _kept(self, method: type[Method], record: Record) -> Method | None:
        if not record.has_model:
            return None
        try:
            return method.load(self._results.store.trial_folder(record.key) / MODEL_FOLDER)
        except LmvcatError as error:
            self._display.warn(f"The kept model of fold {record.fold} does not open. {error}")
            return None

    def _trained(
        self, method: type[Method], label: str, record: Record, layout: FoldLayout
    ) -> Method:
        self._display.say(f"Training fold {record.fold} of {label}, whose whole model is not kept.")
        train, validation = (
            read_only(layout.take(self._source.data, rows))
            for rows in (layout.train_rows, layout.validation_rows)
        )
        with (
            limited_threads(record.threads or 1),
            seeded_globally(record.seed),
            self._display.phase("training"),
        ):
            model = method(**record.params)
            model.supervision = Supervision(cpu_only=record.device == "cpu")
            model.fit(train, validation, seed=record.seed, on_epoch=lambda *_: None)
        return model


@contextmanager
def _running(code: Code, label: str) -> Iterator[None]:
    try:
        with code.running():
            yield
    except LmvcatError:
        raise
    except Exception as error:  # a user's method can raise anything
        raise LmvcatError(
            f"{label} failed ({explained(error)}). `explain` also has it score rows that lack a "
            "view."
        ) from error


def _measured(
    plan: Plan, data: Dataset, records: list[Record], folds: list[HeldOutFold]
) -> Importance:
    metric, views = _metric(plan, data), []
    for view in range(len(data.views)):
        rows, *scores = zip(*(view_scores(fold, view, metric) for fold in folds), strict=True)
        together, without, alone = ([None if math.isnan(s) else s for s in row] for row in scores)
        views.append(ViewEntry(rows=list(rows), together=together, without=without, alone=alone))
    return Importance(
        trials={record.key: predictions_stamp(record) for record in records},
        metric=metric,
        views=views,
        features=[
            FeatureEntry(**found._asdict()) for found in feature_importance(folds, plan.seed)
        ],
        n_features=sum(len(names) for names, _ in feature_columns(data)),
        unmatched=[r.fold for r, fold in zip(records, folds, strict=True) if not _matches(fold, r)],
    )


def _metric(plan: Plan, data: Dataset) -> str:
    """Choose the study's metric if it is built in and suits the task, and else the default."""
    if data.task == "labels":
        return plan.metric if plan.metric in ALL_METRICS else "ap"
    return plan.metric if plan.metric in set(ALL_METRICS) - set(AMONG_LABELS) else "macro_auc"


def _matches(fold: HeldOutFold, record: Record) -> bool:
    names = [name for name in METRICS if name in record.test]
    found = evaluate(fold.scores(fold.rows), *fold.rows.known_labels(), metrics=names)
    return all(abs(found[name] - record.test[name]) < _AS_PRINTED for name in names)
