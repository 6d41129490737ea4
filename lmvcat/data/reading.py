"""What every reader is given, and what it gives back."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lmvcat.data.read_as import Feature, ReadAs
from lmvcat.data.reader_options import ReaderOptions
from lmvcat.errors import InputError


@dataclass
class Request:
    """One reading of one source. Readers write down here what they decided."""

    options: ReaderOptions
    folder: Path
    """Where files that options name are looked for."""
    wanted: dict[str, list[Feature]] = field(default_factory=dict)
    """The columns that a model was trained on, by view."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass
class Labels:
    values: np.ndarray
    """Rows x labels: 1, 0, or NaN for unknown."""
    names: list[str] | None = None


@dataclass
class Parts:
    """The makings of a Dataset. Views may be sparse, and an absent row is NaN or masked."""

    views: list[Any]
    view_names: list[str] | None = None
    labels: Labels | None = None
    view_mask: np.ndarray | None = None
    row_ids: list[str] | None = None
    test_rows: np.ndarray | None = None
    features: dict[str, list[Feature]] = field(default_factory=dict)
    """Each view's columns, where a table names them."""
    stored: ReadAs = field(default_factory=ReadAs)
    """How the data was first read, in a file that `save_dataset` wrote."""


@contextmanager
def about(place: object) -> Iterator[None]:
    """Put `place` in front of the message of an InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def listed(items: Iterable[object], limit: int = 12) -> str:
    """Items for a message, cut short where there are many."""
    texts = [shortened(str(item)) for item in items]
    more = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + more


def shortened(text: str) -> str:
    text = text if len(text) <= 60 else f"{text[:57]}..."
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
