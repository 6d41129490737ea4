"""Writing a file or a folder whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lmvcat.errors import InputError

TEMPORARIES = ".*.partial"
"""The pattern of what a killed process can leave beside its target."""


@contextmanager
def atomic_write(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """Yield a temporary path for a file or a folder, which becomes `path` if the block succeeds.

    A durable one is on the disk when the block ends, so it outlives a power cut.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.parent / f".{path.name}.{secrets.token_hex(4)}.partial"
    try:
        yield temporary
        for written in (*temporary.rglob("*"), temporary) if durable else ():
            _flush(written)
        temporary.replace(path)
        if durable:
            _flush(path.parent)
    finally:
        remove(temporary)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """`atomic_write` for a file that the user named."""
    try:
        if path.is_char_device() or path.is_fifo():  # such as /dev/stdout
            yield path
        else:
            with atomic_write(path) as temporary:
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
