"""A run's files: a trial's folder, its model as a pyfunc, and the report."""

import posixpath
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

import lmvcat
from orchestrator.records.formats import Record
from orchestrator.records.store import CURVES_FILE, MODEL_FOLDER, RECORD_FILE
from orchestrator.tracking.experiment import Experiment, Run
from orchestrator.tracking.layout import FILES_TAG
from orchestrator.tracking.sync_stamp import file_sizes, folder_digest

_LOADER = "orchestrator.tracking.pyfunc"  # every logged model names it, so it cannot move
_MODEL_DATA = f"{MODEL_FOLDER}/data/"  # where MLflow puts the saved model's folder
_REPORT = "report"


def has_trial_files(run: Run, record: Record, folder: Path) -> bool:
    sizes = {
        _MODEL_DATA + name if _is_model(name) else name: (folder / name).stat().st_size
        for name in _files_to_log(record, folder)
    }
    return FILES_TAG in run.tags and _local_copies_are_whole(run, sizes)


def log_trial_files(experiment: Experiment, run: Run, record: Record, folder: Path) -> None:
    repository = get_artifact_repository(run.artifact_uri, tracking_uri=experiment.uri)
    names = _files_to_log(record, folder)
    for name in names:
        if not _is_model(name):
            repository.log_artifact(str(folder / name), posixpath.dirname(name) or None)
    if any(map(_is_model, names)):
        with tempfile.TemporaryDirectory() as scratch:
            _wrap_model(folder / MODEL_FOLDER, Path(scratch))
            repository.log_artifacts(scratch, MODEL_FOLDER)
    experiment.note_write(run)
    experiment.set_tag(run, FILES_TAG, "logged")


def log_report(experiment: Experiment, run: Run, folder: Path) -> None:
    digest = folder_digest(folder)
    sizes = {f"{_REPORT}/{name}": size for name, size in file_sizes(folder).items()}
    if run.tags.get(FILES_TAG) == digest and _local_copies_are_whole(run, sizes):
        return
    repository = get_artifact_repository(run.artifact_uri, tracking_uri=experiment.uri)
    if FILES_TAG in run.tags:
        experiment.set_tag(run, FILES_TAG, "partial")
        # An earlier report's figures would mislead, but not every artifact store allows deleting.
        with suppress(MlflowException, NotImplementedError):
            repository.delete_artifacts(_REPORT)
    repository.log_artifacts(str(folder), _REPORT)
    experiment.set_tag(run, FILES_TAG, digest)


def _files_to_log(record: Record, folder: Path) -> list[str]:
    """Curves are logged as metrics, and the user may have deleted files to save space."""
    return [n for n in (RECORD_FILE, *record.files) if n != CURVES_FILE and (folder / n).is_file()]


def _is_model(name: str) -> bool:
    return name.startswith(f"{MODEL_FOLDER}/")


def _wrap_model(saved: Path, target: Path) -> None:
    import mlflow.pyfunc

    mlflow.pyfunc.save_model(
        str(target),
        loader_module=_LOADER,
        data_path=str(saved),
        pip_requirements=[f"lmvcat=={lmvcat.__version__}"],
        model_config={"method": ""},  # a caller can only set the keys that are saved
    )


def _local_copies_are_whole(run: Run, sizes: Mapping[str, int]) -> bool:
    """Artifacts on this disk cost nothing to check. Those on a server are trusted."""
    place = urlparse(run.artifact_uri)
    if place.scheme != "file":
        return True
    root = Path(url2pathname(place.path))
    try:
        return all((root / name).stat().st_size == size for name, size in sizes.items())
    except OSError:
        return False
