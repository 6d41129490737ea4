"""A user's own method, run from a copy of its source that is taken when the study is loaded."""

import importlib
import linecache
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import decode_source, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from orchestrator.study.code.patches import Patches
from orchestrator.study.code.protocol import Code
from orchestrator.study.code.sources import OURS, exact_digest, imports, root_of


class UserCode(Code):
    """A module, and the modules beside it that it imports.

    They are in `sys.modules` only inside `importable`, so studies and methods never share them.
    Each keeps its own `__file__`, for tracebacks, debuggers and data files that lie beside it.
    """

    digest: str

    def __init__(self, paths: dict[str, Path], roots: list[Path]) -> None:
        self.paths, self.roots = paths, roots
        self.files = {name: path.read_bytes() for name, path in paths.items()}
        self.digest = exact_digest(self.files)  # `kept` may put an earlier one in its place
        self.released_digest = self.digest  # of the files that the first release looked at
        self._reset()

    def _reset(self) -> None:
        self.uncopied: set[str] = set()  # modules beside these that no import statement names
        self._modules: dict[str, ModuleType] = {}
        self._names = {module_name(file): file for file in sorted(self.files, reverse=True)}
        for name in list(self._names):
            while name := name.rpartition(".")[0]:
                self._names.setdefault(name, "")  # a package with no __init__.py
        self._patches = Patches(lambda value: getattr(value, "__module__", None) in self._names)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._reset()

    @contextmanager
    def importable(self) -> Iterator[None]:
        hidden = {name: sys.modules.pop(name) for name in self._names if name in sys.modules}
        sys.modules.update(self._modules)
        sys.meta_path.insert(0, self)
        try:
            with on_path(self.roots):
                yield
        finally:
            sys.meta_path.remove(self)
            names = [name for name in (*self._names, *self.uncopied) if name in sys.modules]
            self._modules = {name: sys.modules.pop(name) for name in names}
            sys.modules.update(hidden)

    @contextmanager
    def running(self) -> Iterator[None]:
        """As `importable`, and whatever the code patches is put back afterwards."""
        if not self._modules:
            self._import_what_it_may_patch()
        with self.importable(), self._patches.applied():
            yield

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        """Python's import hook."""
        if file := self._names.get(name):
            loader = _CopyLoader(name, str(self.paths[file]), self.files[file])
            return spec_from_file_location(name, self.paths[file], loader=loader)
        place = Path(*name.split("."))
        if name in self._names:
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [str(root / place) for root in self.roots]
            return spec
        for root in (root for root in self.roots if not root.name.endswith("-packages")):
            is_there = (root / f"{place}.py").is_file() or (root / place / "__init__.py").is_file()
            if is_there and place.parts[0] not in OURS and root_of(place.parts[0]) == root:
                self.uncopied.add(name)
        return None

    def _import_what_it_may_patch(self) -> None:
        """A module can be put back, and torch seeded, only if it is loaded beforehand."""
        for file, source in self.files.items():
            for name in imports(file, source):
                if name.partition(".")[0] in ("lmvcat", "numpy", "torch"):
                    with suppress(ImportError):  # its last part may be no module
                        importlib.import_module(name)


class _CopyLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, source: bytes) -> None:
        super().__init__(name, path)
        self._source = source

    def get_code(self, fullname: str) -> CodeType:
        code = self.source_to_code(self._source, self.path)
        # With no time stamp, tracebacks go on showing these lines after the file is edited.
        lines = decode_source(self._source).splitlines(keepends=True)
        linecache.cache[self.path] = (len(self._source), None, lines, self.path)
        return code


def module_name(file: str) -> str:
    return file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


@contextmanager
def on_path(folders: list[Path]) -> Iterator[None]:
    added = [folder for folder in dict.fromkeys(map(str, folders)) if folder not in sys.path]
    sys.path += added
    try:
        yield
    finally:
        sys.path[:] = [entry for entry in sys.path if entry not in added]
