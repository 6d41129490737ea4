"""What a module's source says, apart from how it is written."""

import ast
import hashlib
import warnings
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import resolve_name
from itertools import groupby
from typing import Any

_INERT_FIELDS = ("kind", "type_comment", "type_ignores")


def source_digest(source: bytes) -> str:
    """Blind to comments, docstrings and formatting, and the same on every version of Python.

    Saved models hold it, so its values never change.
    """
    tree = _parse(source)
    if tree is None:
        return hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()
    return hashlib.sha256("\n".join(_words(tree)).encode()).hexdigest()


def imported_names(source: bytes, package: str) -> Iterator[str]:
    """What its import statements name, in functions too. `from a import b` gives `a.b`."""
    for node in ast.walk(_parse(source) or ast.Pass()):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a relative import that leads nowhere
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)


def _parse(source: bytes) -> ast.AST | None:
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return ast.parse(source)
    return None


def _words(tree: ast.AST) -> Iterator[str]:
    """The tree in prefix order. Empty fields are left out, since new versions add such fields."""
    waiting: list[Any] = [tree]
    while waiting:
        item = waiting.pop()
        if isinstance(item, ast.JoinedStr):
            item = _normal_f_string(item)
        if isinstance(item, ast.AST):
            fields = {
                name: [*filter(_acts, value)] if isinstance(value, list) else value
                for name, value in sorted(ast.iter_fields(item))
                if name not in _INERT_FIELDS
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
