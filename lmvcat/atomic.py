"""Writing a file or a folder whole or not at all."""

import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from lmvcat.errors import InputError

TEMPORARIES = ".*.partial"
"""The pattern of what a killed process can leave beside its target."""


@contextmanager
def atomic_write(path: Path, *, durable: bool = False, tidy: bool = False) -> Iterator[Path]:
    """Yield a temporary path for a file or a folder, which becomes `path` if the block succeeds.

    A durable one is on the disk when the block ends, so it outlives a power cut. A tidy one first
    removes what killed tidy writers of `path` left, which takes a listing of its folder.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        temporary = _claim(path, stack) if tidy else _temporary(path)
        stack.callback(remove, temporary)
        yield temporary
        for written in (*temporary.rglob("*"), temporary) if durable else ():
            _flush(written)
        temporary.replace(path)
        if durable:
            _flush(path.parent)


def _temporary(path: Path) -> Path:
    return path.parent / f".{path.name}.{secrets.token_hex(4)}.partial"


def _claim(path: Path, stack: ExitStack) -> Path:
    """Remove what killed writers left, and return a temporary path that is locked as ours."""
    from filelock import FileLock

    for lock in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.lock"):
        with suppress(OSError, NotImplementedError):  # its writer is alive, or nobody can tell
            with FileLock(lock, timeout=0):
                remove(lock.with_suffix(".partial"))
            remove(lock)
    temporary = _temporary(path)
    lock = temporary.with_suffix(".lock")
    stack.callback(remove, lock)
    try:
        stack.enter_context(FileLock(lock, timeout=0))
    except (OSError, NotImplementedError):  # no locks here; a temporary with none is left alone
        return _temporary(path)
    return temporary


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Write a file that the user named, as `atomic_write` does, with a message if that fails."""
    try:
        if path.is_char_device() or path.is_fifo():  # such as /dev/stdout
            yield path
        else:
            with atomic_write(path, tidy=True) as temporary:
                yield temporary
    except OSError as error:
        raise InputError(
            f"Cannot write {path} ({error.strerror or error}). Name another place."
        ) from None


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there and can be deleted."""
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


def _flush(path: Path) -> None:
    is_folder = path.is_dir()
    if is_folder and os.name != "posix":
        return
    descriptor = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
