"""From a name or a path to a Dataset."""

from os import PathLike
from typing import TYPE_CHECKING, Any, Protocol

from lmvcat.data.read_as import ReadAs
from lmvcat.data.reader_options import ReaderOptions
from lmvcat.errors import InputError
from lmvcat.settings import validate

if TYPE_CHECKING:
    from lmvcat.data.dataset import Dataset


class _ModelOrDataset(Protocol):
    read_as: ReadAs


def load_dataset(
    source: str | PathLike[str], *, like: _ModelOrDataset | None = None, **options: Any
) -> "Dataset":
    """Read a named data set, a file or a folder. `ReaderOptions` lists the options.

    `like` is a trained model or another data set, whose layout, columns, categories, `zero_rows`
    and values for empty cells apply.
    """
    from lmvcat.data.source import read_source

    if like is not None and not hasattr(like, "read_as"):
        raise InputError(f"like must be a model or a Dataset, not a {type(like).__name__}.")
    read_as = ReadAs() if like is None else like.read_as
    checked = validate(ReaderOptions, read_as.options() | options)
    return read_source(source, checked, read_as).data.filled_like(read_as)
