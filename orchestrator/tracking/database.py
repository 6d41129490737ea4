"""The SQLite file under --out: whole or absent, however its maker ends."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from filelock import FileLock

from lmvcat.atomic import atomic_write
from orchestrator.tracking.uris import ARTIFACTS_FOLDER, sqlite_uri

_LOCK_SECONDS = 300
_BUSY_SECONDS = 30
_SIDE_FILES = ("-journal", "-wal", "-shm")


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
