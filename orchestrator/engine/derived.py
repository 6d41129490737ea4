"""The rows that need no worker: ensembles, and outside scores. Nothing trains here."""

import time
import traceback
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial

import numpy as np

from lmvcat.contract.ensemble import blended
from lmvcat.contract.greedy import Metric, ensemble_weights
from lmvcat.errors import LmvcatError, explained
from orchestrator.engine.scoring import Scored, scored
from orchestrator.planning.keys import Keys, training_seed
from orchestrator.planning.planner import Planner
from orchestrator.records.ensembles import predictions_stamp
from orchestrator.records.formats import ENSEMBLE, OUTSIDE, Record
from orchestrator.records.labels import UNREADABLE
from orchestrator.records.predictions import read_scores
from orchestrator.records.results import Trial
from orchestrator.records.store import LOG_FILE, PREDICTIONS_FILE, VALIDATION_FILE, Store
from orchestrator.study.outside import OutsideSpec
from orchestrator.study.sources import Source


def derive_ready(
    planner: Planner,
    keys: Keys,
    store: Store,
    on_progress: Callable[[Trial, float], None] = lambda *_: None,
) -> Iterator[tuple[Trial, Record]]:
    """Record each such trial whose inputs are all there.

    A blend calls `on_progress` as it goes, with the time at which it began."""
    while trial := planner.next_derived():
        started, clock = datetime.now(UTC), time.monotonic()
        source, outside = keys.sources[trial.group.dataset], keys.outside.get(trial.group.method)
        if outside:
            fields, files = _outside(trial, source, outside)
        else:
            members = [planner.records[key] for key in trial.inputs]
            name = planner.plan.metric_of(source.name)
            metric = keys.metrics.get(name) or name
            fields, files = _blend(
                trial, source, members, metric, store, partial(on_progress, trial, clock)
            )
            fields["seconds"] = round(time.monotonic() - clock, 3)
        record = Record(
            key=trial.key,
            stage="final",
            method=OUTSIDE if outside else ENSEMBLE,
            params={},
            condition=trial.condition,
            fold=trial.fold,
            seed=training_seed(planner.plan.seed, trial.fold),
            started=started,
            **fields,
        )
        planner.finish(record := store.write_record(record, {}, files))
        yield trial, record


def _outside(trial: Trial, source: Source, spec: OutsideSpec) -> Scored:
    layout = source.layout(trial.condition, trial.fold)
    train, test = (layout.take(source.data, rows) for rows in (layout.train_rows, layout.test_rows))
    return scored(layout, train, (test, spec.scores(source, trial.condition, trial.fold)))


def _blend(
    trial: Trial,
    source: Source,
    members: list[Record],
    metric: Metric,
    store: Store,
    on_progress: Callable[[], None],
) -> Scored:
    """Weight the members on validation rows, and score the blend. A diverged member gets 0."""
    is_usable = np.array([record.status == "complete" for record in members])
    try:
        validated, tested = (
            [read_scores(store, r.key, name).scores for r in members if r.status == "complete"]
            for name in (VALIDATION_FILE, PREDICTIONS_FILE)
        )
    except UNREADABLE as error:
        cause = f"A member's predictions cannot be read ({explained(error)}). Delete that file."
        return {"status": "failed", "error": cause}, {LOG_FILE: _log()}
    layout = source.layout(trial.condition, trial.fold)
    train, validation, test = (layout.take(source.data, rows) for rows in layout.parts)
    weights = np.zeros(len(members))
    try:
        member_weights = ensemble_weights(
            validated, *validation.known_labels(), metric, on_progress
        )
    except LmvcatError as error:  # of a user's metric
        return {"status": "failed", "error": str(error)}, {LOG_FILE: _log()}
    weights[is_usable] = member_weights
    fields, files = scored(
        layout,
        train,
        (test, blended(member_weights, tested)),
        (validation, blended(member_weights, validated)),
    )
    fields["diagnostics"] = {
        "weights": weights.tolist(),
        "members": list(trial.inputs),
        "predictions": list(map(predictions_stamp, members)),
    }
    return fields, files


def _log() -> bytes:
    return traceback.format_exc().encode(errors="replace")
