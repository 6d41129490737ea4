"""What a trial would otherwise inherit from those before it: imports, threads, warnings."""

import builtins
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any
from unittest import mock

from threadpoolctl import threadpool_limits


class Stopwatch:
    """A trial's time, less its imports, which only a process's first trial pays for."""

    def __init__(self) -> None:
        self._start: float | None = None
        self._importing_since: float | None = None

    @property
    def seconds(self) -> float:
        now = self._importing_since or monotonic()
        return 0.0 if self._start is None else round(max(now - self._start, 0), 3)

    @contextmanager
    def running(self) -> Iterator[None]:
        plain_import, thread = builtins.__import__, threading.get_ident()

        def untimed_import(*arguments: Any, **keywords: Any) -> Any:
            if self._importing_since or threading.get_ident() != thread:
                return plain_import(*arguments, **keywords)
            self._importing_since = began = monotonic()
            try:
                return plain_import(*arguments, **keywords)
            finally:
                self._start = (self._start or began) + monotonic() - began
                self._importing_since = None

        self._start = monotonic()
        with mock.patch.object(builtins, "__import__", untimed_import):
            yield


def thread_count(cpus: float | None) -> int:
    return max(1, int(cpus or 1))


@contextmanager
def limited_threads(count: int) -> Iterator[None]:
    """Limit the threads of loaded libraries and, through the environment, of later ones."""
    names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
    earlier = int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or 0) or os.cpu_count()
    if torch := sys.modules.get("torch"):
        earlier = torch.get_num_threads()
        torch.set_num_threads(count)
    try:
        with (
            mock.patch.dict(os.environ, dict.fromkeys(names, str(count))),
            threadpool_limits(count),
        ):
            yield
    finally:
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(earlier)


@contextmanager
def collected_warnings(messages: list[str]) -> Iterator[None]:
    """Collect the library's warnings, so that the driver can show each once."""
    thread = threading.get_ident()

    def collect(record: logging.LogRecord) -> bool:
        is_ours = record.thread == thread and record.levelno >= logging.WARNING
        if is_ours and record.getMessage() not in messages:
            messages.append(record.getMessage())
        return not is_ours

    logger = logging.getLogger("lmvcat")
    logger.addFilter(collect)
    try:
        yield
    finally:
        logger.removeFilter(collect)
