"""Running text that cites papers and refers to floats."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

from orchestrator.records.formats import DatasetEntry, MethodEntry
from orchestrator.report.references import reference_of
from orchestrator.report.tables.latex import prose
from orchestrator.report.wording import listing


@dataclass(frozen=True)
class Cite:
    key: str
    command: str = "cite"


Piece = str | Cite


def cite(entry: DatasetEntry | MethodEntry) -> list[Cite]:
    return [Cite(key)] if (key := reference_of(entry)) else []


def series(items: Iterable[list[Piece]]) -> Iterator[Piece]:
    listed = list(items)
    for index, pieces in enumerate(listed):
        yield "" if index == 0 else " and " if index == len(listed) - 1 else ", "
        yield from pieces


def every(names: Iterable[str]) -> str:
    return listing(names, limit=10**6)


def to_latex(paragraphs: Iterable[list[Piece]]) -> str:
    """Under natbib, a plain \\cite would put the authors' names into the sentence."""
    body = "\n\n".join(filter(None, map(_paragraph, paragraphs)))
    natbib = r"\ifdefined\citep\let\cite\citep\fi" * (r"\cite{" in body)
    return f"\\begin{{sloppypar}}{natbib}\n{body}\n\\end{{sloppypar}}\n"


def _paragraph(pieces: list[Piece]) -> str:
    written = ""
    for is_text, run in groupby(pieces, lambda piece: isinstance(piece, str)):
        if is_text:
            text = "".join(map(str, run))
            written += " " * text.startswith(" ") + prose(text)
        else:
            written += "".join(rf"~\{p.command}{{{p.key}}}" for p in run if isinstance(p, Cite))
    return written.strip()
