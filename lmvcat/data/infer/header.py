"""From a grid of cells to a table: which rows are titles, the header, data and a total."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from lmvcat.data.formats.delimited import Grid, Record, count_comments, usual_width
from lmvcat.data.formats.numbers import MISSING, is_number, parse_number
from lmvcat.data.formats.table import TEXT, Table
from lmvcat.data.infer.names import means_id, means_labels
from lmvcat.data.memory import require_memory
from lmvcat.data.reading import Request, shortened
from lmvcat.errors import InputError

LONGEST_CHANCE_COUNT = 5  # no row of data reads 0, 1, 2 for longer
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum):?", re.IGNORECASE)


def table_of(grid: Grid, name: str, request: Request) -> Table:
    stated, n_comments = request.options.header, count_comments(grid.lines)
    n_skipped = _count_skipped(grid, n_comments, stated)
    if n_skipped:
        request.notes.append(
            f"{name}: the lines up to line {n_skipped} start with #, and are skipped."
        )
        grid = _blanked(grid, n_skipped)
    if not grid.is_delimiter_stated and _is_one_column_of_tags(grid.first_lines()):
        grid = replace(grid, delimiter="\t")  # its tags may hold any other mark
    sample = grid.first_records()
    if not sample:
        raise InputError("The file is empty. Export it again.")
    wanted = [{feature.name for feature in view} for view in request.wanted.values()]
    has_wanted = any(len(names) > 1 and names <= {*sample[0][1]} for names in wanted)
    if stated is None and (has_wanted or request.layout.get("header")):
        stated = True  # as in a model's training data, though the names may be numbers
    header = _find_header(sample, stated)
    if header is None:  # among names, #1 is one more
        start = n_comments if is_number(sample[-1][1][0]) else n_skipped
        names = [""] * usual_width(sample)
    else:
        if header is not sample[0]:
            request.warnings.append(f"The table in {name} starts on line {header[0]}.")
        start, names = header[0], _names(header, sample, request)
    table = _body(grid, start, names)
    table.has_header, table.decimal = header is not None, grid.decimal
    is_undecided = header is None and stated is None and len(sample) > 1
    first = sample[0][1]
    table.may_be_numbered = is_undecided and (longest_count(first) > 0 or counts_past_two(first))
    if header is not None and stated is None and _could_be_row(header[1], table):
        table.header_may_be_row = True
        request.notes.append(f"Line {header[0]} of {name} counts up, and is read as the header.")
    _drop_total(table, name, request)
    return table


def _blanked(grid: Grid, n_lines: int) -> Grid:
    return replace(grid, lines=[""] * n_lines + grid.lines[n_lines:])


def _count_skipped(grid: Grid, n_comments: int, stated: bool | None) -> int:
    """Count the # lines to skip. One with a name for each column may be the header, and stays."""
    sample = _blanked(grid, n_comments).first_records() if n_comments else []
    if not sample:
        return 0
    width, full = usual_width(sample), []
    for number, line in enumerate(grid.lines[:n_comments]):
        with suppress(InputError):  # a comment need not close its quotes
            cells = next(replace(grid, lines=[line]).records())[1]
            if len(cells) == width and sum(map(bool, cells)) >= min(width, max(2, width - 1)):
                full.append(number)
    first, below = sample[0][1], [cells for _, cells in sample[1:]]
    words = [not is_number(cell) for cell in _over_numbers(_columns(first, below))]
    has_header = 2 * sum(words) > len(words) or (
        first[0] != "" and (means_id(first[0]) or means_labels(first[0]))
    )
    has_header = has_header or (len(full) > 1 and _names_columns(first, below))
    return n_comments if has_header or stated is False or not full else full[0]


def _could_be_row(cells: list[str], table: Table) -> bool:
    """Whether it has numbers, and words only where the rows have words too."""
    if not cells[0] or _names_a_role(cells) or not any(map(is_number, filter(None, cells))):
        return False
    return all(is_number(name) or table.is_text(c) for c, name in enumerate(table.names))


def _names_a_role(cells: list[str]) -> bool:
    return any(cell.isalpha() and (means_id(cell) or means_labels(cell)) for cell in cells)


def with_numbered_header(table: Table) -> Table:
    """Return the table, with the first row of its data as the header."""
    assert table.blank is not None
    first = int(table.blank.argmin())
    body = table.take(np.arange(first + 1, len(table)))
    names = [column[first] for column in table.columns]
    blank = table.blank[first + 1 :]
    return replace(body, names=names, blank=blank, has_header=True, may_be_numbered=False)


def _is_one_column_of_tags(lines: list[str]) -> bool:
    first = lines[0].strip('" ') if lines else ""
    is_title = any(re.match(r'(?i)"?\w*id"?[,;\t]', line) for line in lines[1:5])
    pairs = [re.split("[,;]", line, maxsplit=1) for line in lines[1:]]
    has_row_names = len({pair[0] for pair in pairs if len(pair) == 2}) == len(pairs) > 7  # from R
    return first.isalpha() and means_labels(first) and not is_title and not has_row_names


