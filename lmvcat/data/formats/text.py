"""The text in a file, which may be compressed."""

import bz2
import gzip
import lzma
import unicodedata
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import chardet

from lmvcat.data.memory import free_bytes, require_memory
from lmvcat.data.reading import Request
from lmvcat.errors import InputError

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
UNPACKING_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError)
_COPIES = 8  # bytes in memory for each byte of text, while it is split into lines


def stem_and_suffix(path: Path) -> tuple[str, str]:
    """`Enron.ARFF.bz2` gives `Enron` and `.arff`."""
    inner = Path(path.stem) if path.suffix.lower() in _OPENERS else path
    return inner.stem, inner.suffix.lower()


def read_text(path: Path, request: Request) -> str:
    """The text, with Unix line ends and composed accents."""
    raw, stated = _read_bytes(path), request.options.encoding
    request.fitting.add("encoding")
    encoding = (
        stated or chardet.detect(raw, max_bytes=len(raw) + 1, prefer_superset=True)["encoding"]
    )
    try:
        text = raw.decode(encoding or "")
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"This is not readable text{f' ({error})' if encoding else ''}. Save it as UTF-8, or "
            "name its encoding with an option such as encoding=cp1252."
        ) from None
    if not stated and not raw.isascii() and not str(encoding).lower().startswith("utf"):
        request.warnings.append(
            f"{path.name} is not UTF-8 and was read as {encoding}. If names look wrong, add an "
            "option such as encoding=cp1252."
        )
    text = text.removeprefix("\ufeff").replace("\r\r\n", "\n").replace("\r\n", "\n")
    return unicodedata.normalize("NFC", text.replace("\r", "\n").replace("\0", ""))


def open_bytes(path: Path) -> Any:
    return _OPENERS.get(path.suffix.lower(), open)(path, "rb")


def _read_bytes(path: Path) -> bytes:
    require_memory(_COPIES * path.stat().st_size, "Its text")
    room, content = free_bytes() / _COPIES, bytearray()
    try:
        with open_bytes(path) as file:
            while len(content) <= room and (block := file.read(1 << 20)):
                content += block
    except UNPACKING_ERRORS as error:
        raise InputError(
            f"Reading stopped after {len(content):,} bytes ({error}). The file may be damaged or "
            "cut short: copy it again."
        ) from None
    require_memory(_COPIES * len(content), "Even the start of its text")
    return bytes(content)
