"""The variables of a MATLAB file, v4 to v7.3, or of any HDF5 file.

A matrix becomes an array, sparse or dense; a cell becomes a list; text becomes a list of strings;
and a struct's fields become variables named `struct.field`.
"""

import math
import struct
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np
from scipy import sparse
from scipy.io import loadmat

from lmvcat.data.memory import require_memory
from lmvcat.data.reading import parsing
from lmvcat.errors import InputError

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
# Flags, shape, name and values, by the matrix's class. A sparse one has two arrays of indices too.
_PLAIN_ELEMENTS = {4: 4, 5: 6} | dict.fromkeys(range(6, 16), 4)
_COMPLEX = 0x800


def read_variables(path: Path) -> dict[str, Any]:
    with parsing("MATLAB file", "copy it again, or save it again with save(..., '-v7')"):
        variables = _read_hdf5(path) if h5py.is_hdf5(path) else _read_v5(path)
    if not variables:
        raise InputError("The file holds no variables. Save the views and the labels into it.")
    return variables


def _read_v5(path: Path) -> dict[str, Any]:
    require_memory(_unpacked_size(path), "Its variables")
    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        raw = loadmat(file)
    names = (name for name in raw if not name.startswith("__"))
    return dict(field for name in names for field in _fields(name, raw[name]))


def _fields(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if type(value) is np.ndarray and value.dtype.names:
        for field in value.dtype.names:
            if value.size == 1:
                yield from _fields(f"{name}.{field}", value[field].item())
            else:
                yield f"{name}.{field}", _plain(value[field])
    else:
        yield name, _plain(value)


def _plain(value: Any) -> Any:
    if sparse.issparse(value):
        return _checked_sparse(value)
    if not isinstance(value, np.ndarray) or value.dtype.names:
        return None  # an object, such as a table, that only MATLAB can open
    if value.dtype.kind == "U":
        return [text.strip() for text in value.ravel().tolist()]
    if value.dtype == object:
        return _cell([_plain(item) for item in value.ravel(order="F")])
    return value


def _cell(items: list[Any]) -> list[Any]:
    """Flatten a cell of single strings into a list of strings."""
    if all(
        isinstance(item, list) and len(item) == 1 and isinstance(item[0], str) for item in items
    ):
        return [item[0] for item in items]
    return items


def _checked_sparse(matrix: Any) -> Any:
    """Check a sparse matrix's indices, since a damaged one would crash the process later."""
    matrix = sparse.csc_array(matrix)
    matrix.check_format(full_check=True)
    if (np.diff(matrix.indptr.astype(np.int64)) < 0).any():  # SciPy misses this without entries
        raise ValueError("a sparse matrix has its columns out of order")
    return matrix


def _read_hdf5(path: Path) -> dict[str, Any]:
    with h5py.File(path, "r") as file:
        sizes: list[int] = []
        file.visititems(lambda _, node: sizes.append(_size(node)))
        require_memory(sum(sizes), "Its variables")
        return dict(_members(file, ""))


def _size(node: Any) -> int:
    if not isinstance(node, h5py.Dataset):
        return 0
    return math.prod(node.shape or ()) * node.dtype.itemsize


def _members(group: h5py.Group, prefix: str) -> Iterator[tuple[str, Any]]:
    for name in group:
        # A link would read some other file than the one that was named.
        if name.startswith("#") or not isinstance(group.get(name, getlink=True), h5py.HardLink):
            continue
        node = group[name]
        if isinstance(node, h5py.Group) and "MATLAB_sparse" not in node.attrs:
            yield from _members(node, f"{prefix}{name}.")
        else:
            yield prefix + name, _hdf5_value(node)


def _hdf5_value(node: Any) -> Any:
    if isinstance(node, h5py.Group):
        return _hdf5_sparse(node) if "MATLAB_sparse" in node.attrs else None
    if node.external or node.is_virtual or "MATLAB_object_decode" in node.attrs:
        return None
    if node.attrs.get("MATLAB_empty"):
        return np.empty((0, 0))
    if h5py.check_ref_dtype(node.dtype):
        return _cell([_hdf5_value(node.file[reference]) for reference in node[()].ravel()])
    if h5py.check_string_dtype(node.dtype):
        return np.ravel(node.asstr("utf-8")[()]).tolist()
    kind = node.attrs.get("MATLAB_class")
    values = np.asarray(node[()])
    if kind in (b"char", "char"):
        return [row.astype("<u2").tobytes().decode("utf-16-le").strip() for row in values.T]
    return values if kind is None else values.T  # MATLAB stores columns first


def _hdf5_sparse(group: h5py.Group) -> Any:
    starts = group["jc"][()].astype(np.int64)
    shape = (int(group.attrs["MATLAB_sparse"]), len(starts) - 1)
    if "data" not in group:
        return sparse.csc_array(shape)
    rows = group["ir"][()].astype(np.int64)
    return _checked_sparse(sparse.csc_array((group["data"][()], rows, starts), shape=shape))


def _unpacked_size(path: Path) -> int:
    """Check a v5 file's tags, and return the bytes that its variables take once unpacked.

    SciPy reports neither the size of a cell nor where a file is cut, and a bad tag can crash it.
    """
    size, total = path.stat().st_size, 0
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
        if not any(header):
            raise InputError("The file holds no variables. Save the views and the labels into it.")
        order = {b"\0\1IM": "<", b"\1\0MI": ">"}.get(header[-4:])
        if order is None:  # v4, or no MATLAB file at all
            return size
        while len(tag := file.read(8)) == 8:
            kind, length = struct.unpack(f"{order}II", tag)
            start, end = file.tell(), file.tell() + length
            if end > size:
                raise InputError(
                    f"The file is cut short: it ends at byte {size:,}, inside a variable that "
                    f"runs to byte {end:,}. Copy or download it again."
                )
            if kind == _COMPRESSED:
                inner_tag = zlib.decompressobj().decompress(file.read(min(length, 4096)), 8)
                length = struct.unpack(f"{order}II", inner_tag)[1]
            else:
                _check_matrix(file, order, start, end)
            total += length
            file.seek(end)
    return total


def _check_matrix(file: BinaryIO, order: str, start: int, end: int) -> None:
    elements = list(_elements(file, order, start, end))
    if not elements:  # an empty matrix
        return
    file.seek(start + 8)
    (flags,) = struct.unpack(f"{order}I", file.read(4))
    if (flags & 0xFF) in _PLAIN_ELEMENTS:
        expected = _PLAIN_ELEMENTS[flags & 0xFF] + bool(flags & _COMPLEX)
        if len(elements) != expected or any(kind == _MATRIX for kind, _, _ in elements):
            raise _damaged(start)
        (_, flags_start, flags_end), (_, shape_start, shape_end) = elements[:2]
        if flags_end - flags_start != 8 or shape_end - shape_start < 8:
            raise _damaged(start)
    for kind, first, last in elements:
        if kind == _MATRIX:
            _check_matrix(file, order, first, last)


def _elements(file: BinaryIO, order: str, start: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Yield each element's type, and where its content starts and ends."""
    while start + 8 <= end:
        file.seek(start)
        kind, length = struct.unpack(f"{order}II", file.read(8))
        if kind >> 16:  # a small element, whose content lies within its tag
            kind, length = kind & 0xFFFF, 0
        if kind not in (*_PLAIN_TYPES, _MATRIX) or start + 8 + length > end:
            raise _damaged(start)
        yield kind, start + 8, start + 8 + length
        start += 8 + length + -length % 8


def _damaged(byte: int) -> InputError:
    return InputError(f"The file is damaged near byte {byte:,}. Copy or download it again.")
