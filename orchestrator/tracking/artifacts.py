"""A run's files: a trial's folder, its logged model, and the report."""

import math
import os
import posixpath
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from lmvcat.contract.saved import read_description
from lmvcat.data.folds import Condition
from lmvcat.errors import InputError
from orchestrator.records.formats import Record
from orchestrator.records.store import CURVES_FILE, MODEL_FOLDER, RECORD_FILE
from orchestrator.tracking import privacy
from orchestrator.tracking.database import file_sizes, folder_digest
from orchestrator.tracking.experiment import Experiment, Run
from orchestrator.tracking.metrics import SCORE_PREFIXES
from orchestrator.tracking.packaging import (
    MODEL_DATA,
    is_our_description,
    model_description,
    model_name,
    write_wrapper,
)
from orchestrator.tracking.tags import FILES_TAG, NAME_TAG, NOTE_TAG, SUPERSEDED_TAG, VERSION_TAG
from orchestrator.tracking.uris import is_database

_REPORT = "report"
_PLACE = ("dataset", "method", "variant", "fold", *vars(Condition()))
_LARGE = 1_000_000  # bytes
_WHOLE, _WITHHELD = "logged", "logged without private data"


def has_trial_files(experiment: Experiment, run: Run, record: Record, folder: Path) -> bool:
    files, saved = _files_to_log(experiment, run, record, folder)
    if FILES_TAG not in run.tags or not _local_copies_are_whole(run.artifact_uri, files):
        return False
    if run.tags[FILES_TAG] == _WITHHELD and _takes_private_data(experiment, run):
        return False
    return not saved or _has_model(experiment, run, saved)


def log_trial_files(
    experiment: Experiment, run: Run, record: Record, folder: Path, user_code: Path | None
) -> None:
    repository = get_artifact_repository(run.artifact_uri, tracking_uri=experiment.uri)
    files, saved = _files_to_log(experiment, run, record, folder)
    for name, size in files.items():
        with experiment.uploading(size) if size > _LARGE else nullcontext():
            repository.log_artifact(str(folder / name), posixpath.dirname(name) or None)
    if saved and not _has_model(experiment, run, saved):
        _log_model(experiment, run, record, folder / MODEL_FOLDER, user_code)
    experiment.note_write(run)
    state = _WHOLE if _takes_private_data(experiment, run) else _WITHHELD
    experiment.set_tag(run, FILES_TAG, state)


def describe_model(experiment: Experiment, run: Run, record: Record, folder: Path) -> None:
    """Give a run's model, if it has one, the run's scores, version and standing."""
    models = experiment.models if record.has_model else None
    if not models or not (model := models.by_run.get(run.id)):
        return
    tags = {name: run.tags.get(name) for name in (VERSION_TAG, SUPERSEDED_TAG)}
    if is_our_description(model.tags.get(NOTE_TAG, "")):
        tags[NOTE_TAG] = model_description(
            folder / MODEL_FOLDER, record, experiment.uri, run.id, SUPERSEDED_TAG in run.tags
        )
    tags = {name: value for name, value in tags.items() if model.tags.get(name) != value}
    held = models.scores(run.id)
    points = [
        experiment.latest(run, key)
        for key, value in run.metrics.items()
        if key.startswith(SCORE_PREFIXES)
        and value != held.get(key)
        and not math.isnan(value)  # a model would show it as 0
    ]
    if tags or points:
        models.update(run.id, tags, points)
        experiment.note_write(run)


def log_report(experiment: Experiment, run: Run, folder: Path) -> None:
    if _takes_private_data(experiment, run):
        _log_report(experiment, run, folder)
        return
    with tempfile.TemporaryDirectory() as public:
        privacy.copy_public_report(folder, Path(public), experiment.has_tiny_folds)
        _log_report(experiment, run, Path(public))


def _log_report(experiment: Experiment, run: Run, folder: Path) -> None:
    digest = folder_digest(folder)
    sizes = {f"{_REPORT}/{name}": size for name, size in file_sizes(folder).items()}
    if run.tags.get(FILES_TAG) == digest and _local_copies_are_whole(run.artifact_uri, sizes):
        return
    repository = get_artifact_repository(run.artifact_uri, tracking_uri=experiment.uri)
    if FILES_TAG in run.tags:
        experiment.set_tag(run, FILES_TAG, "partial")
        # An earlier report's figures would mislead, but not every artifact store allows deleting.
        with suppress(MlflowException, NotImplementedError):
            repository.delete_artifacts(_REPORT)
    with experiment.uploading(max(sizes.values(), default=0)):
        repository.log_artifacts(str(folder), _REPORT)
    experiment.set_tag(run, FILES_TAG, digest)


