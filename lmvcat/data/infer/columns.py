"""Which of a table's columns are its id, its labels and its features."""

import re
from collections import defaultdict

import numpy as np

from lmvcat.data.formats.numbers import MISSING, is_number
from lmvcat.data.formats.table import Table
from lmvcat.data.infer import labels as coding
from lmvcat.data.infer.selection import as_ranges, items_of, matches, select
from lmvcat.data.names import means_id, means_labels, plain, words
from lmvcat.data.read_as import Feature
from lmvcat.data.reading import Labels, Request, listed
from lmvcat.errors import InputError


def find_id(table: Table, request: Request, free: list[int]) -> int | None:
    """The column that names the rows: by option, by its name, or a first one that plainly does."""
    option = request.options.id_column
    if option is False:
        return None
    if option is not None:
        return select(option, table.names, "id_column")[0]
    free = [c for c in free if c not in table.categories or "id" in words(table.names[c])]
    named = [column for column in free if table.has_header and means_id(table.names[column])]
    # `id` itself comes first, and a nameless index last.
    named.sort(key=lambda column: (plain(table.names[column]) != "id", is_index(table, column)))
    for column in named:
        if plain(table.names[column]) == "id" or could_be_id(table, column):
            return column
    if free[:1] == [0] and words(table.names[0])[-1:] == ["id"]:
        return 0  # even with repeats, which are then reported and not learned from
    if free[:1] != [0] or len(table.names) < 2 or not could_be_id(table, 0):
        return None
    return 0 if table.is_text(0) or (len(table) > 4 and counts_rows(table, 0)) else None


def counts_rows(table: Table, column: int) -> bool:
    texts = table.texts(column)
    return any(texts == [str(first + row) for row in range(len(table))] for first in (0, 1))


def could_be_id(table: Table, column: int) -> bool:
    """Whether it holds distinct words or whole numbers."""
    texts = [text for text in table.texts(column) if text]
    return len(set(texts)) == len(texts) > 0 and not _has_fractions(table, column)


def is_index(table: Table, column: int) -> bool:
    """Whether it is the row index that pandas or R writes beside the real columns."""
    nameless = table.has_header and plain(table.names[column]) in ("", "unnamed0")
    return nameless and column in (0, len(table.names) - 1) and could_be_id(table, column)


def find_labels(table: Table, free: list[int]) -> list[int]:
    """The columns that are named as labels: `tags`, or `label_a`, `label_b` and so on."""
    groups: dict[str, list[int]] = defaultdict(list)
    for column in free if table.has_header else ():
        name = table.names[column]
        if means_labels(name):
            groups[name].append(column)
        elif words(name) and means_labels(words(name)[0]):
            groups[f"{words(name)[0]}*"].append(column)
    # y is as often a coordinate, and lab_1 a measurement.
    sure = {n: g for n, g in groups.items() if plain(n) not in ("y", "lab")}
    likely = {n: g for n, g in groups.items() if len(g) == 1 or all(map(table.is_binary, g))}
    found = {n: g for n, g in sure.items() if n in likely} or sure
    found = found or {n: g for n, g in likely.items() if not _has_fractions(table, g[0])}
    if len(found) > 1:
        raise InputError(
            f"The labels may be {listed(found)}. Choose with an option such as "
            f"labels='{next(iter(found))}', and add ignore=NAME for any that is no feature either."
        )
    return next(iter(found.values()), [])


def _has_fractions(table: Table, column: int) -> bool:
    return any(re.match(r"-?\d*[.,]0*[1-9]\d*(e|$)", text[:40]) for text in table.texts(column))


def refuse_unnamed_labels(table: Table, free: list[int]) -> None:
    """Where no column is named as labels, those that look like labels must not pass as features."""
    likely = [c for c in free if table.is_text(c) or table.is_binary(c)]
    if likely:
        names = f" ({listed((table.names[c] for c in likely), 8)})" if table.has_header else ""
        ranges = as_ranges(likely)
        raise InputError(
            f"Nothing says which of its {len(table.names)} columns are the labels. These hold 0/1 "
            f"or text: {listed([ranges])}{names}. Add an option such as "
            f"labels={ranges.rpartition(',')[2]}, or labels=false if there are none."
        )


