"""Recorded searches as Optuna studies, in memory and in SQLite."""

import shutil
import tempfile
import warnings
from datetime import timedelta
from pathlib import Path

import optuna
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


def export_studies(results: Results, database: Path, unchanged: list[str]) -> None:
    """Bring a SQLite file up to date, keeping the studies of the `unchanged` search ids."""
    with tempfile.TemporaryDirectory() as folder:
        temporary = Path(folder, database.name)
        if unchanged:
            shutil.copyfile(database, temporary)
        storage = optuna.storages.RDBStorage(f"sqlite:///{temporary}")
        wanted = {_title(search): search for search in results.plan.searches}
        for stored in storage.get_all_studies():
            search = wanted.get(stored.study_name)
            if search and search.id in unchanged and search.id == stored.user_attrs["search_id"]:
                del wanted[stored.study_name]
            else:
                optuna.delete_study(study_name=stored.study_name, storage=storage)
        for title, search in wanted.items():
            study = optuna.create_study(
                study_name=title, storage=storage, directions=directions_of(search)
            )
            study.set_user_attr("search_id", search.id)
            with warnings.catch_warnings(
                action="ignore", category=optuna.exceptions.ExperimentalWarning
            ):
                study.set_metric_names([f"validation {search.metric}", *search.ratios])
            study.add_trials(optuna_study(results, search).get_trials(deepcopy=False))
        storage.engine.dispose()
        results.store.write_file(database.name, temporary.read_bytes())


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
