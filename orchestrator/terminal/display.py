"""The terminal: messages, and one live picture of progress."""

import contextlib
import io
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from rich.console import Console, RenderableType
from rich.live import Live

from orchestrator.records.activity import Activity
from orchestrator.records.formats import Record
from orchestrator.records.results import Results, Trial
from orchestrator.terminal import views

_QUIET_SECONDS = 2.5  # a phase that ends sooner is not worth a line
_LONGEST_PAUSE = 15.0
_PROGRESS_SECONDS = 60.0  # between two lines of progress in a log


class Display:
    """Prints messages and progress, which redraws in a terminal and adds lines to a log."""

    def __init__(self) -> None:
        self._out = _console(sys.stdout)
        self._err = _console(sys.stderr)
        self._live: Live | None = None
        self._said: set[str] = set()
        self._last_note: str | None = None
        self._next_progress = 0.0

    def say(self, what: RenderableType) -> None:
        # A study goes on when nobody listens any more.
        with contextlib.suppress(OSError):
            self._out.print(what, soft_wrap=isinstance(what, str))

    def say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.say(message)

    def warn(self, message: str) -> None:
        with contextlib.suppress(OSError):
            console = self._out if self._live else self._err
            console.print(f"Warning: {message}", style="yellow", soft_wrap=True)

    def trial_ended(self, trial: Trial, record: Record) -> None:
        if record.error:
            self.warn(f"{trial}: {record.status}. {record.error}")
        elif not self._live:
            self.say(f"  {record.status}: {trial} ({views.duration(record.seconds)})")

    def show_progress(self, results: Results, activity: Activity) -> None:
        if self._live:
            with contextlib.suppress(OSError):
                self._live.update(views.progress(results, activity), refresh=True)
        elif activity.note != self._last_note or time.monotonic() >= self._next_progress:
            self._last_note = activity.note
            self._next_progress = time.monotonic() + _PROGRESS_SECONDS
            self.say(views.progress_line(results, activity))

    @contextlib.contextmanager
    def phase(self, what: str, so_far: Callable[[], str] = str) -> Iterator[None]:
        """Say now and then that `what` goes on, so that no long step looks like a hang."""
        over, began = threading.Event(), time.monotonic()

        def tell() -> None:
            pause = _QUIET_SECONDS
            while not over.wait(pause):
                facts = [views.duration(time.monotonic() - began), so_far()]
                self.say(f"  {what} ({', '.join(filter(None, facts))})")
                pause = min(2 * pause, _LONGEST_PAUSE)

        teller = threading.Thread(target=tell, name="phase", daemon=True)
        teller.start()
        try:
            yield
        finally:
            over.set()
            teller.join()

    @contextlib.contextmanager
    def live(self) -> Iterator[None]:
        if self._out.is_terminal and not self._out.is_dumb_terminal:
            self._live = Live(
                console=self._out,
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()
        try:
            yield
        finally:
            if self._live:
                with contextlib.suppress(OSError):
                    self._live.stop()
            self._live = None

    @contextlib.contextmanager
    def capturing(self, log: Path) -> Iterator[None]:
        """Send all other output to `log`: Python's, C libraries' and child processes'."""
        with contextlib.ExitStack() as stack:
            _flush_standard_streams()
            target = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
            stack.callback(os.close, target)
            for console, descriptor in ((self._out, 1), (self._err, 2)):
                original = os.dup(descriptor)
                stack.callback(os.close, original)
                if _descriptor_of(console.file) == descriptor:
                    stack.callback(setattr, console, "file", console.file)
                    console.file = _stream(original, console.encoding)
                stack.callback(os.dup2, original, descriptor)
                os.dup2(target, descriptor)
            # In a notebook, Python's streams are not those descriptors.
            stack.enter_context(contextlib.redirect_stdout(_stream(1, "utf-8")))
            stack.enter_context(contextlib.redirect_stderr(_stream(2, "utf-8")))
            stack.callback(_flush_standard_streams)
            yield


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True  # rich would end the process


class Silent(Display):
    """Prints nothing, for a step whose messages a later step gives."""

    def say(self, what: RenderableType) -> None:
        pass

    def warn(self, message: str) -> None:
        pass


def _console(stream: IO[str]) -> Console:
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    # Names come from users, so nothing in them is markup.
    console = _Console(file=stream, markup=False, highlight=False, emoji=False)
    if not console.is_terminal and "COLUMNS" not in os.environ:
        console.width = 120
    return console


def _stream(descriptor: int, encoding: str) -> IO[str]:
    return open(descriptor, "w", 1, encoding, errors="backslashreplace", closefd=False)


def _descriptor_of(stream: IO[str]) -> int | None:
    try:
        return stream.fileno()
    except (OSError, ValueError):
        return None


def _flush_standard_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
