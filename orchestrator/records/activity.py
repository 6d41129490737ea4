"""What a driver is doing now, for `status` and `stop` in other processes."""

import contextlib
import os
import socket
import time

import psutil
from pydantic import BaseModel, Field

from lmvcat.atomic import atomic_write
from lmvcat.errors import InputError
from orchestrator.records.store import Store

_FILE = "activity.json"
_SILENCE_LIMIT = 120  # seconds, for a driver on another host that shares the folder


class RunningTrial(BaseModel):
    name: str
    method: str
    host: str = ""  # empty until a worker has it
    epoch: int = 0
    epochs: int | None = None
    step: str = ""  # what a method with no epochs last announced
    seconds: float = 0.0


class Activity(BaseModel):
    host: str = Field(default_factory=socket.gethostname)
    process: int = Field(default_factory=os.getpid)
    process_age: float = Field(default_factory=lambda: _age_at_birth(psutil.Process()))
    updated: float = Field(default_factory=time.time)
    note: str = ""  # what it waits for
    running: list[RunningTrial] = []
    most_at_once: int = 0


def _age_at_birth(process: psutil.Process) -> float:
    """Return the seconds from boot to a process's start, which setting the clock does not move."""
    return process.create_time() - psutil.boot_time()


def publish(store: Store, activity: Activity | None) -> None:
    path = store.folder / _FILE
    with contextlib.suppress(OSError):  # never worth stopping a study for
        if activity is None:
            path.unlink()
        else:
            with atomic_write(path) as temporary:
                temporary.write_text(activity.model_dump_json(), encoding="utf-8")


def running_driver(store: Store) -> Activity | None:
    try:
        activity = Activity.model_validate_json((store.folder / _FILE).read_bytes())
        if activity.host != socket.gethostname():
            return activity if time.time() - activity.updated < _SILENCE_LIMIT else None
        process = psutil.Process(activity.process)
        is_same = abs(_age_at_birth(process) - activity.process_age) < 2
        return activity if is_same and process.status() != psutil.STATUS_ZOMBIE else None
    except (OSError, ValueError, psutil.Error):
        return None


def was_killed(store: Store) -> bool:
    """Tell whether the last driver ended without tidying up, as after SIGKILL."""
    return running_driver(store) is None and (store.folder / _FILE).exists()


def stop_driver(store: Store, patience: float = 60) -> bool:
    """Ask the study's driver to stop, and wait for it. Returns whether one was running."""
    activity = running_driver(store)
    if activity is None:
        return False
    if activity.host != socket.gethostname():
        raise InputError(f"The driver runs on {activity.host}. Stop it from there.")
    try:
        psutil.Process(activity.process).terminate()
    except psutil.AccessDenied:
        raise InputError(f"Process {activity.process} is another user's; ask them.") from None
    except psutil.NoSuchProcess:
        return True
    deadline = time.monotonic() + patience
    while running_driver(store):
        if time.monotonic() > deadline:
            raise InputError(
                f"The driver has not stopped after {patience:g} s. End process {activity.process} "
                "with SIGKILL; no recorded trial is lost."
            )
        time.sleep(0.2)
    return True
