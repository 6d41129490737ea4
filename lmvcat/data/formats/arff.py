"""ARFF files, dense or sparse, with the labels that MEKA's `-C n` or Mulan's XML file declares."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from lmvcat.data.formats.table import TEXT, Table
from lmvcat.data.memory import require_memory
from lmvcat.data.reading import commas, shortened
from lmvcat.errors import InputError

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_WORD = r"""[^\s,{}%'"][^\s,{}%]*+"""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]++)\s*(.*)", re.IGNORECASE)
# A quoted value or bare words; what is skipped (a comment, a row's weight, space); or a mark.
_PIECE = re.compile(rf"({_QUOTED}|{_WORD}(?:\s++{_WORD})*+)|%.*|,?\s*+(?<=.){{[^{{}}]*}}|\s+|(.)")
_IS_PLAIN = re.compile(r"[-+\w.?,]+|{\d+ [-+\w.?]+(?:, ?\d+ [-+\w.?]+)*+}")
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r"}
_TYPES = {"REAL": ("numeric", "real", "integer"), "STRING": ("string", "date")}

Line = tuple[int, str]


def parse_table(text: str) -> Table:
    lines = [
        (number, stripped)
        for number, line in enumerate(text.split("\n"), 1)
        if (stripped := line.strip()) and stripped[0] != "%"
    ]
    end = next((n for n, (_, line) in enumerate(lines) if line[:5].lower() == "@data"), None)
    if end is None:
        raise InputError("There is no @data line. The file is cut short, or is not ARFF.")
    relations = [line for _, line in lines[:end] if line[:9].lower() == "@relation"]
    attributes = [_attribute(*line) for line in lines[:end] if line[1] not in relations]
    if not attributes or not lines[end + 1 :]:
        raise InputError("The file has no attributes or no rows. It may be cut short.")
    table = _table(attributes, lines[end + 1 :])
    if meka := re.search(r"-C\s+(-?[0-9]{1,9})", "".join(relations[-1:])):
        table.meka_count = int(meka[1])
    return table


def read_label_names(path: Path) -> list[str]:
    """Return the attributes that Mulan's XML file lists."""
    try:
        elements = ElementTree.parse(path).iter()
    except (OSError, ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(
            f"Cannot read the list of labels in {path} ({error}). Fix it, or name the label "
            "columns with the option labels."
        ) from None
    return [e.get("name", "") for e in elements if e.tag.rpartition("}")[2] == "label"]


def _attribute(number: int, line: str) -> tuple[str, str | list[str]]:
    """Parse an attribute into its name, and REAL, STRING or its values."""
    match = _ATTRIBUTE.fullmatch(line)
    if match is None:
        raise _bad_line(number, f"should start with @attribute, not '{shortened(line)}'")
    name, kind = match[1], match[2]
    try:
        name = _value(name) if name[0] in "'\"" else name
        if kind.startswith("{"):
            return name, [*dict.fromkeys(filter(None, map(_value, _cells(kind))))]
        return name, next(known for known in _TYPES if kind.lower().startswith(_TYPES[known]))
    except (ValueError, StopIteration):
        problem = f"has the type '{shortened(kind)}', not numeric, string or {{a,b}}"
        raise _bad_line(number, problem) from None


def _cells(line: str) -> list[str]:
    """Split a line at its commas, inside its braces if it starts with one."""
    if _IS_PLAIN.fullmatch(line):
        return line.strip("{}").split(",")
    pieces = [piece for piece in _PIECE.findall(line) if any(piece)]
    if line[0] == "{":
        if pieces.pop()[1] != "}":
            raise ValueError
        del pieces[0]
    cells: list[list[str]] = [[]]
    for text, mark in pieces:
        if mark == ",":
            cells.append([])
        elif mark:
            raise ValueError
        else:
            cells[-1].append(text)
    return [" ".join(cell) for cell in cells]


def _value(cell: str) -> str:
    """Return a cell's text, which is empty for `?`."""
    if "'" in cell or '"' in cell:
        if re.fullmatch(_QUOTED, cell):
            text = re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[1]), cell[1:-1])
            return "" if text == "?" else text
        if re.search(r"""(^|\s)['"]""", cell):
            raise ValueError
    return "" if cell == "?" else " ".join(cell.split())


def _row(number: int, line: str, width: int) -> Iterable[tuple[int, str]]:
    """Parse a row into its columns, each with its text."""
    is_sparse = line[0] == "{"
    with suppress(ValueError):
        cells = _cells(line)
        if is_sparse:
            pairs = (cell.split(maxsplit=1) for cell in (cells if cells[-1] else cells[:-1]))
            values = {int(index): _value(text) for index, text in pairs}
            if all(0 <= column < width for column in values):
                return values.items()
        else:
            if len(cells) == 1 < width:  # Weka takes spaces for commas
                cells = re.findall(rf"{_QUOTED}|\S+", cells[0])
            if len(cells) == width or cells[width:] == [""]:
                return enumerate([_value(cell) for cell in cells[:width]])
    form = (
        f"pairs of an index from 0 to {width - 1} and a value" if is_sparse else f"{width} values"
    )
    raise _bad_line(
        number, f"('{shortened(line)}') should have {form}, with every quote and brace closed"
    )


def _table(attributes: list[tuple[str, str | list[str]]], lines: list[Line]) -> Table:
    require_memory(12 * len(lines) * len(attributes), "Its rows")
    nominal = {c: kind for c, (_, kind) in enumerate(attributes) if isinstance(kind, list)}
    binary = {column for column, values in nominal.items() if values in (["0"], ["0", "1"])}
    allowed = {column: set(values) for column, values in nominal.items()}
    numbers = np.zeros((len(lines), len(attributes)), np.float64)
    # What a sparse row leaves out is zero, or a nominal attribute's first value.
    texts = {
        column: np.full(len(lines), (nominal.get(column) or [""])[0], TEXT)
        for column, (_, kind) in enumerate(attributes)
        if kind != "REAL" and column not in binary
    }
    for row, (number, line) in enumerate(lines):
        for column, text in _row(number, line, len(attributes)):
            try:
                if column not in texts:
                    numbers[row, column] = value = float(text or "nan")
                    if column in binary and value == value and value not in (0, 1):
                        raise ValueError
                elif text and column in allowed and text not in allowed[column]:
                    raise ValueError
                else:
                    texts[column][row] = text
            except ValueError:
                name, takes = attributes[column][0], commas(nominal.get(column, ["numbers"]))
                problem = f"has '{shortened(text)}' for '{name}', which takes {takes}"
                raise _bad_line(number, problem) from None
    return Table(
        [name for name, _ in attributes],
        [texts.get(column, numbers[:, column]) for column in range(len(attributes))],
        np.array([number for number, _ in lines]),
        decimal=".",
        categories={c: values for c, values in nominal.items() if c in texts and values},
        is_arff=True,
    )


def _bad_line(number: int, problem: str) -> InputError:
    return InputError(f"Line {number} {problem}. Fix it, and check that the file is not cut short.")
