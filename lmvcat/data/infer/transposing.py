"""Tables with a column for each sample, as the option samples_in=columns declares them."""

import re
from collections import Counter
from dataclasses import replace
from itertools import compress

import numpy as np

from lmvcat.data.formats.table import TEXT, Table
from lmvcat.data.infer import groups
from lmvcat.data.infer.columns import could_be_id
from lmvcat.data.infer.members import File, is_label_file, named_files
from lmvcat.data.infer.names import (
    id_key,
    items_of,
    loose_key,
    matching,
    means_id,
    mentions_labels,
)
from lmvcat.data.memory import require_memory
from lmvcat.data.reading import Ambiguity, Request, commas
from lmvcat.errors import InputError


def with_samples_in_rows(files: list[File], request: Request) -> tuple[list[File], Request]:
    """Turn the tables, except one that lists the samples of another's header: their sheet."""
    options = request.options
    tables = tables_of(files)
    if options.samples_in != "columns" or not tables:
        return files, request
    views = named_files(options.views, files)
    listings = sample_listings(tables)
    named = [*items_of(options.labels or None, []), options.groups]
    in_rows = {
        file
        for file, table in tables.items()
        if file not in views and any(groups.named(n, table.names) is not None for n in named)
    }
    sheets = {sheet: column for (sheet, _), column in listings.items()}
    if in_rows & {listed_file for _, listed_file in listings}:  # a list of the sheet's columns
        sheets = {sheet: column for (sheet, of), column in listings.items() if of not in in_rows}
    to_transpose = [file for file in tables if file not in in_rows and file not in sheets]
    if any(isinstance(file.content, dict) for file in files):  # the option may be for the arrays
        to_transpose = [file for file in to_transpose if any(file is of for _, of in listings)]
    samples = {id_key(text) for f, column in sheets.items() for text in tables[f].texts(column)}
    unused = items_of(options.ignore, [name for table in tables.values() for name in table.names])
    found: dict[File, File] = {}
    annotations: list[str] = []
    for file in sorted(to_transpose, key=is_label_file):
        table = tables[file]
        sizes = {len(f.content) for f in found.values() if isinstance(f.content, Table)}
        is_labels = is_label_file(file) or file in named_files(options.labels, files)
        if is_labels and len(table) in sizes and len(table.names) not in sizes:
            continue  # it has a row for each sample already
        unused = [item for item in unused if not item or item not in table.names]
        try:
            transposed = _transposed(table, file.name, samples, request)
            found[file] = replace(file, content=transposed)
            if not is_labels and (file in views or not views):
                annotations += _annotations(table, transposed, samples, request)
        except InputError as error:
            found[file] = replace(file, content=error)
    if not found:
        return files, request
    request.applicable.add("samples_in")
    if annotations := [name for name in dict.fromkeys(annotations) if name not in unused]:
        said = f"{commas(annotations)} may describe the features or the samples, and be neither."
        if options.ignore is None:
            raise Ambiguity(said, [{"ignore": annotations}, {"ignore": []}], must_ask=True)
        if options.ignore:
            request.warnings.append(f"{said} They are read as data, since ignore lacks them.")
    for file in in_rows | sheets.keys():
        key = sheets.get(file) if options.id_column is None else None
        is_labels = is_label_file(file) and not options.labels
        is_kept = is_labels or file in (*views, *named_files(options.labels, files))
        content = replace(tables[file], id_column=key)
        found[file] = replace(file, content=content, kind="table" if is_kept else "sheet")
    return [found.get(file, file) for file in files], request.with_options(ignore=unused or None)


def tables_of(files: list[File]) -> dict[File, Table]:
    return {
        file: file.content.without_blank_rows()
        for file in files
        if isinstance(file.content, Table) and file.kind != "sheet" and not file.content.is_arff
    }


def sample_listings(tables: dict[File, Table]) -> dict[tuple[File, File], int]:
    """Find, for each sheet and table, the sheet's column that has most of the table's header."""
    headers = {
        f: set(map(loose_key, t.names[1:])) - {()} for f, t in tables.items() if t.has_header
    }
    found = {}
    for sheet, table in tables.items():
        others = {file: header for file, header in headers.items() if file is not sheet}
        for column in range(len(table.names)) if others else ():
            if not could_be_id(table.only(column, np.arange(min(len(table), 50))), 0):
                continue
            ids = set(map(loose_key, table.texts(column)))
            for file, header in others.items():
                is_apart = 2 * len(header & headers.get(sheet, set())) <= len(header)
                n_shared = len(ids & header)
                if is_apart and n_shared > max(1, min(len(header), len(ids)) / 2):
                    found[sheet, file] = column  # the last, since row numbers come first
    return found


