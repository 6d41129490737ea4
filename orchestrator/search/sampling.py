"""Optuna: proposing and pruning candidates, and optuna.db. Its state is rebuilt from the store."""

import json
import shutil
import tempfile
import warnings
from datetime import timedelta
from itertools import accumulate
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from orchestrator.planning.keys import digest
from orchestrator.records.candidates import Standing
from orchestrator.records.formats import Candidate, Curves, Dimension, Params, Search
from orchestrator.records.results import Results
from orchestrator.study.space import grid_point

# None of these may depend on the budget, or an extended search would differ from a straight one.
RANDOM_STARTS = 8
COMPLETE_BEFORE_PRUNING = 4
WARM_UP_SHARE = 0.2  # of a method's `epochs`
WARM_UP_EPOCHS = 3  # where it has no such parameter

_STATES = {
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "diverged": TrialState.FAIL,
    "failed": TrialState.FAIL,
}

optuna.logging.set_verbosity(optuna.logging.ERROR)


def watched_curve(search: Search, curves: Curves) -> tuple[str, list[tuple[int, float]]]:
    """The metric that pruning follows, and its best value so far at each epoch."""
    name = search.metric if search.metric in curves else "ap"
    points = curves.get(name, [])
    best = accumulate((value for _, value in points), max)
    return name, [(epoch, value) for (epoch, _), value in zip(points, best, strict=True)]


class Advisor:
    """One search's sampler and pruner. A replay of its history leaves it as a live run would."""

    def __init__(self, search: Search, epochs: object) -> None:
        self._search = search
        self._distributions = _distributions(search)
        self._study = optuna.create_study(
            study_name=search.id,  # Hyperband picks brackets by this name
            directions=_directions(search),
            pruner=_pruner(search, epochs),
        )
        self._trials: dict[int, optuna.Trial] = {}
        self._verdicts: dict[int, dict[int, bool]] = {}

    def propose(self, number: int) -> Params:
        if self._search.sampler == "grid":
            point = grid_point(self._search.space, number)
            self._add(number, point)
            return point
        # A sampler's random state is stored nowhere, so each candidate gets a seed of its own.
        seed = int(digest([self._search.id, number])[:8], 16)
        self._study.sampler = (
            optuna.samplers.RandomSampler(seed)
            if self._search.sampler == "random"
            else optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_STARTS)
        )
        self._trials[number] = trial = self._study.ask(self._distributions)
        return {
            name: _decoded(axis, trial.params[name]) for name, axis in self._search.space.items()
        }

    def replay(self, standing: Standing, curves: Curves) -> None:
        number = standing.candidate.number
        self._add(number, standing.candidate.point)
        if standing.status is None:
            return
        if self._search.pruner != "none":
            for epoch, value in watched_curve(self._search, curves)[1]:
                self._trials[number].report(value, epoch)
                if self._search.pruner == "hyperband":  # it notes its rungs as it is asked
                    self._trials[number].should_prune()
        self.tell(standing)

    def pruning_epoch(self, number: int, curves: Curves) -> int | None:
        """The first epoch of these curves at which the candidate should stop, if any."""
        if self._search.pruner == "none":
            return None
        trial, verdicts = self._trials[number], self._verdicts.setdefault(number, {})
        for epoch, value in watched_curve(self._search, curves)[1]:
            if epoch not in verdicts:
                trial.report(value, epoch)
                verdicts[epoch] = trial.should_prune()
            if verdicts[epoch]:
                return epoch
        return None

    def tell(self, standing: Standing) -> None:
        assert standing.status
        self._verdicts.pop(standing.candidate.number, None)
        trial = self._trials.pop(standing.candidate.number)
        self._study.tell(trial, _objectives(self._search, standing), _STATES[standing.status])

    def _add(self, number: int, point: Params) -> None:
        self._study.enqueue_trial(_encoded_point(self._search, point))
        self._trials[number] = self._study.ask(self._distributions)


def optuna_study(results: Results, search: Search) -> optuna.Study:
    """A search's finished candidates as a study in memory."""
    study = optuna.create_study(study_name=_title(search), directions=_directions(search))
    study.add_trials([_frozen(results, search, s) for s in results.standings(search) if s.status])
    return study


