"""The SQLite file under --out: creating it whole, and knowing when it is up to date."""

import hashlib
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from filelock import FileLock

import lmvcat
from lmvcat.atomic import atomic_write
from orchestrator.records.results import Results
from orchestrator.records.store import StoreError
from orchestrator.records.versions import read_versions
from orchestrator.tracking.metrics import score_values
from orchestrator.tracking.runs import record_stamp
from orchestrator.tracking.uris import (
    ARTIFACTS_FOLDER,
    artifacts_folder,
    experiment_name,
    own_database,
    sqlite_uri,
)

_LOCK_SECONDS = 300
_BUSY_SECONDS = 30
_SIDE_FILES = ("-journal", "-wal", "-shm")
SYNC_STAMP_FILE = ".mlflow-receipt"
_LAYOUT = 4  # raise it when the same records start to give other runs


def prepare_database(path: Path, warn: Callable[[str], None]) -> None:
    """Set a damaged database aside, and create a missing one. Studies may call this together."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock"), timeout=_LOCK_SECONDS):
        # A killed maker's temporary file, with SQLite's own files beside it.
        for temporary in path.parent.glob(f".{path.name}.*.partial*"):
            temporary.unlink()
        if path.exists() and _is_damaged(path):
            aside = _set_aside(path)
            warn(
                f"{path} is damaged, and is kept as {aside.name}. A new one is built from the "
                "records: run `lmvcat-sweep sync` for each other study in this folder."
            )
        if not path.exists():
            _create(path)


def reconnect(uri: str) -> None:
    """Drop MLflow's pooled connections, which outlive a replaced file, and try a server once."""
    from mlflow.store.db.utils import create_sqlalchemy_engine
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    if engine := SqlAlchemyStore._engine_map.get(uri):
        engine.dispose()
    elif not uri.startswith("sqlite"):  # MLflow would retry an unreachable one for 100 s
        engine = create_sqlalchemy_engine(uri)
        engine.connect().close()
        engine.dispose()


def _is_damaged(path: Path) -> bool:
    try:
        with closing(sqlite3.connect(path, timeout=_BUSY_SECONDS)) as connection:
            (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
            (page_size,) = connection.execute("PRAGMA page_size").fetchone()
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return True
        raise  # locked or unreadable, which is no damage
    size = path.stat().st_size
    return verdict != "ok" or size == 0 or size % page_size != 0


def _set_aside(path: Path) -> Path:
    aside = path.with_name(f"{path.name}.damaged-{time.time_ns()}")
    for suffix in (*_SIDE_FILES, ""):
        if (file := Path(f"{path}{suffix}")).exists():
            file.rename(f"{aside}{suffix}")
    return aside


def _create(path: Path) -> None:
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    # MLflow's migrations take seconds and cannot resume, so they run on a temporary file.
    with atomic_write(path) as temporary:
        artifacts = path.with_name(ARTIFACTS_FOLDER).as_uri()
        SqlAlchemyStore(sqlite_uri(temporary), artifacts).engine.dispose()
        for suffix in _SIDE_FILES:  # SQLite would replay a deleted database's journal into this one
            Path(f"{path}{suffix}").unlink(missing_ok=True)


def has_sync_stamp(results: Results, uri: str, report: Path | None) -> bool:
    """Tell whether neither side has changed, without importing MLflow, which takes seconds."""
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
