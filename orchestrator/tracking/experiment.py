"""One study's experiment. It indexes its runs and models, so unchanged ones cost no request."""

import os
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from http import HTTPStatus

from mlflow import MlflowClient, entities
from mlflow.entities import LoggedModel, LoggedModelOutput, Metric
from mlflow.exceptions import MlflowException

from orchestrator.records.migrate import study_of_run
from orchestrator.records.results import Results
from orchestrator.records.store import Store
from orchestrator.study.passwords import escaped
from orchestrator.tracking.database import reconnect
from orchestrator.tracking.metrics import Points, is_same
from orchestrator.tracking.privacy import has_tiny_folds
from orchestrator.tracking.runs import RunSpec
from orchestrator.tracking.tags import IDENTITY_TAG, NOTE_TAG, RECORD_TAG, STUDY_TAG
from orchestrator.tracking.uris import (
    Refused,
    artifacts_folder,
    experiment_name,
    is_database,
    own_database,
)

_PAGE = 200
_BATCH = 800  # MLflow takes 1000 entries, parameters and tags included
_TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"
_UPLOAD_SECONDS = 120
_SLOWEST_UPLOAD = 500_000  # bytes a second
_KIND = {"mlflow.experimentKind": "custom_model_development"}  # or the UI opens on its GenAI pages

_MAX_LOCATION = 200 - len(f"/{'0' * 32}/artifacts")  # MLflow's column, less a run's own part


@dataclass
class Run:
    """What MLflow holds for a run, as far as we have read or written it."""

    id: str
    status: str
    started: int
    ended: int | None
    artifact_uri: str
    params: set[str]
    tags: dict[str, str]
    metrics: dict[str, float]  # the latest value of each
    history: Points | None = field(default=None, repr=False)  # None until it is needed
    repeats_steps: bool = False

    @property
    def identity(self) -> str:
        return self.tags[IDENTITY_TAG]

    @classmethod
    def of(cls, run: entities.Run) -> "Run":
        info, data = run.info, run.data
        return cls(
            id=info.run_id,
            status=info.status,
            started=info.start_time,
            ended=info.end_time,
            artifact_uri=info.artifact_uri,
            params=set(map(sys.intern, data.params)),
            tags=dict(data.tags),
            metrics=dict(data.metrics),
        )


