"""Fitting a table to a page without shrinking it: smaller type, wrapped cells, then several floats.

Widths are upper bounds for Computer Modern, which is wider than the Times of most templates.
"""

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby

from orchestrator.report.formulas import is_formula, spelled
from orchestrator.report.tables.table import Cell, Column, Table
from orchestrator.report.wording import grouped

# In points, from the article class on letter paper. Conference templates are no narrower.
COLUMN, BOTH_COLUMNS, ONE_COLUMN, HEIGHT = 225, 465, 343, 535

_STRETCH = {9: 1.03, 8: 1.065, 7: 1.14}  # small sizes of the font are drawn wider
_BOLD = 1.16
_LONGEST_WORD = 16  # ems, or about 30 letters
_EMS = {
    character: width
    for characters, width in {
        "ijl.,:;!'|[]": 0.3,
        " f-": 0.335,
        "()rstI": 0.4,
        "cez": 0.445,
        "0123456789ago/*$J": 0.51,
        "bdhknpquvxyS": 0.556,
        "ABCDEFGHKLNOPQRTUVXYZw+=<>": 0.785,
    }.items()
    for character in characters
}


@dataclass(frozen=True)
class Style:
    size: int  # of the type, in points
    padding: float  # on each side of a cell
    stacked: bool = False  # a standard deviation stands below its mean
    wrap: int = 200  # the widest line of a text cell, in ems
    short: bool = False  # .726 (.012), as the field writes it, with the mean alone in bold

    @property
    def line_height(self) -> float:
        return 1.2 * self.size


_ROOMY = (Style(9, 5), Style(8, 4), Style(7, 3))
_TIGHT = (
    Style(8, 4, wrap=34),
    Style(8, 4, wrap=16),
    Style(7, 2.5, wrap=16, short=True),
    Style(8, 3, True, 16),
    Style(7, 2.5, True, 12),
)

Lines = list[str]  # of one cell


@dataclass(frozen=True)
class Part:
    """One float."""

    columns: list[Column]
    headings: list[Lines]
    groups: dict[str, Lines]
    blocks: list[list[list[tuple[Cell, Lines]]]]


@dataclass(frozen=True)
class Fitted:
    style: Style
    is_wide: bool  # it spans both columns
    width: float
    parts: list[Part]


def fit(table: Table, columns: int) -> Fitted:
    """Choose the first style that keeps the table whole, or else share out its columns."""
    page = ONE_COLUMN if columns == 1 else BOTH_COLUMNS
    ways = [(style, page) for style in (*_ROOMY[:2], *_TIGHT[:2], _ROOMY[2], *_TIGHT[2:])]
    for style, room in [(style, COLUMN) for style in _ROOMY if columns == 2] + ways:
        sheet = _Sheet(table, style)
        # Long notes under a narrow table would leave no room for its rows.
        if sheet.width(sheet.every) <= room and sheet.text_height(room) < HEIGHT / 2:
            break
    sets = list(sheet.column_sets(room))
    parts = [part for indices in sets for part in sheet.parts(indices, room)]
    return Fitted(style, room == BOTH_COLUMNS, max(map(sheet.width, sets)), parts)


@lru_cache(maxsize=4096)
def ems(text: str) -> float:
    return sum(_EMS.get(c) or _other_ems(c) for c in text)


def _other_ems(character: str) -> float:
    """Estimate the width of a formula or a rare character, which may be set as a code point."""
    if is_formula(character):
        return 0.8 * len(re.sub(r"[$_^{} ]", "", re.sub(r"\\[A-Za-z]+", "x", spelled(character))))
    is_drawn = unicodedata.normalize("NFD", character)[0].isascii() and character < "\u0100"
    return 1.05 if is_drawn or character in _ONE_GLYPH else 6.0


_ONE_GLYPH = set("\N{CHECK MARK}\N{EN DASH}\N{MINUS SIGN}±×αβγδελμστ“”₀₁₂₃₄₅₆₇₈₉")  # noqa: RUF001


def wrapped(text: str, limit: float) -> Lines:
    """Break a text into lines at its spaces. Only a word that no column could hold is cut."""
    whole = " ".join(text.split())
    if ems(whole) <= limit:
        return [whole]
    lines = [""]
    for word in text.split():
        for number, piece in enumerate(_pieces(word)):
            joint = " " if lines[-1] and number == 0 else ""
            if lines[-1] and ems(lines[-1] + joint + piece) > limit:
                lines.append(piece)
            else:
                lines[-1] += joint + piece
    return lines


def _pieces(word: str) -> list[str]:
    """Cut a long name, such as a path or a taxon, after its punctuation."""
    parts = [word] if ems(word) <= _LONGEST_WORD else re.findall(r"[^\W_]+[\W_]*|[\W_]+", word)
    return [piece for part in parts for piece in ([part] if ems(part) <= _LONGEST_WORD else part)]


