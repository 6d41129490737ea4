"""The small tables that a study names beside its data: quoted figures and outside predictions."""

from pathlib import Path

from lmvcat.data.formats.delimited import Record, parse_grid
from lmvcat.data.formats.text import read_text
from lmvcat.errors import InputError


def read_rows(path: Path) -> tuple[list[str], list[Record]]:
    """Return the header, and each row with its line. Any usual delimiter will do."""
    if not path.is_file():
        raise InputError("There is no such file.")
    grid = parse_grid(read_text(path), None)
    rows = [row for row in grid.records() if any(row[1])]
    if len(rows) < 2:
        raise InputError("It needs a header, and at least one row below it.")
    header = rows[0][1]
    for line, cells in rows[1:]:
        if any(cells[len(header) :]):
            raise InputError(
                f"Line {line} has {len(cells)} cells, and the header {len(header)}. Put quotes "
                "around a cell that holds the delimiter."
            )
        cells[:] = [*cells, *[""] * (len(header) - len(cells))][: len(header)]
    return header, rows[1:]