def _find_header(sample: list[Record], stated: bool | None) -> Record | None:
    """Find the row of column names: the first full row, since titles may stand above it."""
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
    columns = _columns(cells, below)
    if _is_numbered(columns):
        return True
    over_numbers = _over_numbers(columns)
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


def _columns(cells: list[str], below: list[list[str]]) -> list[tuple[str, list[str]]]:
    """Pair each cell with the values below it."""
    columns = zip_longest(cells, *below, fillvalue="")
    return [(cell, [v for v in rest if v.lower() not in MISSING]) for cell, *rest in columns]


def _over_numbers(columns: list[tuple[str, list[str]]]) -> list[str]:
    return [cell for cell, rest in columns if sum(map(is_number, rest)) > len(rest) / 2]


def _counts(cells: list[str]) -> bool:
    return bool(cells) and any(cells == [str(n + k) for n in range(len(cells))] for k in (0, 1))


def _is_numbered(columns: list[tuple[str, list[str]]]) -> bool:
    """Whether the cells are pandas' default names, perhaps of several frames side by side."""
    numbered = [(cell, rest) for cell, rest in columns if cell and is_number(cell)]
    longest = longest_count([cell for cell, _ in numbered])
    return longest > LONGEST_CHANCE_COUNT or (
        longest > 1 and any(_stands_out(*column) for column in numbered)
    )


def longest_count(cells: list[str]) -> int:
    """Return the longest run, if the cells count up from 0 time and again; otherwise 0."""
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


def counts_past_two(cells: list[str]) -> bool:
    """Whether the cells count 0, 1, 2 or further, also if written as 0.0, 1.0, 2.0."""
    return longest_count([re.sub(r"(?i)\.0+(e\+0+)?$", "", cell) for cell in cells]) > 2


def header_stands_out(table: Table) -> bool:
    """Whether some number in the header is unlike every value in its column."""
    columns = zip(table.names, table.columns, strict=True)
    return any(
        _stands_out(name, [v for v in column.tolist() if v.lower() not in MISSING])
        for name, column in columns
    )


def _stands_out(cell: str, below: list[str]) -> bool:
    """Whether it is a whole number above fractions, or a 2 above many zeros and ones."""
    if cell == "0" or not cell.isdigit() or len(below) < 3:
        return False
    is_binary = len(below) >= 20 and set(below) == {"0", "1"}
    return (is_binary and cell != "1") or not any(v.lstrip("-").isdigit() for v in below)


def _names(header: Record, sample: list[Record], request: Request) -> list[str]:
    """Give each column its name. R leaves the header one cell short when it writes row names."""
    line, names = header[0], [header[1][0].removeprefix("# "), *header[1][1:]]
    rows = [cells for number, cells in sample if number > line]
    firsts = [cells[0] for cells in rows]
    is_their_stem = len(names[0]) > 2 and all(cell.startswith(names[0]) for cell in firsts)
    is_named = means_id(names[0]) or is_their_stem  # as `tea` is above tea1 and tea2
    has_fractions = any(is_number(cell) and not cell.isdigit() for cell in firsts)
    are_ids = not has_fractions and len(set(firsts)) == len(rows)
    samples_in = request.options.samples_in or request.layout.get("samples_in")
    may_name_rows = are_ids or samples_in == "columns"  # features' names may repeat
    n_named = max((n for n, name in enumerate(names, 1) if name), default=0)
    n_filled = max((n for cells in rows for n, cell in enumerate(cells, 1) if cell), default=0)
    if is_named or not may_name_rows or n_filled != n_named + 1:
        return names
    if all(len(cells) == len(names) + 1 for cells in rows):
        return ["", *names]
    lasts = ["".join(cells[n_named:]) for cells in rows]
    is_shifted = all(lasts) and all(map(is_number, lasts)) and not _counts(lasts)
    if is_shifted and not any(map(is_number, firsts)) and request.options.id_column is None:
        raise InputError(
            f"Line {line} has {n_named} names for {n_filled} columns, so '{shortened(names[0])}' "
            "may name the first column or the second. Give every column a name."
        )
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
    """Leave out a last row that is called a total, if its cells agree."""
    assert table.blank is not None
    *rows, last = np.flatnonzero(~table.blank)
    first, *others = (column for column in table.columns if column[last])
    if not rows or not _TOTAL.fullmatch(first[last]) or (first == first[last]).sum() > 1:
        return
    is_among_names = not all(map(is_number, first[rows].tolist()))
    if is_among_names and others and not any(_adds_up(c[rows].tolist(), c[last]) for c in others):
        raise InputError(
            f"Line {table.lines[last]} is called '{first[last]}', but holds no sum of the lines "
            "above it. Remove it if it is a summary, and rename it if it is data."
        )
    request.warnings.append(f"Line {table.lines[last]} of {name} is a total, and is left out.")
    table.blank[last] = True
    for column in table.columns:
        column[last] = ""


def _adds_up(cells: list[str], total: str) -> bool:
    for decimal in ".,":
        values = np.array([parse_number(text, decimal) for text in (*cells, total)], float)
        if values[-1] and np.isclose(np.nansum(values[:-1]), values[-1], rtol=0.005):
            return True
    return False
