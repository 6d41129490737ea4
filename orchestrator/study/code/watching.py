"""Observing what a user's code opens, lists and imports, through Python's audit hook.

The hook sees nothing that compiled code opens by itself, and nothing of another process.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, wraps
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any
from weakref import WeakSet

from lmvcat.errors import is_library_file
from orchestrator.study.code.reads import (
    ABSENT,
    CHANGING,
    WRITTEN,
    Reads,
    content_digest,
    holds_inputs,
    name_of_read,
    path_of_read,
)

_OURS = str(Path(__file__).parents[2]) + os.sep
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_CLOCK_TICK_NS = 20_000_000  # a file's time stamp may lag the clock by this much
# These read a module's text, or search every folder on the path, for a message or a version.
_LOOKING_AROUND = ("linecache.py", "inspect.py", "pkgutil.py", f"importlib{os.sep}metadata")
_TIMED_IMPORT = "untimed_import"  # ours, but it only passes the user's import on

_watchers: list["Watcher"] = []  # a metric may be called inside a trial
_users_threads: WeakSet[threading.Thread] = WeakSet()
_inside_hook = threading.local()


class Watcher:
    """What one user's code has read in this process. A later trial may use an earlier one's."""

    def __init__(self, home: Path | None, copied: Collection[Path] = ()) -> None:
        self.home = home
        self._copied = set(map(os.path.abspath, copied))  # in the key already
        self._reads: Reads = {}
        self._written: set[str] = set()  # absolute paths, whoever wrote them
        self._unsure: dict[str, str] = {}  # name -> path, of what this block may go on to write
        self._since = self._depth = 0

    @property
    def reads(self) -> Reads:
        return dict(self._reads)

    @contextmanager
    def watching(self) -> Iterator[None]:
        _install_hook()
        with ExitStack() as stack:
            for owner, name, wrapper in () if _watchers else _wrappers():
                stack.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, wrapper)
            if not self._depth:
                self._since = time.time_ns()
                stack.callback(self._forget_own_files)
            self._depth += 1
            _watchers.append(self)
            try:
                yield
            finally:
                self._depth -= 1
                _watchers.pop()

    def note(self, path: str | Path, *, may_write: bool = False) -> None:
        """Note that the code reads this file or folder, or looks for it."""
        absolute = os.path.abspath(path)
        if absolute in self._copied or self._is_written(absolute):
            return
        name = name_of_read(os.fspath(path), self.home)
        if name not in self._reads and self._is_new(absolute):
            return  # compiled code or another process has just written it, as torch.save does
        digest = content_digest(Path(path))
        if may_write or digest == ABSENT or os.path.isdir(absolute):
            self._unsure.setdefault(name, absolute)
        if self._reads.setdefault(name, digest) not in (digest, WRITTEN):
            self._reads[name] = CHANGING

    def note_written(self, path: str, is_by_user: bool) -> None:
        self._written.add(absolute := os.path.abspath(path))
        name = name_of_read(path, self.home)
        if is_by_user:
            self._reads[name] = WRITTEN
        if (folder := os.path.dirname(absolute)) in self._unsure.values():
            for listed in [name for name, path in self._unsure.items() if path == folder]:
                self._reads[listed] = WRITTEN

    def _is_written(self, path: str) -> bool:
        while path not in self._written and path != (folder := os.path.dirname(path)):
            path = folder
        return path in self._written

    def _is_new(self, path: str) -> bool:
        with suppress(OSError):
            stamp = os.stat(path).st_mtime_ns
            return os.path.isfile(path) and self._since <= stamp <= time.time_ns() + _CLOCK_TICK_NS
        return False

    def _forget_own_files(self) -> None:
        """Drop what the block itself made or changed, and the temporary files that are gone."""
        for name, path in self._unsure.items():
            is_input = self._reads.get(name, WRITTEN) != WRITTEN
            if is_input and not os.path.isdir(path) and self._is_new(path):
                del self._reads[name]
                self._written.add(path)
        self._unsure.clear()
        self._reads = {
            name: digest
            for name, digest in self._reads.items()
            if digest != WRITTEN or path_of_read(name, self.home).exists()
        }


@cache
def _install_hook() -> None:
    sys.addaudithook(_hook)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if _watchers and event in _HANDLERS and not getattr(_inside_hook, "is_set", False):
        _inside_hook.is_set = True
        try:
            with suppress(OSError, ValueError, IndexError):  # the call itself will report it
                _HANDLERS[event](_watchers[-1], sys._getframe(1), *arguments)
        finally:
            _inside_hook.is_set = False


def _on_open(watcher: Watcher, frame: FrameType, file: Any, mode: Any, flags: int) -> None:
    if isinstance(file, int) or "rmtree" in frame.f_code.co_name:  # which opens by descriptor
        return
    path, is_writing = os.fsdecode(file), bool(flags & _WRITING)
    if path.endswith(".pyc") and not is_writing:
        path = source_from_cache(path)
    if not _is_input(watcher, path):
        return
    if is_writing:
        watcher.note_written(path, _is_for_user(frame))
    elif not os.path.isdir(path) and _is_for_user(frame):
        watcher.note(path, may_write=bool(flags & os.O_RDWR))


def _on_database(watcher: Watcher, frame: FrameType, file: Any) -> None:
    _on_open(watcher, frame, file, None, os.O_RDWR)


def _on_listing(watcher: Watcher, frame: FrameType, folder: Any) -> None:
    path = "." if folder is None else folder
    if isinstance(path, int) or "importlib" in frame.f_code.co_filename:
        return
    path = os.fsdecode(path)
    if holds_inputs(os.path.abspath(path), watcher.home) and _is_for_user(frame):
        watcher.note(path)


def _on_change(watcher: Watcher, frame: FrameType, *arguments: Any) -> None:
    """Note a removed or renamed file, unless it is named through a folder's descriptor."""
    if not any(isinstance(argument, int) and argument >= 0 for argument in arguments):
        for path in (os.fsdecode(path) for path in arguments if not isinstance(path, int)):
            if _is_input(watcher, path) and not path.endswith("__pycache__"):
                watcher.note_written(path, _is_for_user(frame))


