"""Which of a file's variables are the labels, and which the views."""

import re
from typing import Any

import numpy as np

from lmvcat.data.infer.names import (
    items_of,
    matches,
    means_labels,
    means_views,
    mentions_labels,
    plain,
    select,
    words,
)
from lmvcat.data.reader_options import ReaderOptions
from lmvcat.data.reading import Ambiguity, commas, natural_order
from lmvcat.errors import InputError

Variables = dict[str, Any]
NO_DATA = {"name", "names", "mask", "masks", "idx", "index", "indices"}
NO_DATA |= {"id", "ids", "fold", "folds"}


def is_matrix(value: Any) -> bool:
    return getattr(value, "ndim", 0) in (1, 2) and value.dtype.kind in "biuf"


def is_vector(value: Any) -> bool:
    return is_matrix(value) and max(value.shape) == np.prod(value.shape)


def is_cell(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(is_matrix, value))


def is_text(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, str) for v in value)


def is_binary(value: Any) -> bool:
    stored = value if isinstance(value, np.ndarray) else value.data
    return bool(((stored == 0) | (abs(stored) == 1) | (stored != stored)).all())


def dense(value: Any) -> np.ndarray:
    return value if isinstance(value, np.ndarray) else value.toarray()


def short_name(name: str) -> str:
    """Strip the struct's name from that of a field."""
    return name.rpartition(".")[2]


def size(value: Any) -> str:
    if is_text(value):
        return "text"
    if isinstance(value, list):
        return f"cell of {len(value)}" + (f", first {size(value[0])}" if value else "")
    return " x ".join(map(str, value.shape)) or "a number" if hasattr(value, "shape") else "object"


def contents(variables: Variables) -> str:
    return f"The file holds {commas((f'{n} ({size(v)})' for n, v in variables.items()), 20)}."


def find_labels(variables: Variables, options: ReaderOptions) -> str | None:
    names = list(variables)
    if options.labels is not None and options.labels is not False:
        chosen = [names[index] for index in select(options.labels, names, "labels")]
    else:
        stated_views = {names[i] for v in _view_items(options, names) for i in matches(v, names)}
        usable = [
            name for name in names if holds_data(name, variables) and name not in stated_views
        ]
        chosen = (
            [name for name in usable if means_labels(short_name(name))]
            or [name for name in usable if mentions_labels(short_name(name))]
            or [n for n in names if means_labels(short_name(n)) and is_text(variables[n])]
        )
        chosen = _distinct(chosen, variables)
    if len(chosen) > 1 and options.labels is not False:
        raise Ambiguity(
            f"The labels may be {commas(chosen)}. {contents(variables)}",
            [{"labels": name} for name in chosen],
        )
    return chosen[0] if chosen else None


def holds_data(name: str, variables: Variables) -> bool:
    """Whether it is a matrix or cell of data, and no names, mask, indices or single number."""
    value, name = variables[name], short_name(name)
    if NO_DATA & set(words(name)) and not means_labels(name):
        return False
    matrices = value if is_cell(value) else [value] if is_matrix(value) else []
    is_ours = "samples_in" in variables  # save_dataset wrote it, perhaps with a single row
    return any(max(matrix.shape) > 1 or is_ours for matrix in matrices)


def _distinct(names: list[str], variables: Variables) -> list[str]:
    kept: list[str] = []
    for name in names:
        if not any(are_equal(variables[name], variables[other]) for other in kept):
            kept.append(name)
    return kept


def are_equal(first: Any, second: Any) -> bool:
    if is_cell(first) and is_cell(second):
        return len(first) == len(second) and all(map(are_equal, first, second))
    if not (is_matrix(first) and is_matrix(second)) or first.shape != second.shape:
        return False
    if not isinstance(first, np.ndarray) and not isinstance(second, np.ndarray):
        return (first != second).nnz == 0
    return np.array_equal(dense(first), dense(second), equal_nan=True)


def _view_items(options: ReaderOptions, names: list[str]) -> list[str | int]:
    """Return the items of the option that name variables. Numbers select columns instead."""
    option = options.views
    selections = option.values() if isinstance(option, dict) else [option]
    items = [item for selection in selections for item in items_of(selection, names)]
    return [item for item in items if re.search(r"[^\W\d]", str(item))]


def names_variables(options: ReaderOptions) -> bool:
    return bool(_view_items(options, []))


