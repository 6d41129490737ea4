"""Tables that are no view: sheets of samples, and lists of another table's features."""

from dataclasses import replace

from lmvcat.data.formats.table import Table
from lmvcat.data.infer import groups, label_columns
from lmvcat.data.infer.columns import could_be_id, has_fractions
from lmvcat.data.infer.members import File, is_label_file, named_files
from lmvcat.data.infer.names import (
    as_selection,
    items_of,
    matches,
    matching,
    means_id,
    means_labels,
    means_subject,
    mentions_labels,
)
from lmvcat.data.reader_options import Selection
from lmvcat.data.reading import Ambiguity, Request, about, commas
from lmvcat.errors import InputError


def with_sheets(files: list[File], request: Request) -> tuple[list[File], Request]:
    """Mark the sheets of samples and their labels, and drop a sheet that gives nothing."""
    options = request.options
    if len(files) < 2:
        return files, request
    views = named_files(options.views, files)
    label_files = named_files(options.labels, files) if options.labels else []
    if not options.labels:
        others = (file for file in files if file not in views and file.kind != "sheet")
        label_files = list(filter(is_label_file, others))
    spare = {
        file: file.content
        for file in files
        if isinstance(file.content, Table)
        and file not in (*views, *label_files)
        and (views or file.kind == "sheet")
    }
    read = [f for f in files if f not in spare and (not views or f in (*views, *label_files))]
    names = [name for file in read for name in file.inner_names()]
    columns = {} if label_files else _label_columns(spare, read, request)
    sheets = {file: replace(spare[file], declared_labels=found) for file, found in columns.items()}
    if groups.named(options.groups, names) is None:
        for file, table in spare.items():
            if groups.named(options.groups, table.names) is not None:
                sheets.setdefault(file, replace(table, declared_labels=[]))
    for file in _file_named(options.groups, files):
        if groups.named(options.groups, file.inner_names()) is None or file not in sheets:
            sheets[file] = _as_list(file, str(options.groups), "groups")
    for file in _file_named(options.id_column, files):
        if groups.named(options.id_column, [n for f in files for n in f.inner_names()]) is None:
            sheets[file] = replace(_as_list(file, "id", "id_column"), id_column=0)
            request = request.with_options(id_column=None)
    kept = [file for file in files if file in sheets or file.kind != "sheet"]
    kept = [replace(f, kind="sheet", content=sheets[f]) if f in sheets else f for f in kept]
    return kept, request


def _file_named(option: object, files: list[File]) -> list[File]:
    return named_files([option], files)[:1] if isinstance(option, str) else []


def _label_columns(
    spare: dict[File, Table], read: list[File], request: Request
) -> dict[File, list[int]]:
    """Find the labels' columns in the spare tables, unless a view's file has the labels."""
    option, names = request.options.labels, [name for file in read for name in file.inner_names()]
    if option is None and not any(map(means_labels, names)):
        return _unnamed_labels({f: t for f, t in spare.items() if f.kind == "sheet"}, request)
    if not option or any(_has_labels(file, option) for file in read):
        return {}
    picks = {f: [matches(i, t.names) for i in items_of(option, t.names)] for f, t in spare.items()}
    found = {
        file: list(dict.fromkeys(column for pick in by_item for column in pick))
        for file, by_item in picks.items()
        if all(by_item)
    }
    exact = {f: c for f, c in found.items() if groups.named(option, spare[f].names) is not None}
    return exact or ({} if matching(option, names) else found)


def _has_labels(file: File, option: Selection) -> bool:
    names, table = file.inner_names(), file.content
    columns = matching(option, names)
    if not isinstance(table, Table) or groups.named(option, names) is not None:
        return bool(columns)
    return any(table.is_text(column) or table.is_binary(column) for column in columns)


