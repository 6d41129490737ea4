"""Reading any source into a Dataset, with an account of what was understood."""

import logging
from dataclasses import dataclass
from difflib import get_close_matches
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from lmvcat.data.built_in import ENTRIES, NAMES, is_named, locate
from lmvcat.data.dataset import Dataset
from lmvcat.data.digit_scenes import digit_scenes
from lmvcat.data.files import FORMAT_OPTIONS, has_files_on_demand, lines_of, open_file, open_folder
from lmvcat.data.infer.ambiguity import read_or_ask
from lmvcat.data.infer.assembly import assemble
from lmvcat.data.infer.conversions import spread_lists
from lmvcat.data.infer.folder import from_folder
from lmvcat.data.infer.groups import IDS_REPEAT
from lmvcat.data.infer.layouts import as_trained, other_layouts, stated_layout
from lmvcat.data.infer.leaks import warn_of_leaks, warn_of_repeated_rows
from lmvcat.data.infer.members import File
from lmvcat.data.infer.one_table import from_table
from lmvcat.data.read_as import ReadAs
from lmvcat.data.reader_options import ReaderOptions
from lmvcat.data.reading import Request, about
from lmvcat.errors import InputError

logger = logging.getLogger("lmvcat")


@dataclass(frozen=True)
class Reading:
    data: Dataset
    notes: list[str]
    """How the source was understood, in sentences."""
    warnings: tuple[str, ...] = ()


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
        return Reading(digit_scenes(), ["The scenes are constructed from handwritten digits."])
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
    warnings = tuple(dict.fromkeys(request.warnings))
    for warning in warnings:
        logger.warning("%s: %s", path, warning)
    data.repeated_ids = next((text for text in warnings if text.startswith(IDS_REPEAT)), None)
    return Reading(data, list(dict.fromkeys(request.notes)), warnings)


def _read(path: Path, request: Request) -> Dataset:
    if isinstance(option := request.options.label_names, str):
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
    warn_of_leaks(data, request)
    warn_of_repeated_rows(data, request)
    return data


def _from_files(files: list[File], request: Request) -> Dataset:
    def read(attempt: Request) -> Dataset:
        layout = stated_layout(attempt.options, files)
        return assemble(from_folder(files, attempt), attempt, layout)

    request = as_trained(files, request)
    return read_or_ask(read, request, other_layouts(files, request.options))


def _warn_of_idle_options(data: Dataset, request: Request) -> None:
    given = {name for name, value in request.options if value is not None}
    given -= {"labels"} if request.options.labels is False else set()
    idle = given & {*FORMAT_OPTIONS, "tag_separator", "unknown_labels"} - request.fitting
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
    data = assemble(from_table(spread_lists(from_arrow(content)), request), request, {})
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
