"""A table's columns of lists: tags, or numbers to spread over several columns."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lmvcat.data.formats.table import TEXT, Table
from lmvcat.data.infer.coded import as_cells
from lmvcat.data.infer.names import mentions_labels
from lmvcat.data.memory import require_memory
from lmvcat.errors import InputError


def spread_lists(table: Table) -> Table:
    names: list[str] = []
    columns: list[np.ndarray] = []
    index = []
    for position, (name, column) in enumerate(zip(table.names, table.columns, strict=True)):
        index += [len(names)] * (position in table.index)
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
