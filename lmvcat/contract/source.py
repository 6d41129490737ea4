"""What a module's source says, apart from how it is written."""

import ast
import hashlib
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from itertools import groupby
from typing import Any

_INERT_FIELDS = ("kind", "type_comment", "type_ignores")
# Only a study reads these. `fixed_step` changes how a step runs, not what it computes.
DECLARATIONS = frozenset(
    {"title", "ablations", "search_space", "fixed_step", "holds_training_data"}
)
READ_DOCSTRINGS = frozenset({"__doc__", "getdoc", "getsource"})
_HOLD_DATA = ("Enum", "Flag", "NamedTuple", "TypedDict", "BaseModel", "Params", "Settings")


def source_digests(sources: Sequence[bytes], models: frozenset[str] | None = None) -> list[str]:
    """One for each module of a user's code, blind to what cannot change a result.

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
    """It is the same on every version of Python. Saved models hold it, so it never changes."""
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
    """A class whose attributes are its data, such as an Enum or a dataclass, has none."""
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
    """What its import statements name, in functions too. `from a import b` gives `a.b`."""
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
    """The tree in prefix order. Empty fields are left out, since new versions add such fields."""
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
    """Versions differ in where they cut an f-string's text, and in leaving empty pieces."""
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
