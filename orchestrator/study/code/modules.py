"""A user's own method, run from a copy of its source that is taken when the study is loaded."""

import importlib
import linecache
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, chdir, contextmanager, nullcontext, suppress
from functools import cache, cached_property
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import decode_source, spec_from_file_location
from itertools import takewhile
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from lmvcat.contract.method import Method
from lmvcat.errors import InputError, is_library_file
from lmvcat.training.plain_module import is_module_class
from orchestrator.study.code.patches import Patches, deterministic_torch
from orchestrator.study.code.protocol import Code
from orchestrator.study.code.reads import WRITTEN, Reads, files_under, path_of_read
from orchestrator.study.code.sources import exact_digest, imports, users_root
from orchestrator.study.code.watching import Watcher, importer, note_absence

_MOST_BYTES_BESIDE = 50 * 2**20


class UserCode(Code):
    """A module, and the user's other modules that it imports, wherever they lie.

    They are in `sys.modules` only inside `importable`, so studies and methods never share them.
    Each keeps its own `__file__`, for tracebacks, debuggers and data files that lie beside it.
    """

    digest: str

    def __init__(self, paths: dict[str, Path], roots: list[Path]) -> None:
        self.paths, self.roots = paths, roots
        self.files = {name: path.read_bytes() for name, path in paths.items()}
        # `identity` may put another digest in its place.
        self.digest = self.copy_digest = exact_digest(self.files)
        self.folder_digests: set[str] = set()  # of the files that it reaches within its own folder
        self.elsewhere: set[str] = set()  # its files in neither its own folder nor the current one
        self.working_folder = os.getcwd()
        self.beside: dict[str, bytes] = {}  # files that it reads, for a node that lacks its folder
        self._reset()

    def _reset(self) -> None:
        self._watcher = Watcher(self.home, self.paths.values())
        self.uncopied: set[str] = set()  # the user's modules that no import statement names
        self._loaded: tuple[int, list[str]] = 0, []
        self._first: list[str] = []
        self._last: list[str] = []
        self._modules: dict[str, ModuleType] = {}
        self._names = {module_name(file): file for file in sorted(self.files, reverse=True)}
        for name in list(self._names):
            while name := name.rpartition(".")[0]:
                self._names.setdefault(name, "")  # a package with no __init__.py
        self._patches = Patches(lambda value: getattr(value, "__module__", None) in self._names)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"beside": self.beside or self.files_beside()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.home and not all((self.home / name).exists() for name in self.beside):
            self._move_to_scratch(self.home)
        self._reset()

    def _move_to_scratch(self, home: Path) -> None:
        """Lay the files out anew on another node, so that the code finds them beside itself."""
        self._scratch = tempfile.TemporaryDirectory(prefix="lmvcat-code-")
        folder = Path(self._scratch.name, "project", "code")
        for name, content in self.beside.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
            os.utime(folder / name, (0, 0))  # or it would seem that the next trial wrote it
        self.roots = [folder, *self.roots[1:]]
        self.paths = {
            name: folder / path.relative_to(home) if path.is_relative_to(home) else path
            for name, path in self.paths.items()
        }

    def files_beside(self) -> dict[str, bytes]:
        """Read the files in its own folder that it is known to read, up to a limit."""
        reads = (self.ledger.reads if self.ledger else {}) | self.reads()
        files, room = {}, _MOST_BYTES_BESIDE
        for name in (name for name, digest in reads.items() if digest != WRITTEN):
            path = path_of_read(name, self.home)
            is_beside = self.home and path.is_relative_to(self.home) and path.is_file()
            if self.home and is_beside and (size := path.stat().st_size) <= room:
                files[path.relative_to(self.home).as_posix()], room = path.read_bytes(), room - size
        return files

    def reads(self) -> Reads:
        return self._watcher.reads

    def note_inputs(self, method: type[Method], params: Mapping[str, Any]) -> None:
        module = sys.modules.get(method.__module__)
        folder = Path(getattr(module, "__file__", None) or "notebook").parent
        names = method.depends_on
        for name in [names] if isinstance(names, str | Path) else names:
            if not (path := folder / name).exists():
                raise InputError(
                    f"depends_on of {method.__name__} names {path}, which is not there."
                )
            for file in (path, *files_under(path)) if path.is_dir() else [path]:
                self._watcher.note(file)

    def note_classes(self) -> None:
        """Note which of the imported modules' classes have attributes that only a study reads."""
        members = (pair for module in self._modules.values() for pair in vars(module).items())
        classes = [(name, value) for name, value in members if isinstance(value, type)]
        models = {name for name, c in classes if issubclass(c, Method) or is_module_class(c)}
        others = {name for name, c in classes if not (issubclass(c, Method) or is_module_class(c))}
        self.model_classes = frozenset(models - others)

    @contextmanager
    def importable(self) -> Iterator[None]:
        # The caller's own imports of the user's modules may be stale, and would go unseen.
        if self._loaded[0] != len(sys.modules):  # a metric comes here for each of its calls
            self._loaded = len(sys.modules), modules_under(self.roots)
        loaded = (*self._names, *self.uncopied, *self._loaded[1])
        hidden = {name: sys.modules.pop(name) for name in loaded if name in sys.modules}
        sys.modules.update(self._modules)
        for module in self._modules.values():  # another version's lines may be under its path
            if isinstance(loader := getattr(module, "__loader__", None), _CopyLoader):
                linecache.cache[loader.path] = loader.lines
        sys.meta_path.insert(0, self)
        try:
            with (
                self._as_the_driver(),
                on_path(self.roots),
                self._own_path(),
                self._watcher.watching(),
            ):
                yield
        finally:
            sys.meta_path.remove(self)
            names = [name for name in (*self._names, *self.uncopied) if name in sys.modules]
            self._modules = {name: sys.modules.pop(name) for name in names}
            sys.modules.update(hidden)

    def _as_the_driver(self) -> AbstractContextManager[object]:
        """Enter the driver's working folder, so that relative paths work on a Ray worker too."""
        is_elsewhere = os.getcwd() != self.working_folder and os.path.isdir(self.working_folder)
        return chdir(self.working_folder) if is_elsewhere else nullcontext()

    @contextmanager
    def _own_path(self) -> Iterator[None]:
        """Keep what the code adds to `sys.path` for this code alone."""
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
        """Make the code importable, and put back afterwards whatever it patches."""
        if not self._modules:
            self._import_what_it_may_patch()
        repeating = deterministic_torch() if self.deterministic else nullcontext()
        with repeating, self.importable(), self._patches.applied():
            yield

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        """Find a module of the user's, as Python's import hook."""
        if file := self._names.get(name):
            loader = _CopyLoader(name, str(self.paths[file]), self.files[file])
            return spec_from_file_location(name, self.paths[file], loader=loader)
        place = Path(*name.split("."))
        if name in self._names:
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [str(root / place) for root in self.roots]
            return spec
        root, files = users_root(place.parts[0]), (place / "__init__.py", f"{place}.py")
        if root and (found := next((root / f for f in files if (root / f).is_file()), None)):
            # From its source, since Python's cache of bytecode can miss a quick edit.
            self.uncopied.add(name)
            self._watcher.note(found)
            loader = _CopyLoader(name, str(found), found.read_bytes())
            return spec_from_file_location(name, found, loader=loader)
        if self.home and not root:  # the user may yet write the module that an import lacks
            note_absence(self.home / files[1], importer(sys._getframe(1)))
        return None

    def imported_from(self) -> dict[str, Path]:
        """Return the folder of each package of the user's that it has imported, or that it names.

        Call it while `running`, since the code may have added folders to `sys.path`.
        """
        named = (name for file, source in self.files.items() for name in imports(file, source))
        packages = {name.partition(".")[0] for name in (*self.uncopied, *named)}
        return {package: root for package in sorted(packages) if (root := users_root(package))}

    def _import_what_it_may_patch(self) -> None:
        """Load the libraries first, since only a loaded module can be seeded, or put back later."""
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
        """Return the lines with no time stamp, so that tracebacks show them after an edit too."""
        lines = decode_source(self._source).splitlines(keepends=True)
        return len(self._source), None, lines, self.path

    def get_data(self, path: str) -> bytes:
        return self._source

    def get_code(self, fullname: str) -> CodeType:
        code = self.source_to_code(self._source, self.path)
        linecache.cache[self.path] = self.lines
        return code


def modules_under(roots: Sequence[Path]) -> list[str]:
    """Name the loaded modules that are the user's, and that lie directly under these folders."""
    folders = tuple(map(str, roots))
    return [
        name
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and _is_under(name, vars(module).get("__file__"), folders)
    ]


@cache
def _is_under(name: str, file: object, folders: tuple[str, ...]) -> bool:
    place = name.replace(".", os.sep)
    starts = tuple(os.path.join(folder, place) for folder in folders)
    return isinstance(file, str) and file.startswith(starts) and not is_library_file(file)


def module_name(file: str) -> str:
    return file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


@contextmanager
def on_path(folders: Iterable[Path], *, first: bool = False) -> Iterator[None]:
    added = [folder for folder in dict.fromkeys(map(str, folders)) if folder not in sys.path]
    sys.path[:] = [*added, *sys.path] if first else [*sys.path, *added]
    try:
        yield
    finally:
        sys.path[:] = [entry for entry in sys.path if entry not in added]