class Experiment:
    """An index of what MLflow holds. After any error it may be wrong, so open it again."""

    def __init__(self, uri: str, results: Results, changed: set[str]) -> None:
        self.uri = escaped(uri)
        self.changed = changed  # the identities of the runs that were written to
        self.writes = 0
        self.runs: dict[str, Run] = {}  # this and the next two are by a run's identity
        self.written: dict[str, object] = {}  # the state of its trial that a run shows in full
        self.refused: dict[str, tuple[str, Exception]] = {}  # its name, and MLflow's reason
        self.is_fresh = True  # the index was read for the present pass
        self.is_uploading = False
        self.has_marked_superseded = False
        self.allows_private_data = bool(results.plan.study.tracking.get("private_data"))
        self.has_tiny_folds = has_tiny_folds(results.plan)
        self.held_back: set[str] = set()  # the methods whose models it lacks, as private data
        self._study, self._name = results.store.name, experiment_name(results.plan)
        if is_database(uri):
            reconnect(self.uri)
        self._client = MlflowClient(self.uri)
        found = self._find_or_create(results.store)
        self._id, self._tags = found.experiment_id, dict(found.tags)

    @property
    def takes_private_values(self) -> bool:
        """Tell whether tags and metrics may hold private data. Only SQLite is on this machine."""
        return self.allows_private_data or self.uri.startswith("sqlite")

    @cached_property
    def models(self) -> "LoggedModels | None":
        """Return the logged models. None for a server from before MLflow 3."""
        run_ids = {run.id for run in self.runs.values()}
        try:
            return LoggedModels(self._client, self._id, self._study, run_ids)
        except MlflowException as error:
            if error.get_http_status_code() != HTTPStatus.NOT_FOUND:
                raise
        return None

    @contextmanager
    def uploading(self, size: int) -> Iterator[None]:
        """Lengthen MLflow's timeout, since a server may answer only once it has stored the file."""
        usual = os.environ.get(_TIMEOUT, str(_UPLOAD_SECONDS))
        os.environ[_TIMEOUT] = str(max(int(usual), _UPLOAD_SECONDS) + size // _SLOWEST_UPLOAD)
        self.is_uploading = True
        try:
            yield
        finally:
            os.environ[_TIMEOUT], self.is_uploading = usual, False

    def drop_note(self, start: str) -> None:
        """Remove the experiment's description, if it is one of ours: those begin with `start`."""
        if self._tags.get(NOTE_TAG, "").startswith(start):
            self.drop_experiment_tags(NOTE_TAG, but=())

    def drop_experiment_tags(self, start: str, but: Collection[str]) -> None:
        for name in [name for name in self._tags if name.startswith(start) and name not in but]:
            self._client.delete_experiment_tag(self._id, name)
            del self._tags[name]

    def set_experiment_tags(self, tags: Mapping[str, str]) -> None:
        for name, value in tags.items():
            if self._tags.get(name) != value:
                self._client.set_experiment_tag(self._id, name, value)
                self._tags[name] = value

    def read_runs(self) -> Iterator[None]:
        """Fill the index, yielding after each page. Of two runs for one trial, one is deleted."""
        found: dict[str, Run] = {}
        token = None
        while True:
            page = self._client.search_runs([self._id], max_results=_PAGE, page_token=token)
            found |= {r.info.run_id: Run.of(r) for r in page if self._is_ours(r.data.tags)}
            yield
            if not (token := page.token):
                break
        for run in sorted(found.values(), key=_completeness):
            if duplicate := self.runs.get(run.identity):
                self.delete(duplicate)
            self.runs[run.identity] = run

    def _is_ours(self, tags: Mapping[str, str]) -> bool:
        return IDENTITY_TAG in tags and study_of_run(tags, STUDY_TAG, self._name) == self._study

    def create(self, spec: RunSpec, tags: Mapping[str, str], started: int) -> Run:
        # One request creates and tags it, so no kill leaves a run that cannot be found again.
        tags = {**spec.tags, **tags, IDENTITY_TAG: spec.identity, STUDY_TAG: self._study}
        run = Run.of(self._client.create_run(self._id, started, tags, spec.name))
        self.runs[spec.identity] = run
        self.note_write(run)
        return run

    def delete(self, run: Run) -> None:
        if run.status == "RUNNING":
            self.set_status(run, "KILLED")
        if "models" in vars(self) and self.models:
            self.models.delete(run.id)  # otherwise it goes when the index is next read
        self._client.delete_run(run.id)
        del self.runs[run.identity]
        self.note_write(run)

    def history(self, run: Run) -> Points:
        if run.history is None:
            read = partial(self._client.get_metric_history, run.id)
            logged = [metric for key in run.metrics for metric in read(key)]
            run.history = {(metric.key, metric.step): metric.value for metric in logged}
            run.repeats_steps = len(run.history) < len(logged)
        return run.history

    def contradicts(self, run: Run, points: Points) -> bool:
        """Tell whether the run holds a point that `points` lacks. MLflow cannot take one back."""
        agrees = all(is_same(value, points.get(at)) for at, value in self.history(run).items())
        return not agrees or run.repeats_steps

    def log(self, run: Run, spec: RunSpec, points: Points, tags: Mapping[str, str]) -> None:
        """Write what the run lacks of these. The tags go last, so one can mark the work done."""
        history = self.history(run) if points else {}
        fresh = {place: value for place, value in points.items() if place not in history}
        # With a fixed timestamp, a request that a stalled server handles late adds no second point.
        metrics = [
            entities.Metric(k, v, run.started + step, step) for (k, step), v in fresh.items()
        ]
        params = {name: value for name, value in spec.params.items() if name not in run.params}
        tags = {name: value for name, value in tags.items() if run.tags.get(name) != value}
        if not (metrics or params or tags):
            return
        while len(metrics) > _BATCH:
            self._client.log_batch(run.id, metrics[:_BATCH], synchronous=True)
            del metrics[:_BATCH]
        self._client.log_batch(
            run.id,
            metrics,
            [entities.Param(*item) for item in params.items()],
            [entities.RunTag(*item) for item in tags.items()],
            synchronous=True,
        )
        history |= fresh
        run.metrics |= {key: value for (key, _), value in fresh.items()}
        run.tags |= tags
        run.params.update(params)
        self.note_write(run)

    def revise(self, run: Run, values: Mapping[str, float]) -> None:
        """Make these its latest values. One that has changed takes its metric's next step."""
        changed = {k: v for k, v in values.items() if not is_same(v, run.metrics.get(k))}
        steps = {k: self.latest(run, k).step + 1 if k in run.metrics else 0 for k in changed}
        metrics = [entities.Metric(k, changed[k], run.started + n, n) for k, n in steps.items()]
        if metrics:
            self._client.log_batch(run.id, metrics, synchronous=True)
            run.metrics, run.history = run.metrics | changed, None
            self.note_write(run)

    def latest(self, run: Run, key: str) -> entities.Metric:
        return max(self._client.get_metric_history(run.id, key), key=lambda point: point.step)

    def set_tag(self, run: Run, name: str, value: str | None) -> None:
        """Set a tag, or remove it with None."""
        if run.tags.get(name) == value:
            return
        if value is None:
            self._client.delete_tag(run.id, name)
            del run.tags[name]
        else:
            self._client.set_tag(run.id, name, value, synchronous=True)
            run.tags[name] = value
        self.note_write(run)

    def set_tags(self, run: Run, tags: Mapping[str, str | None]) -> None:
        for name, value in tags.items():
            self.set_tag(run, name, value)

    def set_status(self, run: Run, status: str, duration: int | None = None) -> None:
        """Set a run's status and duration. MLflow itself would end it at the time of this call."""
        ended = run.ended or run.started if duration is None else run.started + duration
        if run.status == status and (status == "RUNNING" or run.ended == ended):
            return
        if status == "RUNNING":
            self._client.update_run(run.id, status)
        else:
            self._client.set_terminated(run.id, status, ended)
            run.ended = ended
        run.status = status
        self.note_write(run)

    def note_write(self, run: Run) -> None:
        self.changed.add(run.identity)
        self.writes += 1

    def _find_or_create(self, store: Store) -> entities.Experiment:
        client = self._client
        # A server chooses the place itself. A database would choose ./mlruns.
        artifacts = artifacts_folder(store.out, self._name)
        location = artifacts.as_uri() if is_database(self.uri) else None
        if location and len(location) > _MAX_LOCATION and not self.uri.startswith("sqlite"):
            raise Refused(
                f"This database holds addresses of up to {_MAX_LOCATION} characters, and "
                f"{location} is longer. Give --out a shorter path, in plain ASCII"
            )
        found = client.get_experiment_by_name(self._name)
        if found and found.lifecycle_stage == "deleted":
            client.restore_experiment(found.experiment_id)  # it would block its name
        if found and own_database(self.uri, store.out) and found.artifact_location != location:
            # The folder was moved or copied, and MLflow cannot point an experiment elsewhere.
            name = f"{self._name} (before move {found.experiment_id})"
            client.rename_experiment(found.experiment_id, name)
            found = None
        return found or client.get_experiment(client.create_experiment(self._name, location, _KIND))


def is_refusal(error: Exception) -> bool:
    """Tell whether MLflow rejects what was written, as opposed to being out of order."""
    if not isinstance(error, MlflowException):
        return False
    is_unencodable = isinstance(error.__cause__, UnicodeError)
    return is_unencodable or error.error_code in ("BAD_REQUEST", "INVALID_PARAMETER_VALUE")


def _completeness(run: Run) -> tuple[bool, str, int, int]:
    stamp = run.tags.get(RECORD_TAG, "")
    return not stamp.startswith("failed"), stamp, len(run.metrics), run.started


class LoggedModels:
    """An experiment's models, by their run. It deletes what a kill or a deleted run left."""

    def __init__(
        self, client: MlflowClient, experiment_id: str, study: str, run_ids: Collection[str]
    ) -> None:
        self._client, self._experiment_id, self._study = client, experiment_id, study
        self.by_run: dict[str, LoggedModel] = {}
        found, token = [], None
        while True:
            page = client.search_logged_models([experiment_id], page_token=token)
            found += [model for model in page if model.tags.get(STUDY_TAG) == study]
            if not (token := page.token):
                break
        for model in found:
            run_id = model.source_run_id or ""
            if model.status == "READY" and run_id in run_ids and run_id not in self.by_run:
                self.by_run[run_id] = model
            else:
                client.delete_logged_model(model.model_id)

    def create(self, run_id: str, name: str, params: Mapping[str, str]) -> LoggedModel:
        return self._client.create_logged_model(
            self._experiment_id, name, run_id, tags={STUDY_TAG: self._study}, params=dict(params)
        )

    def finish(self, run_id: str, model: LoggedModel) -> None:
        self._client.log_outputs(run_id, [LoggedModelOutput(model.model_id, 0)])
        self.by_run[run_id] = self._client.finalize_logged_model(model.model_id, "READY")

    def scores(self, run_id: str) -> dict[str, float]:
        points = sorted(self.by_run[run_id].metrics or (), key=lambda point: point.step)
        return {point.key: point.value for point in points}

    def update(self, run_id: str, tags: Mapping[str, str | None], points: list[Metric]) -> None:
        """Set tags and scores. None removes a tag. The points are the run's, so it gains none."""
        client, model_id = self._client, self.by_run[run_id].model_id
        if linked := [Metric(p.key, p.value, p.timestamp, p.step, model_id) for p in points]:
            client.log_batch(run_id, linked, synchronous=True)
        if given := {name: value for name, value in tags.items() if value is not None}:
            client.set_logged_model_tags(model_id, given)
        for name in tags.keys() - given.keys():
            client.delete_logged_model_tag(model_id, name)
        self.by_run[run_id] = client.get_logged_model(model_id)

    def delete(self, run_id: str) -> None:
        if model := self.by_run.pop(run_id, None):
            self._client.delete_logged_model(model.model_id)
