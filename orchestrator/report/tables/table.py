"""A table, apart from the format that it is written in. All its text is plain text."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby

from orchestrator.report.wording import UNSET, Place, setting, shared

TICK = "\N{CHECK MARK}"
FEWER_FOLDS = "A mark such as n=2 gives the number of folds behind a value, where some are lacking."


@dataclass(frozen=True)
class Cell:
    text: str = ""  # empty where there is no value
    bold: bool = False
    mark: str = ""  # a note explains it
    second: bool = False  # underlined


@dataclass(frozen=True)
class Column:
    title: str
    group: str = ""  # a heading over neighbouring columns
    numeric: bool = True
    dashes: bool = True  # for the empty cells of a numeric column
    leads: bool = False  # the page, which may have to scroll, shows it before the others


def text_columns(*titles: str) -> list[Column]:
    return [Column(title, numeric=False) for title in titles]


@dataclass(frozen=True)
class Row:
    place: Place
    cells: list[Cell]
    part: str = ""  # a rule divides rows of different parts
    is_minor: bool = False  # the section leaves it to the appendix

    def at(self, title: str) -> str:
        return self.place.get(title, UNSET.get(title, ""))


@dataclass(frozen=True)
class Table:
    name: str  # the stem of its files
    title: str
    about: str
    columns: list[Column]
    rows: list[Row]
    notes: list[str] = field(default_factory=list)  # for the paper's reader
    remarks: list[str] = field(default_factory=list)  # for its author, so on the page alone

    @cached_property
    def common(self) -> Place:
        """Return the place that all rows share, which the caption names in place of columns."""
        return shared([row.place for row in self.rows])

    @property
    def caption(self) -> str:
        return self.about + setting(self.common)

    @cached_property
    def place_titles(self) -> list[str]:
        return list(dict.fromkeys(title for row in self.rows for title in row.place))

    @cached_property
    def _leading(self) -> list[str]:
        return [title for title in self.place_titles if title not in self.common]

    @cached_property
    def header(self) -> list[Column]:
        return [*text_columns(*self._leading), *self.columns]

    @property
    def naming_columns(self) -> int:
        """Count the header's first columns, which say what a row is."""
        return len(self._leading) + 1

    @property
    def spans(self) -> list[tuple[str, int]]:
        """List the headings over the header, each with its number of columns."""
        groups = [column.group for column in self.header]
        return [(name, len(list(run))) for name, run in groupby(groups)] if any(groups) else []

    @cached_property
    def blocks(self) -> list[list[list[Cell]]]:
        """Divide the rows under `header` at the rules. A block names its place once."""
        blocks = []
        for _, run in groupby(self.rows, lambda row: (row.place, row.part)):
            rows = list(run)
            place = [Cell(rows[0].at(title)) for title in self._leading]
            blank = [Cell()] * len(place)
            blocks.append([[*(blank if i else place), *row.cells] for i, row in enumerate(rows)])
        if all(len(block) == 1 for block in blocks):
            return [[block[0] for block in blocks]]
        return blocks


def mean_cell(scores: Sequence[float], folds: int) -> Cell:
    """Write `mean (std)`, marked where it rests on fewer than `folds` scores."""
    if not scores:
        return Cell()
    text = mean_text(statistics.fmean(scores), statistics.stdev(scores) if scores[1:] else None)
    return Cell(text, mark=fold_mark(len(scores), folds))


def mean_text(mean: float, std: float | None) -> str:
    return f"{mean:.3f}" if std is None else f"{mean:.3f} ({std:.3f})"


def fold_mark(n: int, folds: int) -> str:
    return f"n={n}" if n < folds else ""


def with_best_marked(
    cells: Sequence[Cell], *, lowest: bool = False, second: bool = True
) -> list[Cell]:
    """Mark the best mean as printed, and the second. One over fewer folds gets no mark."""
    means = [float(cell.text.split()[0]) if cell.text else None for cell in cells]
    known = sorted((mean for mean in means if mean is not None), reverse=not lowest)
    best = known[0] if len(known) > 1 else math.nan
    # Two that share the first place leave no second, and the last of two deserves no mark.
    next_best = known[1] if second and len(known) > 2 and known[1] != best else math.nan
    return [
        cell if cell.mark else replace(cell, bold=mean == best, second=mean == next_best)
        for cell, mean in zip(cells, means, strict=True)
    ]


def best_notes(rows: Sequence[Row]) -> list[str]:
    cells = [cell for row in rows for cell in row.cells]
    second = " and the second underlined" if any(cell.second for cell in cells) else ""
    note = f"The best mean is bold{second}, which implies no test."
    return [note] if any(cell.bold for cell in cells) else []


def fold_notes(rows: Iterable[Row]) -> list[str]:
    marked = any(cell.mark.startswith("n=") for row in rows for cell in row.cells)
    return [FEWER_FOLDS] if marked else []