def _unnamed_labels(sheets: dict[File, Table], request: Request) -> dict[File, list[int]]:
    found = {f: label_columns.find_labels(t, _beside_id(t)) for f, t in sheets.items()}
    if any(found.values()):
        return {file: columns for file, columns in found.items() if columns}
    offers = [name for table in sheets.values() for name in likely_labels(table)]
    if offers and not request.wanted:
        raise Ambiguity(
            f"Nothing says which column of {commas(f.name for f in sheets)} holds the labels.",
            [{"labels": name} for name in (*dict.fromkeys(offers), False)],
        )
    return {}


def likely_labels(table: Table) -> list[str]:
    """Return a selection for each column that has a few values, none of them a fraction."""
    table = table.without_blank_rows()
    return [
        table.names[column] or as_selection([column], table.names)
        for column in _beside_id(table)
        if 1 < len(set(table.texts(column))) <= len(table) / 2
        and not has_fractions(table, column)
        and not means_subject(table.names[column])
    ]


def _beside_id(table: Table) -> list[int]:
    return [column for column in range(len(table.names)) if column != table.id_column]


def _as_list(file: File, name: str, option: str) -> Table:
    """Read a file of one column, perhaps beside the rows' ids, and call that column `name`."""
    with about(file.name):
        content = file.read()
    if isinstance(content, dict) and len(content) == 1:
        content = groups.as_column(file.name, *content.values())
    if not isinstance(content, Table) or len(content.names) > 1 + (option == "groups"):
        raise InputError(
            f"The option {option} names {file.name}, which has more than that one column. Name "
            "the column, and name the views with the option views."
        )
    if len(content.names) > 1 and (content.names[1] == "id" or not could_be_id(content, 0)):
        content = replace(content, names=content.names[::-1], columns=content.columns[::-1])
    key = 0 if len(content.names) > 1 else None
    return replace(content, names=[*content.names[:-1], name], declared_labels=[], id_column=key)


def describes_columns(file: File, files: list[File], request: Request) -> bool:
    """Whether it has a row for each of another table's features. Asks if those may be samples."""
    if not isinstance(file.content, Table) or is_label_file(file):
        return False
    table = file.content.without_blank_rows()
    others = {f: f.content for f in files if f is not file and isinstance(f.content, Table)}
    headers = {other: _folded(content.names) for other, content in others.items()}
    for column, cells in enumerate(table.columns):
        holders = [other for other, header in headers.items() if str(cells[0]).casefold() in header]
        if not holders or not table.is_text(column):
            continue
        names = _folded(table.texts(column))
        known = names & set().union(*(headers[other] for other in others))
        if len(names) < max(len(table), 2) or 2 * len(known) <= len(names):
            continue
        if any(_has_a_row_for_each(known, other) for other in others.values()):
            continue
        said = f"{file.name} lists the columns of {holders[0].name} in its {table.title(column)}"
        has_labels = any(_may_have_labels(f, request) for f in files if f is not file)
        if not request.wanted and not has_labels:
            raise Ambiguity(
                f"{said}. Those may be samples, or features.",
                [{"samples_in": "columns"}, {"ignore": [file.name]}],
                must_ask=True,
            )
        request.warnings.append(f"{said}, so its rows are no samples, and it is left out.")
        return True
    return False


def _folded(texts: list[str]) -> set[str]:
    return {text.casefold() for text in texts}


def _has_a_row_for_each(names: set[str], table: Table) -> bool:
    """Whether the table has a row for each name, as a matrix of similarities has."""
    table = table.without_blank_rows()
    if len(table) == len(names) and not any(map(means_id, table.names)):
        return True
    texts = (_folded(table.texts(c)) for c in range(len(table.names)) if table.is_text(c))
    return any(2 * len(names & cells) > len(cells) for cells in texts)


def _may_have_labels(file: File, request: Request) -> bool:
    names = [file.name, file.stem, *(file.content.names if isinstance(file.content, Table) else ())]
    if option := request.options.labels:
        return bool(matching(option, names))
    return is_label_file(file) or any(map(mentions_labels, names))
