"""The text in a file, which may be compressed."""

import bz2
import gzip
import lzma
import unicodedata
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from lmvcat.data.memory import free_bytes, require_memory
from lmvcat.data.reading import Request
from lmvcat.errors import InputError

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_LIKELY_ENCODINGS = ["cp1252", "gb18030", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_COPIES = 8  # bytes in memory for each byte of text, while it is split into lines


def stem_and_suffix(path: Path) -> tuple[str, str]:
    """`Enron.ARFF.bz2` gives `Enron` and `.arff`."""
    inner = Path(path.stem) if path.suffix.lower() in _OPENERS else path
    return inner.stem, inner.suffix.lower()


def read_text(path: Path, request: Request) -> str:
    """The text, with Unix line ends and composed accents."""
    raw, encoding = _read_bytes(path), request.options.encoding
    try:
        text = raw.decode(encoding or "utf-8")
    except (UnicodeError, LookupError) as error:
        guess = None if encoding else from_bytes(raw, cp_isolation=_LIKELY_ENCODINGS).best()
        if guess is None:
            raise InputError(
                f"This is not readable text ({error}). Save it as UTF-8, or name its encoding "
                "with an option such as encoding=cp1252."
            ) from None
        text = str(guess)
        if not guess.bom:
            request.warnings.append(
                f"{path.name} is not UTF-8 and was read as {guess.encoding}. If names look wrong, "
                "add an option such as encoding=cp1251."
            )
    text = text.removeprefix("\ufeff").replace("\r\r\n", "\n").replace("\r\n", "\n")
    return unicodedata.normalize("NFC", text.replace("\r", "\n").replace("\0", ""))


def _read_bytes(path: Path) -> bytes:
    require_memory(_COPIES * path.stat().st_size, "Its text")
    room, content = free_bytes() / _COPIES, bytearray()
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            while len(content) <= room and (block := file.read(1 << 20)):
                content += block
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(
            f"Reading stopped after {len(content):,} bytes ({error}). The file may be damaged or "
            "cut short: copy it again."
        ) from None
    require_memory(_COPIES * len(content), "Even the start of its text")
    return bytes(content)