def read_labels(table: Table, columns: list[int], request: Request) -> Labels:
    if len(columns) == 1:
        cells = table.columns[columns[0]]
        if cells.dtype == object:
            return coding.from_lists(cells.tolist(), request)
        texts = table.texts(columns[0])
        is_listed = request.options.label_coding == "tags" or request.options.tag_separator
        if is_listed or any(not is_number(t) or re.search("[, ]", t) for t in set(texts)):
            return coding.from_text([None if t.lower() in MISSING else t for t in texts], request)
    values = np.column_stack([table.numbers(column) for column in columns])
    names = [table.names[column] for column in columns] if table.has_header else None
    return coding.from_numbers(values, names, lambda r, c: table.place(r, columns[c]), request)


def feature_columns(table: Table, free: list[int], request: Request, where: str = "") -> list[int]:
    """The free columns, less those that hold text or nothing."""
    free = [column for column in free if not is_index(table, column)]
    text = [c for c in free if c not in table.categories and table.is_text(c)]
    if text:
        request.warnings.append(
            f"{where}Text is left out: {listed(map(table.title, text))}. The option "
            "categorical=NAME makes features of a column, and ignore=NAME drops it quietly."
        )
    kept = [column for column in free if column not in text]
    if not kept:
        raise InputError(
            f"No column is left for features among {listed(table.names)}. If the cells were split "
            "wrongly, add an option such as delimiter=';'."
        )
    return kept


def apply_column_options(table: Table, request: Request, *, strict: bool) -> list[int]:
    """Mark the categorical columns, and return those that are not ignored.

    In a folder an option may be meant for another file, so there it need not match.
    """

    def picked(option: str) -> list[int]:
        selection = getattr(request.options, option)
        if strict:
            return select(selection, table.names, option)
        return [c for item in items_of(selection, table.names) for c in matches(item, table.names)]

    for column in picked("categorical"):
        table.make_categorical(column)
    ignored = set(picked("ignore"))
    return [column for column in range(len(table.names)) if column not in ignored]


def wanted_columns(table: Table, features: list[Feature], request: Request) -> list[int] | None:
    """Where a trained model's columns stand in this table, or None if none of them is here."""
    position = {name.casefold(): column for column, name in enumerate(table.names)}
    lacking = [feature.name for feature in features if feature.name.casefold() not in position]
    if len(lacking) == len(features) or not table.has_header:
        return None
    if lacking:
        raise InputError(
            f"The model was trained on columns that are not here: {listed(lacking)}. Add them."
        )
    columns = [position[feature.name.casefold()] for feature in features]
    for column, feature in zip(columns, features, strict=True):
        if feature.categories is not None:
            table.categories[column] = feature.categories
            _warn_of_new_categories(table, column, request)
    return columns


def _warn_of_new_categories(table: Table, column: int, request: Request) -> None:
    known = table.categories[column]
    values = {text for text in table.texts(column) if text.lower() not in MISSING}
    if new := sorted(values.difference(known)):
        # Two categories share one feature, which cannot say "neither".
        coded = f"'{listed(known[:1])}'" if len(known) == 2 else "none of its categories"
        request.warnings.append(
            f"The model never saw {listed(new)} in {table.title(column)}, and reads that as "
            f"{coded}. It knows {listed(known)}."
        )


def named_features(table: Table, views: dict[str, list[int]]) -> dict[str, list[Feature]]:
    """Each view's columns, if their names are enough to find them again."""
    names = [table.names[column].casefold() for columns in views.values() for column in columns]
    if not table.has_header or len(set(names)) < len(names):
        return {}
    return {name: table.features(columns) for name, columns in views.items()}
