"""A process that outlives whoever started it, even a killed one, and cleans up after them.

    guard.py run REPORT_FD FOLDER PROGRAM [ARGUMENT ...]
    guard.py keep LOCK_FD FOLDER

Its standard input is a pipe that nobody writes to, so the end of that means that its owner is gone.
It runs with no site packages, to start at once.
"""

import contextlib
import ctypes
import fcntl
import glob
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

_SET_CHILD_SUBREAPER = 36


def run(report: int, folder: str, *arguments: str) -> None:
    """Run a program, and report how it ended. None of its processes is left, and no `folder`."""
    if sys.platform == "linux":  # so that one which leaves its parent still comes to us
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])  # a Ray worker blocks SIGINT
    began = time.monotonic()
    facts: dict[str, object] = {}
    try:
        child = subprocess.Popen(arguments, stdin=subprocess.DEVNULL, start_new_session=True)
    except OSError as error:
        facts["unstarted"] = error.strerror
    else:
        threading.Thread(target=_kill_when_left, args=[child.pid], daemon=True).start()
        _, status, usage = os.wait4(child.pid, 0)
        facts = {
            "code": os.waitstatus_to_exitcode(status),
            "seconds": time.monotonic() - began,
            "peak_memory_mb": usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
        }
        _kill_the_rest(child.pid)
    with contextlib.suppress(OSError):
        os.write(report, json.dumps(facts).encode() + b"\n")
    os.read(0, 1)
    shutil.rmtree(folder, ignore_errors=True)


def keep(lock: int, folder: str) -> None:
    """Remove `folder` once its last user has gone. Each holds a shared lock in it."""
    os.read(0, 1)
    fcntl.flock(lock, fcntl.LOCK_UN)
    with contextlib.suppress(OSError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        leaving = f"{folder}.{os.getpid()}"
        os.rename(folder, leaving)  # a new user makes another
        shutil.rmtree(leaving)


def _kill_when_left(group: int) -> None:
    os.read(0, 1)
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)


def _kill_the_rest(group: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            for path in glob.glob("/proc/[0-9]*/stat"):
                with contextlib.suppress(OSError), open(path, "rb") as stat:
                    if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                        os.kill(int(path.split("/")[2]), signal.SIGKILL)
            os.wait()


if __name__ == "__main__":
    # Ray kills a worker's own children when that ends, so this must not be one.
    if os.fork() == 0:
        {"run": run, "keep": keep}[sys.argv[1]](int(sys.argv[2]), *sys.argv[3:])  # type: ignore[operator]
    os._exit(0)
