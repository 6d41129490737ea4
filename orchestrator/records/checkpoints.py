"""The last checkpoint of each unfinished trial. Its content is the method's own business."""

from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import Any

from lmvcat.atomic import atomic_write, remove
from orchestrator.records.store import Store


class CheckpointFolder:
    def __init__(self, store: Store) -> None:
        self._folder = store.folder / "checkpoints"

    def read(self, key: str) -> bytes | None:
        with suppress(OSError):
            return self._path(key).read_bytes()
        return None

    def write(self, key: str, content: Any) -> None:
        """Write a checkpoint without flushing it. One that a power cut tears is passed over."""
        with atomic_write(self._path(key)) as temporary:
            temporary.write_bytes(content)

    def discard(self, key: str) -> None:
        remove(self._path(key))
        with suppress(OSError):
            self._folder.rmdir()

    def tidy(self, recorded: Container[str], *, is_finished: bool) -> None:
        """Remove what a killed driver left, and in a finished study, what an earlier plan did."""
        for path in self._folder.glob("*"):
            if is_finished or path.name in recorded or path.name.startswith("."):
                self.discard(path.name)

    def _path(self, key: str) -> Path:
        return self._folder / key
