"""Parquet files. A column of lists stays one column, whose cells are arrays or None."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lmvcat.data.formats.table import TEXT, Table
from lmvcat.data.memory import require_memory
from lmvcat.data.reading import parsing
from lmvcat.errors import InputError

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def read_table(path: Path) -> Table:
    with parsing("Parquet file"):
        with pq.ParquetFile(path) as file:
            require_memory(_size(file.metadata), "Its columns")
            content = file.read()
        content.validate(full=True)
        return from_arrow(content)


def from_arrow(content: pa.Table) -> Table:
    if not content.num_columns or not content.num_rows:
        raise InputError("The file has no rows. Export it again.")
    stored = content.column_names
    names = ["" if name.startswith("__index_level_") else name.strip() for name in stored]
    columns = [_column(column.combine_chunks()) for column in content.columns]
    index = [stored.index(name) for name in _index_names(content.schema) if name in stored]
    return Table(names, columns, np.arange(content.num_rows) + 1, "row", index=index)


def _index_names(schema: pa.Schema) -> list[Any]:
    try:
        return list(schema.pandas_metadata["index_columns"])
    except (TypeError, KeyError, ValueError):  # pandas did not write it
        return []


def _size(metadata: Any) -> int:
    groups = (metadata.row_group(index) for index in range(metadata.num_row_groups))
    return sum(
        group.total_byte_size
        + 16 * sum(group.column(c).num_values for c in range(group.num_columns))
        for group in groups
    )


def _column(column: Any) -> np.ndarray:
    if not isinstance(column.type, _LISTS):
        return _flat(column)
    ends = pc.list_value_length(column).fill_null(0).to_numpy().cumsum()
    cells = np.empty(len(column), object)
    for row, items in enumerate(np.split(_flat(column.flatten()), ends[:-1])):
        cells[row] = items
    cells[column.is_null().to_numpy(zero_copy_only=False)] = None
    return cells


def _flat(column: Any) -> np.ndarray:
    kind = column.type
    if pa.types.is_integer(kind) and not column.null_count:
        return column.to_numpy()  # long ids would not survive as floats
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    if any(test(kind) for test in numeric):
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.array(["" if v is None else str(v).strip() for v in column.to_pylist()], TEXT)
