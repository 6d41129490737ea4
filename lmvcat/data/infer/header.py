"""From a grid of cells to a table: which rows are titles, the header, data and a total."""

import re
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from lmvcat.data.formats.delimited import Grid, Record, usual_width
from lmvcat.data.formats.numbers import MISSING, is_number
from lmvcat.data.formats.table import TEXT, Table
from lmvcat.data.infer.names import means_id, means_labels
from lmvcat.data.memory import require_memory
from lmvcat.data.reading import Request, shortened
from lmvcat.errors import InputError

LONGEST_CHANCE_COUNT = 5  # no row of data reads 0, 1, 2 for longer
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum):?", re.IGNORECASE)


def table_of(grid: Grid, name: str, request: Request) -> Table:
    if not grid.is_delimiter_stated and _is_one_column_of_tags(grid.first_lines()):
        grid = replace(grid, delimiter="\t")  # its tags may hold any other mark
    sample = grid.first_records()
    if not sample:
        raise InputError("The file is empty. Export it again.")
    header = _find_header(sample, request.options.header)
    if header is None:
        start = next((n for n, x in enumerate(grid.lines) if x[:1] != "#"), len(grid.lines))
        names = [""] * usual_width(sample)
    else:
        if header is not sample[0]:
            request.warnings.append(f"The table in {name} starts on line {header[0]}.")
        start, names = header[0], _names(header, sample)
    table = _body(grid, start, names)
    table.has_header, table.decimal = header is not None, grid.decimal
    is_open = header is None and request.options.header is None and len(sample) > 1
    table.may_be_numbered = is_open and longest_count(sample[0][1]) > 0
    whole = [re.sub(r"(?i)\.0+(e\+0+)?$", "", cell) for cell in sample[0][1]]
    if is_open and not table.may_be_numbered and longest_count(whole) > 2:  # 0.0, 1.0, 2.0
        request.warnings.append(
            f"The first row of {name} counts up from 0, and is read as data. If it is a header, "
            "add the option header=true; header=false says that it is not."
        )
    if header is not None and request.options.header is None and _could_be_row(header[1], table):
        table.header_may_be_row = True
        request.notes.append(f"Line {header[0]} of {name} counts up, and is read as the header.")
    _drop_total(table, name, request)
    return table


def _could_be_row(cells: list[str], table: Table) -> bool:
    """Whether it has numbers, and words only where the rows have words too."""
    if not cells[0] or _names_a_role(cells) or not any(map(is_number, filter(None, cells))):
        return False
    return all(is_number(name) or table.is_text(c) for c, name in enumerate(table.names))


def _names_a_role(cells: list[str]) -> bool:
    return any(cell.isalpha() and (means_id(cell) or means_labels(cell)) for cell in cells)


def with_numbered_header(table: Table) -> Table:
    """The table, with the first row of its data as the header."""
    assert table.blank is not None
    first = int(table.blank.argmin())
    body = table.take(np.arange(first + 1, len(table)))
    names = [column[first] for column in table.columns]
    blank = table.blank[first + 1 :]
    return replace(body, names=names, blank=blank, has_header=True, may_be_numbered=False)


def _is_one_column_of_tags(lines: list[str]) -> bool:
    first = lines[0].strip('" ') if lines else ""
    is_title = any(re.match(r'(?i)"?\w*id"?[,;\t]', line) for line in lines[1:5])
    return first.isalpha() and means_labels(first) and not is_title


def _find_header(sample: list[Record], stated: bool | None) -> Record | None:
    """The row of column names. Titles may stand above it, so it is the first row that is full."""
    if stated is False:
        return None
    width = usual_width(sample)
    regular = [cells for _, cells in sample if len(cells) == width]
    n_used = sum(any(column) for column in zip(*regular, strict=True))
    # An index column has no name.
    enough = min(n_used, max(2, min(n_used - 1, 0.75 * n_used)))
    full = next((i for i, (_, cells) in enumerate(sample) if sum(map(bool, cells)) >= enough), 0)
    for index in dict.fromkeys([full, 0]):
        cells, below = sample[index][1], [cells for _, cells in sample[index + 1 :]]
        is_comment = cells[0].startswith("#") and len(cells) != width
        if not is_comment and (stated or _names_columns(cells, below)):
            return sample[index]
    return None


