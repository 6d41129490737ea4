"""A file of scores from other code: a table with names, or a bare matrix."""

import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from lmvcat.data.dataset import Dataset
from lmvcat.data.formats.numbers import parse_number
from lmvcat.data.reading import commas, shortened
from lmvcat.data.score_matrix import ARRAY_SUFFIXES, read_score_matrix, scores_of_rows
from lmvcat.errors import InputError
from lmvcat.spreadsheet import as_text
from orchestrator.study.side_tables import read_rows


def read_score_file(path: Path, data: Dataset) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from row numbers to their scores. Other rows are not looked at."""
    if path.suffix.lower() not in ARRAY_SUFFIXES or not path.is_file():
        return _ScoreTable(path, data).of
    matrix = read_score_matrix(path, len(data), data.n_labels)
    return partial(scores_of_rows, matrix, logits_fix="put logits through a sigmoid")


class _ScoreTable:
    """As `lmvcat predict` writes it: a row's id or number, and a column for each label."""

    def __init__(self, path: Path, data: Dataset) -> None:
        header, rows = read_rows(path)
        self._data, self._columns = data, _label_columns(header, data.label_names)
        naming = _naming_column(header, self._columns)
        self._by_id = bool(data.row_ids) and header[naming].lower() != "row"
        names = data.row_ids if data.row_ids and self._by_id else map(str, range(1, len(data) + 1))
        self._names = list(names)
        known = _positions(self._names)
        self._rows: dict[int, tuple[int, list[str]]] = {}  # by the data's row
        for line, cells in rows:
            name = cells[naming] if self._by_id else cells[naming].removesuffix(".0")
            if name not in known:
                what = "id" if self._by_id else f"number. They count from 1 to {len(data):,}"
                raise InputError(f"'{shortened(name)}' in line {line} is no row's {what}.")
            if self._rows.setdefault(known[name], (line, cells))[0] != line:
                raise InputError(f"Line {line} repeats the row '{shortened(name)}'. Keep one.")

    def of(self, rows: np.ndarray) -> np.ndarray:
        if lacking := [self._names[row] for row in sorted(rows.tolist()) if row not in self._rows]:
            raise InputError(
                f"It lacks {len(lacking):,} of the {len(rows):,} test rows: {commas(lacking)}. "
                "Predict on this study's folds, which `lmvcat folds` writes."
            )
        scores = np.array([self._numbers(*self._rows[row]) for row in rows.tolist()], np.float64)
        if (wrong := np.argwhere(~((scores >= 0) & (scores <= 1)))).size:
            (line, cells), label = self._rows[rows[wrong[0, 0]]], wrong[0, 1]
            raise InputError(
                f"Line {line} has '{shortened(cells[self._columns[label]])}' for the label "
                f"'{self._data.label_names[label]}'. Give scores from 0 to 1, with 0.5 as the "
                "threshold: put logits through a sigmoid."
            )
        return scores

    def _numbers(self, line: int, cells: list[str]) -> list[float | None]:
        texts = [cells[column] for column in self._columns]
        try:
            return list(map(float, texts))
        except ValueError:
            return [parse_number(text, "," if "," in text else ".") for text in texts]


def _positions(names: list[str]) -> dict[str, int]:
    """Index each name as a file may spell it, with or without the apostrophe that keeps it text."""
    plain = {unicodedata.normalize("NFC", name).strip(): i for i, name in enumerate(names)}
    return {as_text(name): index for name, index in plain.items()} | plain


def _label_columns(header: list[str], labels: list[str]) -> list[int]:
    known = _positions(labels)
    counts = Counter(known[name] for name in header if name in known)
    # A label may be called `id` or `row` too; the column that names the rows then comes first.
    is_naming = header[0] in ("id", "row") and counts[known.get(header[0], -1)] == 2
    counts.subtract([known[header[0]]] if is_naming else [])
    if twice := [labels[label] for label, count in counts.items() if count > 1]:
        raise InputError(f"It has more than one column for {commas(twice)}. Keep one.")
    columns = {known[name]: column for column, name in enumerate(header) if name in known}
    if lacking := [name for label, name in enumerate(labels) if label not in columns]:
        raise InputError(
            f"It has no column for these labels: {commas(lacking)}. Its header has "
            f"{commas(header)}. Name the columns as the data names its labels."
        )
    return [columns[label] for label in range(len(labels))]


def _naming_column(header: list[str], label_columns: list[int]) -> int:
    others = sorted(set(range(len(header))) - set(label_columns))
    usual = [column for column in others if header[column].lower() in ("id", "row")]
    if len(found := usual[:1] or others) != 1:
        raise InputError(
            "No one column says which row a line is for. Add one called `row`, with numbers from "
            "1, or `id`, with the data's ids."
        )
    return found[0]
