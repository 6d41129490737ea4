"""The text in a file, which may be compressed."""

import bz2
import codecs
import gzip
import lzma
import unicodedata
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import webencodings

from lmvcat.data.memory import free_bytes, require_memory
from lmvcat.errors import InputError

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
UNPACKING_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError)
_COPIES = 8  # bytes in memory for each byte of text, while it is split into lines


def stem_and_suffix(path: Path) -> tuple[str, str]:
    """Split a file's name, so that `Enron.ARFF.bz2` gives `Enron` and `.arff`."""
    inner = Path(path.stem) if path.suffix.lower() in _OPENERS else path
    return inner.stem, inner.suffix.lower()


def read_text(path: Path, encoding: str | None = None) -> str:
    """Decode a file, with Unix line ends and composed accents. A byte-order mark comes first."""
    try:
        codec = codecs.lookup(encoding or "utf-8")
        "".encode(codec.name)  # refuses codecs such as hex
        text, _ = webencodings.decode(
            _read_bytes(path), webencodings.Encoding(codec.name, codec), "strict"
        )
    except LookupError:
        raise InputError(
            f"There is no encoding '{encoding}'. Name one such as encoding=cp1252."
        ) from None
    except UnicodeError as error:
        raise _not_text(str(error)) from None
    if "\0" in text:
        raise _not_text("it has zero bytes, as UTF-16 has")
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", text.removeprefix("\ufeff"))


def _not_text(reason: str) -> InputError:
    return InputError(
        f"This is not readable text ({reason}). Save it as UTF-8. For a data set, you can name its "
        "encoding instead: Excel on Windows usually writes encoding=cp1252."
    )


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
