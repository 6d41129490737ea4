"""Ctrl-C, SIGTERM and SIGHUP, as one exception that is raised only where stopping is safe."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_RESEND_SECONDS = 0.1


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
        self._earlier_hook = sys.unraisablehook
        self._resending: threading.Timer | None = None

    def __enter__(self) -> "Interrupts":
        is_main = threading.current_thread() is threading.main_thread()
        numbers = [signal.SIGINT, signal.SIGTERM] if is_main else []
        hangup = getattr(signal, "SIGHUP", None)
        if is_main and hangup and signal.getsignal(hangup) != signal.SIG_IGN:  # as under nohup
            numbers.append(hangup)
        self._earlier = {number: signal.signal(number, self._handle) for number in numbers}
        self._earlier_hook, sys.unraisablehook = sys.unraisablehook, self._notice_loss
        return self

    def __exit__(self, *_: object) -> None:
        sys.unraisablehook = self._earlier_hook
        self._settle()
        for number, handler in self._earlier.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def _handle(self, number: int, _frame: FrameType | None) -> None:
        if self.received is None or self._resending:
            self.received = self.received or number
            if not self.is_deferring:
                self.check()

    def _notice_loss(self, lost: Any) -> None:
        """Send a signal again if it was raised in a finaliser, where Python drops exceptions."""
        if isinstance(lost.exc_value, Interrupted) and self.received:
            timer = threading.Timer(_RESEND_SECONDS, _thread.interrupt_main, [self.received])
            self._resending = timer
            timer.start()
        else:
            self._earlier_hook(lost)

    def _settle(self) -> None:
        if self._resending:
            self._resending.cancel()
        self._resending = None

    def check(self) -> None:
        if self.received is not None:
            self._settle()
            raise Interrupted(self.received)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Hold a signal back until `check` is called or the block ends."""
        self.is_deferring = True
        try:
            yield
        except Exception:
            self.check()  # a signal to the whole process group also breaks Ray: blame the signal
            raise
        finally:
            self.is_deferring = False
        self.check()