class _Sheet:
    """A table's cells in one style, broken into lines and measured."""

    def __init__(self, table: Table, style: Style) -> None:
        self.table, self.style, header = table, style, table.header
        self.every = list(range(len(header)))
        self.blocks = [list(map(self._row, block)) for block in table.blocks]
        rows = [row for block in self.blocks for row in block]
        body = [max((_cell_ems(*row[i], style) for row in rows), default=0.0) for i in self.every]
        self.headings = [
            wrapped(column.title, max(width, _longest_word(column.title), 3))
            for column, width in zip(header, body, strict=True)
        ]
        self.ems = [max(width, *map(ems, h)) for width, h in zip(body, self.headings, strict=True)]
        for name, columns in grouped(self.every, self._group).items():  # room for their heading
            lack = _longest_word(name) - sum(self.ems[i] for i in columns)
            for i in columns:
                self.ems[i] += max(0, lack) / len(columns)
        self.scale = style.size * _STRETCH[style.size]

    def _row(self, cells: list[Cell]) -> list[tuple[Cell, Lines]]:
        return list(zip(cells, map(self._lines, cells, self.table.header), strict=True))

    def _lines(self, cell: Cell, column: Column) -> Lines:
        mark = f"[{cell.mark}]" if cell.mark else ""
        if not column.numeric:
            return wrapped(f"{cell.text} {mark}", self.style.wrap)
        if self.style.stacked:
            return [*cell.text.replace(" (", "\n(").split("\n"), *filter(None, [mark])]
        text = re.sub(r"(?<![\d,])0(?=\.)", "", cell.text) if self.style.short else cell.text
        return [f"{text} {mark}".strip()]

    def width(self, columns: list[int]) -> float:
        gaps = 2 * self.style.padding * (len(columns) - 1)
        return self.scale * sum(self.ems[i] for i in columns) + gaps

    def text_height(self, room: float) -> float:
        """Estimate the height of the caption, at 10 points, and of the notes."""
        table = self.table
        caption = math.ceil(11 * ems(f"Table 10: {table.title}. {table.caption}") / room)
        notes = math.ceil(1.1 * self.scale * ems(" ".join(table.notes)) / room)
        return 12 * caption + self.style.line_height * notes + 25

    def column_sets(self, room: float) -> Iterator[list[int]]:
        """Share the columns about evenly among sets, each led by the columns that name a row."""
        naming = self.every[: self.table.naming_columns]
        while naming and self.width(naming) > room / 2 and self.width(self.every) > room:
            naming = naming[1:]
        rest = [i for i in self.every if i not in naming]
        runs = [list(run) for _, run in groupby(rest, lambda i: self._group(i) or i)]
        if any(self.width([*naming, *run]) > room for run in runs):
            runs = [[i] for i in rest]  # not even the columns under one heading fit together
        for count in range(1, len(runs) + 1):
            size = math.ceil(len(runs) / count)
            sets = [sum(runs[start : start + size], naming) for start in range(0, len(runs), size)]
            if size == 1 or max(map(self.width, sets)) <= room:
                yield from map(sorted, sets)
                return
        yield naming

    def parts(self, columns: list[int], room: float) -> Iterator[Part]:
        """Cut the rows into floats that fit a page, at a rule where possible."""
        header = [self.table.header[i] for i in columns]
        groups = {
            name: wrapped(name, sum(self.ems[i] for i in columns if self._group(i) == name))
            for name in dict.fromkeys(column.group for column in header if column.group)
        }
        part = Part(header, [self.headings[i] for i in columns], groups, [])
        head = max(map(len, part.headings)) + max(map(len, groups.values()), default=0) + 2
        lines = max(6, (HEIGHT - self.text_height(room)) / self.style.line_height - head)
        if len(self.blocks) == 1:  # evenly, so that no float is left with a row or two
            total = sum(max(len(row[i][1]) for i in columns) for row in self.blocks[0])
            lines = min(lines, 1.2 * total / math.ceil((total + 1) / lines) + 3)
        used, leading = 0.0, self.table.naming_columns - 1
        for block in self.blocks:
            rows = [[row[i] for i in columns] for row in block]
            heights = list(map(self._height, rows))
            if part.blocks and used + sum(heights) + 1 > lines:
                yield part
                part, used = replace(part, blocks=[]), 0.0
            part.blocks.append([])
            used += 0.7
            for row, height in zip(rows, heights, strict=True):
                if part.blocks[-1] and used + height > lines:
                    yield part
                    row = [  # the new float names its place again
                        first if i < leading and not cell[0].text else cell
                        for i, first, cell in zip(columns, rows[0], row, strict=True)
                    ]
                    part, used = replace(part, blocks=[[]]), 0.7
                part.blocks[-1].append(row)
                used += self._height(row)
        yield part

    def _height(self, row: list[tuple[Cell, Lines]]) -> float:
        return max(len(lines) for _, lines in row) + (0.2 if self.style.stacked else 0)

    def _group(self, index: int) -> str:
        return self.table.header[index].group


def _cell_ems(cell: Cell, lines: Lines, style: Style) -> float:
    # A minus sign is wider than the hyphen that stands for it.
    widths = [ems(line) + 0.45 * line.count("-") * line[-1:].isdigit() for line in lines]
    bold = ems(lines[0].partition(" ")[0]) if style.short else widths[0]
    return max(widths[0] + (_BOLD - 1) * bold * cell.bold, *widths) + 0.45 * (lines[0][:2] == "[-")


def _longest_word(text: str) -> float:
    return min(max(map(ems, text.split()), default=0.0), _LONGEST_WORD) + 1e-6
