"""Scores that other code saved as one matrix: a row for each row of the data, a column a label."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lmvcat.data.formats import numpy_files
from lmvcat.data.formats.delimited import parse_grid
from lmvcat.data.formats.numbers import parse_number
from lmvcat.data.formats.text import read_text
from lmvcat.data.reading import shortened
from lmvcat.errors import InputError

ARRAY_SUFFIXES = (".npy", ".mat")


def read_score_matrix(path: Path, n_rows: int, n_labels: int) -> np.ndarray:
    """Read the scores and check their shape. Their values are checked only in scored rows."""
    readers = {".npy": numpy_files.read_array, ".mat": _from_mat}
    matrix: Any = readers.get(path.suffix.lower(), partial(_from_text, n_rows=n_rows))(path)
    matrix = np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)
    if matrix.dtype.kind not in "biuf":
        raise InputError("It holds no matrix of numbers. Save the scores as one.")
    if n_labels == 1 and matrix.shape in ((n_rows,), (1, n_rows)):
        matrix = matrix.reshape(n_rows, 1)
    if matrix.shape != (n_rows, n_labels):
        is_transposed = matrix.shape == (n_labels, n_rows)
        fix = "Transpose it." if is_transposed else "Score every row, in the data's order."
        raise InputError(
            f"Its shape is {' x '.join(map(str, matrix.shape)) or 'one number'}, but the data has "
            f"{n_rows:,} rows and {n_labels:,} labels. {fix}"
        )
    return matrix.astype(np.float64)


def scores_of_rows(matrix: np.ndarray, rows: np.ndarray, logits_fix: str) -> np.ndarray:
    scores = matrix[rows]
    wrong = np.argwhere(~((scores >= 0) & (scores <= 1)))
    if wrong.size:
        row, label = wrong[0]
        value = scores[row, label]
        fix = "Give it a score." if np.isnan(value) else f"Give scores from 0 to 1: {logits_fix}."
        raise InputError(
            f"Row {rows[row] + 1}, which is scored, has {value:g} in column {label + 1}. {fix}"
        )
    return scores


def _from_mat(path: Path) -> object:
    from lmvcat.data.formats import matlab

    variables = matlab.read_variables(path)
    if "scores" not in variables and len(variables) > 1:
        raise InputError(
            f"It holds {', '.join(variables)}. Save the scores alone, or call them `scores`."
        )
    return variables.get("scores", next(iter(variables.values())))


def _from_text(path: Path, n_rows: int) -> np.ndarray:
    """Read scores from text. One line too many is a header, perhaps above row names."""
    grid = parse_grid(read_text(path), None)
    rows = [row for row in grid.records() if row[1]]
    if all(len(cells) > 1 and not cells[-1] for _, cells in rows):  # as `printf("%g,")` leaves it
        rows = [(line, cells[:-1]) for line, cells in rows]
    if len(rows) == n_rows + 1:
        header, rows = rows[0][1], rows[1:]
        if header[0] == "" or len(header) < len(rows[0][1]):
            rows = [(line, cells[1:]) for line, cells in rows]
    if len({len(cells) for _, cells in rows}) != 1:
        raise InputError("Its lines differ in their number of cells, or it has none.")
    return np.array([_numbers(*row) for row in rows])


def _numbers(line: int, cells: list[str]) -> list[float | None]:
    with suppress(ValueError):
        return list(map(float, cells))
    numbers = [parse_number(text, "," if "," in text else ".") for text in cells]
    if None in numbers:
        text = shortened(cells[numbers.index(None)])
        raise InputError(f"'{text}' in line {line} is no number. Give a line for each row.")
    return numbers
