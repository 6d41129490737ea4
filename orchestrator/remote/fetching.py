"""Copying a study's folder from the head."""

import time
from pathlib import Path

from filelock import FileLock

from lmvcat.atomic import remove
from orchestrator.records.store import Store
from orchestrator.remote.layout import RUNS
from orchestrator.remote.ssh import Login

_RECORDS = [
    "/trials/***",
    "/searches/***",
    "/code/***",
    "/inputs/***",
    "/*labels/***",
    "/quoted/***",
    "/resampled/***",
    *("/versions/", "/versions/*/", "/versions/*/version.json"),
]
_RUNS_OF_VERSIONS = ["/versions/", "/versions/*/", "/versions/*/runs.json"]
_VIEWS = ["/outline.json", "/study.yaml", "/optuna.db", "/ray.log", "/report/***"]


def fetch(login: Login, store: Store) -> Path | None:
    """Add the head's records to `store`, and take its report.

    The same study may have run here too, so a record's files are never overwritten. Returns the
    folder that holds the ones that had to make way, if any did.
    """
    source, aside = RUNS / store.name, Path("replaced", time.strftime("%Y%m%d-%H%M%S"))
    store.folder.mkdir(parents=True, exist_ok=True)
    # Two terminals that follow one study get here together.
    with FileLock(store.folder / ".fetch.lock"), store.lock():
        store.write_present_format()
        keeping = ["--backup", f"--backup-dir={store.folder / aside}", "--delay-updates"]
        login.download(source, store.folder, *keeping, *_only(_RECORDS))
        login.download(source, store.folder, *_only(_RUNS_OF_VERSIONS))
        login.download(source, store.folder, "--delete", *_only(_VIEWS))
    replaced = store.folder / aside
    for path in [path for path in replaced.rglob("*") if path.is_file()]:
        if path.read_bytes() == (store.folder / path.relative_to(replaced)).read_bytes():
            path.unlink()  # only its time differed
    if not any(path.is_file() for path in replaced.rglob("*")):
        remove(replaced)
    return replaced if replaced.exists() else None


def _only(patterns: list[str]) -> list[str]:
    temporary_files = "--exclude=.*"
    hidden_in_a_command = ["--include=/code/*/folder/***"] if "/code/***" in patterns else []
    return [
        *hidden_in_a_command,
        temporary_files,
        *(f"--include={pattern}" for pattern in patterns),
        "--exclude=*",
    ]
