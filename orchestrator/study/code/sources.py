"""Which files make up a user's method, and which edits to them count."""

import hashlib
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from lmvcat.contract.source import imported_names, source_digests
from lmvcat.errors import is_library_file
from orchestrator.study.code.reads import is_document, is_log

OURS = ("lmvcat", "orchestrator")
MEANING_FILE = "meaning.digest"  # in the copy of code that has no source to compare
TEXT_FILE = "text.digest"  # likewise: Python's version, and a digest that holds for any

Sources = Mapping[str, bytes]  # a path under an importable folder -> its content


def exact_digest(files: Sources) -> str:
    hasher = hashlib.sha256()
    for name, source in sorted(files.items()):
        # Git may change line ends between machines, and they change no result.
        hasher.update(repr((name, source.replace(b"\r\n", b"\n"))).encode())
    return hasher.hexdigest()


def meaning(files: Sources, models: frozenset[str] | None = None) -> dict[str, str]:
    """Digest each file so that two copies are equal where no result can tell them apart."""
    if MEANING_FILE in files:
        return {MEANING_FILE: files[MEANING_FILE].decode()}
    files = {name: content for name, content in files.items() if not is_inert(name)}
    modules = {name: source for name, source in files.items() if name.endswith(".py")}
    digests = dict(zip(modules, source_digests(list(modules.values()), models), strict=True))
    return {name: digests.get(name) or exact_digest({name: files[name]}) for name in files}


def is_inert(name: str) -> bool:
    """Say whether a file of a command's folder is a document or a log, which no trial gets."""
    return is_document(Path(name)) or is_log(Path(name))


def differing_files(
    one: Sources, other: Sources, models: frozenset[str] | None = None
) -> list[str]:
    if TEXT_FILE in one and TEXT_FILE in other:  # bytecode compares only within one Python
        (python, text), (other_python, other_text) = (s[TEXT_FILE].split() for s in (one, other))
        if python != other_python and text == other_text:
            return []
    first, second = meaning(one, models), meaning(other, models)
    return sorted(name for name in first | second if first.get(name) != second.get(name))


def root_of(package: str) -> Path | None:
    """Find the folder from which this top-level name would be imported afresh."""
    spec = _find(package)
    if not spec and (module := sys.modules.get(package)):
        spec = getattr(module, "__spec__", None)
    if spec and spec.submodule_search_locations:
        return Path(next(iter(spec.submodule_search_locations))).absolute().parent
    return (
        Path(spec.origin).absolute().parent if spec and spec.origin and spec.has_location else None
    )


def _find(package: str) -> ModuleSpec | None:
    """Ask the path first, and then the finders that installs such as `pip install -e` add."""
    finders: list[Any] = [PathFinder, *sys.meta_path]
    for finder in (finder for finder in finders if not hasattr(finder, "copy_digest")):  # not ours
        with suppress(ImportError, ValueError, AttributeError):
            if spec := finder.find_spec(package, None):
                return spec
    return None


def users_root(package: str) -> Path | None:
    """Return the folder that has this top-level name, unless it is a library's."""
    if package in OURS or package in sys.stdlib_module_names or not _find(package):
        return None
    root = root_of(package)
    return root if root and not holds_a_library(root, package) else None


@cache
def holds_a_library(root: Path, package: str) -> bool:
    """Say whether a package is installed, or has compiled code, which cannot be copied."""
    if root.name.endswith("-packages") or any(root.glob("*.dist-info")):
        return True
    is_compiled = (path.suffix in (".so", ".pyd") for path in (root / package).rglob("*"))
    return is_library_file(root / package) or any(is_compiled)


def reachable_files(modules: Iterable[str], roots: Iterable[Path]) -> dict[str, Path]:
    """Find these modules' files, and those under `roots` that they import, directly or not."""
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
    """Yield the names that a file imports. `from a import b` gives `a.b`."""
    return imported_names(source, ".".join(name.split("/")[:-1]))
