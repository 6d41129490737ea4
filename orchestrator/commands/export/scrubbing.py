"""Cutting absolute paths, host names, passwords and data from what a study has stored."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from orchestrator.records.results import Results
from orchestrator.study.passwords import redact

ModelT = TypeVar("ModelT", bound=BaseModel)

_WHOLE_PATH = re.compile(r"(?:[A-Za-z]:\\|/)[^\n]*[/\\](?=[^/\\\n]+/?$)")
_QUOTED_FOLDERS = re.compile(r"""(?<=['"])(?:[A-Za-z]:\\|/)[^'"\n]*[/\\]""")
_FOLDERS = re.compile(r"""(?:(?<![^\s(=\[])|(?<=file://))(?:[A-Za-z]:\\|/)(?:[^\s/\\]+[/\\])+""")
_ADDRESS = re.compile(r"""\b[\w+.-]+://[^\s'"]+""")
_OUTPUT = re.compile(r" Its output ends: .*", re.DOTALL)  # a script may print its data
# A warning about the data quotes its cells and ids in brackets, in quotes, or after a colon.
_CELLS = re.compile(r"\(.*?\)|(?<!\w)'.*?'(?!\w)|(?<=: ).*?(?=\.(?: [A-Z]|$))")
# In code, a password that is filled in at run time is left alone.
_PASSWORD = re.compile(rb"""(\b[\w+.-]+://[^\s/:'"@]*):[^\s/'"@{}$%]+@""")
_HOMES = rb"/(?:home|Users)/[\w.-]+"

_SOURCE_SUFFIXES = {
    *(".py", ".pyx", ".pxd", ".pyi", ".m", ".r", ".jl", ".lua", ".pl", ".java", ".scala", ".rs"),
    *(".go", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".f", ".f90", ".sh", ".bash"),
    *(".yaml", ".yml", ".toml", ".cfg", ".ini"),
}
_SOURCE_NAMES = ("makefile", "cmakelists.txt", "requirements*.txt", "licen[cs]e*", "copying*")


def is_source(name: str, content: bytes) -> bool:
    """Say whether a file of a script's folder is code or settings. Any other may hold data."""
    path = Path(name.lower())
    is_named = path.suffix in _SOURCE_SUFFIXES or any(map(path.match, _SOURCE_NAMES))
    return (is_named or content.startswith(b"#!")) and b"\0" not in content


class Scrubber:
    def __init__(self, studies: Sequence[Results], folders: Iterable[Path] = ()) -> None:
        private = {*folders, *(folder for results in studies for folder in _folders_of(results))}
        # /tmp and /data name nobody, and code may hold them for other reasons.
        named = {folder for folder in private if folder.is_absolute() and len(folder.parts) > 2}
        named |= {Path.home()} - {Path("/")}
        longest_first = sorted(map(bytes, named), key=len, reverse=True)
        choices = b"|".join([*map(re.escape, longest_first), _HOMES])
        self._folders = re.compile(rb"(?:(?<![\w.-])|(?<=file://))(?:%b)(?![\w.-])" % choices)
        hosts = {record.host for results in studies for record in results.records.values()}
        names = sorted(filter(None, hosts), key=len, reverse=True)
        self._hosts = re.compile(
            "|".join(rf"(?<![\w-]){re.escape(n)}(?![\w-])" for n in names) or "(?!)"
        )

    def clean(self, value: Any, key: str = "") -> Any:
        """Cut each path down to its last part, and passwords from addresses.

        A host may share its name with a method or a data set, so it is cut only from text that a
        program wrote.
        """
        if isinstance(value, dict):
            if value.get("warning") and "catalogue" in value and not value["catalogue"]:
                value = value | {"warning": _CELLS.sub("[...]", value["warning"])}
            within = key if key == "diagnostics" else ""
            return {name: self.clean(item, within or name) for name, item in value.items()}
        if isinstance(value, list):
            return [self.clean(item, key) for item in value]
        if not isinstance(value, str):
            return value
        if key == "error":
            value = _OUTPUT.sub("", value)
        if whole := _WHOLE_PATH.match(value):
            value = value[whole.end() :]
        value = _FOLDERS.sub("", _QUOTED_FOLDERS.sub("", value))
        value = _ADDRESS.sub(lambda match: redact(match[0]), value)
        return (
            self._hosts.sub("HOST", value) if key in ("error", "diagnostics", "device") else value
        )

    def clean_source(self, source: bytes) -> bytes:
        """Cut only the user's own folders and passwords, since code must keep its other slashes."""
        return _PASSWORD.sub(rb"\1@", self._folders.sub(b"/PATH", source))

    def clean_line(self, line: bytes) -> bytes:
        """Clean the JSON file that keeps a command's line."""
        return json.dumps(self.clean(json.loads(line)), indent=1).encode()

    def cleaned(self, model: ModelT) -> ModelT:
        return type(model).model_validate(self.clean(model.model_dump(mode="json")))


def _folders_of(results: Results) -> Iterator[Path]:
    yield results.store.out.absolute()
    for method in results.plan.methods:
        yield from map(Path, method.roots)
    for entry in results.plan.datasets:
        yield from (Path(file).parent for file in (entry.source, entry.fold_file) if file)
