"""Choosing the tracking URI, and keeping its password out of everything else."""

import os
import re
from pathlib import Path
from urllib.parse import quote, unquote

DATABASE_FILE = "mlflow.db"
ARTIFACTS_FOLDER = "mlartifacts"

_SQLITE = "sqlite:///"
# Up to the last "@", because people paste passwords without escaping them.
_BEFORE_HOST = re.compile(r"^(\s*[\w+.-]+://[^/:\[]*|[^/:]+(?!://)):(.*)@", re.DOTALL)
_IN_QUERY = re.compile(r"((?:[?&;]|%3B)\w*(?:password|passwd|pwd|token)(?:=|%3D))([^&;]*)", re.I)


def resolve_uri(configured: str | None, out: Path) -> str:
    """The study's `tracking.uri`, else MLFLOW_TRACKING_URI, else SQLite under `out`."""
    return with_password(configured or os.environ.get("MLFLOW_TRACKING_URI") or default_uri(out))


def default_uri(out: Path) -> str:
    return sqlite_uri(out.resolve() / DATABASE_FILE)


def sqlite_uri(path: Path) -> str:
    return _SQLITE + path.as_posix().replace("%", "%25").replace("?", "%3F")


def own_database(uri: str, out: Path) -> Path | None:
    """The file under `out`, if `uri` names it. Any other database is its owner's to repair."""
    path = out.resolve() / DATABASE_FILE
    if uri.startswith(_SQLITE) and Path(unquote(uri.removeprefix(_SQLITE))).resolve() == path:
        return path
    return None


def is_server(uri: str) -> bool:
    return uri.lower().startswith(("http://", "https://"))


def is_database(uri: str) -> bool:
    return re.match(r"(sqlite|postgresql|mysql|mssql)\b", uri) is not None


def redact(uri: str) -> str:
    """The URI without its password."""
    return _IN_QUERY.sub(r"\1", _BEFORE_HOST.sub(r"\1@", uri))


def with_password(uri: str) -> str:
    """Give a redacted URI its password back, where MLFLOW_TRACKING_URI holds it."""
    from_environment = os.environ.get("MLFLOW_TRACKING_URI", "")
    return from_environment if redact(from_environment) == uri else uri


def escaped(uri: str) -> str:
    """Escape the password, or a parser would take part of it for the host and print that."""
    return _BEFORE_HOST.sub(lambda m: f"{m[1]}:{quote(unquote(m[2]), safe='')}@", uri)


def scrub(text: str, uri: str) -> str:
    """`text` without any spelling of the password in `uri`."""
    for match in (*_BEFORE_HOST.finditer(uri), *_IN_QUERY.finditer(uri)):
        plain = unquote(match[2])
        for spelling in sorted({match[2], plain, quote(plain, safe="")}, key=len, reverse=True):
            if spelling:
                text = text.replace(f":{spelling}@", "@").replace(spelling, "***")
    return text
