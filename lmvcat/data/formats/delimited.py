"""CSV, TSV and space-separated text: lines, and the mark that splits them into cells.

The csv module parses, since pandas tells neither a row's line nor the length of a ragged one.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile

from lmvcat.data.formats.numbers import is_number
from lmvcat.errors import InputError

_DELIMITERS = "\t;,|"  # a tie goes to the earlier one, since commas also stand inside numbers
_SAMPLE = 40

Record = tuple[int, list[str]]  # the line that it starts on, and its cells


@dataclass(frozen=True)
class Grid:
    """Rows of cells, of which any may yet be a title, a header or a total."""

    lines: list[str]
    delimiter: str
    is_delimiter_stated: bool = True
    decimal: str | None = None

    def records(self) -> Iterator[Record]:
        lines = iter(self.lines)
        if self.delimiter == " ":
            lines = (line.strip().replace("\t", " ") for line in lines)
        reader = csv.reader(
            (f"{line}\n" for line in lines),
            delimiter=self.delimiter,
            skipinitialspace=True,
            strict=True,
        )
        start = 1
        try:
            for cells in reader:
                yield start, [cell.strip() for cell in cells]
                start = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"Line {start} cannot be split into cells ({error}). Check its quotes, and that "
                "the file is not cut short."
            ) from None

    def first_records(self) -> list[Record]:
        return list(islice((row for row in self.records() if any(row[1])), _SAMPLE))

    def first_lines(self) -> list[str]:
        return list(islice(filter(str.strip, self.lines), _SAMPLE))


def parse_grid(text: str, delimiter: str | None) -> Grid:
    lines = text.removesuffix("\n").split("\n")
    if for_excel := re.fullmatch(r'"?sep=(.)\W*', lines[0]):
        lines[0], delimiter = "", delimiter or for_excel[1]
    if delimiter is None:
        return Grid(
            lines, _most_regular(lines[count_comments(lines) :] or lines), is_delimiter_stated=False
        )
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter, delimiter)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise InputError(f"The delimiter must be one character, tab or space, not {delimiter!r}.")
    return Grid(lines, delimiter)


def count_comments(lines: list[str]) -> int:
    """Count the lines up to the last of those at the top that start with #."""
    top = list(takewhile(lambda line: line.startswith(("#", '"#')) or not line.strip(), lines))
    return max((number for number, line in enumerate(top, 1) if line.strip()), default=0)


def usual_width(sample: list[Record]) -> int:
    counts = Counter(len(cells) for _, cells in sample)
    return max(counts, key=lambda width: (counts[width], width))


def _most_regular(lines: list[str]) -> str:
    """Return the mark that splits the most rows into the same number of cells."""
    filled = Grid(lines, ",").first_lines()
    if not filled:
        return ","
    regularity = {}
    for delimiter in _DELIMITERS:
        try:
            sample = Grid(lines, delimiter).first_records()
        except InputError:  # quotes only make sense with the right delimiter
            continue
        if sample and (width := usual_width(sample)) > 1:
            regularity[delimiter] = sum(len(cells) == width for _, cells in sample)
    if regularity:
        return max(regularity, key=regularity.__getitem__)
    last = filled[-1].split()
    if len(last) > 1 and all(map(is_number, last)):
        return " "
    return max(",;\t|", key=filled[0].count)
