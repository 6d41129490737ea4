"""Opening a file, or a folder's files, each with the reader of its format."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np

from lmvcat.data.formats import annotated, arff, libsvm, numpy_files, vecs
from lmvcat.data.formats.delimited import parse_grid
from lmvcat.data.formats.table import Table
from lmvcat.data.formats.text import UNPACKING_ERRORS, open_bytes, read_text, stem_and_suffix
from lmvcat.data.infer import roles
from lmvcat.data.infer.conversions import from_annotated, from_clusters, spread_lists
from lmvcat.data.infer.header import table_of
from lmvcat.data.infer.members import Content, File, named_files
from lmvcat.data.infer.names import items_of
from lmvcat.data.infer.splits import part_called, part_of_file
from lmvcat.data.reading import NUMBERS_NEEDED, Request, commas, natural_order
from lmvcat.errors import InputError

_MATLAB = (".mat", ".h5", ".hdf5")
_PARQUET = (".parquet", ".pq")
_TEXT = (".csv", ".tsv", ".tab")
_PLAIN_TEXT = (".txt", ".dat", ".data")
_EXCEL = (".xlsx", ".xlsm")
_LIBSVM = (".svm", ".libsvm", ".svmlight")
_ANNDATA = (".h5ad", ".h5mu")
_ON_DEMAND = (*_ANNDATA, ".mtx", ".clist")
"""Beside files that are a data set without them, these are read only where an option names one."""
_KINDS: dict[str, Literal["table", "whole", "loose"]] = {
    **dict.fromkeys((*_TEXT, *_PARQUET, *_ON_DEMAND), "table"),
    **dict.fromkeys((*_MATLAB, ".npz", ".arff"), "whole"),
    **dict.fromkeys((*_PLAIN_TEXT, ".npy", *_EXCEL, *_LIBSVM, *vecs.TYPES), "loose"),
}
_FORMATS = (
    "MATLAB, NumPy, ARFF, CSV, TSV, Excel (.xlsx), Parquet, AnnData (.h5ad, .h5mu), Matrix Market "
    "(.mtx), LIBSVM or INRIA's .hvecs or .fvec"
)
_TABLE_OPTIONS = {"id_column", "categorical", "ignore", "labels"}
_ARRAY_OPTIONS = {"samples_in", "view_mask", "label_mask", "ignore", "labels"}
FORMAT_OPTIONS = {*_TABLE_OPTIONS, *_ARRAY_OPTIONS, "header", "delimiter", "decimal", "encoding"}
"""The reader options that only some formats have a use for."""


def open_file(path: Path, request: Request) -> list[File]:
    """Return the file, or each of its sheets."""
    stem, suffix = stem_and_suffix(path)
    if suffix in _EXCEL:
        sheets = _sheets(path, request)
        return sheets if len(sheets) > 1 else [File("", stem, "table", sheets[0].content)]
    if suffix in _ANNDATA:
        return _modalities(path, "", request)
    content = _content(path, request)
    if found := part_of_file(stem):
        others = [p for p in path.parent.iterdir() if p != path and _is_other_part(p, *found)]
        if others:
            request.warnings.append(
                f"This is one part, beside {commas(p.name for p in sorted(others))}. To read all "
                "parts, name a folder that holds them alone."
            )
    return [File("", stem, _KINDS.get(suffix, "loose"), content)]


def _is_other_part(path: Path, part: str, base: str) -> bool:
    stem, suffix = stem_and_suffix(path)
    found = part_of_file(stem) if suffix in _KINDS and part == "train" else None
    return found is not None and found[0] != part and found[1] == base


def has_files_on_demand(path: Path) -> bool:
    return path.is_dir() and any(
        stem_and_suffix(p)[1] in _ON_DEMAND for p in _listing(path).values()
    )


def open_folder(folder: Path, request: Request, *, on_demand: bool = False) -> list[File]:
    options = request.options
    listing = _listing(folder)
    names = [file.name for file in listing]
    asked = [*_items(options.views, names), *_items(options.labels, names)]
    for item in asked:
        path = folder / Path(item).expanduser()
        if path.is_file() and not named_files(item, list(listing)):
            listing[File(item, stem_and_suffix(path)[0], "loose", {})] = path
    ignored = named_files(options.ignore, list(listing))
    named = named_files(asked, list(listing))
    on_demand = on_demand or any(stem_and_suffix(listing[f])[1] in _ON_DEMAND for f in named)
    files, unread = [], []
    for file, path in listing.items():
        suffix = stem_and_suffix(path)[1]
        is_known = path.is_file() and (suffix in _KINDS or (file in named and suffix != ".xml"))
        if not is_known and path.is_file() and _starts_as_libsvm(path):
            is_known, file.stem = True, re.sub(r"\.t$", ".test", file.stem + suffix)
        if suffix == ".mtx" and file not in ignored and (file in named or not options.views):
            annotated.refuse_10x_matrix(path)  # before its lists of names are taken for tables
        if file in ignored:
            files.append(file)  # unopened, so that its name still means a file
        elif suffix in _ON_DEMAND and not on_demand:
            request.warnings.append(f"{file.name} is not read. The option views can name it.")
        elif not is_known or (suffix == ".mat" and "maskratio" in path.name.lower()):
            unread.append(file.name)
        else:
            files += _opened(file, path, request)
    if len(files) == len(ignored):
        raise InputError(
            f"The folder has no {_FORMATS} file, but {commas(unread) or 'nothing'}. Name another, "
            f"or name its files with the options views and labels. {NUMBERS_NEEDED}"
        )
    unread = [name for name in unread if Path(name).name not in request.companions]
    if unread:
        request.notes.append(f"Not read: {commas(unread, 100)}.")
    return [file for file in files if file.name not in request.companions]


def text_of(path: Path, request: Request) -> str:
    request.applicable.add("encoding")
    return read_text(path, request.options.encoding)


def lines_of(path: Path, request: Request) -> list[str]:
    """Read a file with one name a line, which accompanies the data."""
    request.companions.add(path.name)
    return [line.strip() for line in text_of(path, request).splitlines() if line.strip()]


def _items(option: object, names: list[str]) -> list[str]:
    items = option.values() if isinstance(option, dict) else items_of(option or None, names)  # type: ignore[arg-type]
    return [item for item in items if isinstance(item, str)]


def _listing(folder: Path) -> dict[File, Path]:
    """List a folder's entries, and those of subfolders that are called `train` or `test`."""
    listing = {}
    has_parts = sum(path.is_dir() and bool(part_called(path.name)) for path in _entries(folder)) > 1
    for entry in _entries(folder):
        is_part = has_parts and entry.is_dir() and part_called(entry.name)
        for path in _entries(entry) if is_part else [entry]:
            stem, suffix = stem_and_suffix(path)
            stem = f"{stem}_{entry.name}" if is_part and not part_of_file(stem) else stem
            name = path.relative_to(folder).as_posix() + ("/" if path.is_dir() else "")
            listing[File(name, stem, _KINDS.get(suffix, "loose"), {})] = path
    return listing


