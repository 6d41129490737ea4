"""A command on the head that outlives the connection that started it."""

import fcntl
import json
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

POLL_SECONDS = 0.3

# The trap keeps the shell alive through a stop, so that it can still note the exit code.
_SUPERVISOR = 'trap : TERM INT; "$@"; echo $? >"$0"'


class Background:
    """It runs while it holds a file lock, which neither a kill nor a reboot leaves stale."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.log = self.folder / "output.log"
        self._held = self.folder / "running.lock"
        self._exit_code = self.folder / "exit-code"
        self._notes = self.folder / "notes.json"

    @contextmanager
    def deciding(self) -> Iterator[None]:
        """Hold this from asking `running` until `start`, so that two callers start one command."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / "deciding.lock"):
            yield

    @property
    def running(self) -> bool:
        try:
            with self._held.open() as held:
                fcntl.flock(held, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    @property
    def notes(self) -> dict[str, Any]:
        """What was given to the latest `start`."""
        try:
            return json.loads(self._notes.read_bytes())
        except (FileNotFoundError, ValueError):
            return {}

    @property
    def exit_code(self) -> int | None:
        """Return the exit code. None while the job runs, and after its supervisor was killed."""
        try:
            return int(self._exit_code.read_text())
        except (FileNotFoundError, ValueError):
            return None

    def start(self, command: Sequence[str], variables: Mapping[str, str], **notes: Any) -> None:
        self._exit_code.unlink(missing_ok=True)
        if self.log.exists():
            self.log.replace(self.folder / "previous-output.log")
        with self._held.open("w") as held, self.log.open("wb") as log:
            fcntl.flock(held, fcntl.LOCK_EX)
            process = subprocess.Popen(
                ["sh", "-c", _SUPERVISOR, self._exit_code, *command],
                env={**os.environ, "PYTHONUNBUFFERED": "1", **variables},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[held.fileno()],
                start_new_session=True,
            )
        self._notes.write_text(json.dumps({**notes, "group": process.pid}))

    def output(self) -> Iterator[bytes]:
        """Yield all that the command has written and goes on to write, until it ends."""
        with self.log.open("rb") as log:
            while self.running:
                if written := log.read():
                    yield written
                time.sleep(POLL_SECONDS)
            yield log.read()

    def stop(self, patience: float = 60) -> None:
        """Ask it to end, and kill it after `patience` seconds."""
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self.running:
                with suppress(ProcessLookupError):
                    os.killpg(self.notes["group"], number)
            deadline = time.monotonic() + patience
            while self.running and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS)
