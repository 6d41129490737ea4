"""A table with a row for each of another table's columns, which must not join it as a view."""

from lmvcat.data.formats.table import Table
from lmvcat.data.infer.members import File, is_label_file
from lmvcat.data.infer.names import means_id, mentions_labels
from lmvcat.data.infer.selection import items_of, matches
from lmvcat.data.reading import Request
from lmvcat.errors import InputError


def describes_columns(file: File, files: list[File], request: Request) -> bool:
    """Whether it does, and so is left out. Refuses where those columns may be the samples."""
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
        if not request.wanted and not any(_has_labels(f, request) for f in files if f is not file):
            raise InputError(
                f"{said}. If those are samples, add the option samples_in=columns. "
                f"If they are features, add the option ignore={file.name}."
            )
        request.warnings.append(f"{said}, so its rows are no samples, and it is left out.")
        return True
    return False


def _folded(texts: list[str]) -> set[str]:
    return {text.casefold() for text in texts}


def _has_a_row_for_each(names: set[str], table: Table) -> bool:
    """As a matrix of similarities has, whose columns are named after the samples."""
    table = table.without_blank_rows()
    if len(table) == len(names) and not any(map(means_id, table.names)):
        return True
    texts = (_folded(table.texts(c)) for c in range(len(table.names)) if table.is_text(c))
    return any(2 * len(names & cells) > len(cells) for cells in texts)


def _has_labels(file: File, request: Request) -> bool:
    names = [file.name, file.stem, *(file.content.names if isinstance(file.content, Table) else ())]
    if option := request.options.labels:
        return any(matches(item, names) for item in items_of(option, names))
    return is_label_file(file) or any(map(mentions_labels, names))
