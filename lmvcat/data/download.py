"""Fetching a file so that only a whole and correct one is ever kept."""

from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from pooch import HTTPDownloader
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from lmvcat.atomic import replacing
from lmvcat.errors import InputError

TIMEOUT_SECONDS = 20


class _Bar:
    """Rich's progress bar, with the interface that pooch drives."""

    total = 0

    def __init__(self, progress: Progress, name: str) -> None:
        self._progress, self._task = progress, progress.add_task(name, total=None)

    def update(self, count: int) -> None:
        self._progress.update(self._task, total=self.total or None, advance=count)

    def reset(self) -> None:
        self._progress.reset(self._task)

    def close(self) -> None:
        self._progress.refresh()


def download(url: str, path: Path, is_correct: Callable[[Path], bool]) -> None:
    """Processes that ask at the same time wait for one another, and fetch the file once."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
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
    columns = (
        "Downloading {task.description}",
        BarColumn(),
        DownloadColumn(),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=Console(stderr=True)) as progress, temporary.open("wb") as file:
        fetch = HTTPDownloader(_Bar(progress, name), 1 << 16, timeout=TIMEOUT_SECONDS)
        try:
            fetch(url, file, None)
        except (OSError, ValueError) as error:  # those of `requests` among them
            status = getattr(getattr(error, "response", None), "status_code", None)
            reason = f"HTTP status {status}" if status else type(error).__name__
            raise InputError(
                f"The download of {url} failed after {file.tell():,} bytes ({reason})."
            ) from None
