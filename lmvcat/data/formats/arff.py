"""ARFF files, dense or sparse, with the labels that MEKA's `-C n` or Mulan's XML file declares."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import arff
import numpy as np

from lmvcat.data.formats.table import TEXT, Table
from lmvcat.data.memory import require_memory
from lmvcat.data.reading import listed, shortened
from lmvcat.errors import InputError

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_WORD = r"""[^\s,{}%'"][^\s,{}%]*+"""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]++)\s*(.*)", re.IGNORECASE)
# A quoted value, bare words, a comment or a row's weight, and space.
_PIECE = re.compile(rf"({_QUOTED})|({_WORD}(?:\s++{_WORD})*+)|(%.*|,?\s*+(?<=.){{[^{{}}]*}})|\s+")
_IS_STRICT = re.compile(r"[-+\w.?,]*[^,\s'\"%{}]|{\d+ [-+\w.?]+(?:, ?\d+ [-+\w.?]+)*+}")
_TYPES = {
    "numeric": "REAL",
    "real": "REAL",
    "integer": "REAL",
    "string": "STRING",
    "date": "STRING",
}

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
    """The attributes that Mulan's XML file lists."""
    try:
        elements = ElementTree.parse(path).iter()
    except (OSError, ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(
            f"Cannot read the list of labels in {path} ({error}). Fix it, or name the label "
            "columns with the option labels."
        ) from None
    return [e.get("name", "") for e in elements if e.tag.rpartition("}")[2] == "label"]


def _attribute(number: int, line: str) -> tuple[str, str | list[str]]:
    """Its name, and REAL, STRING or its values. liac-arff would round an INTEGER's fraction."""
    if (match := _ATTRIBUTE.fullmatch(line)) is None:
        raise _bad_line(number, f"should start with @attribute, not '{shortened(line)}'")
    name, kind = match[1], match[2]
    try:
        if name[0] in "'\"":
            name = next(_decoded(["STRING"], [_strict(name)]))[0] or ""
        if (values := _strict(kind))[:1] + values[-1:] == "{}":
            header = f"@relation r\n@attribute a {values}\n@data"
            return name, [*dict.fromkeys(filter(None, arff.loads(header)["attributes"][0][1]))]
        return name, next(_TYPES[known] for known in _TYPES if kind.lower().startswith(known))
    except (arff.ArffException, ValueError, StopIteration):
        problem = f"has the type '{shortened(kind)}', not numeric, string or {{a,b}}"
        raise _bad_line(number, problem) from None


def _strict(line: str, *, is_sparse: bool = False, width: int = 0) -> str:
    """The line without what Weka takes and liac-arff does not: comments, weights, bare spaces."""
    if _IS_STRICT.fullmatch(line):
        return line
    commas = _PIECE.sub("", line).count(",")
    is_spaced = width > 1 and not commas and not is_sparse

    def strict(piece: re.Match[str]) -> str:
        quoted, bare, dropped = piece.groups()
        if quoted:
            known = re.sub(r"\\(.)", lambda m: m[0] if m[1] in "\\'\"tnr" else m[1], quoted)
            return "?" if known[1:-1] == "?" else known
        if not bare:
            return "," if is_spaced and not dropped else ""
        words = bare.split()
        index = f"{words.pop(0)} " if is_sparse else ""
        values = words if is_spaced or not words else [" ".join(words)]
        return index + ",".join(re.sub(r".*[ '\"].*", lambda m: repr(m[0]), v) for v in values)

    text = _PIECE.sub(strict, line)
    if is_sparse:
        return re.sub(r",}$", "}", text)
    return text.removesuffix(",") if is_spaced or commas == width else text


def _decoded(types: list[str], rows: Any, *, is_sparse: bool = False) -> Iterator[Any]:
    def lines() -> Iterator[str]:
        yield "@relation r"
        yield from (f"@attribute a{column} {kind}" for column, kind in enumerate(types))
        yield "@data"
        yield from rows

    return arff.load(lines(), return_type=arff.LOD_GEN if is_sparse else arff.DENSE_GEN)["data"]


def _rows(lines: list[Line], width: int) -> Iterator[tuple[int, Any]]:
    """Each row's line number, and its columns with their text, which is None for `?`."""
    readers = {
        is_sparse: _decoded(
            ["STRING"] * width,
            [_strict(x, is_sparse=is_sparse, width=width) for _, x in lines if _kind(x, is_sparse)],
            is_sparse=is_sparse,
        )
        for is_sparse in (False, True)
    }
    for number, line in lines:
        is_sparse = line[0] == "{"
        try:
            values = next(readers[is_sparse])
        except (arff.ArffException, ValueError, StopIteration, csv.Error):
            form = f"pairs of an index from 0 to {width - 1} and a value" if is_sparse else None
            raise _bad_line(
                number,
                f"('{shortened(line)}') should have {form or f'{width} values'}, with every quote "
                "and brace closed",
            ) from None
        yield number, values.items() if is_sparse else enumerate(values)


def _kind(line: str, is_sparse: bool) -> bool:
    return (line[0] == "{") == is_sparse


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
    for row, (number, values) in enumerate(_rows(lines, len(attributes))):
        for column, text in values:
            try:
                if column not in texts:
                    numbers[row, column] = value = float(text or "nan")
                    if column in binary and value == value and value not in (0, 1):
                        raise ValueError
                elif text and column in allowed and text not in allowed[column]:
                    raise ValueError
                else:
                    texts[column][row] = text or ""
            except ValueError:
                name, takes = attributes[column][0], listed(nominal.get(column, ["numbers"]))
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
