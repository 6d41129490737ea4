"""Scoring outside predictions. Nothing trains here."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime

from lmvcat.metrics import evaluate
from orchestrator.engine.analysis import breakdown
from orchestrator.planning.keys import Keys, training_seed
from orchestrator.planning.planner import Planner
from orchestrator.records.formats import OUTSIDE, Record
from orchestrator.records.predictions import scores_file
from orchestrator.records.results import trials_of
from orchestrator.records.store import PREDICTIONS_FILE, Store
from orchestrator.study.outside import Outside


def score_outside(baselines: Sequence[Outside], planner: Planner, keys: Keys, store: Store) -> None:
    by_label = {outside.label: outside for outside in baselines}
    configs = [config for config in planner.plan.configs if config.predictions]
    for trial in (trial for config in configs for trial in trials_of(config)):
        if trial.key in planner.records:
            continue
        source = keys.sources[trial.group.dataset]
        assert source.maker
        data, layout = source.maker.data, source.layout(trial.condition, trial.fold)
        train, test = (layout.take(data, rows) for rows in (layout.train_rows, layout.test_rows))
        scores = by_label[trial.group.method].scores(source, trial.condition, trial.fold)
        metrics = evaluate(scores, *test.known_labels())
        record = Record(
            key=trial.key,
            stage="final",
            status="complete",
            method=OUTSIDE,
            params={},
            condition=trial.condition,
            fold=trial.fold,
            seed=training_seed(planner.plan.seed, trial.fold),
            test={name: value for name, value in metrics.items() if math.isfinite(value)},
            breakdown=breakdown(scores, train, test),
            started=datetime.now(UTC),
        )
        files = {PREDICTIONS_FILE: scores_file(scores, layout.test_rows)}
        planner.records[trial.key] = store.write_record(record, {}, files)
