"""NumPy's arrays (.npy) and archives (.npz), and SciPy's sparse matrices."""

import math
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from lmvcat.data.memory import require_memory
from lmvcat.data.reading import parsing
from lmvcat.errors import InputError


def read_variables(path: Path) -> dict[str, Any]:
    """Return the arrays by name. Text becomes a list of strings."""
    with parsing("NPZ file", "copy it again, or write it again with numpy.savez"):
        with zipfile.ZipFile(path) as archive:
            members = [name for name in archive.namelist() if name.endswith(".npy")]
            total = 0
            for name in members:
                with archive.open(name) as member:
                    total += _stated_size(member, name.removesuffix(".npy"))
            require_memory(total, "Its arrays")
        with np.load(path, allow_pickle=False) as arrays:
            variables = {name.removesuffix(".npy"): _plain(arrays[name]) for name in members}
        if {"format", "shape", "data"} <= variables.keys():
            return {"": _sparse(path)}
    if not variables:
        raise InputError("The file holds no arrays. Save the views and the labels into it.")
    return variables


def read_array(path: Path) -> Any:
    with parsing("NPY file", "copy it again, or write it again with numpy.save"):
        with path.open("rb") as file:
            require_memory(2 * _stated_size(file, path.name), "Its array")
        return _plain(np.load(path, allow_pickle=False))


def _sparse(path: Path) -> Any:
    from scipy import sparse  # slow to import

    matrix = sparse.load_npz(path)
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)  # a damaged index would crash the process later
    require_memory(5 * math.prod(matrix.shape), "Its matrix")
    return sparse.csr_array(matrix)


def _stated_size(member: IO[bytes], name: str) -> int:
    if np.lib.format.read_magic(member) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(member)
    if dtype.hasobject:
        raise InputError(
            f"'{name}' holds pickled Python objects, and opening those can run code. Save each "
            "view as an array of its own, and text as dtype str: "
            "numpy.savez(path, view_1=a, view_2=b, labels=y)."
        )
    return math.prod(shape) * max(dtype.itemsize, 1)


def _plain(array: np.ndarray) -> Any:
    if array.dtype.kind in "SU":
        return array.astype(str).ravel().tolist()
    # NumPy stacks a list of equally wide views into views x rows x features.
    return list(array) if array.ndim == 3 and len(array) < array.shape[1] else array
