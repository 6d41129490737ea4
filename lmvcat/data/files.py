"""Choosing the reader for a file or a folder."""

from collections.abc import Callable
from pathlib import Path

from lmvcat.data.formats import delimited, npz
from lmvcat.data.formats.arff import read_arff
from lmvcat.data.formats.table import Table
from lmvcat.data.formats.text import stem_and_suffix
from lmvcat.data.infer.joined import Member, join
from lmvcat.data.infer.one_table import from_table
from lmvcat.data.infer.selection import items_of, matches
from lmvcat.data.infer.variables import from_variables
from lmvcat.data.names import means_labels, mentions_labels, natural_order, words
from lmvcat.data.reading import Parts, Request, about, listed
from lmvcat.errors import InputError

_MATLAB = (".mat", ".h5", ".hdf5")
_PARQUET = (".parquet", ".pq")
_TABLES = (".csv", ".tsv", ".tab", *_PARQUET)
_WHOLE_SETS = (*_MATLAB, ".npz", ".arff")
_FORMATS = "MATLAB (.mat), NumPy (.npz), ARFF, CSV, TSV or Parquet"


def read_file(path: Path, request: Request) -> Parts:
    suffix = stem_and_suffix(path)[1]
    if suffix in _MATLAB:
        from lmvcat.data.formats import matlab  # h5py and SciPy are slow to import

        return from_variables(matlab.read_variables(path), request)
    if suffix == ".npz":
        return from_variables(npz.read_variables(path), request)
    if suffix == ".arff":
        table, labels = read_arff(path, request)
        return from_table(table, request, labels, views_by_prefix=False)
    if suffix in (*_TABLES, ".txt"):
        return from_table(_read_table(path, request), request)
    reason = " Opening a pickle can run code." if suffix in (".pkl", ".pickle", ".pt") else ""
    raise InputError(
        f"Files of the type '{suffix}' are not read.{reason} Save or unpack the data as {_FORMATS}."
    )


def _read_table(path: Path, request: Request) -> Table:
    if stem_and_suffix(path)[1] in _PARQUET:
        from lmvcat.data.formats import parquet  # pyarrow is slow to import

        return parquet.read_table(path, request)
    return delimited.read_table(path, request)


def read_folder(folder: Path, request: Request) -> Parts:
    files = [p for p in folder.iterdir() if p.is_file() and not p.name.startswith((".", "~$"))]
    files.sort(key=lambda path: natural_order(path.name))
    ignored = _named_files(request.options.ignore, files)
    files = [path for path in files if path not in ignored]
    tables = [path for path in files if stem_and_suffix(path)[1] in _TABLES]
    wholes = [
        path
        for path in files
        if stem_and_suffix(path)[1] in _WHOLE_SETS and "maskratio" not in path.name.lower()
    ]
    if len(tables) > 1 or (request.options.views is not None and not wholes and len(tables) != 1):
        return join(_members(files, tables, request), request)
    if not tables + wholes:
        raise InputError(
            f"The folder has no {_FORMATS} file, but {listed(p.name for p in files) or 'nothing'}. "
            "Name another, or its text files with options such as views=a.txt,b.txt labels=y.txt."
        )
    if len(tables + wholes) > 1:
        raise InputError(
            f"The folder holds several data sets: {listed(p.name for p in wholes + tables)}. "
            "Name one of these files."
        )
    path = (tables + wholes)[0]
    if tables and stem_and_suffix(path)[0] in request.wanted:  # new data that has one view only
        return join(_members(files, tables, request), request)
    request.notes.append(f"The data is {path.name}.")
    with about(path.name):
        return read_file(path, request)


def _named_files(selection: object, files: list[Path]) -> list[Path]:
    """The files that an option names, by name, stem or pattern. Its other items name columns."""
    names = [path.name for path in files]
    found: list[Path] = []
    for item in items_of(selection, names) if isinstance(selection, str | list) else ():
        exact = [
            p for p in files if str(item).lower() in (p.name.lower(), stem_and_suffix(p)[0].lower())
        ]
        found += exact or [files[i] for i in (matches(item, names) if "*" in str(item) else ())]
    return found


def _members(files: list[Path], tables: list[Path], request: Request) -> list[Member]:
    options = request.options
    views = _named_views(files, request)
    candidates = [path for path in tables if path not in views.values()]
    if options.labels:
        label_files = _named_files(options.labels, files)
        if not label_files and (request.folder / str(options.labels)).is_file():
            label_files = [request.folder / str(options.labels)]
    else:
        label_files = _with_stem(candidates, means_labels) or _with_stem(candidates, _is_labelish)
    if len(label_files) > 1 and options.labels is not False:
        raise InputError(
            f"The labels may be in {listed(path.name for path in label_files)}. Choose with "
            f"options such as labels={label_files[0].name} ignore={label_files[1].name}."
        )
    for path in candidates if options.views is None else ():
        name = stem_and_suffix(path)[0]
        if name in views:
            raise InputError(
                f"{views[name].name} and {path.name} may be the same view. Leave one out with the "
                f"option ignore={path.name}."
            )
        if path not in label_files and request.folder / str(options.label_names) != path:
            views[name] = path
    sources: list[tuple[str | None, Path]] = [*views.items()]
    sources += [(None, path) for path in label_files if options.labels is not False]
    members = []
    for view_name, path in sources:
        with about(path.name):
            members.append(Member(path, _read_table(path, request), view_name))
    if not views:
        raise InputError("No file holds features. Add one file for each view.")
    return members


def _with_stem(files: list[Path], test: Callable[[str], bool]) -> list[Path]:
    return [path for path in files if test(stem_and_suffix(path)[0])]


def _is_labelish(stem: str) -> bool:
    return mentions_labels(stem) and not {"name", "names", "mask"} & set(words(stem))


def _named_views(files: list[Path], request: Request) -> dict[str, Path]:
    option = request.options.views
    items = (
        option.values() if isinstance(option, dict) else items_of(option, [p.name for p in files])
    )
    views = {}
    for index, item in enumerate(items):
        elsewhere = request.folder / str(item)
        found = _named_files(str(item), files) or ([elsewhere] if elsewhere.is_file() else [])
        if not found or (isinstance(option, dict) and len(found) > 1):
            raise InputError(
                f"In a folder the option views names one file for each view, and '{item}' does "
                f"not. The files are {listed(path.name for path in files)}."
            )
        for path in found:
            views[list(option)[index] if isinstance(option, dict) else stem_and_suffix(path)[0]] = (
                path
            )
    return views
