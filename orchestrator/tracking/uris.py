"""Choosing the tracking URI."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from orchestrator.records.digests import digest
from orchestrator.records.formats import Plan
from orchestrator.study.passwords import with_password
from orchestrator.study.values import folder_name

DATABASE_FILE = "mlflow.db"
ARTIFACTS_FOLDER = "mlartifacts"

_SQLITE = "sqlite:///"


def resolve_uri(configured: str | None, out: Path) -> str:
    """Return the study's `tracking.uri`, else MLFLOW_TRACKING_URI, else SQLite under `out`."""
    return with_password(configured or os.environ.get("MLFLOW_TRACKING_URI") or default_uri(out))


def default_uri(out: Path) -> str:
    return sqlite_uri(out.resolve() / DATABASE_FILE)


def sqlite_uri(path: Path) -> str:
    return _SQLITE + path.as_posix().replace("%", "%25").replace("?", "%3F")


def absolute_uri(uri: str) -> str:
    """Return the same tracker, from any folder."""
    if not uri.startswith(_SQLITE):
        return uri
    path, mark, query = uri.removeprefix(_SQLITE).partition("?")
    return sqlite_uri(Path(unquote(path)).resolve()) + mark + query


def experiment_name(plan: Plan) -> str:
    return plan.study.tracking.get("experiment") or plan.name


def artifacts_folder(out: Path, experiment: str) -> Path:
    """Return where a database's artifacts go. An experiment's name may be unfit for a folder."""
    try:
        return out.resolve() / ARTIFACTS_FOLDER / folder_name(experiment)
    except ValueError:
        return out.resolve() / ARTIFACTS_FOLDER / digest(experiment)


def own_database(uri: str, out: Path) -> Path | None:
    """Return the file under `out`, if `uri` names it. Any other is its owner's to repair."""
    path = out.resolve() / DATABASE_FILE
    if uri.startswith(_SQLITE) and Path(unquote(uri.removeprefix(_SQLITE))).resolve() == path:
        return path
    return None


def is_server(uri: str) -> bool:
    return uri.lower().startswith(("http://", "https://"))


class Refused(Exception):
    """A write that MLflow would refuse however often it is tried."""


def is_database(uri: str) -> bool:
    return re.match(r"(sqlite|postgresql|mysql|mssql)\b", uri) is not None
