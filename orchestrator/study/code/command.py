"""The code behind a command: its line, and a copy of its folder."""

import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from lmvcat.contract.method import Method
from lmvcat.errors import InputError
from lmvcat.methods.command.method import command_method
from orchestrator.study.code.protocol import Code
from orchestrator.study.code.sources import exact_digest

LINE_FILE, FOLDER = "command.json", "folder/"  # in a study's copy
MAX_BYTES, MAX_FILES = 50 * 2**20, 5_000

_LEFT_OUT = (".git", ".hg", ".svn", ".DS_Store", ".ipynb_checkpoints", "mlartifacts", "mlflow.db")
_ENDS_OF_CACHES = ("_cache", ".cache", "__pycache__", ".pyc", ".swp", "~", ".db-wal", ".db-shm")
# An environment, a study's folder and a folder of studies are known by one of these in them.
_MARKS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "outline.json", "*/outline.json")
_MARKS_WHILE_STARTING = ("driver.lock", "*/driver.lock")


class CommandCode(Code):
    def __init__(
        self, arguments: Sequence[str], folder: Mapping[str, bytes], *, gpu: bool, logits: bool
    ) -> None:
        self.arguments, self.folder, self.gpu, self.logits = arguments, folder, gpu, logits
        self.integers: Collection[str] = ()
        self.digest = exact_digest(self.kept())

    @classmethod
    def of_copy(cls, kept: Mapping[str, bytes], gpu: bool) -> Self:
        line = json.loads(kept[LINE_FILE])
        files = {n.removeprefix(FOLDER): own for n, own in kept.items() if n.startswith(FOLDER)}
        return cls(line["arguments"], files, gpu=gpu, logits=line["logits"])

    def find(self, name: str) -> type[Method]:
        flags = {"gpu": self.gpu, "logits": self.logits}
        return command_method(self.arguments, self.folder, integers=self.integers, **flags)

    def moved(self, keys: dict[str, Any], place: str) -> dict[str, bytes]:
        """Its folder's files under `place`, beside a study file whose `keys` then say so."""
        keys.pop("folder", None)
        keys |= {"folder": place} if self.folder else {}
        return {f"{place}/{name}": content for name, content in self.folder.items()}

    def kept(self) -> Mapping[str, bytes]:
        """`gpu` is not in it, since no method's device is in its keys."""
        line = json.dumps({"arguments": self.arguments, "logits": self.logits}, indent=1)
        return {LINE_FILE: line.encode(), **{FOLDER + n: own for n, own in self.folder.items()}}


def read_folder(root: Path, study_file: Path) -> dict[str, bytes]:
    """Its files, but for those of version control, caches, environments and studies."""
    if not root.is_dir():
        raise InputError(f"There is no folder {root}.")
    sizes: dict[Path, int] = {}
    try:
        for path in _files(root):
            if path != Path(os.path.abspath(study_file)):
                sizes[path] = path.stat().st_size
            if len(sizes) > MAX_FILES:
                break
        if len(sizes) > MAX_FILES or sum(sizes.values()) > MAX_BYTES:
            largest = sorted(sizes, key=lambda path: -sizes[path])[:3]
            named = ", ".join(f"{p.relative_to(root)} ({sizes[p] / 2**20:.1f} MB)" for p in largest)
            raise InputError(
                f"{root} has over {MAX_BYTES // 2**20} MB or {MAX_FILES:,} files, the limit for a "
                f"folder that every trial gets a copy of. Its largest files are {named}. Move "
                "data and weights out of it."
            )
        return {path.relative_to(root).as_posix(): path.read_bytes() for path in sizes}
    except OSError as error:
        raise InputError(f"Cannot read {error.filename} ({error.strerror}).") from None


def _files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name in _LEFT_OUT or path.name.endswith(_ENDS_OF_CACHES):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not any(
            any(path.glob(mark)) for mark in _MARKS + _MARKS_WHILE_STARTING
        ):
            yield from _files(path)