def _on_new_folder(watcher: Watcher, frame: FrameType, folder: Any, mode: int, inside: int) -> None:
    if not os.path.exists(folder):
        _on_change(watcher, frame, folder, inside)


def _on_thread(watcher: Watcher, frame: FrameType, thread: threading.Thread) -> None:
    if _is_for_user(frame.f_back):
        _users_threads.add(thread)


def _on_absence(watcher: Watcher, frame: FrameType, path: Any, caller: FrameType) -> None:
    is_path = isinstance(path, str | os.PathLike) and is_users_frame(caller)
    if is_path and _is_input(watcher, os.fspath(path)) and not os.path.lexists(path):
        watcher.note(os.fspath(path))


_HANDLERS: dict[str, Callable[..., None]] = {
    "open": _on_open,
    "sqlite3.connect": _on_database,
    "os.listdir": _on_listing,
    "os.scandir": _on_listing,
    "os.remove": _on_change,
    "os.rename": _on_change,
    "os.mkdir": _on_new_folder,
    "lmvcat.thread": _on_thread,
    "lmvcat.absent": _on_absence,
}


def importer(frame: FrameType) -> FrameType:
    """Return the frame that asked for the import that this frame is part of."""
    while frame.f_back and (
        "importlib" in frame.f_code.co_filename or frame.f_code.co_name == _TIMED_IMPORT
    ):
        frame = frame.f_back
    return frame


def note_absence(path: Path, caller: FrameType) -> None:
    sys.audit("lmvcat.absent", path, caller)


@cache
def _wrappers() -> list[tuple[Any, str, Callable[..., Any]]]:
    """Wrap the calls with no audit event: asking whether a file exists, and starting a thread."""
    start = threading.Thread.start

    def start_noted(thread: threading.Thread) -> None:
        sys.audit("lmvcat.thread", thread)
        start(thread)

    questions: list[tuple[Any, str]] = [(os.path, name) for name in ("exists", "isfile", "isdir")]
    questions += [(Path, name) for name in ("exists", "is_file", "is_dir")]
    noting = [(owner, name, _noting(getattr(owner, name))) for owner, name in questions]
    return [*noting, (threading.Thread, "start", start_noted)]


def _noting(exists: Callable[..., bool]) -> Callable[..., bool]:
    @wraps(exists)
    def noting(path: Any, **keywords: Any) -> bool:
        if not (answer := exists(path, **keywords)):
            note_absence(path, sys._getframe(1))
        return answer

    return noting


def _is_input(watcher: Watcher, path: str) -> bool:
    return holds_inputs(os.path.dirname(os.path.abspath(path)), watcher.home)


def _is_for_user(frame: FrameType | None) -> bool:
    """Say whether the user's code made this call, directly or through a library."""
    while frame:
        file = frame.f_code.co_filename
        if is_users_frame(frame):
            return True
        is_library_starting = frame.f_code.co_name == "<module>"  # only once in a process
        is_ours = file.startswith(_OURS) and frame.f_code.co_name != _TIMED_IMPORT
        if is_library_starting or is_ours or any(n in file for n in _LOOKING_AROUND):
            return False
        frame = frame.f_back
    return threading.current_thread() in _users_threads


def is_users_frame(frame: FrameType) -> bool:
    return _is_users_file(frame.f_code.co_filename)


@cache
def _is_users_file(file: str) -> bool:
    return not (file.startswith("<frozen") or is_library_file(file))
