"""Parquet files. A column of equally long lists of numbers is spread over several columns."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lmvcat.data.formats.table import TEXT, Table
from lmvcat.data.memory import require_memory
from lmvcat.data.names import mentions_labels
from lmvcat.data.reading import Request
from lmvcat.errors import InputError

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def read_table(path: Path, request: Request) -> Table:
    try:
        with pq.ParquetFile(path) as file:
            require_memory(_size(file.metadata), "Its columns")
            content = file.read()
        content.validate(full=True)
        return from_arrow(content, request)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(
            f"This is not a readable Parquet file ({error}). It may be damaged or cut short: "
            "copy it again."
        ) from None


def from_arrow(content: pa.Table, request: Request) -> Table:
    pairs = [
        pair
        for name, column in zip(content.column_names, content.columns, strict=True)
        for pair in _columns(name.strip(), column.combine_chunks())
    ]
    if not pairs or not content.num_rows:
        raise InputError("The file has no rows. Export it again.")
    names = ["" if name == "__index_level_0__" else name for name, _ in pairs]
    lines = np.arange(content.num_rows) + 1
    return Table(names, [c for _, c in pairs], lines, "row", decimal=request.options.decimal)


def _size(metadata: Any) -> int:
    groups = (metadata.row_group(index) for index in range(metadata.num_row_groups))
    return sum(
        group.total_byte_size
        + 16 * sum(group.column(c).num_values for c in range(group.num_columns))
        for group in groups
    )


def _columns(name: str, column: Any) -> Iterator[tuple[str, np.ndarray]]:
    if not isinstance(column.type, _LISTS):
        yield name, _flat(column)
        return
    values = _flat(column.flatten())
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    width = lengths.max(initial=0)
    ragged = (lengths != 0) & (lengths != width)
    if values.dtype == TEXT or (mentions_labels(name) and not _is_indicator(values, ragged)):
        tags = np.empty(len(column), object)
        for row, items in enumerate(column.to_pylist()):
            tags[row] = items and [str(item) for item in items if item is not None]
        yield name, tags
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


def _is_indicator(values: np.ndarray, ragged: np.ndarray) -> bool:
    """Whether the lists hold a 0 or 1 for each label, and not the numbers of the true labels."""
    return not ragged.any() and not (values > 1).any()


def _flat(column: Any) -> np.ndarray:
    kind = column.type
    if pa.types.is_integer(kind) and not column.null_count:
        return column.to_numpy()  # long ids would not survive as floats
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    if any(test(kind) for test in numeric):
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.array(["" if v is None else str(v).strip() for v in column.to_pylist()], TEXT)
