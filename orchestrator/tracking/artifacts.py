"""A run's files: a trial's folder, its logged model, and the report."""

import posixpath
import tempfile
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from lmvcat.data.folds import Condition
from orchestrator.records.formats import Record
from orchestrator.records.store import CURVES_FILE, MODEL_FOLDER, RECORD_FILE
from orchestrator.tracking.experiment import Experiment, Run
from orchestrator.tracking.layout import FILES_TAG
from orchestrator.tracking.packaging import MODEL_DATA, instructions, write_wrapper
from orchestrator.tracking.sync_stamp import file_sizes, folder_digest

_REPORT = "report"
_PLACE = ("dataset", "method", "variant", "fold", *vars(Condition()))
_LARGE = 1_000_000  # bytes


def has_trial_files(experiment: Experiment, run: Run, record: Record, folder: Path) -> bool:
    own, saved = _files_to_log(record, folder)
    if FILES_TAG not in run.tags or not _local_copies_are_whole(run.artifact_uri, own):
        return False
    return not saved or _has_model(experiment, run, saved)


def log_trial_files(
    experiment: Experiment, run: Run, record: Record, folder: Path, own_code: Path | None
) -> None:
    repository = get_artifact_repository(run.artifact_uri, tracking_uri=experiment.uri)
    own, saved = _files_to_log(record, folder)
    for name, size in own.items():
        with experiment.uploading(size) if size > _LARGE else nullcontext():
            repository.log_artifact(str(folder / name), posixpath.dirname(name) or None)
    if saved and not _has_model(experiment, run, saved):
        _log_model(experiment, run, record, folder / MODEL_FOLDER, own_code)
    experiment.note_write(run)
    experiment.set_tag(run, FILES_TAG, "logged")


def log_report(experiment: Experiment, run: Run, folder: Path) -> None:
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


def _files_to_log(record: Record, folder: Path) -> tuple[dict[str, int], dict[str, int]]:
    """The sizes of the run's files, and of its model's, by their names in MLflow.

    Curves are logged as metrics, and the user may have deleted files to save space.
    """
    names = [n for n in (RECORD_FILE, *record.files) if n != CURVES_FILE and (folder / n).is_file()]
    sizes = {name: (folder / name).stat().st_size for name in names}
    saved = {name: sizes.pop(name) for name in names if name.startswith(f"{MODEL_FOLDER}/")}
    return sizes, {MODEL_DATA + name.removeprefix(MODEL_FOLDER): n for name, n in saved.items()}


def _has_model(experiment: Experiment, run: Run, sizes: Mapping[str, int]) -> bool:
    if experiment.models is None:
        return FILES_TAG in run.tags
    model = experiment.models.by_run.get(run.id)
    return model is not None and _local_copies_are_whole(model.artifact_location, sizes)


def _log_model(
    experiment: Experiment, run: Run, record: Record, saved: Path, own_code: Path | None
) -> None:
    place = {name: run.tags[name] for name in _PLACE if name in run.tags}
    models, model = experiment.models, None
    if models:
        models.delete(run.id)
        model = models.create(run.id, place, instructions(saved, record, run.id))
    location = model.artifact_location if model else f"{run.artifact_uri}/{MODEL_FOLDER}"
    repository = get_artifact_repository(location, tracking_uri=experiment.uri)
    with tempfile.TemporaryDirectory() as scratch, experiment.uploading(sum(record.files.values())):
        write_wrapper(saved, record, own_code, Path(scratch))
        repository.log_artifacts(scratch)
        repository.log_artifacts(str(saved), MODEL_DATA)
    if models and model:
        models.finish(run.id, model)


def _local_copies_are_whole(uri: str, sizes: Mapping[str, int]) -> bool:
    """Artifacts on this disk cost nothing to check. Those on a server are trusted."""
    place = urlparse(uri)
    if place.scheme != "file":
        return True
    root = Path(url2pathname(place.path))
    try:
        return all((root / name).stat().st_size == size for name, size in sizes.items())
    except OSError:
        return False
