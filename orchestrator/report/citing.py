"""Running text that cites papers and refers to floats, and the references that it cites."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import groupby

from orchestrator.records.formats import DatasetEntry, MethodEntry
from orchestrator.report.tables.latex import prose
from orchestrator.report.wording import listing


@dataclass(frozen=True)
class Cite:
    key: str
    command: str = "cite"


Piece = str | Cite


def cite(entry: DatasetEntry | MethodEntry) -> list[Cite]:
    key = (isinstance(entry, MethodEntry) and entry.cite) or reference_of(entry)
    return [Cite(key)] if key else []


def series(items: Iterable[list[Piece]]) -> Iterator[Piece]:
    listed = list(items)
    for index, pieces in enumerate(listed):
        yield "" if index == 0 else " and " if index == len(listed) - 1 else ", "
        yield from pieces


def every(names: Iterable[str]) -> str:
    return listing(names, limit=10**6)


def to_latex(paragraphs: Iterable[list[Piece]]) -> str:
    """Write paragraphs as LaTeX. Under natbib, citations stay in brackets."""
    body = "\n\n".join(filter(None, map(_paragraph, paragraphs)))
    natbib = r"\ifdefined\citep\let\cite\citep\fi" if r"\cite{" in body else ""
    return f"\\begin{{sloppypar}}{natbib}\n{body}\n\\end{{sloppypar}}\n"


def _paragraph(pieces: list[Piece]) -> str:
    written = ""
    for is_text, run in groupby(pieces, lambda piece: isinstance(piece, str)):
        if is_text:
            text = "".join(map(str, run))
            written += (" " if text.startswith(" ") else "") + prose(text)
        else:
            written += "".join(rf"~\{p.command}{{{p.key}}}" for p in run if isinstance(p, Cite))
    return written.strip()


_SAME_PAPER = {"3sources_full": "3sources", "extra_trees": "extra-trees"}


@cache
def references() -> dict[str, str]:
    """Read our BibTeX entries, by their keys."""
    text = files("orchestrator.report").joinpath("references.bib").read_text(encoding="ascii")
    return {entry[1]: entry[0] for entry in re.finditer(r"(?ms)^@\w+\{(.+?),$.*?^\}\n", text)}


def reference_of(entry: MethodEntry | DatasetEntry) -> str | None:
    """Return the key of our reference for it. A data set that came from a file has none."""
    name = entry.name if isinstance(entry, MethodEntry) else entry.catalogue
    name = _SAME_PAPER.get(name or "", name)
    return name if name in references() else None


def bibliography(keys: list[str]) -> str:
    """Write the .bib file. It is never empty, since MLflow's upload of one can hang a proxy."""
    entries = (references()[key] for key in keys if key in references())  # the rest are the user's
    return "\n".join(["% What protocol.tex cites.\n", *entries])
