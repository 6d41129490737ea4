"""The user's own modules behind a class: its module, and those that it imports."""

import hashlib
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location

from lmvcat.contract.source import imported_names, source_digest, source_digests
from lmvcat.errors import is_library_file


@dataclass(frozen=True)
class OwnCode:
    digest: str | None = None
    """None for a built-in method, and for a class with no file, as in a notebook."""
    packages: frozenset[str] = frozenset()
    """The top-level names that it imports."""


def own_code(cls: type) -> OwnCode:
    """Nothing is imported for it. The modules' names do not count, so a file may be renamed."""
    home = cls.__module__.partition(".")[0]
    installed = None if home in ("lmvcat", "__main__") else home  # own, even if installed
    waiting = [base.__module__ for base in cls.__mro__ if base.__module__ in sys.modules]
    specs: dict[str, ModuleSpec | None] = {}
    sources: list[bytes] = []
    packages: set[str] = set()
    while waiting:
        parts, path = waiting.pop().split("."), None
        for name in (".".join(parts[:length]) for length in range(1, len(parts) + 1)):
            is_new = name not in specs
            spec = specs[name] = _find(name, path) if is_new else specs[name]
            if not spec or (spec.origin and parts[0] != installed and _is_library(spec)):
                break
            if is_new and (source := _source(spec)):
                content, names = _read(source, spec.parent or "")
                sources.append(content)
                packages.update(imported.partition(".")[0] for imported in names)
                waiting += names
            if not (path := list(spec.submodule_search_locations or ())):
                break
    if not sources:
        return OwnCode()
    joined = " ".join(sorted({*source_digests(sources)} - {source_digest(b"")}))
    return OwnCode(hashlib.sha256(joined.encode()).hexdigest(), frozenset(packages))


def _find(name: str, path: list[str] | None) -> ModuleSpec | None:
    """Find a module without importing its package, as `importlib.util.find_spec` would."""
    if module := sys.modules.get(name):
        spec, file = getattr(module, "__spec__", None), getattr(module, "__file__", None)
        return spec or (spec_from_file_location(name, file) if file else None)  # a script has none
    with suppress(ImportError, KeyError):  # a folder with no __init__.py wants its parent imported
        finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
        return next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)
    return None


def _is_library(spec: ModuleSpec) -> bool:
    return not spec.has_location or is_library_file(str(spec.origin))


def _source(spec: ModuleSpec) -> str | None:
    """Ask the loader for the source, since a study runs a copy of the file."""
    with suppress(AttributeError, ImportError, SyntaxError, UnicodeError):
        return spec.loader.get_source(spec.name)  # type: ignore[union-attr]
    return None


@lru_cache(maxsize=1024)
def _read(source: str, package: str) -> tuple[bytes, tuple[str, ...]]:
    content = f"\n\n{source}".encode()  # below line 2, a line that names an encoding is a comment
    return content, tuple(imported_names(content, package))
