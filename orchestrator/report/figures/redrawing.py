"""Keeping the files of a figure that shows what it showed before, since rendering is slow."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from orchestrator.report.folder import code_digest

STAMPS_FILE = "figures/.drawn.json"
_PROPERTIES = (
    *("xydata", "offsets", "array", "sizes", "position", "xy", "width", "height"),
    *("color", "facecolor", "edgecolor", "markerfacecolor", "marker", "linestyle", "fontweight"),
)

Files = tuple[bytes, bytes]  # PDF and PNG


class Drawn:
    """The figures in a report's folder. `settings` is all beside their data that shapes them."""

    def __init__(self, report: Path, settings: object) -> None:
        self._folder = report / "figures"
        self._stamps: dict[str, str] = {}
        self._common = repr([settings, code_digest(), matplotlib.__version__])
        self._earlier: dict[str, str] = {}
        with suppress(OSError, ValueError, TypeError):
            self._earlier = dict(json.loads((report / STAMPS_FILE).read_bytes()))

    def files(
        self, name: str, facts: object, figure: Figure, render: Callable[[Figure], Files]
    ) -> Files:
        shown = hashlib.sha256(f"{self._common}{facts}".encode(errors="replace"))
        for part in _marks(figure):
            shown.update(part)

        def stamp(files: Files) -> str:
            return hashlib.sha256(shown.digest() + b"".join(files)).hexdigest()

        kept = b"", b""
        with suppress(OSError):
            kept = (
                (self._folder / f"{name}.pdf").read_bytes(),
                (self._folder / f"{name}.png").read_bytes(),
            )
        files = kept if stamp(kept) == self._earlier.get(name) else render(figure)
        self._stamps[name] = stamp(files)
        return files

    def stamps(self) -> bytes:
        return json.dumps(self._stamps).encode()


DRAWN: ContextVar[Drawn | None] = ContextVar("drawn", default=None)


def _marks(figure: Figure) -> Iterator[bytes]:
    """Also what a figure's CSV and texts leave out, such as which marks are hollow."""
    for axes in figure.axes:
        yield ascii([axes.get_xlim(), axes.get_ylim()]).encode()
        for mark in (*axes.lines, *axes.collections, *axes.patches, *axes.texts, *axes.images):
            values: list[Any] = [getattr(mark, f"get_{name}", list)() for name in _PROPERTIES]
            paths: list[Any] = getattr(mark, "get_paths", list)()
            values += [path.vertices for path in paths]
            for value in values:
                yield value.tobytes() if isinstance(value, np.ndarray) else ascii(value).encode()
