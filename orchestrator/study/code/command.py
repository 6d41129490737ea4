"""The code behind a command: its line, and a copy of its folder."""

import json
import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath
from typing import Any, Self

from lmvcat.contract.method import Method
from lmvcat.errors import InputError
from lmvcat.methods.command.line import GIVEN, filled
from lmvcat.methods.command.method import command_method
from orchestrator.study.code.protocol import Code
from orchestrator.study.code.reads import Reads, entries_of, holds_inputs
from orchestrator.study.code.sources import exact_digest, is_inert, reachable_files
from orchestrator.study.code.watching import Watcher

LINE_FILE, FOLDER = "command.json", "folder/"  # in a study's copy
MAX_BYTES, MAX_FILES = 50 * 2**20, 5_000

_ABSOLUTE_PATH = re.compile(r"""(?:^|(?<=[\s='"(,]))/[^\s'",;)]+""")


class CommandCode(Code):
    def __init__(
        self, arguments: Sequence[str], folder: Mapping[str, bytes], *, gpu: bool, logits: bool
    ) -> None:
        self.arguments, self.folder, self.gpu, self.logits = arguments, folder, gpu, logits
        self.integers: Collection[str] = ()
        self.digest = self.copy_digest = exact_digest(self.kept())
        self._watcher = Watcher(None)

    @classmethod
    def of_copy(cls, kept: Mapping[str, bytes], gpu: bool) -> Self:
        line = json.loads(kept[LINE_FILE])
        files = {
            n.removeprefix(FOLDER): content for n, content in kept.items() if n.startswith(FOLDER)
        }
        return cls(line["arguments"], files, gpu=gpu, logits=line["logits"])

    def find(self, name: str) -> type[Method]:
        flags = {"gpu": self.gpu, "logits": self.logits}
        # A trial gets no document, so that editing one cannot change a result.
        files = {name: content for name, content in self.folder.items() if not is_inert(name)}
        return command_method(self.arguments, files, integers=self.integers, **flags)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _watcher=Watcher(None))

    @property
    def home(self) -> None:
        return None

    def running(self) -> AbstractContextManager[None]:
        return self._watcher.watching()

    def reads(self) -> Reads:
        return self._watcher.reads

    def note_inputs(self, method: type[Method], params: Mapping[str, Any]) -> None:
        """Note its program, and each file outside its folder that an argument names."""
        program, *arguments = filled(self.arguments, dict.fromkeys(GIVEN, "") | dict(params))
        given = [shutil.which(program) or program, *arguments]
        paths = {*given, *(path for text in given for path in _ABSOLUTE_PATH.findall(text))}
        for path in sorted(Path(path) for path in paths if os.path.isabs(path)):
            if os.path.isfile(path) and holds_inputs(str(path.parent), None):
                modules = (
                    reachable_files([path.stem], [path.parent]) if path.suffix == ".py" else {}
                )
                for file in {path, *modules.values()}:
                    self._watcher.note(file, may_write=True)

    def moved(self, keys: dict[str, Any], place: str) -> dict[str, bytes]:
        """Return the folder's files under `place`, and point the study's `keys` there."""
        keys.pop("folder", None)
        keys.pop("exclude", None)  # the copy has none of those files
        keys |= {"folder": place} if self.folder else {}
        return {f"{place}/{name}": content for name, content in self.folder.items()}

    def kept(self) -> Mapping[str, bytes]:
        """Return the line and the folder. `gpu` is left out, since no device is in a key."""
        line = json.dumps({"arguments": self.arguments, "logits": self.logits}, indent=1)
        return {
            LINE_FILE: line.encode(),
            **{FOLDER + n: content for n, content in self.folder.items()},
        }


def _included(folder: Path, place: PurePosixPath, exclude: Sequence[str]) -> Iterator[Path]:
    """List the files under `folder`, whose path from the command's folder is `place`."""
    for path in entries_of(folder):
        inner = place / path.name
        if not any(inner.match(pattern) for pattern in exclude if PurePosixPath(pattern).parts):
            yield from _included(path, inner, exclude) if path.is_dir() else [path]


def read_folder(root: Path, study_file: Path, exclude: Sequence[str] = ()) -> dict[str, bytes]:
    """Read its files, less version control, caches, logs, environments, studies and `exclude`."""
    if not root.is_dir():
        raise InputError(f"There is no folder {root}.")
    sizes: dict[Path, int] = {}
    try:
        for path in _included(root, PurePosixPath("/"), exclude):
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
                "data and weights out of it, or name them under `exclude`."
            )
        return {path.relative_to(root).as_posix(): path.read_bytes() for path in sizes}
    except OSError as error:
        raise InputError(f"Cannot read {error.filename} ({error.strerror}).") from None
