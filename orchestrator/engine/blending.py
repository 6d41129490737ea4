"""Making an ensemble's records from its members' stored predictions. Nothing trains here."""

import math
import time
import traceback
from datetime import UTC, datetime
from typing import Any

import numpy as np

from lmvcat.contract.ensemble import blended, ensemble_weights
from lmvcat.errors import explained
from lmvcat.metrics import evaluate
from orchestrator.engine.analysis import breakdown
from orchestrator.planning.ensembles import Blend
from orchestrator.planning.keys import Keys
from orchestrator.planning.planner import Planner
from orchestrator.records.formats import ENSEMBLE, Record
from orchestrator.records.labels import UNREADABLE
from orchestrator.records.predictions import read_scores, scores_file
from orchestrator.records.results import Trial
from orchestrator.records.store import LOG_FILE, PREDICTIONS_FILE, VALIDATION_FILE, Store


def blend_ready(planner: Planner, keys: Keys, store: Store) -> list[tuple[Trial, Record]]:
    """Record each fold of an ensemble whose members have all finished."""
    made = []
    for blend in planner.take_blends():
        started, clock, trial = datetime.now(UTC), time.monotonic(), blend.trial
        try:
            outcome, files = _blend(blend, planner.plan.metric, keys, store)
        except UNREADABLE as error:
            cause = f"A member's predictions cannot be read ({explained(error)}). Delete that file."
            outcome = {"status": "failed", "error": cause}
            files = {LOG_FILE: traceback.format_exc().encode(errors="replace")}
        record = Record(
            key=trial.key,
            stage="final",
            method=ENSEMBLE,
            params={},
            condition=trial.condition,
            fold=trial.fold,
            seed=blend.sources[0].seed,
            started=started,
            seconds=round(time.monotonic() - clock, 3),
            **outcome,
        )
        planner.records[trial.key] = record = store.write_record(record, {}, files)
        made.append((trial, record))
    return made


def _blend(
    blend: Blend, metric: str, keys: Keys, store: Store
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """A member that diverged in this fold gets no weight."""
    source = keys.sources[blend.trial.group.dataset]
    assert source.maker
    layout = source.layout(blend.trial.condition, blend.trial.fold)
    is_usable = np.array([record.status == "complete" for record in blend.sources])
    usable = [record.key for record in blend.sources if record.status == "complete"]
    outcome: dict[str, Any] = {"status": "complete"}
    files, weights = {}, np.zeros(len(blend.sources))
    for part, name, rows in (
        ("validation", VALIDATION_FILE, layout.validation_rows),
        ("test", PREDICTIONS_FILE, layout.test_rows),
    ):
        members = [read_scores(store, key, name).scores for key in usable]
        truth = (held_out := layout.take(source.maker.data, rows)).known_labels()
        if part == "validation":
            weights[is_usable] = ensemble_weights(members, *truth, metric)
        scores = blended(weights[is_usable], members)
        outcome[part] = {k: v for k, v in evaluate(scores, *truth).items() if math.isfinite(v)}
        files[name] = scores_file(scores, rows)
    outcome["breakdown"] = breakdown(
        scores, layout.take(source.maker.data, layout.train_rows), held_out
    )
    sources = [record.key for record in blend.sources]
    return outcome | {"diagnostics": {"weights": weights.tolist(), "members": sources}}, files