def _transposed(table: Table, name: str, samples: set[str], request: Request) -> Table:
    if any(column.dtype == object for column in table.columns):
        raise InputError("Its cells hold lists, so samples_in=columns cannot turn it. Drop that.")
    if not table.has_header and request.options.header is None:
        first = [str(column[0]) for column in table.columns[1:]]
        if all(map(str.isdigit, first)) and len(set(first)) == len(first) > 2:
            raise InputError(
                f"Its first row ({commas(first, 3)}) may be the samples' ids, or a feature. Add "
                "the option header=true or header=false."
            )
    has_names = _starts_with_names(table, samples)
    ignored = items_of(request.options.ignore, table.names)
    kept = [c for c in range(has_names, len(table.names)) if table.names[c] not in ignored]
    if text := [column for column in kept if table.is_text(column) and len(table) > 2]:
        request.warnings.append(
            f"{name or 'The table'} has text, and so no sample, in "
            f"{commas(map(table.title, text))}. The option ignore=NAME drops that quietly."
        )
    kept = [column for column in kept if column not in text]
    if not kept:
        raise InputError("No column holds a sample's numbers. Drop the option samples_in=columns.")
    require_memory(32 * len(table) * len(kept), "Its cells")
    is_numeric = all(table.columns[column].dtype.kind in "biuf" for column in kept)
    cells = np.array(
        [table.columns[c] if is_numeric else table.texts(c) for c in kept],
        np.float64 if is_numeric else TEXT,
    )
    names, columns = table.texts(0) if has_names else [""] * len(table), list(cells.T)
    full_names, counts = names, Counter(names)
    if has_names and len(counts) < len(names) and kept[0] > 1:
        seconds = zip(names, table.texts(1), strict=True)
        full_names = [f"{one} {two}" if counts[one] > 1 else one for one, two in seconds]
    if table.has_header:
        names, full_names = ["", *names], ["", *full_names]
        columns.insert(0, np.array([table.names[c] for c in kept], TEXT))
    request.notes.append(f"{name or 'The table'} has a column for each sample, and was transposed.")
    return Table(
        names,
        columns,
        np.array(kept) + 1,
        "column",
        has_header=has_names,
        decimal=table.decimal,
        id_column=0 if table.has_header else None,
        across="row",
        full_names=full_names,
    )


def _starts_with_names(table: Table, samples: set[str]) -> bool:
    """Whether the first column names the features. For numbers, its header decides."""
    if table.is_text(0) or not table.has_header:
        return table.is_text(0)
    first, *others = (re.sub(r"\d+", "0", name) for name in table.names)
    return id_key(table.names[0]) not in samples and first not in others


def _annotations(table: Table, transposed: Table, samples: set[str], request: Request) -> list[str]:
    """Name the columns of numbers that may describe features, and such rows about samples."""
    if not table.has_header:
        return []
    columns = (transposed.lines - 1).tolist()
    names = [table.names[column] for column in columns]
    last_text = max((c for c in range(columns[len(columns) // 2]) if table.is_text(c)), default=0)
    found = [n for c, n in zip(columns, names, strict=True) if c < last_text or means_id(n)]
    found = [name for name in found + _odd_names(names) if id_key(name) not in samples]
    if request.wanted or not transposed.has_header:
        return [name for name in found if name]
    options, rows = request.options, transposed.names[1:]
    stated = [options.labels or None, options.groups or None, options.categorical]
    taken = {row for option in stated for row in matching(option, transposed.names)}

    def is_no_feature(row: int) -> bool:
        return row in taken or mentions_labels(transposed.names[row]) or transposed.is_text(row)

    above = max(filter(is_no_feature, range(1, min(10, len(rows) // 4) + 1)), default=1)
    odd = {*rows[: above - 1], *_odd_names(rows)}
    if columns[0] > 1 or names[0] in found:  # they leave the further columns of names empty
        odd.update(_at_the_ends(rows, [not text for text in table.texts(1)]))
    found += [name for row, name in enumerate(rows, 1) if name in odd and not is_no_feature(row)]
    return [name for name in found if name]


def _odd_names(names: list[str]) -> list[str]:
    """Find the first and last names that are unlike all others, as `length` is beside s1, s2."""
    shapes = [re.sub(r"\d+", "0", name) for name in names]
    counts = Counter(shapes)
    lone = _at_the_ends(names, [counts[shape] == 1 for shape in shapes])
    return lone or _at_the_ends(names, ["0" not in shape for shape in shapes])


def _at_the_ends(names: list[str], is_marked: list[bool]) -> list[str]:
    """Return the marked names, if they are few, and none stands between two others."""
    others = [index for index, marked in enumerate(is_marked) if not marked]
    if 2 * len(others) <= len(names) or others[-1] - others[0] >= len(others):
        return []
    return list(compress(names, is_marked))
