"""Options that may mend a folder whose files do not join. They are offered, and never assumed."""

from collections.abc import Iterator

from lmvcat.data.formats.table import Table
from lmvcat.data.infer.ambiguity import Choice, Offer
from lmvcat.data.infer.columns import could_be_id, has_fractions
from lmvcat.data.infer.members import File, is_label_file
from lmvcat.data.infer.sheets import likely_labels
from lmvcat.data.infer.turning import sample_listings, tables_of
from lmvcat.data.reader_options import ReaderOptions
from lmvcat.data.reading import commas


def offers(files: list[File], options: ReaderOptions) -> Iterator[Offer]:
    tables = tables_of(files)
    if options.samples_in is None and (listings := sample_listings(tables)):
        sheet = next(iter(listings))[0]
        turned = commas(dict.fromkeys(file.name for _, file in listings))
        choices: list[Choice] = [{"samples_in": "columns"}]
        if options.labels is None and not any(map(is_label_file, files)):
            choices = [choices[0] | {"labels": name} for name in likely_labels(tables[sheet])]
        yield Offer(f"The header of {turned} has the ids in {sheet.name}.", choices)
    elif options.views is None and len(tables) == len(files) > 1:
        yield from _beside_a_sheet(tables, options)
    if options.views is None and options.id_column is None and not options.ignore:
        yield from _without_edges(tables)


def _beside_a_sheet(tables: dict[File, Table], options: ReaderOptions) -> Iterator[Offer]:
    wordy = [f for f, t in tables.items() if sum(map(t.is_text, range(len(t.names)))) > 2]
    if len(wordy) == 1 and not any(map(is_label_file, tables)):
        choice: Choice = {"views": ",".join(file.name for file in tables if file not in wordy)}
        names = likely_labels(tables[wordy[0]]) if options.labels is None else []
        choices = [choice | {"labels": name} for name in names] or [choice]
        yield Offer(f"{wordy[0].name} may be a sheet of the samples, and no view.", choices)


def _without_edges(tables: dict[File, Table]) -> Iterator[Offer]:
    sizes = {len(table) for file, table in tables.items() if is_label_file(file)}
    odd = [file for file, table in tables.items() if len(table) not in sizes]
    if sizes and len(odd) == 1 and _may_be_edges(tables[odd[0]]):
        choice: Choice = {"ignore": odd[0].name}
        for file, table in tables.items():
            is_names = len(table.names) == 1 and table.is_text(0) and could_be_id(table, 0)
            choice |= {"id_column": file.name} if is_names else {}
        yield Offer(f"{odd[0].name} may list a graph's edges, which no method uses.", [choice])


def _may_be_edges(table: Table) -> bool:
    """Two columns of nodes, and perhaps a weight."""
    if len(table.names) not in (2, 3) or has_fractions(table, 0) or has_fractions(table, 1):
        return False
    return not could_be_id(table, 0) and len(set(table.texts(0)) & set(table.texts(1))) > 2
