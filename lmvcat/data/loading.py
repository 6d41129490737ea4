"""From a name or a path to a Dataset."""

from os import PathLike
from typing import TYPE_CHECKING, Any

from lmvcat.data.reader_options import ReadHints
from lmvcat.settings import validate

if TYPE_CHECKING:
    from lmvcat.data.dataset import Dataset

NAMES = ("digit_scenes", "corel5k", "pascal07", "espgame", "iaprtc12", "mirflickr")


def is_named(source: str) -> bool:
    """Whether `source` names a catalogue or built-in data set, and so is not a path."""
    return source.lower() in NAMES


def load_dataset(source: str | PathLike[str], **hints: Any) -> "Dataset":
    """Read a named data set, a file or a folder. `ReadHints` lists the hints."""
    from lmvcat.data.source import read_source

    return read_source(source, validate(ReadHints, hints)).data
