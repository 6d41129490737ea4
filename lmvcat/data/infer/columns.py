"""Which of a table's columns are its id, its split and its features."""

import re

import numpy as np

from lmvcat.data.formats.numbers import MISSING
from lmvcat.data.formats.table import TEXT, Table
from lmvcat.data.infer.names import (
    as_ranges,
    matching,
    means_id,
    plain,
    select,
    words,
)
from lmvcat.data.infer.splits import part_called
from lmvcat.data.read_as import Feature, features_called, find_features
from lmvcat.data.reading import NUMBERS_NEEDED, Request, commas
from lmvcat.errors import InputError

_ENOUGH_ROWS = 8  # for distinct values to be no chance


def find_id(table: Table, request: Request, free: list[int]) -> int | None:
    """Find the column that names the rows: by option, by its name, or as a first column of ids."""
    option = request.options.id_column
    if option is False:
        return None
    if table.id_column is not None:
        return table.id_column
    if option is not None:
        return select(option, table.names, "id_column")[0]
    nominal = [column for column in free if _is_nominal_id(table, column)]
    index = [c for c in table.index if c in free and len(set(table.texts(c))) == len(table)]
    free = [c for c in free if c not in table.categories or "id" in words(table.names[c])]
    named = [column for column in free if table.has_header and means_id(table.names[column])]
    # `id` itself comes first, and a nameless index last.
    named.sort(key=lambda column: (plain(table.names[column]) != "id", is_index(table, column)))
    for column in named:
        if plain(table.names[column]) == "id" or could_be_id(table, column):
            return column
    if declared := index + nominal:
        return declared[0]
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
    return len(set(texts)) == len(texts) > 0 and not has_fractions(table, column)


def is_index(table: Table, column: int) -> bool:
    """Whether it is the row index that pandas or R writes beside the real columns."""
    nameless = table.has_header and plain(table.names[column]) in ("", "unnamed0")
    return nameless and column in (0, len(table.names) - 1) and could_be_id(table, column)


def has_fractions(table: Table, column: int) -> bool:
    return any(re.match(r"-?\d*[.,]0*[1-9]\d*(e|$)", text[:40]) for text in table.texts(column))


def take_test_rows(
    table: Table, free: list[int], request: Request
) -> tuple[list[int], np.ndarray | None]:
    """Find a column that says `train` or `test`. Return the other columns, and the test rows."""
    for column in free:
        cells = table.columns[column]
        if cells.dtype != TEXT or not part_called(cells[0]):
            continue
        if column in table.categories and not table.is_arff:  # the option categorical names it
            continue
        parts = {text: part_called(text) for text in set(cells.tolist())}
        if all(parts.values()) and {"train", "test"} <= set(parts.values()):
            request.notes.append(f"The split is {table.title(column)}.")
            is_test = np.array([parts[text] == "test" for text in cells.tolist()])
            return [other for other in free if other != column], is_test
    return free, None


def is_further_id(table: Table, column: int) -> bool:
    """Whether it is an index, or an id beside the one that names the rows."""
    if column in table.index or is_index(table, column) or _is_nominal_id(table, column):
        return True
    name = re.sub(r"(\.\d+|_[xy])$", "", table.names[column])
    is_named = means_id(name) or re.fullmatch(r"Unnamed: \d+|level_\d", name)
    if not table.has_header or not is_named or column in table.categories:
        return False
    return len(table) >= _ENOUGH_ROWS and could_be_id(table, column)


def _is_nominal_id(table: Table, column: int) -> bool:
    is_nominal = table.is_arff and column in table.categories
    return is_nominal and len(set(table.texts(column)) - {""}) == len(table) >= _ENOUGH_ROWS


def feature_columns(table: Table, free: list[int], request: Request, where: str = "") -> list[int]:
    """Return the free columns, less those that hold text or nothing."""
    if ids := [column for column in free if is_further_id(table, column)]:
        request.notes.append(f"{where}Ids are left out: {commas(map(table.title, ids))}.")
    free = [column for column in free if column not in ids]
    if margins := _margins(table, free):
        request.notes.append(f"{where}Empty columns are left out: {as_ranges(margins)}.")
    free = [column for column in free if column not in margins]
    text = [c for c in free if c not in table.categories and table.is_text(c)]
    if text:
        request.warnings.append(
            f"{where}Text is left out: {commas(map(table.title, text))}. The option "
            "categorical=NAME makes features of a column, and ignore=NAME drops it quietly."
        )
    kept = [column for column in free if column not in text]
    numbered = [
        c for c in kept if words(table.names[c])[-1:] == ["id"] and c not in table.categories
    ]
    if numbered:
        request.warnings.append(
            f"{where}{commas(map(table.title, numbered))} may be an id, but is read as a feature. "
            "The option ignore leaves it out, and categorical codes its values."
        )
    if not kept:
        titles = commas(name or number for number, name in enumerate(table.names, 1))
        raise InputError(f"No column is left for features among {titles}. {NUMBERS_NEEDED}")
    return kept


def _margins(table: Table, free: list[int]) -> list[int]:
    """Find the columns with no name and no value, as left of a table in the middle of a sheet."""
    nameless = (c for c in free if not table.names[c] and table.columns[c].dtype == TEXT)
    empty = [c for c in nameless if not table.columns[c][0] and (table.columns[c] == "").all()]
    return empty if table.has_header else [c for n, c in enumerate(empty) if n == c]


def apply_column_options(table: Table, request: Request, *, strict: bool) -> list[int]:
    """Mark the categorical columns, and return those that are not ignored.

    In a folder an option may be meant for another file, so there it need not match.
    """

    def picked(option: str) -> list[int]:
        selection, names = getattr(request.options, option), table.names
        return select(selection, names, option) if strict else matching(selection, names)

    table.decimal = table.decimal or request.options.decimal
    for column in picked("categorical"):
        table.make_categorical(column)
    ignored = set(picked("ignore"))
    return [column for column in range(len(table.names)) if column not in ignored]


def wanted_columns(table: Table, features: list[Feature], request: Request) -> list[int] | None:
    """Find a trained model's columns in this table. Return None if it has none of them."""
    columns = find_features(features, table.feature_names()) if table.has_header else None
    for column, feature in zip(columns or (), features, strict=False):
        if feature.categories is not None:
            table.categories[column] = feature.categories
            _warn_of_new_categories(table, column, request)
    return columns


def _warn_of_new_categories(table: Table, column: int, request: Request) -> None:
    known = table.categories[column]
    values = {text for text in table.texts(column) if text.lower() not in MISSING}
    if new := sorted(values.difference(known)):
        # Two categories share one feature, which cannot say "neither".
        coded = f"'{commas(known[:1])}'" if len(known) == 2 else "none of its categories"
        request.warnings.append(
            f"The model never saw {commas(new)} in {table.title(column)}, and reads that as "
            f"{coded}. It knows {commas(known)}."
        )


def named_features(table: Table, views: dict[str, list[int]]) -> dict[str, list[Feature]]:
    """Describe each view's columns, so that a model finds them again."""
    if not table.has_header:
        return {}
    features = features_called(table.feature_names())
    for column, categories in table.categories.items():
        features[column] = features[column].model_copy(update={"categories": categories})
    return {name: [features[column] for column in columns] for name, columns in views.items()}