def _files_to_log(
    experiment: Experiment, run: Run, record: Record, folder: Path
) -> tuple[dict[str, int], dict[str, int]]:
    """Return the sizes of the run's files, and of its model's, by their names in MLflow.

    Curves are logged as metrics, and the user may have deleted files to save space.
    """
    names = [n for n in (RECORD_FILE, *record.files) if n != CURVES_FILE and (folder / n).is_file()]
    sizes = {name: (folder / name).stat().st_size for name in names}
    saved = {name: sizes.pop(name) for name in names if name.startswith(f"{MODEL_FOLDER}/")}
    if not _takes_private_data(experiment, run):
        public = privacy.public_files(record, experiment.has_tiny_folds)
        sizes = {name: size for name, size in sizes.items() if name in public}
        if saved and _holds_training_data(folder / MODEL_FOLDER):
            experiment.held_back.add(record.method)
            saved = {}
    return sizes, {MODEL_DATA + name.removeprefix(MODEL_FOLDER): n for name, n in saved.items()}


def _takes_private_data(experiment: Experiment, run: Run) -> bool:
    is_local = is_database(experiment.uri) and _local_folder(run.artifact_uri) is not None
    return is_local or experiment.allows_private_data


def _holds_training_data(saved: Path) -> bool:
    try:
        return read_description(saved).holds_training_data
    except InputError:  # a method with a `save` of its own
        return True


def _has_model(experiment: Experiment, run: Run, sizes: Mapping[str, int]) -> bool:
    if experiment.models is None:
        whole = (_WHOLE,) if _takes_private_data(experiment, run) else (_WHOLE, _WITHHELD)
        return run.tags.get(FILES_TAG) in whole
    model = experiment.models.by_run.get(run.id)
    if model is None or not _local_copies_are_whole(model.artifact_location, sizes):
        return False
    return model.name == MODEL_FOLDER or _local_copies_are_whole(_model_of(run), sizes)


def _model_of(run: Run) -> str:
    """Return where `runs:/<id>/model` looks, unless the logged model is itself called `model`."""
    return f"{run.artifact_uri}/{MODEL_FOLDER}"


def _log_model(
    experiment: Experiment, run: Run, record: Record, saved: Path, user_code: Path | None
) -> None:
    place = {name: run.tags[name] for name in _PLACE if name in run.tags}
    models, model = experiment.models, None
    if models:
        models.delete(run.id)
        name = model_name(run.tags[NAME_TAG], run.tags.get(VERSION_TAG))
        model = models.create(run.id, name, place)
    first, *others = [model.artifact_location, _model_of(run)] if model else [_model_of(run)]
    with tempfile.TemporaryDirectory() as scratch, experiment.uploading(sum(record.files.values())):
        write_wrapper(saved, record, user_code, Path(scratch))
        for location in (first, *others):
            if location == first or not _link(first, location):
                repository = get_artifact_repository(location, tracking_uri=experiment.uri)
                repository.log_artifacts(scratch)
                repository.log_artifacts(str(saved), MODEL_DATA)
    if models and model:
        models.finish(run.id, model)


def _link(source_uri: str, target_uri: str) -> bool:
    """Copy by hard links, which take no room, and return whether the store allows them."""
    source, target = _local_folder(source_uri), _local_folder(target_uri)
    if source and target:
        with suppress(OSError):
            shutil.rmtree(target, ignore_errors=True)
            shutil.copytree(source, target, copy_function=os.link)
            return True
    return False


def _local_folder(uri: str) -> Path | None:
    place = urlparse(uri)
    return Path(url2pathname(place.path)) if place.scheme == "file" else None


def _local_copies_are_whole(uri: str, sizes: Mapping[str, int]) -> bool:
    """Check the sizes of artifacts on this disk. Those on a server are trusted."""
    root = _local_folder(uri)
    try:
        return not root or all((root / name).stat().st_size == size for name, size in sizes.items())
    except OSError:
        return False
