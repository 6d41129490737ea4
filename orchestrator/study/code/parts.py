"""A model's file without the metrics in it, so that editing one of those trains nothing.

Two copies are compared in one Python, and nothing from here is stored.
"""

import ast
import symtable
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from orchestrator.study.code.sources import Sources

_HIDE_WHAT_IS_USED = {"globals", "eval", "exec", "sys.modules"}


def _part_behind(source: bytes, function: str) -> list[ast.stmt]:
    """Return the top-level statements that may decide what this function gives."""
    statements, names, found = _statements(source), {function}, []
    while more := [
        statement
        for statement in statements
        if statement not in found and _touches(statement, names)
    ]:
        found += more
        names.update(*map(_globals, more))
    return statements if names & _HIDE_WHAT_IS_USED else [s for s in statements if s in found]


def without_functions(
    sides: list[Sources], functions: Mapping[str, Collection[str]]
) -> list[Sources]:
    """Return copies of some code without these functions, and without what serves only them."""
    names = {
        file: {
            name
            for side in sides
            for function in in_file
            for statement in _part_behind(side.get(file, b""), function)
            for name in _inertly_bound(statement)
        }
        for file, in_file in functions.items()
    }
    return [_without(side, names) for side in sides]


def _without(files: Sources, names: Mapping[str, set[str]]) -> Sources:
    left = dict(files)
    for file in names.keys() & files.keys():
        statements = _statements(files[file])
        spare = [
            statement
            for statement in statements
            if set() < _inertly_bound(statement) <= names[file]
        ]
        others = (
            content for name, content in files.items() if name != file and name.endswith(".py")
        )
        elsewhere = {word for content in others for word in _words(content)}
        while True:
            kept = [statement for statement in statements if statement not in spare]
            used = set[str]().union(*map(_globals, kept))
            needed = [s for s in spare if _inertly_bound(s) & (used | elsewhere)]
            if not needed:
                break
            spare = [statement for statement in spare if statement not in needed]
        if statements and not used & _HIDE_WHAT_IS_USED:
            left[file] = _text_of(kept)
    return left


def _text_of(statements: list[ast.stmt]) -> bytes:
    return ast.unparse(ast.Module(statements, [])).encode()


def _statements(source: bytes) -> list[ast.stmt]:
    """Parse the top-level statements, with one import in each."""
    body: list[ast.stmt] = []
    with suppress(SyntaxError, ValueError):
        for statement in ast.parse(source).body:
            if isinstance(statement, ast.Import):
                body += [ast.Import([alias]) for alias in statement.names]
            elif isinstance(statement, ast.ImportFrom):
                body += [
                    ast.ImportFrom(statement.module, [alias], statement.level)
                    for alias in statement.names
                ]
            else:
                body.append(statement)
    return body


def _touches(statement: ast.stmt, names: set[str]) -> bool:
    """Say whether a statement defines one of these names, or may change what one holds."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return statement.name in names
    if isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*":
        return True
    return bool((_inertly_bound(statement) or _globals(statement)) & names)


def _inertly_bound(statement: ast.stmt) -> set[str]:
    """Return the name that it defines, if running it does nothing else."""
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names} - {"*"}
    if isinstance(statement, ast.FunctionDef) and not statement.decorator_list:
        return set() if _calls(statement.args) else {statement.name}
    if isinstance(statement, ast.Assign) and not _calls(statement):
        is_plain = all(isinstance(target, ast.Name) for target in statement.targets)
        return set(map(ast.unparse, statement.targets)) if is_plain else set()
    return set()


def _calls(node: ast.AST) -> bool:
    return any(isinstance(inner, ast.Call) for inner in ast.walk(node))


def _globals(statement: ast.stmt) -> set[str]:
    """Return the names of its module that it mentions."""
    text = ast.unparse(statement)
    found = {"sys.modules"} if "sys.modules" in text else set()
    waiting = [symtable.symtable(text, "statement", "exec")]
    while waiting:
        table = waiting.pop()
        is_class = table.get_type() == "class"  # its body may read a global and then rebind it
        symbols = table.get_symbols()
        found.update(
            s.get_name() for s in symbols if s.is_global() or (is_class and s.is_referenced())
        )
        waiting += table.get_children()
    return found


def _words(source: bytes) -> Iterator[str]:
    """Yield the words by which a module may reach a name: imports, attributes and strings."""
    for node in ast.walk(ast.Module(_statements(source), [])):
        fields = ("name",) if isinstance(node, ast.alias) else ("id", "attr", "value")
        yield from (text for field in fields if isinstance(text := getattr(node, field, None), str))
