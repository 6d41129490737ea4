"""The types and helpers that all readers share."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lmvcat.data.read_as import Feature, ReadAs
from lmvcat.data.reader_options import ReaderOptions
from lmvcat.errors import InputError

NUMBERS_NEEDED = (
    "Views must be numeric features. Make them from raw text, images or sound with a pretrained "
    "encoder, as docs/data.md shows under 'Raw text and images'."
)
NO_FEATURES = f"No file holds features. Add one file for each view. {NUMBERS_NEEDED}"

Choice = dict[str, Any]  # reader options, by name


@dataclass
class Request:
    """One reading of one source. Readers write down here what they decided."""

    options: ReaderOptions
    wanted: dict[str, list[Feature]] = field(default_factory=dict)
    """The columns that a model was trained on, by view."""
    layout: Choice = field(default_factory=dict)
    """The options that stated the layout of that model's training data."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    applicable: set[str] = field(default_factory=set)
    """The options that apply to the formats that were met so far."""
    companions: set[str] = field(default_factory=set)
    """The files that were read for their names of labels."""

    def with_options(self, **options: Any) -> "Request":
        """Copy the request with other options. The copy shares its notes and warnings."""
        return replace(self, options=self.options.model_copy(update=options))

    def scratch(self) -> "Request":
        """Copy the request for a trial reading, whose notes and warnings are dropped."""
        return replace(self, notes=[], warnings=[])


class Ambiguity(InputError):
    """The data may be read in several ways. Each choice holds reader options, the likeliest first.

    If only one choice fits the data, it is taken, unless `must_ask`.
    """

    def __init__(self, question: str, choices: Iterable[Choice], *, must_ask: bool = False) -> None:
        super().__init__(question)
        self.choices = list(choices)
        self.must_ask = must_ask


class RowMismatch(InputError):
    """Files cannot be joined, since their rows differ in number, or no id is shared."""


Place = Callable[[int, int], str]


@dataclass
class CodedLabels:
    """Labels as a file has them. They are decoded once, when all rows are together."""

    values: np.ndarray
    """Rows x columns of floats; or an object for each row: text, a list of tags, or None."""
    names: list[str] | None = None
    place: Place = lambda row, column: f"row {row + 1}, column {column + 1}"
    is_nominal: bool = False
    """Whether the file declares each text to be one value."""
    is_called_tags: bool = False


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
    labels: CodedLabels | None = None
    view_mask: np.ndarray | None = None
    row_ids: list[str] | None = None
    test_rows: np.ndarray | None = None
    features: dict[str, list[Feature]] = field(default_factory=dict)
    """Each view's columns, where a table names them."""
    stored: ReadAs = field(default_factory=ReadAs)
    """How the data was first read, in a file that `save_dataset` wrote."""
    groups: list[str] | None = None

    def __len__(self) -> int:
        return (self.views[0] if self.labels is None else self.labels.values).shape[0]

    def present(self) -> np.ndarray:
        all_there = np.ones((len(self), len(self.views)), bool)
        return all_there if self.view_mask is None else self.view_mask


@contextmanager
def about(place: object) -> Iterator[None]:
    """Put `place` in front of the message of an InputError."""
    try:
        yield
    except InputError as error:
        error.args = (f"{place}: {error}",)
        raise


@contextmanager
def parsing(kind: str, fix: str = "copy it again") -> Iterator[None]:
    """Report any error of a format's library, whatever its type, as a damaged file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"This is not a readable {kind} ({error}). It may be damaged or cut short: {fix}."
        ) from None


def commas(items: Iterable[object], limit: int = 12) -> str:
    """Join items with commas for a message, cut short where there are many."""
    texts = [shortened(str(item)) for item in items]
    more = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + more


def shortened(text: str) -> str:
    text = text if len(text) <= 60 else f"{text[:57]}..."
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def natural_order(name: str) -> list[tuple[int, str]]:
    """Return a sort key that puts view2 before view10."""
    parts = re.split(r"([0-9]+)", name.casefold())
    digits = [part.lstrip("0") for part in parts]
    return [(len(digits[i]), digits[i]) if i % 2 else (0, part) for i, part in enumerate(parts)]