def find_views(variables: Variables, labels: str | None, options: ReaderOptions) -> list[str]:
    """Return the name of one cell of views, or the names of one matrix for each view."""
    names = list(variables)
    if items := _view_items(options, names):
        chosen = [names[index] for index in select(items, names, "views")]
        for name in chosen:
            if not (is_cell(variables[name]) or is_matrix(variables[name])) or name == labels:
                raise InputError(f"'{name}' cannot be a view. {contents(variables)} Name another.")
        return chosen
    usable = [
        name
        for name in names
        if name != labels
        and name not in (options.view_mask, options.label_mask)
        and (holds_data(name, variables) or is_numbered_view(name, variables))
        and not mentions_labels(short_name(name))
    ]
    lengths = _lengths(variables[labels]) if labels else None
    fitting = [name for name in usable if _fits(variables[name], lengths)]
    cells = [name for name in usable if is_cell(variables[name])]
    if "X" in cells:  # the official files keep `features` beside it
        cells = [name for name in cells if name != "features"]
    named = [name for name in cells if means_views(short_name(name))]
    if named:
        named = [name for name in named if name in fitting] or named
        readings = [[name] for name in _distinct(named, variables)]
    else:
        readings = [[name] for name in cells if name in fitting]
        matrices = [name for name in usable if name not in cells]
        readings += _matrix_readings(variables, matrices, fitting, beside_cell=bool(readings))
        readings = readings or [[name] for name in cells]
        if readings and readings[-1][0] not in cells:
            others = (name for name in names if name not in (*usable, labels))
            aside = [name for name in others if _fits_as_view(variables[name], lengths)]
            readings += [readings[-1] + aside] if aside else []
    if not readings:
        raise InputError(f"Found no views. {contents(variables)} Name them with the option views.")
    if len(readings) > 1:
        readings.sort(key=lambda names: (any(map(mentions_labels, names)), -len(names)))
        raise Ambiguity(
            f"The views may be {' or '.join(f'[{commas(names)}]' for names in readings)}. "
            f"{contents(variables)}",
            [{"views": ",".join(names)} for names in readings],
        )
    return readings[0]


def is_numbered_view(name: str, variables: Variables) -> bool:
    numbered = re.fullmatch(r"(\D+)\d+", plain(short_name(name)))
    is_view = numbered is not None and (means_views(numbered[1]) or numbered[1] == "v")
    return is_view and is_matrix(variables[name])


def _matrix_readings(
    variables: Variables, matrices: list[str], fitting: list[str], *, beside_cell: bool
) -> list[list[str]]:
    numbered = sorted((n for n in matrices if is_numbered_view(n, variables)), key=natural_order)
    named = [name for name in matrices if means_views(short_name(name))]
    if numbered or any(name in fitting for name in named):
        named = [name for name in named if name in fitting]
    # A lone column with an unknown name is more likely an index or a weight than a view.
    others = [name for name in matrices if name not in numbered + named]
    others = [n for n in others if variables[n].ndim == 2 and min(variables[n].shape) > 1]
    options = [[name] for name in _distinct(named, variables)] + ([numbered] if numbered else [])
    if beside_cell:
        return options
    if not options:
        return [others] if others else []
    others = [name for name in others if name in fitting]
    return [*options, options[-1] + others] if others else options


def _lengths(labels: Any) -> set[int]:
    """Return the numbers of rows that the labels allow."""
    if is_text(labels):
        return {len(labels)}
    shape = getattr(labels[0] if is_cell(labels) else labels, "shape", ())
    return set(shape) - {1} or {1}


def _fits(value: Any, lengths: set[int] | None) -> bool:
    matrices = value if isinstance(value, list) else [value]
    return lengths is None or any(all(n in m.shape for m in matrices) for n in lengths)


def _fits_as_view(value: Any, lengths: set[int] | None) -> bool:
    """Whether it holds fractions for each row. Then `fold_change` is no fold, whatever its name."""
    if not is_matrix(value) or value.ndim < 2 or min(value.shape) < 2 or not _fits(value, lengths):
        return False
    return not is_whole(value)


def is_whole(value: Any) -> bool:
    stored = value if isinstance(value, np.ndarray) else value.data
    return stored.dtype.kind != "f" or not (abs(stored - np.trunc(stored)) > 0).any()
