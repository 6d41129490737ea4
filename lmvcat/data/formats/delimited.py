"""CSV and TSV files, as programs, spreadsheets and people write them."""

import re
from pathlib import Path

import numpy as np

from lmvcat.data.formats import text_layout as layout
from lmvcat.data.formats.table import TEXT, Table
from lmvcat.data.formats.text import read_text
from lmvcat.data.memory import require_memory
from lmvcat.data.names import means_id
from lmvcat.data.reading import Request, shortened
from lmvcat.errors import InputError

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum):?", re.IGNORECASE)


def read_table(path: Path, request: Request) -> Table:
    lines = read_text(path, request).removesuffix("\n").split("\n")
    stated = request.options.delimiter
    if for_excel := re.fullmatch(r'"?sep=(.)\W*', lines[0]):
        lines[0], stated = "", stated or for_excel[1]
    delimiter = layout.find_delimiter(lines, stated)
    sample = layout.first_records(lines, delimiter)
    if not sample:
        raise InputError("The file is empty. Export it again.")
    header = layout.find_header(sample, request.options.header)
    if header is None:
        start = next((n for n, line in enumerate(lines) if not line.startswith("#")), len(lines))
        names = [""] * layout.usual_width(sample)
    else:
        if header is not sample[0]:
            request.warnings.append(f"The table in {path.name} starts on line {header[0]}.")
        start, names = header[0], _names(header, sample)
    table = _body(lines, delimiter, start, names)
    table.has_header, table.decimal = header is not None, request.options.decimal
    _drop_total(table, path, request)
    return table


def _names(header: layout.Record, sample: list[layout.Record]) -> list[str]:
    line, names = header[0], [header[1][0].removeprefix("# "), *header[1][1:]]
    rows = [cells for number, cells in sample if number > line]
    # R leaves the header one cell short when it writes row names.
    is_short = all(len(cells) == len(names) + 1 for cells in rows) and not means_id(names[0])
    if is_short and any(cells[-1] for cells in rows) and len({c[0] for c in rows}) == len(rows):
        return ["", *names]
    return names


def _body(lines: list[str], delimiter: str, start: int, names: list[str]) -> Table:
    width = len(names)
    n_named = max((index + 1 for index, name in enumerate(names) if name), default=width)
    require_memory(24 * len(lines) * width, "Its cells")
    grid = np.zeros((len(lines), width), TEXT)
    numbers: list[int] = []
    blank: list[bool] = []
    for line, cells in layout.records(lines, delimiter):
        if line <= start:
            continue
        is_blank = not any(cells)
        if not is_blank:
            if len(cells) < n_named or any(cells[width:]):
                raise InputError(
                    f"Line {line} ('{shortened(lines[line - 1])}') has {len(cells)} cells, but "
                    f"the table has {width} columns. Fix or remove it, put quotes around cells "
                    f"that hold {delimiter!r}, and check that the file is not cut short."
                )
            grid[len(numbers), : len(cells)] = cells[:width]
        numbers.append(line)
        blank.append(is_blank)
    if all(blank):
        raise InputError("The file has a header but no rows. Export it again.")
    columns = list(grid[: len(numbers)].T)
    # Delimiters at the ends of the lines.
    while not names[len(columns) - 1] and (columns[-1] == "").all():
        columns.pop()
    return Table(names[: len(columns)], columns, np.array(numbers), blank=np.array(blank))


def _drop_total(table: Table, path: Path, request: Request) -> None:
    assert table.blank is not None
    last = np.flatnonzero(~table.blank)[-1]
    first = next(column for column in table.columns if column[last])
    if _TOTAL.fullmatch(first[last]) and (first == first[last]).sum() == 1 < (~table.blank).sum():
        request.warnings.append(
            f"Line {table.lines[last]} of {path.name} is a total, and is left out."
        )
        table.blank[last] = True
        for column in table.columns:
            column[last] = ""
