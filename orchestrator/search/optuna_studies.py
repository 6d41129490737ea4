"""Recorded searches as Optuna studies, in memory and in SQLite."""

import json
import sqlite3
import tempfile
import warnings
from contextlib import closing
from datetime import UTC, timedelta
from pathlib import Path

import optuna
from optuna.distributions import distribution_to_json
from optuna.trial import FrozenTrial

from orchestrator.records.candidates import CandidateResult
from orchestrator.records.formats import Candidate, Search
from orchestrator.records.results import Results
from orchestrator.search.translation import (
    STATES,
    directions_of,
    distributions_of,
    encoded_point,
    objectives_of,
)


def optuna_study(results: Results, search: Search) -> optuna.Study:
    """Return a search's finished candidates as a study in memory."""
    study = optuna.create_study(study_name=_title(search), directions=directions_of(search))
    study.add_trials(_trials(results, search))
    return study


def sqlite_file(results: Results) -> bytes:
    """Return an Optuna database that has a study for each search."""
    searches = {_title(search): search for search in results.plan.searches}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "optuna.db")
        storage = optuna.storages.RDBStorage(f"sqlite:///{path}")
        ids = [_create(storage, title, search) for title, search in searches.items()]
        storage.engine.dispose()
        with closing(sqlite3.connect(path)) as connection, connection:
            for study_id, search in zip(ids, searches.values(), strict=True):
                for number, trial in enumerate(_trials(results, search)):
                    _insert(connection, study_id, number, trial)
        return path.read_bytes()


def _trials(results: Results, search: Search) -> list[FrozenTrial]:
    ended = (result for result in results.candidate_results(search) if result.status)
    return [_frozen(results, search, result) for result in ended]


def _create(storage: optuna.storages.RDBStorage, title: str, search: Search) -> int:
    study = optuna.create_study(study_name=title, storage=storage, directions=directions_of(search))
    study.set_user_attr("search_id", search.id)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        study.set_metric_names([f"validation {search.metric}", *search.ratios])
    return storage.get_study_id_from_name(title)


def _insert(connection: sqlite3.Connection, study_id: int, number: int, trial: FrozenTrial) -> None:
    """Write a trial into Optuna's tables. Its own `add_trial` takes over 100 times as long."""
    times = [
        time and time.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S.%f")
        for time in (trial.datetime_start, trial.datetime_complete)
    ]
    trial_id = connection.execute(
        "INSERT INTO trials (number, study_id, state, datetime_start, datetime_complete) "
        "VALUES (?, ?, ?, ?, ?)",
        (number, study_id, trial.state.name, *times),
    ).lastrowid
    rows: dict[str, list[tuple[object, ...]]] = {
        "trial_params (trial_id, param_name, param_value, distribution_json)": [
            (name, axis.to_internal_repr(trial.params[name]), distribution_to_json(axis))
            for name, axis in trial.distributions.items()
        ],
        "trial_values (trial_id, objective, value, value_type)": [
            (index, value, "FINITE") for index, value in enumerate(trial.values or ())
        ],
        "trial_intermediate_values (trial_id, step, intermediate_value, intermediate_value_type)": [
            (step, value, "FINITE") for step, value in trial.intermediate_values.items()
        ],
        'trial_user_attributes (trial_id, "key", value_json)': [
            (name, json.dumps(value)) for name, value in trial.user_attrs.items()
        ],
    }
    for table, values in rows.items():
        marks = ", ?" * table.count(",")
        connection.executemany(
            f"INSERT INTO {table} VALUES (?{marks})", [(trial_id, *row) for row in values]
        )


def _frozen(results: Results, search: Search, result: CandidateResult) -> FrozenTrial:
    assert result.status
    candidate: Candidate = result.candidate
    record = results.records[candidate.keys[0]]
    last = dict(zip([record.epochs], record.validation.values(), strict=False))
    trial = optuna.trial.create_trial(
        state=STATES[result.status],
        values=objectives_of(search, result),
        params=encoded_point(search, candidate.point),
        distributions=distributions_of(search),
        user_attrs={
            "candidate": candidate.number,
            "keys": candidate.keys,
            "status": result.status,
        },
        intermediate_values=last if result.status == "pruned" else {},
    )
    trial.datetime_start = record.started.astimezone().replace(tzinfo=None)
    trial.datetime_complete = trial.datetime_start + timedelta(seconds=record.seconds)
    return trial


def _title(search: Search) -> str:
    title = f"{search.dataset} {search.condition} {search.method} {search.variant}"
    return title if search.fold is None else f"{title} fold {search.fold}"
