"""Running a program under a guard, and the folder that a node's trials share."""

import json
import os
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from lmvcat.atomic import atomic_write, remove

_POLL_SECONDS = 2.0
_SPARE_BYTES = 2**28  # of the latest folds' files, which wait for another trial
_UNTOUCHED = 10**9  # a time of last change that no program would give a file


@dataclass(frozen=True)
class Ending:
    unstarted: str | None = None  # why, if it never started
    code: int = 0  # negative for a signal
    seconds: float = 0.0
    peak_memory_mb: float = 0.0  # of its largest process


@contextmanager
def running(
    arguments: Sequence[str],
    scratch: Path,
    folder: Path,
    environment: Mapping[str, str],
    output: IO[bytes],
    on_progress: Callable[[], None],
) -> Iterator[Ending]:
    """Run a program, and yield how it ended. Afterwards `scratch` is removed, in any case."""
    reading, writing = os.pipe()
    with open(reading, "rb") as report:
        options = {"cwd": folder, "env": environment, "stdout": output, "stderr": output}
        with _guard("run", writing, scratch, *arguments, **options):
            while not select.select([report], [], [], _POLL_SECONDS)[0]:
                on_progress()
            yield Ending(**json.loads(report.readline() or '{"code": -9}'))
        report.read()  # until the guard has cleaned up


def _guard(verb: str, descriptor: int, *arguments: object, **options: Any) -> IO[bytes]:
    """Start a guard that takes over the descriptor, and acts when the returned pipe is closed."""
    script = Path(__file__).with_name("guard.py")
    command = [sys.executable, "-I", "-S", *map(str, (script, verb, descriptor, *arguments))]
    try:
        guard = subprocess.Popen(
            command, stdin=subprocess.PIPE, pass_fds=[descriptor], start_new_session=True, **options
        )
    finally:
        os.close(descriptor)
    guard.wait()
    assert guard.stdin
    return guard.stdin


class SharedFolder:
    """Files that one run's trials on this node share. They go when the last process lets go."""

    def __init__(self, run: str) -> None:
        self._path = Path(tempfile.gettempdir(), f"lmvcat-folds-{run}")
        self._hold: IO[bytes] | None = None

    def close(self) -> None:
        if self._hold:
            self._hold.close()
        self._hold = None

    @contextmanager
    def entry(self, name: str, write: Callable[[Path], None]) -> Iterator[Path]:
        """Yield a folder that `write` fills once, and again only if a program has changed it."""
        self._hold = self._hold or self._join()
        with self._lock(name, shared=True):
            with self._lock("writing"):
                folder = self._path / name
                files = list(folder.glob("*"))
                if not files or any(file.stat().st_mtime != _UNTOUCHED for file in files):
                    remove(folder)
                    with atomic_write(folder) as temporary:
                        temporary.mkdir()
                        write(temporary)
                        for file in temporary.iterdir():
                            file.chmod(0o400)
                            os.utime(file, (_UNTOUCHED, _UNTOUCHED))
                os.utime(folder, ns=(time.time_ns(),) * 2)
                self._remove_oldest()
            yield folder

    def _join(self) -> IO[bytes]:
        import fcntl

        while True:
            self._path.mkdir(mode=0o700, exist_ok=True)
            users = self._path / "users.lock"
            with suppress(FileNotFoundError), users.open("a") as file:
                fcntl.flock(file, fcntl.LOCK_SH)
                if os.path.samestat(os.fstat(file.fileno()), users.stat()):  # not just removed
                    quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
                    return _guard("keep", os.dup(file.fileno()), self._path, **quiet)

    def _remove_oldest(self) -> None:
        """Remove the entries that were used longest ago, unless a trial still holds them."""
        total = 0
        for folder in sorted(self._path.glob("[!.]*/"), key=lambda path: -path.stat().st_mtime):
            total += sum(file.stat().st_size for file in folder.iterdir())
            if total > _SPARE_BYTES:
                with suppress(BlockingIOError), self._lock(folder.name, wait=False):
                    remove(folder)

    @contextmanager
    def _lock(self, name: str, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
        import fcntl

        with (self._path / f"{name}.lock").open("a") as file:
            kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
            fcntl.flock(file, kind if wait else kind | fcntl.LOCK_NB)
            yield
