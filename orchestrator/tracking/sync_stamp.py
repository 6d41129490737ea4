"""Knowing that the local MLflow is up to date without importing it, which takes seconds."""

import hashlib
from contextlib import suppress
from pathlib import Path

import lmvcat
from orchestrator.records.results import Results
from orchestrator.records.store import StoreError
from orchestrator.records.versions import read_versions
from orchestrator.tracking.layout import record_stamp, score_values
from orchestrator.tracking.uris import artifacts_folder, experiment_name, own_database

SYNC_STAMP_FILE = ".mlflow-receipt"
_LAYOUT = 4  # raise it when the same records start to give other runs


def has_sync_stamp(results: Results, uri: str, report: Path | None) -> bool:
    """Whether neither side has changed since `write_sync_stamp`."""
    try:
        return (results.store.folder / SYNC_STAMP_FILE).read_bytes() == _state(results, uri, report)
    except OSError:
        return False


def write_sync_stamp(results: Results, uri: str, report: Path | None) -> None:
    with suppress(OSError, StoreError):  # without it, the next sync only takes longer
        if state := _state(results, uri, report):
            results.store.write_file(SYNC_STAMP_FILE, state)


def file_sizes(folder: Path) -> dict[str, int]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {file.relative_to(folder).as_posix(): file.stat().st_size for file in files}


def folder_digest(folder: Path) -> str:
    hasher = hashlib.sha256()
    for name in file_sizes(folder):
        hasher.update(name.encode() + (folder / name).read_bytes())
    return hasher.hexdigest()[:20]


def _state(results: Results, uri: str, report: Path | None) -> bytes | None:
    database = own_database(uri, results.store.out)
    if database is None:  # nothing on this disk tells whether a server has changed
        return None
    status = database.stat()
    state = [
        lmvcat.__version__,
        _LAYOUT,
        results.plan.model_dump_json(exclude={"study", "provenance"}),
        [trial.key for trial in results.planned],
        [(r.key, record_stamp(r), score_values(r)) for _, r in results.recorded],
        [version.runs.note for version in read_versions(results.store).values()],
        report and folder_digest(report),
        (str(database), status.st_size, status.st_mtime_ns),
        experiment_name(results.plan),
        file_sizes(artifacts_folder(results.store.out, experiment_name(results.plan))),
    ]
    return hashlib.sha256(repr(state).encode()).hexdigest().encode()
