"""INRIA's binary files, in which each row is its length and then its values, little-endian."""

from pathlib import Path

import numpy as np

from lmvcat.data.memory import require_memory
from lmvcat.errors import InputError

# The types of the length and of the values, which are equally wide.
TYPES = {
    ".hvecs": ("<u2", "<u2"),
    ".hvecs32": ("<u4", "<u4"),
    ".fvec": ("<i4", "<f4"),
    ".fvecs": ("<i4", "<f4"),
}


def read_matrix(path: Path) -> np.ndarray:
    length_type, value_type = TYPES[path.suffix.lower()]
    size = path.stat().st_size
    require_memory(2 * size, "Its rows")
    words = np.fromfile(path, length_type)
    if not len(words) or words[0] < 1:
        raise InputError("The file does not start with a row's length. Copy it again.")
    step = int(words[0]) + 1
    other = words[::step] != words[0]
    if other.any():
        raise InputError(
            f"Row {other.argmax() + 1} has {words[::step][other][0]} values, but row 1 has "
            f"{words[0]}. Check the file's suffix, which says how wide its numbers are."
        )
    if size % (step * words.itemsize):
        raise InputError(
            f"The file is cut short, inside row {len(words) // step + 1}. Copy it again."
        )
    return words.reshape(-1, step)[:, 1:].view(value_type)
