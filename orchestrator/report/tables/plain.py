"""Tables as Markdown and CSV."""

import csv
import html
import io
import re
from collections.abc import Iterable

from lmvcat.spreadsheet import as_text
from orchestrator.report.formulas import spelled
from orchestrator.report.tables.table import Cell, Column, Table


def to_markdown(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(cells)} |"

    def written(cell: Cell, column: Column) -> str:
        text = _escape(cell.text) or ("\N{EN DASH}" if column.numeric and column.dashes else "")
        text = f"<u>{text}</u>" if cell.second else text
        return (f"**{text}**" if cell.bold else text) + _escape(_mark(cell))

    lines = [
        line([_escape(_heading(column)) for column in table.header]),
        line([":-:" if column.numeric else ":--" for column in table.header]),
        *(line(list(map(written, row, table.header))) for block in table.blocks for row in block),
    ]
    caption = f"**{_escape(table.title)}.** {_escape(table.caption)}"
    return "\n\n".join([caption, "\n".join(lines), *map(_escape, table.notes)]) + "\n"


def to_csv(table: Table) -> str:
    """Write a table as CSV. It has no caption, so every row names its data set and condition."""
    lines = [[*table.place_titles, *map(_heading, table.columns)]]
    lines += [
        [*map(row.at, table.place_titles), *(cell.text + _mark(cell) for cell in row.cells)]
        for row in table.rows
    ]
    return csv_text(lines)


def csv_text(lines: Iterable[Iterable[str]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([as_text(spelled(cell)) for cell in line] for line in lines)
    return text.getvalue()


def _heading(column: Column) -> str:
    return f"{column.group} {column.title}" if column.group else column.title


def _mark(cell: Cell) -> str:
    return f" [{cell.mark}]" if cell.mark else ""


def _escape(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", " ".join(text.split()))
    return spelled(html.escape(escaped, quote=False), _formula)


def _formula(source: str) -> str:
    """Write a formula with no character that would end a cell or start a tag."""
    for sign, command in {"\\|": "Vert", "|": "vert", "<": "lt", ">": "gt"}.items():
        source = source.replace(sign, f"\\{command}{{}}")
    return source
