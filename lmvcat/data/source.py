"""Reading any source into a Dataset, with an account of what was understood."""

import logging
from dataclasses import dataclass
from difflib import get_close_matches
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from lmvcat.data import built_in as catalogue
from lmvcat.data.built_in import NAMES, is_named
from lmvcat.data.dataset import Dataset
from lmvcat.data.digit_scenes import digit_scenes
from lmvcat.data.files import read_file, read_folder
from lmvcat.data.formats.text import read_text
from lmvcat.data.infer.one_table import from_table
from lmvcat.data.memory import require_memory
from lmvcat.data.read_as import Feature, ReadAs
from lmvcat.data.reader_options import ReaderOptions
from lmvcat.data.reading import Labels, Parts, Request, about
from lmvcat.errors import InputError

logger = logging.getLogger("lmvcat")


@dataclass(frozen=True)
class Reading:
    data: Dataset
    notes: list[str]
    """How the source was understood, in sentences."""


def read_source(
    source: str | PathLike[str],
    options: ReaderOptions,
    wanted: dict[str, list[Feature]] | None = None,
) -> Reading:
    """`wanted` gives the columns to look for, as in `read_as.features` of the training data."""
    text = fspath(source)
    by_name = is_named(text) and (isinstance(source, str) or not Path(text).exists())
    if by_name and text.lower() == "digit_scenes":
        if unused := [name for name, option in options if option]:
            raise InputError(f"digit_scenes is built in and takes no options. Remove {unused[0]}.")
        return Reading(digit_scenes(), ["The scenes are constructed from handwritten digits."])
    try:
        path = catalogue.locate(text.lower()) if by_name else _existing(text)
        request = Request(options, path if path.is_dir() else path.parent, wanted or {})
        with about(path):
            parts = (read_folder if path.is_dir() else read_file)(path, request)
            data = _dataset(parts, request)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or text} ({error.strerror}).") from None
    except MemoryError:
        raise InputError(f"{text} does not fit in memory. Use a larger machine.") from None
    for warning in dict.fromkeys(request.warnings):
        logger.warning("%s: %s", path, warning)
    return Reading(data, list(dict.fromkeys(request.notes)))


def read_frame(frame: Any, like: ReadAs) -> Dataset:
    """The views of a pandas DataFrame that has the columns of a model's training table."""
    import pyarrow as pa

    from lmvcat.data.formats.parquet import from_arrow

    options = ReaderOptions(labels=False, id_column=False, zero_rows=like.zero_rows)
    request = Request(options, Path(), like.features)
    try:
        content = pa.Table.from_pandas(frame, preserve_index=False)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(
            f"Cannot read the DataFrame ({error}). Give each column its own name, and one type."
        ) from None
    data = _dataset(from_table(from_arrow(content, request), request), request)
    for warning in dict.fromkeys(request.warnings):
        logger.warning("%s", warning)
    return data


def _existing(text: str) -> Path:
    path = Path(text).expanduser()
    if text and (path.is_dir() or path.is_file()):
        return path
    siblings = [str(other) for other in path.parent.glob("*")] if path.parent.is_dir() else []
    near = get_close_matches(str(path), [*NAMES, *siblings[:1000]], n=1, cutoff=0.8)
    raise InputError(
        f"There is no file or folder '{text}'. "
        + (f"Did you mean '{near[0]}'?" if near else f"Named data sets: {', '.join(NAMES)}.")
    )


def _dataset(parts: Parts, request: Request) -> Dataset:
    options = request.options
    # Four bytes a feature, and one more while they are checked.
    require_memory(5 * sum(view.shape[0] * view.shape[1] for view in parts.views), "The views")
    view_mask = parts.view_mask
    if options.zero_rows == "missing":
        filled = np.column_stack([np.ravel((view != 0).sum(axis=1)) > 0 for view in parts.views])
        view_mask = filled if view_mask is None else filled & view_mask
    labels = parts.labels
    data = Dataset(
        parts.views,
        None if labels is None else labels.values,
        view_mask,
        view_names=parts.view_names,
        label_names=None if labels is None else _label_names(labels, request),
        row_ids=parts.row_ids,
        test_rows=parts.test_rows,
    )
    data.read_as = ReadAs(
        features=parts.features or _still_true(parts.stored.features, data),
        zero_rows=options.zero_rows or parts.stored.zero_rows,
    )
    for name, view, present in zip(data.view_names, data.views, data.view_mask.T, strict=True):
        if data.read_as.zero_rows is None and (count := (present & ~view.any(axis=1)).sum()):
            request.notes.append(
                f"View '{name}' is all zero in {count:,} of its rows. These count as data; "
                "zero_rows=missing makes them absent."
            )
    return data


def _still_true(features: dict[str, list[Feature]], data: Dataset) -> dict[str, list[Feature]]:
    """The option views may have cut or dropped some views since these columns were stored."""
    dims = dict(zip(data.view_names, data.view_dims, strict=True))
    return {
        view: columns
        for view, columns in features.items()
        if sum(column.width for column in columns) == dims.get(view)
    }


def _label_names(labels: Labels, request: Request) -> list[str] | None:
    option = request.options.label_names
    if not isinstance(option, str):
        return option or labels.names
    path = request.folder / Path(option).expanduser()
    if not path.is_file():
        raise InputError(f"label_names must be a list or a text file, and there is no {path}.")
    return [line.strip() for line in read_text(path, request).splitlines() if line.strip()]
