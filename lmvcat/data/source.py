"""Reading any source into a Dataset, with an account of what was understood."""

import logging
from dataclasses import dataclass
from difflib import get_close_matches
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from lmvcat.data.built_in import ENTRIES, NAMES, is_named, locate
from lmvcat.data.dataset import Dataset
from lmvcat.data.digit_scenes import digit_scenes
from lmvcat.data.files import FORMAT_OPTIONS, has_files_on_demand, lines_of, open_file, open_folder
from lmvcat.data.infer.ambiguity import read_or_ask
from lmvcat.data.infer.conversions import spread_lists
from lmvcat.data.infer.folder import from_folder
from lmvcat.data.infer.groups import IDS_REPEAT, spelled_alike
from lmvcat.data.infer.labels import decoded
from lmvcat.data.infer.layouts import as_trained, other_layouts, stated_layout
from lmvcat.data.infer.leaks import checked_for_leaks
from lmvcat.data.infer.members import File
from lmvcat.data.infer.one_table import from_table
from lmvcat.data.memory import require_memory
from lmvcat.data.read_as import Feature, ReadAs
from lmvcat.data.reader_options import ReaderOptions
from lmvcat.data.reading import NO_FEATURES, Choice, Parts, Request, about
from lmvcat.errors import InputError
from lmvcat.settings import validate

logger = logging.getLogger("lmvcat")


class _ModelOrDataset(Protocol):
    read_as: ReadAs


def load_dataset(
    source: str | PathLike[str], *, like: _ModelOrDataset | None = None, **options: Any
) -> Dataset:
    """Read a named data set, a file or a folder. `ReaderOptions` lists the options.

    `like` is a trained model or another data set, whose layout, columns, categories, `zero_rows`
    and values for empty cells apply.
    """

    if like is not None and not hasattr(like, "read_as"):
        raise InputError(f"like must be a model or a Dataset, not a {type(like).__name__}.")
    read_as = ReadAs() if like is None else like.read_as
    checked = validate(ReaderOptions, read_as.options() | options)
    return read_source(source, checked, read_as).data.filled_like(read_as)


@dataclass(frozen=True)
class Reading:
    data: Dataset
    notes: list[str]
    """How the source was understood, in sentences."""


def read_source(
    source: str | PathLike[str], options: ReaderOptions, like: ReadAs | None = None
) -> Reading:
    """Read a named data set, a file or a folder. `like` is how a model's training data was read."""
    like = like or ReadAs()
    text = fspath(source)
    by_name = is_named(text) and (isinstance(source, str) or not Path(text).exists())
    if by_name and text.lower() == "digit_scenes":
        if unused := [name for name, option in options if option]:
            raise InputError(f"digit_scenes is built in and takes no options. Remove {unused[0]}.")
        data = digit_scenes()
        data.warnings = []
        return Reading(data, ["The scenes are constructed from handwritten digits."])
    try:
        path = locate(text.lower()) if by_name else _existing(text)
        needed = ENTRIES[text.lower()].options if by_name else {}
        unset = {name: value for name, value in needed.items() if getattr(options, name) is None}
        request = Request(options, like.features, like.layout or {}).with_options(**unset)
        with about(path):
            data = _read(path, request)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or text} ({error.strerror}).") from None
    except MemoryError:
        raise InputError(f"{text} does not fit in memory. Use a larger machine.") from None
    data = checked_for_leaks(data, path, request.warnings, allow=options.allow_leaks or by_name)
    repeated_ids = [text for text in request.warnings if text.startswith(IDS_REPEAT)]
    if repeated_ids and data.groups is None and options.groups is None:
        data.split_refusal = f"These rows cannot be split until `groups` is set. {repeated_ids[0]}"
    return Reading(data, list(dict.fromkeys(request.notes)))


def _read(path: Path, request: Request) -> Dataset:
    option = request.options.label_names
    if isinstance(option, str):
        names = _label_names(option, path if path.is_dir() else path.parent, request)
        request = request.with_options(label_names=names)
    try:
        data = _from_files((open_folder if path.is_dir() else open_file)(path, request), request)
    except InputError:
        if not has_files_on_demand(path):
            raise
        request.notes.clear()
        request.warnings.clear()
        data = _from_files(open_folder(path, request, on_demand=True), request)
    _warn_of_idle_options(data, request)
    return data


def _from_files(files: list[File], request: Request) -> Dataset:
    def read(attempt: Request) -> Dataset:
        layout = stated_layout(attempt.options, files)
        return _assemble(from_folder(files, attempt), attempt, layout)

    request = as_trained(files, request)
    return read_or_ask(read, request, other_layouts(files, request.options))