def export_studies(results: Results, database: Path, unchanged: list[str]) -> None:
    """Bring a SQLite file up to date, keeping the studies of the `unchanged` search ids."""
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, database.name)
        if unchanged:
            shutil.copyfile(database, draft)
        storage = optuna.storages.RDBStorage(f"sqlite:///{draft}")
        wanted = {_title(search): search for search in results.outline.searches}
        for stored in storage.get_all_studies():
            search = wanted.get(stored.study_name)
            if search and search.id in unchanged and search.id == stored.user_attrs["search_id"]:
                del wanted[stored.study_name]
            else:
                optuna.delete_study(study_name=stored.study_name, storage=storage)
        for title, search in wanted.items():
            study = optuna.create_study(
                study_name=title, storage=storage, directions=_directions(search)
            )
            study.set_user_attr("search_id", search.id)
            with warnings.catch_warnings(
                action="ignore", category=optuna.exceptions.ExperimentalWarning
            ):
                study.set_metric_names([f"validation {search.metric}", *search.ratios])
            study.add_trials(optuna_study(results, search).get_trials(deepcopy=False))
        storage.engine.dispose()
        results.store.write_file(database.name, draft.read_bytes())


def _frozen(results: Results, search: Search, standing: Standing) -> FrozenTrial:
    assert standing.status
    candidate: Candidate = standing.candidate
    record = results.records[candidate.keys[0]]
    last = dict(zip([record.epochs], record.validation.values(), strict=False))
    trial = optuna.trial.create_trial(
        state=_STATES[standing.status],
        values=_objectives(search, standing),
        params=_encoded_point(search, candidate.point),
        distributions=_distributions(search),
        user_attrs={
            "candidate": candidate.number,
            "keys": candidate.keys,
            "status": standing.status,
        },
        intermediate_values=last if standing.status == "pruned" else {},
    )
    trial.datetime_start = record.started.astimezone().replace(tzinfo=None)
    trial.datetime_complete = trial.datetime_start + timedelta(seconds=record.seconds)
    return trial


def _title(search: Search) -> str:
    return f"{search.dataset} {search.condition} {search.method} {search.variant}"


def _directions(search: Search) -> list[StudyDirection]:
    return [StudyDirection.MAXIMIZE] * (1 + len(search.ratios))


def _objectives(search: Search, standing: Standing) -> list[float] | None:
    if standing.score is None:
        return None
    return [standing.score, *(standing.candidate.point[name] for name in search.ratios)]


def _pruner(search: Search, epochs: object) -> optuna.pruners.BasePruner:
    if search.pruner == "none":
        return optuna.pruners.NopPruner()
    total = epochs if isinstance(epochs, int) else None
    if search.pruner == "hyperband":
        first_rung = max(1, total // 9) if total else WARM_UP_EPOCHS
        return optuna.pruners.HyperbandPruner(first_rung, total or "auto")
    warm_up = max(2, round(WARM_UP_SHARE * total)) if total else WARM_UP_EPOCHS
    return optuna.pruners.MedianPruner(COMPLETE_BEFORE_PRUNING, warm_up)


def _distributions(search: Search) -> dict[str, BaseDistribution]:
    return {name: _distribution(axis) for name, axis in search.space.items()}


def _distribution(axis: Dimension) -> BaseDistribution:
    if axis.choices:
        return CategoricalDistribution([_encoded(choice) for choice in axis.choices])
    assert axis.low is not None
    assert axis.high is not None
    if axis.integer:
        return IntDistribution(int(axis.low), int(axis.high), axis.log, int(axis.step or 1))
    return FloatDistribution(axis.low, axis.high, axis.log, axis.step)


def _encoded(value: Any) -> Any:
    """Optuna stores only scalars as choices."""
    return json.dumps(value) if isinstance(value, list | dict) else value


def _encoded_point(search: Search, point: Params) -> Params:
    return {name: _encoded(point[name]) for name in search.space}


def _decoded(axis: Dimension, value: Any) -> Any:
    if axis.choices:
        return next(choice for choice in axis.choices if _encoded(choice) == value)
    return round(value, 12) if axis.step else value
