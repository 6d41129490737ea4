"""Ctrl-C, SIGTERM and SIGHUP, as one exception that is raised only where stopping is safe."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any


class Interrupted(KeyboardInterrupt):
    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.exit_code = 128 + signal_number


class Interrupts:
    """While entered, the first signal raises Interrupted. Later ones wait for the clean-up."""

    def __init__(self) -> None:
        self.received: int | None = None
        self.is_deferring = False
        self._earlier: dict[signal.Signals, Any] = {}

    def __enter__(self) -> "Interrupts":
        is_main = threading.current_thread() is threading.main_thread()
        numbers = [signal.SIGINT, signal.SIGTERM] if is_main else []
        hangup = getattr(signal, "SIGHUP", None)
        if is_main and hangup and signal.getsignal(hangup) != signal.SIG_IGN:  # as under nohup
            numbers.append(hangup)
        self._earlier = {number: signal.signal(number, self._handle) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def _handle(self, number: int, _frame: FrameType | None) -> None:
        if self.received is None:
            self.received = number
            if not self.is_deferring:
                self.check()

    def check(self) -> None:
        if self.received is not None:
            raise Interrupted(self.received)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Inside, a signal is only noted, for `check` or for the end of the block."""
        self.is_deferring = True
        try:
            yield
        except Exception:
            self.check()  # a signal to the whole process group also breaks Ray: blame the signal
            raise
        finally:
            self.is_deferring = False
        self.check()
