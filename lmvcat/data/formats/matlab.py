"""The variables of a MATLAB file, v4 to v7.3, or of any HDF5 file.

A matrix becomes an array, sparse or dense; a cell becomes a list; text becomes a list of strings;
and a struct's fields become variables named `struct.field`.
"""

import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy import sparse
from scipy.io import loadmat

from lmvcat.data.formats.matlab_tags import unpacked_size
from lmvcat.data.memory import require_memory
from lmvcat.data.reading import parsing
from lmvcat.errors import InputError


def read_variables(path: Path) -> dict[str, Any]:
    with parsing("MATLAB file", "copy it again, or save it again with save(..., '-v7')"):
        variables = _read_hdf5(path) if h5py.is_hdf5(path) else _read_v5(path)
    if not variables:
        raise InputError("The file holds no variables. Save the views and the labels into it.")
    return variables


def _read_v5(path: Path) -> dict[str, Any]:
    require_memory(unpacked_size(path), "Its variables")
    with warnings.catch_warnings(), path.open("rb") as file:
        warnings.simplefilter("ignore")
        raw = loadmat(file)
    return dict(
        field
        for name, value in raw.items()
        if not name.startswith("__")
        for field in _fields(name, value)
    )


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