def _entries(folder: Path) -> list[Path]:
    paths = (path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    return sorted(paths, key=lambda path: natural_order(path.name))


def _opened(file: File, path: Path, request: Request) -> list[File]:
    try:
        if stem_and_suffix(path)[1] in _ANNDATA:
            return _modalities(path, file.name, request)
        if stem_and_suffix(path)[1] not in _EXCEL:
            file.content = _content(path, request, is_named=True)
        elif len(sheets := _sheets(path, request)) == 1:
            file.content = sheets[0].content
        else:
            for sheet in sheets:
                sheet.name = f"{file.name}/{sheet.name}"
                sheet.stem = f"{file.stem}_{sheet.stem}"
            return sheets
    except InputError as error:
        file.content = error
        if stem_and_suffix(path)[1] in _PLAIN_TEXT:  # a faulty table is refused, and not left out
            file.kind = "prose" if _is_prose(path) else "table"
    except OSError as error:
        file.content = InputError(f"It cannot be read ({error.strerror}).")
    return [file]


def _is_prose(path: Path) -> bool:
    """Whether it has few digits, and is neither empty nor starts like a header."""
    with suppress(*UNPACKING_ERRORS), open_bytes(path) as file:
        start = file.read(1 << 22)
        is_header = re.match(rb".*\w(\t|[,;])\w", start)
        return not is_header and sum(map(start.count, b"0123456789")) < len(start) / 10
    return False


def _modalities(path: Path, name: str, request: Request) -> list[File]:
    """Open each `X` as a view and each `obs` as a sheet. `name` is the file's in a folder."""
    stem, suffix = stem_and_suffix(path)
    matrices, sheets = annotated.read_anndata(path, suffix)
    request.applicable |= {"labels", "ignore"}
    files = []
    for key, matrix in matrices.items():
        parts = from_annotated(matrix, key or stem, request, is_alone=not name and not key)
        files.append(File("/".join(filter(None, (name, key))) or "X", key or stem, "table", parts))
    for key, table in sheets.items():
        files.append(File("/".join(filter(None, (name, key, "obs"))), "obs", "sheet", table))
    return files


def _matrix_market(path: Path, request: Request) -> Content:
    """Read NAME.mtx, with its samples' ids from NAME.docs and its features' from NAME.terms."""
    annotated.refuse_10x_matrix(path)
    matrix, stem = annotated.read_matrix_market(path), stem_and_suffix(path)[0]
    if not path.with_name(f"{stem}.docs").is_file():
        request.applicable |= _ARRAY_OPTIONS
        return {"": matrix}
    names: list[Any] = []
    for suffix, axis, what in ((".docs", 1, "columns"), (".terms", 0, "rows")):
        beside = path.with_name(stem + suffix)
        if not beside.is_file():
            names.append(None)
            continue
        names.append(lines_of(beside, request))
        if len(names[-1]) != matrix.shape[axis]:
            raise InputError(
                f"It has {matrix.shape[axis]:,} {what}, but {beside.name} has {len(names[-1]):,} "
                "lines. Give it one for each."
            )
    request.applicable |= {"labels", "ignore"}
    return from_annotated(annotated.Annotated(matrix.T, *names), stem, request, is_alone=False)


def _sheets(path: Path, request: Request) -> list[File]:
    from lmvcat.data.formats.xlsx import read_sheets  # openpyxl is slow to import

    request.applicable |= {*_TABLE_OPTIONS, "header", "decimal"}
    sheets = []
    for title, grid in read_sheets(path, request.options.decimal).items():
        try:
            content: Content = table_of(grid, f"sheet '{title}'", request)
        except InputError as error:
            content = error
        sheets.append(File(title, title, "loose", content))
    return sheets


def _content(path: Path, request: Request, *, is_named: bool = False) -> Content:
    """Read a file by its suffix. An unknown one is text if an option names it or it is LIBSVM."""
    suffix = stem_and_suffix(path)[1]
    if suffix in (*_MATLAB, ".npz", ".npy", *vecs.TYPES):
        request.applicable |= _ARRAY_OPTIONS
        return _arrays(path, suffix, request)
    if suffix == ".mtx":
        return _matrix_market(path, request)
    if suffix == ".clist":
        return from_clusters(annotated.parse_clusters(text_of(path, request)))
    if suffix in _PARQUET:
        from lmvcat.data.formats import parquet  # pyarrow is slow to import

        request.applicable |= {*_TABLE_OPTIONS, "decimal"}
        return spread_lists(parquet.read_table(path))
    if suffix not in _KINDS and not is_named and not _starts_as_libsvm(path):
        reason = " Opening a pickle can run code." if suffix in (".pkl", ".pickle", ".pt") else ""
        raise InputError(
            f"Files of the type '{suffix}' are not read.{reason} Save or unpack the data as "
            f"{_FORMATS}."
        )
    text = text_of(path, request)
    if suffix in _LIBSVM or (suffix not in (*_TEXT, ".arff") and libsvm.is_libsvm(text)):
        return libsvm.parse_rows(text)
    request.applicable |= _TABLE_OPTIONS
    if suffix == ".arff":
        return _with_mulan_labels(arff.parse_table(text), path, request)
    request.applicable |= {"header", "delimiter", "decimal"}
    return table_of(parse_grid(text, request.options.delimiter), path.name, request)


def _arrays(path: Path, suffix: str, request: Request) -> Content:
    if suffix in _MATLAB:
        from lmvcat.data.formats import matlab  # h5py and SciPy are slow to import

        annotated.refuse_10x_hdf5(path)
        return _with_authors_coding(matlab.read_variables(path), request)
    if suffix == ".npz":
        return numpy_files.read_variables(path)
    return {"": numpy_files.read_array(path) if suffix == ".npy" else vecs.read_matrix(path)}


def _with_authors_coding(variables: roles.Variables, request: Request) -> roles.Variables:
    """Mark 0 as unknown among signed labels in the authors' layout, where -1 always means no."""
    if request.options.label_coding or not roles.is_cell(variables.get("X")):
        return variables
    labels = variables.get("label")
    if not roles.is_matrix(labels) or roles.is_vector(labels):
        return variables
    labels = roles.dense(labels)
    if (labels == -1).any() and (labels == 0).any():
        request.notes.append("As in the authors' files, the label -1 is no. So 0 is unknown.")
        return variables | {"label": np.where(labels == 0, np.nan, labels)}
    return variables


def _starts_as_libsvm(path: Path) -> bool:
    """Whether a file starts like LIBSVM's data sets, which have no suffix, or one such as `.t`."""
    with suppress(*UNPACKING_ERRORS), open_bytes(path) as file:
        return libsvm.is_libsvm(file.read(1 << 20).decode("ascii", "replace"))
    return False


def _with_mulan_labels(table: Table, path: Path, request: Request) -> Table:
    option = request.options.labels
    if isinstance(option, str) and option.lower().endswith(".xml"):
        companions = [path.parent / Path(option).expanduser()]
    elif option or table.meka_count is not None:
        return table
    else:
        stem = stem_and_suffix(path)[0].lower()
        stems = [stem, re.sub(r"[-_.](train|test)\w*$", "", stem), *(part_of_file(stem) or ())[1:]]
        found = sorted(path.parent.glob("*.[xX][mM][lL]"))
        companions = [xml for wanted in stems for xml in found if xml.stem.lower() == wanted]
    for xml in companions[:1]:
        declared = set(arff.read_label_names(xml))
        unknown = sorted(declared - set(table.names))
        if option is not False and (unknown or not declared):
            raise InputError(
                f"{xml.name} must list attributes of this file as labels, but it lists "
                f"{commas(unknown) or 'none'}. Fix it, or name the columns with the option labels."
            )
        request.notes.append(f"{xml.name} says which attributes are labels.")
        request.companions.add(xml.name)
        table.declared_labels = [c for c, name in enumerate(table.names) if name in declared]
    return table
