"""Options that state how files are laid out: those that a model keeps, and those to offer."""

from collections.abc import Iterator

from lmvcat.data.formats.table import Table
from lmvcat.data.infer.columns import could_be_id, has_fractions
from lmvcat.data.infer.members import File, is_label_file, named_files
from lmvcat.data.infer.names import items_of
from lmvcat.data.infer.sheets import likely_labels
from lmvcat.data.infer.transposing import sample_listings, tables_of
from lmvcat.data.reader_options import ReaderOptions
from lmvcat.data.reading import Choice, Request, commas


def stated_layout(options: ReaderOptions, files: list[File]) -> Choice:
    """Return the options that say where things stand in these files, for reading new data."""
    headers = [file.content.names for file in files if isinstance(file.content, Table)]
    names = [*(file.name for file in files), *(name for header in headers for name in header)]
    views = options.views
    items = list(views.values()) if isinstance(views, dict) else items_of(views, names)
    layout: Choice = {}
    if options.samples_in == "columns":
        layout = options.model_dump(include={"samples_in", "header"}, exclude_none=True)
    if items and len(files) > 1 and all(named_files(item, files) for item in items):
        layout["views"] = views
    if headers and all(options.id_column in header for header in headers):
        layout["id_column"] = options.id_column
    ignored = [item for item in items_of(options.ignore, names) if item in names]
    if ignored or options.ignore == []:
        layout["ignore"] = ignored
    return layout


def as_trained(files: list[File], request: Request) -> Request:
    """Add the options of a model's training data, as far as they fit these files."""
    layout = stated_layout(ReaderOptions().model_copy(update=request.layout), files)
    if "samples_in" in layout and any(_has_samples_in_rows(file, request) for file in files):
        layout = {key: layout[key] for key in layout.keys() - {"samples_in", "header"}}
    unset = {key: value for key, value in layout.items() if getattr(request.options, key) is None}
    if unset:
        request.notes.append(f"As for the training data, these options hold: {commas(unset)}.")
        request.applicable |= unset.keys()
    return request.with_options(**unset)


def _has_samples_in_rows(file: File, request: Request) -> bool:
    """Whether its header has a model's features, or `save_dataset` wrote it."""
    if not isinstance(file.content, Table):
        return isinstance(file.content, dict) and "samples_in" in file.content
    wanted = {feature.name.casefold() for view in request.wanted.values() for feature in view}
    in_header, in_column = (
        len(wanted.intersection(map(str.casefold, texts)))
        for texts in (file.content.names, file.content.texts(0))
    )
    return in_header > in_column


def other_layouts(files: list[File], options: ReaderOptions) -> Iterator[Choice]:
    """Yield options to try on a folder that was refused."""
    tables = tables_of(files)
    label_files = [file for file in tables if is_label_file(file)]
    if options.samples_in is None and sample_listings(tables):
        yield {"samples_in": "columns"}
    elif options.views is None and len(tables) == len(files) > 1 and not label_files:
        sheets = [f for f, t in tables.items() if sum(map(t.is_text, range(len(t.names)))) > 2]
        views: Choice = {"views": ",".join(file.name for file in tables if file not in sheets)}
        if len(sheets) == 1 and options.labels is not None:
            yield views
        elif len(sheets) == 1:
            yield from (views | {"labels": name} for name in likely_labels(tables[sheets[0]]))
    sizes = {len(tables[file]) for file in label_files}
    edges = [f.name for f, table in tables.items() if len(table) not in sizes and _is_edges(table)]
    if edges and options.views is None and options.id_column is None:
        lists = [f for f, t in tables.items() if len(t.names) == 1 and t.is_text(0)]
        ids = [file.name for file in lists if file not in label_files]
        yield {"ignore": edges, "id_column": ids[0]} if ids else {"ignore": edges}


def _is_edges(table: Table) -> bool:
    """Whether it lists a graph's edges: two columns of nodes, and perhaps a weight."""
    if len(table.names) not in (2, 3) or has_fractions(table, 0) or has_fractions(table, 1):
        return False
    return not could_be_id(table, 0) and len(set(table.texts(0)) & set(table.texts(1))) > 2