def _names_columns(cells: list[str], below: list[list[str]]) -> bool:
    if _names_a_role(cells):
        return True
    columns = [
        (cell, [value for value in rest if value.lower() not in MISSING])
        for cell, *rest in zip_longest(cells, *below, fillvalue="")
    ]
    if _is_numbered(columns):
        return True
    over_numbers = [cell for cell, rest in columns if sum(map(is_number, rest)) > len(rest) / 2]
    if not all(map(is_number, over_numbers)):
        # One bad cell among numbers is a fault in a first row of data.
        return (
            sum(not is_number(cell) for cell in cells) > 1 or len(cells) < 3 or _counts(cells[1:])
        )
    if not any(map(is_number, filter(None, cells))):
        return not any(cell in rest for cell, rest in columns)
    # pandas numbers its columns from 0, after a cell for the index if it writes one.
    numbers = cells if cells[0].isdigit() else cells[1:]
    whole = all(cell.isdigit() for row in below for cell in row[-len(numbers) :])
    return _counts(numbers) and (
        not cells[0] or len(numbers) > 3 or (numbers[0] == "0" and not whole)
    )


def _counts(cells: list[str]) -> bool:
    return bool(cells) and any(cells == [str(n + k) for n in range(len(cells))] for k in (0, 1))


def _is_numbered(columns: list[tuple[str, list[str]]]) -> bool:
    """pandas' default names, perhaps of several frames side by side, or beside named columns."""
    numbered = [(cell, rest) for cell, rest in columns if cell and is_number(cell)]
    longest = longest_count([cell for cell, _ in numbered])
    return longest > LONGEST_CHANCE_COUNT or (
        longest > 1 and any(_stands_out(*column) for column in numbered)
    )


def longest_count(cells: list[str]) -> int:
    """The longest run, if the cells count up from 0 time and again; otherwise 0."""
    longest = expected = 0
    if sum(map(str.isdigit, cells)) > len(cells) / 2:  # a column's format reaches its header too
        cells = [re.sub(r"(?i)(?<=\d)(\.0+)?(e\+0+)?$", "", cell) for cell in cells]
    for cell in cells:
        # On reading such a header, pandas renames the second 0 to 0.1.
        number = re.fullmatch(r"([0-9]{1,9})(\.[1-9])?", cell)
        if not number or int(number[1]) not in (0, expected):
            return 0
        if number[2] and int(number[1]) >= longest:
            return 0
        expected = int(number[1]) + 1
        longest = max(longest, expected)
    return longest


def _stands_out(cell: str, below: list[str]) -> bool:
    """A whole number above fractions alone, or a 2 above a long column of zeros and ones."""
    if cell == "0" or not cell.isdigit() or len(below) < 3:
        return False
    is_binary = len(below) >= 20 and set(below) == {"0", "1"}
    return (is_binary and cell != "1") or not any(v.lstrip("-").isdigit() for v in below)


def _names(header: Record, sample: list[Record]) -> list[str]:
    line, names = header[0], [header[1][0].removeprefix("# "), *header[1][1:]]
    rows = [cells for number, cells in sample if number > line]
    # R leaves the header one cell short when it writes row names.
    is_short = all(len(cells) == len(names) + 1 for cells in rows) and not means_id(names[0])
    if is_short and any(cells[-1] for cells in rows) and len({c[0] for c in rows}) == len(rows):
        return ["", *names]
    return names


def _body(source: Grid, start: int, names: list[str]) -> Table:
    lines, delimiter, width = source.lines, source.delimiter, len(names)
    n_named = max((index + 1 for index, name in enumerate(names) if name), default=width)
    require_memory(24 * len(lines) * width, "Its cells")
    grid = np.zeros((len(lines), width), TEXT)
    numbers: list[int] = []
    blank: list[bool] = []
    for line, cells in source.records():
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


def _drop_total(table: Table, name: str, request: Request) -> None:
    assert table.blank is not None
    last = np.flatnonzero(~table.blank)[-1]
    first = next(column for column in table.columns if column[last])
    if _TOTAL.fullmatch(first[last]) and (first == first[last]).sum() == 1 < (~table.blank).sum():
        request.warnings.append(f"Line {table.lines[last]} of {name} is a total, and is left out.")
        table.blank[last] = True
        for column in table.columns:
            column[last] = ""