def _warn_of_idle_options(data: Dataset, request: Request) -> None:
    given = {name for name, value in request.options if value is not None}
    given -= {"labels"} if request.options.labels is False else set()
    idle = given & {*FORMAT_OPTIONS, "tag_separator", "unknown_labels"} - request.applicable
    idle |= given & {"label_coding", "label_names"} if data.labels is None else set()
    request.warnings += [f"The option {name} has no effect on this data." for name in sorted(idle)]


def read_frame(frame: Any, like: ReadAs) -> Dataset:
    """Return the views of a pandas DataFrame that has the columns of a model's training table."""
    import pyarrow as pa

    from lmvcat.data.formats.parquet import from_arrow

    options = ReaderOptions(labels=False, id_column=False, **like.options())
    request = Request(options, like.features)
    try:
        columns = [pa.array(column) for _, column in frame.items()]  # its names may repeat
        content = pa.table(columns, names=list(map(str, frame.columns)))
    except (pa.ArrowException, ValueError) as error:
        raise InputError(
            f"Cannot read the DataFrame ({error}). Give each column one type."
        ) from None
    data = _assemble(from_table(spread_lists(from_arrow(content)), request), request, {})
    for warning in dict.fromkeys(request.warnings):
        logger.warning("%s", warning)
    return data.filled_like(like)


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


def _label_names(option: str, folder: Path, request: Request) -> list[str]:
    path = folder / Path(option).expanduser()
    if not path.is_file():
        raise InputError(f"label_names must be a list or a text file, and there is no {path}.")
    return lines_of(path, request)


def _assemble(parts: Parts, request: Request, layout: Choice) -> Dataset:
    options = request.options
    if not parts.views:
        raise InputError(NO_FEATURES)
    if options.groups and parts.groups is None:
        raise InputError(
            f"The option groups names '{options.groups}', which is no column, variable or file "
            "that was read. Check its spelling, and that every part of the data has it."
        )
    # Four bytes a feature, and one more while they are checked.
    require_memory(5 * sum(view.shape[0] * view.shape[1] for view in parts.views), "The views")
    view_mask = parts.view_mask
    if options.zero_rows == "missing":
        filled = np.column_stack([np.ravel((view != 0).sum(axis=1)) > 0 for view in parts.views])
        view_mask = filled & parts.present()
    labels = None
    if parts.labels is not None and options.labels is not False:
        labels = decoded(parts.labels, request)
    read_as = ReadAs(
        zero_rows=options.zero_rows or parts.stored.zero_rows,
        missing_features=options.missing_features or parts.stored.missing_features,
        layout=parts.stored.layout or layout or None,
    )
    data = Dataset(
        parts.views,
        None if labels is None else labels.values,
        view_mask,
        view_names=parts.view_names,
        label_names=None if labels is None else options.label_names or labels.names,
        row_ids=parts.row_ids,
        read_as=read_as,
        test_rows=parts.test_rows,
        groups=None if parts.groups is None else spelled_alike(parts.groups),
    )
    features = parts.features or _still_true(parts.stored.features, data)
    data.read_as = data.read_as.model_copy(update={"features": features})
    _describe(data, request)
    return data


def _describe(data: Dataset, request: Request) -> None:
    for name, view, present in zip(data.view_names, data.views, data.view_mask.T, strict=True):
        if data.read_as.zero_rows is None and (count := (present & ~view.any(axis=1)).sum()):
            request.notes.append(
                f"View '{name}' is all zero in {count:,} of its rows. These count as data; "
                "zero_rows=missing makes them absent."
            )
    if n_gaps := sum(int(gaps.sum()) for gaps in data.gaps.values()):
        request.notes.append(
            f"Empty cells: {n_gaps:,}. Each takes its feature's mean over the training rows."
        )
    if data.test_rows is not None:
        request.notes.append(
            f"{len(data.test_rows):,} rows are the data's own test rows. A study tests on them "
            "with folds: {split: given}, and otherwise splits all rows anew."
        )


def _still_true(features: dict[str, list[Feature]], data: Dataset) -> dict[str, list[Feature]]:
    """Keep the stored columns of the views that the option views has not cut or dropped."""
    dims = dict(zip(data.view_names, data.view_dims, strict=True))
    return {
        view: columns
        for view, columns in features.items()
        if sum(column.width for column in columns) == dims.get(view)
    }
