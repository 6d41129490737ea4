"""A user's source code: which modules stand behind a class, and digests of what they say."""

import ast
import hashlib
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec
from importlib.util import resolve_name, spec_from_file_location
from itertools import groupby
from typing import Any

from lmvcat.errors import is_library_file

_INERT_FIELDS = ("kind", "type_comment", "type_ignores")
# Only a study reads these. `fixed_step` changes how a step runs, not what it computes.
DECLARATIONS = frozenset(
    {"title", "ablations", "search_space", "fixed_step", "holds_training_data"}
)
READ_DOCSTRINGS = frozenset({"__doc__", "getdoc", "getsource"})
_HOLD_DATA = ("Enum", "Flag", "NamedTuple", "TypedDict", "BaseModel", "Params", "Settings")


def source_digests(sources: Sequence[bytes], models: frozenset[str] | None = None) -> list[str]:
    """Hash each module of a user's code, leaving out what cannot change a result.

    That is comments, formatting, docstrings and the class attributes that only a study reads. One
    of the last two counts as soon as any of the modules may read it. `models` names the classes
    that are methods or torch modules, where the code has been imported and that is known.
    """
    read = frozenset[str]().union(*map(_inert_names_read, sources))
    return [source_digest(source, read, models) for source in sources]


@cache
def source_digest(
    source: bytes, read: frozenset[str] = frozenset(), models: frozenset[str] | None = None
) -> str:
    """Hash one module, alike on every Python. Saved models hold the digest, so it never changes."""
    tree = _parse(source)
    if tree is None:
        return hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()
    _drop_declarations(tree, DECLARATIONS - read, models)
    words = _words(tree, keep_docstrings=bool(read & READ_DOCSTRINGS))
    return hashlib.sha256("\n".join(words).encode()).hexdigest()


@cache
def _inert_names_read(source: bytes) -> frozenset[str]:
    tree = _parse(source) or ast.Module([], [])
    _drop_declarations(tree, DECLARATIONS, None)
    fields = ("id", "attr", "name", "value")  # a name, an attribute, an import, or text for getattr
    words = (getattr(node, field, None) for node in ast.walk(tree) for field in fields)
    read = {word for word in words if isinstance(word, str)}
    if any(isinstance(node, ast.FunctionDef) and node.name == "draw" for node in ast.walk(tree)):
        read.add("fixed_step")  # it decides whether that hook is called
    return (DECLARATIONS | READ_DOCSTRINGS) & read


def _drop_declarations(
    tree: ast.Module, names: frozenset[str], models: frozenset[str] | None
) -> None:
    """Remove these class attributes, except from a class of data such as an Enum."""
    for node in tree.body:
        if not isinstance(node, ast.ClassDef) or node.decorator_list or not node.bases:
            continue
        holds_data = any(ast.unparse(base).endswith(_HOLD_DATA) for base in node.bases)
        if not holds_data and (models is None or node.name in models):
            node.body = [line for line in node.body if _declared(line) not in names]


def _declared(line: ast.stmt) -> str | None:
    """Return the attribute that this line sets, if it does nothing else."""
    if not isinstance(line, ast.Assign | ast.AnnAssign):
        return None
    targets = line.targets if isinstance(line, ast.Assign) else [line.target]
    acting = (node for node in ast.walk(line) if isinstance(node, ast.Call | ast.NamedExpr))
    is_pure = all(ast.unparse(node).startswith("dict(") for node in acting)
    return getattr(targets[0], "id", None) if is_pure and len(targets) == 1 else None


def imported_names(source: bytes, package: str) -> Iterator[str]:
    """Yield what a module imports, in functions too. `from a import b` gives `a.b`."""
    for node in ast.walk(_parse(source) or ast.Pass()):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a relative import that leads nowhere
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)


def _parse(source: bytes) -> ast.Module | None:
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return ast.parse(source)
    return None


def _words(tree: ast.AST, keep_docstrings: bool) -> Iterator[str]:
    """Yield the tree in prefix order, without empty fields, since new versions add such fields."""
    waiting: list[Any] = [tree]
    while waiting:
        item = waiting.pop()
        if isinstance(item, ast.JoinedStr):
            item = _normal_f_string(item)
        if isinstance(item, ast.AST):
            fields = {
                name: [*filter(_acts, value)]
                if isinstance(value, list) and not keep_docstrings
                else value
                for name, value in sorted(ast.iter_fields(item))
                if name not in _INERT_FIELDS and (name, value) != ("is_lazy", 0)
            }
            fields = {name: value for name, value in fields.items() if value not in (None, [])}
            yield f"{type(item).__name__}({' '.join(fields)})"
            waiting += reversed(fields.values())
        elif isinstance(item, list):
            yield f"[{len(item)}]"
            waiting += reversed(item)
        else:  # `repr` depends on the version of Unicode, and refuses a very long integer
            yield hex(item) if type(item) is int else ascii(item)


def _acts(node: object) -> bool:
    is_bare_constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return not (is_bare_constant or isinstance(node, ast.Pass))


def _normal_f_string(node: ast.JoinedStr) -> ast.expr:
    """Merge an f-string's pieces of text, which versions of Python cut in different places."""
    pieces: list[Any] = []
    run: Any
    for is_text, run in groupby(node.values, lambda piece: isinstance(piece, ast.Constant)):
        if not is_text:
            pieces += run
        elif text := "".join(piece.value for piece in run):
            pieces.append(ast.Constant(text))
    if all(isinstance(piece, ast.Constant) for piece in pieces):
        return pieces[0] if pieces else ast.Constant("")
    return ast.JoinedStr(pieces)


@dataclass(frozen=True)
class OwnCode:
    digest: str | None = None
    """None for a built-in method, and for a class with no file, as in a notebook."""
    packages: frozenset[str] = frozenset()
    """The top-level names that it imports."""


def own_code(cls: type) -> OwnCode:
    """Find and hash the user's modules behind a class, without importing any or hashing names."""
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
            path = list(spec.submodule_search_locations or ())
            if not path:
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
