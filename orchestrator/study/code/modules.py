"""A user's own method, run from a copy of its source that is taken when the study is loaded."""

import importlib
import linecache
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import decode_source, spec_from_file_location
from itertools import takewhile
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from orchestrator.study.code.patches import Patches
from orchestrator.study.code.protocol import Code
from orchestrator.study.code.sources import exact_digest, imports, users_root


class UserCode(Code):
    """A module, and the user's other modules that it imports, wherever they lie.

    They are in `sys.modules` only inside `importable`, so studies and methods never share them.
    Each keeps its own `__file__`, for tracebacks, debuggers and data files that lie beside it.
    """

    digest: str

    def __init__(self, paths: dict[str, Path], roots: list[Path]) -> None:
        self.paths, self.roots = paths, roots
        self.files = {name: path.read_bytes() for name, path in paths.items()}
        self.digest = exact_digest(self.files)  # `kept` may put an earlier one in its place
        self.folder_digests: set[str] = set()  # of the files that it reaches within its own folder
        self.elsewhere: set[str] = set()  # its files in neither its own folder nor the current one
        self._reset()

    def _reset(self) -> None:
        self.uncopied: set[str] = set()  # the user's modules that no import statement names
        self._first: list[str] = []
        self._last: list[str] = []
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
        for module in self._modules.values():  # another version's lines may be under its path
            if isinstance(loader := getattr(module, "__loader__", None), _CopyLoader):
                linecache.cache[loader.path] = loader.lines
        sys.meta_path.insert(0, self)
        try:
            with on_path(self.roots), self._own_path():
                yield
        finally:
            sys.meta_path.remove(self)
            names = [name for name in (*self._names, *self.uncopied) if name in sys.modules]
            self._modules = {name: sys.modules.pop(name) for name in names}
            sys.modules.update(hidden)

    @contextmanager
    def _own_path(self) -> Iterator[None]:
        """What the code puts on `sys.path` serves it alone."""
        outside = list(sys.path)
        sys.path[:] = [*self._first, *outside, *self._last]
        try:
            yield
        finally:
            self._first = list(takewhile(lambda entry: entry not in outside, sys.path))
            self._last = [e for e in sys.path if e not in outside and e not in self._first]
            sys.path[:] = outside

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
        files = (f"{place}.py", place / "__init__.py")
        if (root := users_root(place.parts[0])) and any((root / own).is_file() for own in files):
            self.uncopied.add(name)
        return None

    def imported_from(self) -> dict[str, Path]:
        """The folder of each package of the user's that it has imported, or that it names.

        Call it while `running`, since the code may have added folders to `sys.path`.
        """
        named = (name for file, source in self.files.items() for name in imports(file, source))
        packages = {name.partition(".")[0] for name in (*self.uncopied, *named)}
        return {package: root for package in sorted(packages) if (root := users_root(package))}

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

    @cached_property
    def lines(self) -> Any:
        """With no time stamp, tracebacks go on showing these after the file is edited."""
        lines = decode_source(self._source).splitlines(keepends=True)
        return len(self._source), None, lines, self.path

    def get_data(self, path: str) -> bytes:
        return self._source

    def get_code(self, fullname: str) -> CodeType:
        code = self.source_to_code(self._source, self.path)
        linecache.cache[self.path] = self.lines
        return code


def module_name(file: str) -> str:
    return file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


@contextmanager
def on_path(folders: Iterable[Path]) -> Iterator[None]:
    added = [folder for folder in dict.fromkeys(map(str, folders)) if folder not in sys.path]
    sys.path += added
    try:
        yield
    finally:
        sys.path[:] = [entry for entry in sys.path if entry not in added]
