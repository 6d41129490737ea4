"""Why a worker died. Ray does not say, so each trial leaves a file on its node that does."""

import faulthandler
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from lmvcat.errors import is_library_file

_GRACE_SECONDS = 10  # past the limit, for a trial that never lets another thread run
_ANSWER_SECONDS = 30
_SIGNALS = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Illegal instruction": "SIGILL",
    "Floating": "SIGFPE",
}


class CrashLog:
    """A trial's file. Python's fault handler writes it, since that needs no working interpreter."""

    def __init__(self, folder: str, key: str) -> None:
        self._file: IO[str] | None = None
        with suppress(OSError):
            os.makedirs(folder, mode=0o700, exist_ok=True)
            self._file = Path(folder, key).open("w")  # noqa: SIM115
            faulthandler.enable(self._file)

    def exit_after(self, seconds: float) -> None:
        """End the process when that time is up. A later call replaces this one."""
        wait = seconds + _GRACE_SECONDS if seconds > 0 else 1e-3
        faulthandler.dump_traceback_later(wait, exit=True, file=self._file or 2)

    def close(self) -> None:
        faulthandler.cancel_dump_traceback_later()
        if self._file:
            faulthandler.enable(2)
            self._file.close()
            Path(self._file.name).unlink(missing_ok=True)
            self._file = None


@dataclass(frozen=True)
class Crash:
    text: str

    @property
    def timed_out(self) -> bool:
        return self.text.startswith("Timeout (")

    @property
    def cause(self) -> str:
        if crash := re.search(f"Fatal Python error: ({'|'.join(_SIGNALS)})", self.text):
            return (
                f"It crashed with {_SIGNALS[crash[1]]}{self.place}. Look for a fault in compiled "
                "code, or for libraries that do not match."
            )
        return (
            "It was killed (SIGKILL), exited by itself or lost its node. The usual cause is "
            "running out of memory. Run fewer trials at once (lower resources.max_concurrent), or "
            "make the model smaller."
        )

    @property
    def place(self) -> str:
        """The innermost line of the user's own code."""
        for file, line in re.findall(r'File "([^<].*)", line (\d+)', self.text):
            if not is_library_file(file):
                return f" [{Path(file).name}, line {line}]"
        return ""


def read_crash(folder: str, key: str) -> Crash:
    """Fetch a trial's file from its node. It is empty if the worker was killed or lost its node."""
    path = os.path.join(folder, key)
    if (text := _take(path)) is None:
        here, ask = ray.get_runtime_context().get_node_id(), ray.remote(num_cpus=0)(_take)
        answers = [
            ask.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            ).remote(path)
            for node in ray.nodes()
            if node["Alive"] and node["NodeID"] != here
        ]
        while answers and text is None:
            ready, answers = ray.wait(answers, timeout=_ANSWER_SECONDS)
            if not ready:
                break
            with suppress(ray.exceptions.RayError):
                text = ray.get(ready[0])
    return Crash(text or "")


def _take(path: str) -> str | None:
    with suppress(OSError):
        text = Path(path).read_text(errors="replace")
        os.unlink(path)
        return text
    return None
