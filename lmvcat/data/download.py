"""Fetching a file so that only a whole and correct one is ever kept."""

import shutil
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

from filelock import FileLock
from rich.console import Console
from rich.progress import wrap_file

from lmvcat.atomic import replacing
from lmvcat.errors import InputError

TIMEOUT_SECONDS = 20


def download(url: str, path: Path, is_correct: Callable[[Path], bool]) -> None:
    """Download a file and check it. Processes that ask at the same time fetch it only once."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock")):
            if path.is_file() and is_correct(path):
                return
            with replacing(path) as temporary:
                _fetch(url, temporary, path.name)
                if not is_correct(temporary):
                    raise InputError(
                        f"The {temporary.stat().st_size:,} bytes from {url} fail their checksum, "
                        "and were discarded."
                    )
    except OSError as error:
        raise InputError(f"Cannot write in {path.parent} ({error.strerror}).") from None


def _fetch(url: str, temporary: Path, name: str) -> None:
    title, console = f"Downloading {name}", Console(stderr=True)
    with temporary.open("wb") as file:
        try:
            with urlopen(url, timeout=TIMEOUT_SECONDS) as reply:
                size = int(reply.headers.get("Content-Length", 0))
                with wrap_file(reply, size, description=title, console=console) as source:
                    shutil.copyfileobj(source, file)
            if file.tell() < size:
                raise HTTPException(f"it has {size:,}")
        except (OSError, ValueError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            reason = f"HTTP status {error.code}" if isinstance(error, HTTPError) else cause
            raise InputError(
                f"The download of {url} failed after {file.tell():,} bytes ({reason})."
            ) from None
