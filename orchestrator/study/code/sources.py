"""Which files make up a user's method, and which edits to them count."""

import ast
import hashlib
import importlib.util
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

from lmvcat.contract.source import source_digests
from lmvcat.errors import is_library_file

OURS = ("lmvcat", "orchestrator")
MEANING_FILE = "meaning.digest"  # in the copy of code that has no source to compare

Sources = Mapping[str, bytes]  # a path under an importable folder -> its content


def exact_digest(files: Sources) -> str:
    hasher = hashlib.sha256()
    for name, source in sorted(files.items()):
        # Git may change line ends between machines, and they change no result.
        hasher.update(repr((name, source.replace(b"\r\n", b"\n"))).encode())
    return hasher.hexdigest()


def meaning(files: Sources) -> dict[str, str]:
    """Equal for two copies of some code that no result can tell apart."""
    if MEANING_FILE in files:
        return {MEANING_FILE: files[MEANING_FILE].decode()}
    modules = {name: source for name, source in files.items() if name.endswith(".py")}
    digests = dict(zip(modules, source_digests(list(modules.values())), strict=True))
    return {name: digests.get(name) or exact_digest({name: own}) for name, own in files.items()}


def root_of(package: str) -> Path | None:
    """The folder from which this top-level name would be imported, whatever was imported before."""
    spec = PathFinder.find_spec(package)
    with suppress(ImportError, ValueError):
        spec = spec or importlib.util.find_spec(package)
    if spec and spec.submodule_search_locations:
        return Path(next(iter(spec.submodule_search_locations))).absolute().parent
    return (
        Path(spec.origin).absolute().parent if spec and spec.origin and spec.has_location else None
    )


def users_root(package: str) -> Path | None:
    """The folder on `sys.path` that has this top-level name, unless it is a library's."""
    if package in OURS or package in sys.stdlib_module_names or not PathFinder.find_spec(package):
        return None
    root = root_of(package)
    return root if root and not holds_a_library(root, package) else None


@cache
def holds_a_library(root: Path, package: str) -> bool:
    """Compiled code cannot be copied, so a library that was built in place counts too."""
    if root.name.endswith("-packages") or any(root.glob("*.dist-info")):
        return True
    is_compiled = (path.suffix in (".so", ".pyd") for path in (root / package).rglob("*"))
    return is_library_file(root / package) or any(is_compiled)


def reachable_files(modules: Iterable[str], roots: Iterable[Path]) -> dict[str, Path]:
    """These modules' files, and those under `roots` that they import, directly or not."""
    waiting, roots = list(modules), list(roots)
    # Beside an installed package lie all the other libraries.
    package = waiting[0].partition(".")[0]
    files: dict[str, Path] = {}
    while waiting:
        parts = waiting.pop().split(".")
        if parts[0] in OURS:
            continue
        if len(parts) > 1:
            waiting.append(".".join(parts[:-1]))
        for root in (r for r in roots if parts[0] == package or not r.name.endswith("-packages")):
            for name in ("/".join([*parts, "__init__.py"]), "/".join(parts) + ".py"):
                if name not in files and (root / name).is_file():
                    files[name] = root / name
                    waiting.extend(imports(name, files[name].read_bytes()))
    return files


def imports(name: str, source: bytes) -> Iterator[str]:
    """What a file's import statements name. `from a import b` gives `a.b`."""
    package = ".".join(name.split("/")[:-1])
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):  # reported if it is ever imported
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
