"""Converting what some formats hold (lists, named matrices, sparse rows) to tables or parts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lmvcat.data.formats.annotated import Annotated
from lmvcat.data.formats.libsvm import SparseRows
from lmvcat.data.formats.table import TEXT, Table
from lmvcat.data.infer import roles
from lmvcat.data.infer.labels import as_cells
from lmvcat.data.infer.names import id_key, items_of, matches, mentions_labels
from lmvcat.data.memory import require_memory
from lmvcat.data.read_as import Feature, features_called, find_features
from lmvcat.data.reading import CodedLabels, Parts, Request, commas, natural_order
from lmvcat.errors import InputError


def spread_lists(table: Table) -> Table:
    names: list[str] = []
    columns: list[np.ndarray] = []
    index = []
    for position, (name, column) in enumerate(zip(table.names, table.columns, strict=True)):
        if position in table.index:
            index.append(len(names))
        for part_name, part in _parts(name, column) if column.dtype == object else [(name, column)]:
            names.append(part_name)
            columns.append(part)
    if not names:
        raise InputError("The file has only empty lists. Export it again.")
    return replace(table, names=names, columns=columns, index=index)


def _parts(name: str, column: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    lengths = np.array([0 if cell is None else len(cell) for cell in column])
    values = np.concatenate([cell for cell in column if cell is not None] or [np.empty(0)])
    width = lengths.max()
    ragged = (lengths != 0) & (lengths != width)
    # Lists of labels hold a 0 or 1 for each label, or the numbers of the true ones.
    if values.dtype == TEXT or (mentions_labels(name) and (ragged.any() or (values > 1).any())):
        yield name, as_cells([None if cell is None else _tags(cell) for cell in column])
    elif ragged.any():
        row = ragged.argmax()
        raise InputError(
            f"Column '{name}' has {lengths[row]} numbers in row {row + 1}, but up to {width} in "
            "other rows. Give every row as many, or none for an absent view."
        )
    elif width:
        require_memory(8 * len(column) * int(width), f"Column '{name}'")
        spread = np.full((len(column), width), np.nan)
        spread[lengths > 0] = values.reshape(-1, width)
        yield from ((f"{name}_{number}", part) for number, part in enumerate(spread.T, 1))


def _tags(cell: np.ndarray) -> list[str]:
    tags = (tag for tag in cell.tolist() if tag == tag and tag != "")
    return [tag if isinstance(tag, str) else str(tag).removesuffix(".0") for tag in tags]


def from_annotated(matrix: Annotated, view: str, request: Request, *, is_alone: bool) -> Parts:
    """Make one view of a named matrix. A trained model's features are found by name."""
    values, names = matrix.values, matrix.features or []
    if matrix.layers:
        request.notes.append(f"View '{view}' is X. Layers are not used: {commas(matrix.layers)}.")
    if not names:
        return Parts([values], [view], row_ids=matrix.row_ids)
    wanted = request.wanted.get(view, [])
    if is_alone and len(request.wanted) == 1:
        (wanted,) = request.wanted.values()
    features = {view: features_called(names)}
    if columns := find_features(wanted, names):
        values, features = values[:, columns], {view: [features[view][c] for c in columns]}
    return Parts([values], [view], row_ids=matrix.row_ids, features=features)


def from_clusters(clusters: dict[str, list[str]]) -> Parts:
    spelled = {id_key(text): text for ids in clusters.values() for text in ids}
    position = {key: row for row, key in enumerate(sorted(spelled, key=natural_order))}
    values = np.zeros((len(position), len(clusters)))
    for column, ids in enumerate(clusters.values()):
        values[[position[id_key(text)] for text in ids], column] = 1
    labels = CodedLabels(values, list(clusters))
    return Parts([], labels=labels, row_ids=[spelled[key] for key in position])


_FEATURE_BYTES = 600


def from_sparse_rows(files: Sequence[SparseRows], view: str, request: Request) -> list[Parts]:
    """Make a view of LIBSVM's rows, with one width for all parts, or with a model's indices."""
    used = np.unique(np.concatenate([file.matrix.indices for file in files]))
    known = request.wanted.get(view) or [f for one in request.wanted.values() for f in one]
    if known and all(feature.name.isdecimal() and len(feature.name) < 10 for feature in known):
        indices = [int(feature.name) for feature in known]
        if n_new := len(np.setdiff1d(used, indices)):
            request.warnings.append(f"The model never saw {n_new:,} of the features; left out.")
    else:
        end = max(file.matrix.shape[1] for file in files)
        n_rows = sum(len(file.lines) for file in files)
        require_memory(end * (_FEATURE_BYTES + 5 * n_rows), f"Features up to the index {end - 1:,}")
        indices = list(range(0 if 0 in used or end == 1 else 1, end))
        request.notes.append(f"LIBSVM's features run from {indices[0]} to {indices[-1]}.")
    features = {"features": [Feature(name=str(index)) for index in indices]}
    label_sets = {labels for file in files for labels in file.labels}
    parts = []
    for file in files:
        matrix = file.matrix.copy()
        matrix.resize(matrix.shape[0], max(matrix.shape[1], max(indices) + 1))
        labels = _labels(file, label_sets) if len(label_sets) > 1 else None
        parts.append(Parts([matrix[:, indices]], ["features"], labels, features=features))
    if len(label_sets) == 1:
        request.notes.append("Every row has the same label, or none, which counts as no labels.")
    return parts


def _labels(file: SparseRows, label_sets: set[tuple[float, ...]]) -> CodedLabels:
    if all(len(labels) == 1 for labels in label_sets):
        return CodedLabels(np.array(file.labels), place=lambda row, _: f"line {file.lines[row]}")
    for line, labels in zip(file.lines, file.labels, strict=True):
        if not all(label.is_integer() for label in labels):
            raise InputError(f"The labels in line {line} must be whole numbers, not {labels}.")
    return CodedLabels(as_cells([[str(int(label)) for label in row] for row in file.labels]))


def as_table(variables: roles.Variables, request: Request) -> Table | None:
    options, names = request.options, list(variables)
    data = [name for name in names if roles.holds_data(name, variables)]
    matrix: Any = variables[data[0]] if len(data) == 1 else None
    if not roles.is_matrix(matrix) or matrix.ndim != 2:
        return None
    items = [*items_of(options.labels or None, names), *items_of(options.groups or None, names)]
    numbers = [item for item in items if item not in names and not re.search(r"[^\W\d]", str(item))]
    # A number may also be the place of a variable that holds the classes as text.
    found = [variables[names[place]] for item in numbers for place in matches(item, names)]
    is_text = len(found) == 1 and roles.is_text(found[0]) and len(found[0]) in matrix.shape
    if not numbers or is_text:
        return None
    if options.view_mask or options.label_mask:
        raise InputError("Masks cannot go with a matrix's columns. Write NaN for what is missing.")
    require_memory(16 * matrix.shape[0] * matrix.shape[1], "Its matrix")
    columns = list(roles.dense(matrix if options.samples_in == "columns" else matrix.T))
    if unused := [name for name in names if name != data[0]]:
        request.notes.append(f"Not used: {commas(unused, 100)}.")
    request.applicable |= {"id_column", "categorical"}
    rows = np.arange(len(columns[0])) + 1
    return Table([""] * len(columns), columns, rows, "row", has_header=False)
