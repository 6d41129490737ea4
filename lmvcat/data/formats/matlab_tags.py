"""A look at a MATLAB v5 file's tags before SciPy loads it.

SciPy does not report the size of a cell, nor where a file is cut, and a damaged tag can crash it.
"""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from lmvcat.errors import InputError

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
# Flags, shape, name and values, by the matrix's class. A sparse one has two arrays of indices too.
_PLAIN_ELEMENTS = {4: 4, 5: 6} | dict.fromkeys(range(6, 16), 4)
_COMPLEX = 0x800


def unpacked_size(path: Path) -> int:
    """Return the bytes that the variables take once they are unpacked."""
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
