"""From a name or a path to a Dataset."""

from os import PathLike
from typing import TYPE_CHECKING, Any

from lmvcat.data.reader_options import ReaderOptions
from lmvcat.settings import validate

if TYPE_CHECKING:
    from lmvcat.data.dataset import Dataset


def load_dataset(source: str | PathLike[str], **options: Any) -> "Dataset":
    """Read a named data set, a file or a folder. `ReaderOptions` lists the options."""
    from lmvcat.data.source import read_source

    return read_source(source, validate(ReaderOptions, options)).data
