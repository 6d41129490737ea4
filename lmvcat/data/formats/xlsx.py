"""Excel workbooks. A sheet becomes the same grid of cells as the CSV file that Excel would save."""

import csv
import io
import warnings
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any

from openpyxl import load_workbook

from lmvcat.data.formats.delimited import Grid
from lmvcat.data.memory import free_bytes, require_memory
from lmvcat.data.reading import parsing
from lmvcat.errors import InputError

_CELL_BYTES = 48
_LAST_ROW = 1_048_576


def read_sheets(path: Path, decimal: str | None) -> dict[str, Grid]:
    """Return the sheets that hold anything. A formula gives the value that Excel last saved."""
    with parsing("Excel workbook", "save it again as .xlsx, with no password"):
        with zipfile.ZipFile(path) as archive:
            require_memory(2 * sum(part.file_size for part in archive.infolist()), "Its sheets")
        with warnings.catch_warnings(), path.open("rb") as file:
            warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
            with closing(load_workbook(file, read_only=True, data_only=True)) as book:
                grids = {sheet.title: _grid(sheet, decimal) for sheet in book.worksheets}
    filled = {title: grid for title, grid in grids.items() if grid.lines}
    if not filled:
        raise InputError("The workbook is empty. Save it again.")
    return filled


def _grid(sheet: Any, decimal: str | None) -> Grid:
    what = f"Sheet '{sheet.title}'"
    n_rows, width = sheet.max_row or 0, sheet.max_column or 0
    require_memory(_CELL_BYTES * n_rows * width, f"{what}, of {n_rows:,} x {width:,} cells,")
    sheet.reset_dimensions()  # some programs declare too few
    rows: list[list[str]] = []
    room, width, has_fractions = free_bytes() / _CELL_BYTES, 0, False
    for values in sheet.iter_rows(values_only=True):
        has_fractions = has_fractions or any(isinstance(value, float) for value in values)
        cells = [_text(value, decimal or ".") for value in values]
        while cells and not cells[-1]:
            cells.pop()
        rows.append(cells)
        width = max(width, len(cells))
        if len(rows) > _LAST_ROW:
            raise ValueError(f"it has a row beyond {_LAST_ROW:,}")
        if len(rows) * width > room:
            require_memory(_CELL_BYTES * len(rows) * width, f"Even the start of {what.lower()}")
    while rows and not rows[-1]:
        rows.pop()
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(r + [""] * (width - len(r)) for r in rows)
    lines = text.getvalue().split("\n")[:-1]
    return Grid(lines, ",", decimal=decimal or ("." if has_fractions else None))


def _text(value: Any, decimal: str) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal)
    # On one line, so that a line's number is the sheet's row.
    return "" if value is None else " ".join(str(value).splitlines()).strip()
