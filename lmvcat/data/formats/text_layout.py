"""Finding a text table's delimiter and header from its first rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, zip_longest

from lmvcat.data.formats.numbers import MISSING, is_number
from lmvcat.data.names import means_id, means_labels
from lmvcat.errors import InputError

_DELIMITERS = "\t;,|"  # a tie goes to the earlier one, since commas also stand inside numbers
_SAMPLE = 40

Record = tuple[int, list[str]]  # the line that it starts on, and its cells


def records(lines: list[str], delimiter: str) -> Iterator[Record]:
    source = (line.strip().replace("\t", " ") for line in lines) if delimiter == " " else lines
    reader = csv.reader(
        (f"{line}\n" for line in source), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    start = 1
    try:
        for cells in reader:
            yield start, [cell.strip() for cell in cells]
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Line {start} cannot be split into cells ({error}). Check its quotes, and that the "
            "file is not cut short."
        ) from None


def first_records(lines: list[str], delimiter: str) -> list[Record]:
    return list(islice((row for row in records(lines, delimiter) if any(row[1])), _SAMPLE))


def usual_width(sample: list[Record]) -> int:
    counts = Counter(len(cells) for _, cells in sample)
    return max(counts, key=lambda width: (counts[width], width))


def find_delimiter(lines: list[str], stated: str | None) -> str:
    """The mark that splits the most rows into the same number of cells."""
    if stated is not None:
        stated = {"tab": "\t", "\\t": "\t", "space": " "}.get(stated, stated)
        if len(stated) != 1 or stated in '"\r\n':
            raise InputError(f"The delimiter must be one character, tab or space, not {stated!r}.")
        return stated
    filled = list(islice(filter(str.strip, lines), _SAMPLE))
    if not filled:
        return ","
    regularity = {}
    for delimiter in _DELIMITERS:
        try:
            sample = first_records(lines, delimiter)
        except InputError:  # quotes only make sense with the right delimiter
            continue
        if sample and (width := usual_width(sample)) > 1:
            regularity[delimiter] = sum(len(cells) == width for _, cells in sample)
    first = filled[0].strip('" ')
    under_title = any(re.match(r'(?i)"?\w*id"?[,;\t]', line) for line in filled[1:5])
    if first.isalpha() and means_labels(first) and not under_title:
        return "\t"  # one column, whose tags may hold any other mark
    if regularity:
        return max(regularity, key=regularity.__getitem__)
    if len(last := filled[-1].split()) > 1 and all(map(is_number, last)):
        return " "
    return max(",;\t|", key=filled[0].count)


def find_header(sample: list[Record], stated: bool | None) -> Record | None:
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
    if any(cell.isalpha() and (means_id(cell) or means_labels(cell)) for cell in cells):
        return True
    columns = [
        (cell, [value for value in rest if value.lower() not in MISSING])
        for cell, *rest in zip_longest(cells, *below, fillvalue="")
    ]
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
