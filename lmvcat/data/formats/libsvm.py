"""LIBSVM's text, with one label a row or several: `0,2 1:0.5 7:1`."""

import io
import re
from dataclasses import dataclass
from itertools import islice
from typing import Any

from lmvcat.data.reading import shortened
from lmvcat.errors import InputError

_ROW = re.compile(r"\s*(?:[-+\d.,e]++\s++)?(?:qid:\d++\s++)?(?:\d++:[-+\d.eE]++\s*+)++(?:#.*)?")
_SIZES = re.compile(r"(\d{1,9}) (\d{1,9}) \d{1,9}[ \t]*\n")  # as extreme classification has it


@dataclass(frozen=True)
class SparseRows:
    matrix: Any
    """Column n holds the feature of the index n, whether the file counts from 0 or from 1."""
    labels: list[tuple[float, ...]]
    lines: list[int]


def is_libsvm(text: str) -> bool:
    """Whether text starts like LIBSVM's, for a file whose suffix does not say."""
    lines = (line for line in text[:1_000_000].split("\n") if line.strip() and line[0] != "#")
    rows = [line for line in islice(lines, 20) if ":" in line]
    return bool(rows) and bool(_ROW.fullmatch(rows[0]))


def parse_rows(text: str) -> SparseRows:
    if sizes := _SIZES.match(text):
        text = text[sizes.end() - 1 :]
    lines = text.split("\n")
    numbers = [n for n, line in enumerate(lines, 1) if line.partition("#")[0].strip()]
    if not numbers:
        raise InputError("The file is empty. Export it again.")
    rows = [lines[number - 1] for number in numbers]
    try:
        matrix, labels = _parse(rows)
    except (ValueError, OverflowError, IndexError) as error:
        bad = _first_bad(rows)
        raise InputError(
            f"Line {numbers[bad]} ('{shortened(rows[bad])}') is not LIBSVM ({error}). Write its "
            "labels and then index:value pairs in rising order, such as 0,2 1:0.5 7:1."
        ) from None
    if len(labels) != len(rows) or (sizes and int(sizes[1]) != len(rows)):
        raise InputError(
            f"The file should have {int(sizes[1]) if sizes else len(rows):,} rows, but "
            f"{len(labels):,} were read. Check that it is not cut short."
        )
    if sizes:
        matrix.resize(len(rows), max(int(sizes[2]), matrix.shape[1]))
    return SparseRows(matrix, labels, numbers)


def _parse(rows: list[str]) -> tuple[Any, list[tuple[float, ...]]]:
    from sklearn.datasets import load_svmlight_file  # slow to import

    content = io.BytesIO("\n".join(rows).encode())
    return load_svmlight_file(content, multilabel=True, zero_based=True)


def _first_bad(rows: list[str]) -> int:
    """Find the first bad row by halving, since scikit-learn does not say where it stopped."""
    start, end = 0, len(rows)
    while end - start > 1:
        middle = (start + end) // 2
        try:
            _parse(rows[start:middle])
            start = middle
        except (ValueError, OverflowError, IndexError):
            end = middle
    return start
