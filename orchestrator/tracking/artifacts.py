"""A run's files: a trial's folder, its model as a pyfunc, and the report."""

import hashlib
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

import lmvcat
from orchestrator.formats import Record
from orchestrator.store import CURVES_FILE, MODEL_FOLDER, RECORD_FILE
from orchestrator.tracking.experiment import Experiment, Run
from orchestrator.tracking.layout import FILES_TAG

_LOADER = "orchestrator.tracking.pyfunc"  # every logged model names it, so it cannot move
_MODEL_DATA = f"{MODEL_FOLDER}/data/"  # where MLflow puts the saved model's folder
_REPORT = "report"


def has_trial_files(run: Run, record: Record) -> bool:
    sizes = {
        _MODEL_DATA + name if name.startswith(f"{MODEL_FOLDER}/") else name: size
        for name, size in record.files.items()
        if name != CURVES_FILE
    }
    return FILES_TAG in run.tags and _local_copies_are_whole(run, sizes.items())


def log_trial_files(experiment: Experiment, run: Run, record: Record, folder: Path) -> None:
    repository = get_artifact_repository(run.artifact_uri, tracking_uri=experiment.uri)
    for name in (RECORD_FILE, *record.files):
        file = folder / name
        if name != CURVES_FILE and not name.startswith(f"{MODEL_FOLDER}/") and file.is_file():
            repository.log_artifact(str(file))
    if record.has_model and (folder / MODEL_FOLDER).is_dir():
        with tempfile.TemporaryDirectory() as scratch:
            _wrap_model(folder / MODEL_FOLDER, Path(scratch))
            repository.log_artifacts(scratch, MODEL_FOLDER)
    experiment.note_write(run)
    experiment.set_tag(run, FILES_TAG, "logged")


def log_report(experiment: Experiment, run: Run, folder: Path) -> None:
    hasher, sizes = hashlib.sha256(), {}
    for file in sorted(path for path in folder.rglob("*") if path.is_file()):
        name, content = f"{_REPORT}/{file.relative_to(folder).as_posix()}", file.read_bytes()
        hasher.update(name.encode() + content)
        sizes[name] = len(content)
    digest = hasher.hexdigest()[:20]
    if run.tags.get(FILES_TAG) == digest and _local_copies_are_whole(run, sizes.items()):
        return
    repository = get_artifact_repository(run.artifact_uri, tracking_uri=experiment.uri)
    if FILES_TAG in run.tags:
        experiment.set_tag(run, FILES_TAG, "partial")
        # An earlier report's figures would mislead, but not every artifact store allows deleting.
        with suppress(MlflowException, NotImplementedError):
            repository.delete_artifacts(_REPORT)
    repository.log_artifacts(str(folder), _REPORT)
    experiment.set_tag(run, FILES_TAG, digest)


def _wrap_model(saved: Path, target: Path) -> None:
    import mlflow.pyfunc

    mlflow.pyfunc.save_model(
        str(target),
        loader_module=_LOADER,
        data_path=str(saved),
        pip_requirements=[f"lmvcat=={lmvcat.__version__}"],
        model_config={"method": ""},  # a caller can only set the keys that are saved
    )


def _local_copies_are_whole(run: Run, sizes: Iterable[tuple[str, int]]) -> bool:
    """Artifacts on this disk cost nothing to check. Those on a server are trusted."""
    place = urlparse(run.artifact_uri)
    if place.scheme != "file":
        return True
    root = Path(url2pathname(place.path))
    try:
        return all((root / name).stat().st_size == size for name, size in sizes)
    except OSError:
        return False
