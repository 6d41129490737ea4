"""References for the built-in methods, data sets and tests. No field is given that is in doubt."""

import re
from functools import cache
from importlib.resources import files

from orchestrator.records.formats import DatasetEntry, MethodEntry

_SAME_PAPER = {"3sources_full": "3sources", "extra_trees": "extra-trees"}


@cache
def references() -> dict[str, str]:
    """A key -> its BibTeX entry."""
    text = files("orchestrator.report").joinpath("references.bib").read_text(encoding="ascii")
    return {entry[1]: entry[0] for entry in re.finditer(r"(?ms)^@\w+\{(.+?),$.*?^\}\n", text)}


def reference_of(entry: MethodEntry | DatasetEntry) -> str | None:
    """A file's name proves nothing of its origin, so only data asked for by name has one."""
    name = entry.name if isinstance(entry, MethodEntry) else entry.catalogue
    name = _SAME_PAPER.get(name or "", name)
    return name if name in references() else None


def bibliography(keys: list[str]) -> str:
    """Never empty: MLflow uploads an empty file in chunks, which can hang a proxy."""
    return "\n".join(["% What protocol.tex cites.\n", *(references()[key] for key in keys)])
