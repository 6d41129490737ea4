"""Writing a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lmvcat.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft's path. The draft replaces `path` if the block succeeds."""
    draft = path.parent / f".{path.name}.{os.getpid()}.partial"
    try:
        if path.is_char_device() or path.is_fifo():  # such as /dev/stdout
            yield path
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        draft.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write {path} ({error.strerror or error}). Name another place."
        ) from None
    finally:
        with suppress(OSError):
            draft.unlink()
