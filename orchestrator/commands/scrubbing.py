"""Cutting absolute paths, host names and passwords from what a study has stored."""

import re
from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic import BaseModel

from orchestrator.records.results import Results
from orchestrator.study.passwords import redact

ModelT = TypeVar("ModelT", bound=BaseModel)

_WHOLE_PATH = re.compile(r"(?:[A-Za-z]:\\|/)[^\n]*[/\\](?=[^/\\\n]+/?$)")
_QUOTED_FOLDERS = re.compile(r"""(?<=['"])(?:[A-Za-z]:\\|/)[^'"\n]*[/\\]""")
_FOLDERS = re.compile(r"""(?:(?<![^\s(=\[])|(?<=file://))(?:[A-Za-z]:\\|/)(?:[^\s/\\]+[/\\])+""")
_ADDRESS = re.compile(r"""\b[\w+.-]+://[^\s'"]+""")


class Scrubber:
    def __init__(self, studies: Iterable[Results]) -> None:
        hosts = {record.host for results in studies for record in results.records.values()}
        names = sorted(filter(None, hosts), key=len, reverse=True)
        self._hosts = re.compile(
            "|".join(rf"(?<![\w-]){re.escape(n)}(?![\w-])" for n in names) or "(?!)"
        )

    def clean(self, value: Any, key: str = "") -> Any:
        """A path keeps its last part. A host may share its name with a method or a data set, so it
        is cut only from text that a program wrote."""
        if isinstance(value, dict):
            within = key if key == "diagnostics" else ""
            return {name: self.clean(item, within or name) for name, item in value.items()}
        if isinstance(value, list):
            return [self.clean(item, key) for item in value]
        if not isinstance(value, str):
            return value
        if whole := _WHOLE_PATH.match(value):
            value = value[whole.end() :]
        value = _FOLDERS.sub("", _QUOTED_FOLDERS.sub("", value))
        value = _ADDRESS.sub(lambda match: redact(match[0]), value)
        return (
            self._hosts.sub("HOST", value) if key in ("error", "diagnostics", "device") else value
        )

    def cleaned(self, model: ModelT) -> ModelT:
        return type(model).model_validate(self.clean(model.model_dump(mode="json")))
