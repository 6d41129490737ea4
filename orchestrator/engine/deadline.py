"""A time limit for a trial that runs in the main thread."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from lmvcat.errors import is_library_file

_CHECK_SECONDS = 0.1


class TimedOut(BaseException):
    """Not an Exception, so that a method's own handlers let it through."""


def timeout_message(seconds: float) -> str:
    return f"It ran past resources.timeout, {seconds:g} s. Raise that, or shorten the trial."


def can_limit() -> bool:
    return hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()


@contextmanager
def time_limit(is_late: Callable[[], bool]) -> Iterator[None]:
    """Raise TimedOut once `is_late`, and again until it gets out of the block."""
    raised = False

    def check(_: int, frame: FrameType | None) -> None:
        nonlocal raised
        if not is_late() or sys.gettrace() not in (None, _raise_in_handler):  # a debugger
            return
        in_users_code = False
        while frame and frame.f_code.co_name != "_train_and_score":
            if raised and not is_library_file(frame.f_code.co_filename):
                # It was swallowed. Raising again on the `except` line itself leaves the `try`.
                frame.f_trace, in_users_code = _raise_in_handler, True
            frame = frame.f_back
        if frame:
            if in_users_code:
                sys.settrace(_raise_in_handler)
            raised = True
            raise TimedOut

    earlier = signal.signal(signal.SIGALRM, check)
    signal.setitimer(signal.ITIMER_REAL, _CHECK_SECONDS, _CHECK_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
        if sys.gettrace() is _raise_in_handler:
            sys.settrace(None)


def _raise_in_handler(frame: FrameType, event: str, _: object) -> Any:
    if event == "line":
        raise TimedOut
    return None if event == "call" else _raise_in_handler
