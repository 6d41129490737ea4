"""Recorded searches as Optuna studies, in memory and in SQLite."""

import json
import shutil
import sqlite3
import tempfile
import warnings
from collections.abc import Collection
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
    """A search's finished candidates as a study in memory."""
    study = optuna.create_study(study_name=_title(search), directions=directions_of(search))
    study.add_trials(
        [_frozen(results, search, s) for s in results.candidate_results(search) if s.status]
    )
    return study


def export_studies(results: Results, database: Path, still_true: Collection[str]) -> None:
    """Bring a SQLite file up to date. The searches that are `still_true` only gain trials."""
    with tempfile.TemporaryDirectory() as folder:
        temporary = Path(folder, database.name)
        if still_true:
            shutil.copyfile(database, temporary)
        storage = optuna.storages.RDBStorage(f"sqlite:///{temporary}")
        wanted = {_title(search): search for search in results.plan.searches}
        kept = {}
        for stored in storage.get_all_studies():
            search = wanted.get(stored.study_name)
            if search and search.id in still_true and search.id == stored.user_attrs["search_id"]:
                kept[stored.study_name] = storage.get_n_trials(
                    storage.get_study_id_from_name(stored.study_name)
                )
            else:
                optuna.delete_study(study_name=stored.study_name, storage=storage)
        for title in [title for title in wanted if title not in kept]:
            _create(storage, title, wanted[title])
        ids = {title: storage.get_study_id_from_name(title) for title in wanted}
        storage.engine.dispose()
        with closing(sqlite3.connect(temporary)) as connection, connection:
            for title, search in wanted.items():
                ended = [result for result in results.candidate_results(search) if result.status]
                for number in range(kept.get(title, 0), len(ended)):
                    _insert(connection, ids[title], number, _frozen(results, search, ended[number]))
        results.store.write_file(database.name, temporary.read_bytes())


def _create(storage: optuna.storages.RDBStorage, title: str, search: Search) -> None:
    study = optuna.create_study(study_name=title, storage=storage, directions=directions_of(search))
    study.set_user_attr("search_id", search.id)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        study.set_metric_names([f"validation {search.metric}", *search.ratios])


def _insert(connection: sqlite3.Connection, study_id: int, number: int, trial: FrozenTrial) -> None:
    """Into the tables that Optuna has made. Its own `add_trial` commits each trial by itself."""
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
