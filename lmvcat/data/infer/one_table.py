"""One table that holds all the views, and the labels."""

from contextlib import suppress

import numpy as np

from lmvcat.data.formats.table import Table
from lmvcat.data.infer import groups, label_columns
from lmvcat.data.infer.columns import (
    apply_column_options,
    feature_columns,
    find_id,
    named_features,
    take_test_rows,
    wanted_columns,
)
from lmvcat.data.infer.names import (
    as_ranges,
    as_selection,
    by_prefix,
    means_id,
    select,
    select_views,
)
from lmvcat.data.reading import Ambiguity, Parts, Request, commas
from lmvcat.errors import InputError


def from_table(table: Table, request: Request, *, needs_labels: bool = True) -> Parts:
    table, options = table.without_blank_rows(), request.options
    free = apply_column_options(table, request, strict=True)
    group_column = groups.column_of(table, request)
    free = _without(free, {group_column})
    views = _stated_views(table, request)
    in_views = {column for columns in views.values() for column in columns}
    labels = _label_columns(table, _without(free, in_views), request)
    free = _without(free, set(labels))
    if labels and (again := _repeats(table, _without(free, in_views), labels, request)):
        request.notes.append(f"Repeats of the labels are left out: columns {as_ranges(again)}.")
        free = _without(free, set(again))
    if views:
        views = _checked_views(table, views, set(free), set(labels))
        free = _without(free, {column for columns in views.values() for column in columns})
    free, test_rows = take_test_rows(table, free, request)
    if not views:
        refuse_long_table(table, free, labels)
    id_column = find_id(table, request, free)
    free = _without(free, {id_column})
    if not labels and options.labels is None and needs_labels:
        label_columns.refuse_unnamed_labels(table, free, request)
    if views and free:
        request.notes.append(f"Columns in no view: {commas([as_ranges(free)])}.")
    if not views:
        features = feature_columns(table, free, request)
        views = {"features": features} if table.is_arff else _views_by_prefix(table, features)
    for name, columns in views.items():
        request.notes.append(f"View '{name}' is columns {commas([as_ranges(columns)])}.")
    if id_column is not None:
        request.notes.append(f"The rows are named by {table.title(id_column)}.")
        if labels and options.labels is not False:
            groups.warn_of_repeated_ids(table, id_column, request)

    table.settle_decimal([column for columns in views.values() for column in columns])
    allow_gaps = options.missing_features is not None
    matrices = [table.view(columns, allow_gaps=allow_gaps) for columns in views.values()]
    parts = Parts(matrices, list(views), test_rows=test_rows)
    bare = np.all([np.isnan(view).all(axis=1) for view in parts.views], axis=0)
    if bare.any():
        raise InputError(
            f"{table.unit.capitalize()} {table.lines[bare.argmax()]} has no view at all. Give it "
            "one, or remove it."
        )
    if labels and options.labels is not False:
        request.notes.append(f"The labels are columns {commas([as_ranges(labels)])}.")
        parts.labels = label_columns.read_labels(table, labels, request)
        groups.warn_of_subjects(table, {id_column, *labels}, request)
    if group_column is not None:
        request.notes.append(f"The groups are {table.title(group_column)}.")
        parts.groups = groups.read_column(table, group_column)
    parts.row_ids = None if id_column is None else table.texts(id_column)
    parts.features = named_features(table, views)
    return parts


def _label_columns(table: Table, free: list[int], request: Request) -> list[int]:
    option = request.options.labels
    if (declared := label_columns.declared_labels(table, request)) is not None:
        return declared
    if option is False and request.wanted and len(free) < len(table.names):
        with suppress(Ambiguity):  # a model's columns were found, so the others do not matter
            return label_columns.find_labels(table, free)
        return []
    if option is None or option is False:
        return label_columns.find_labels(table, free)
    return label_columns.without_repeats(table, select(option, table.names, "labels"))


def _repeats(table: Table, free: list[int], labels: list[int], request: Request) -> list[int]:
    table = table.copy()
    try:
        table.settle_decimal(free)
        return label_columns.repeats(table, free, label_columns.read_labels(table, labels, request))
    except InputError:  # reported when the columns are read, if they are
        return []


def _without(columns: list[int], taken: set[int] | set[int | None]) -> list[int]:
    return [column for column in columns if column not in taken]


def _stated_views(table: Table, request: Request) -> dict[str, list[int]]:
    """Return the views that an option names, or else those that a trained model needs."""
    if request.options.views is not None:
        return select_views(request.options.views, table.names)
    names = [(feature.name, feature.repeat) for view in request.wanted.values() for feature in view]
    if len(set(names)) < len(names):  # they came from several files
        return {}
    found = {
        name: wanted_columns(table, wanted, request) for name, wanted in request.wanted.items()
    }
    return {name: columns for name, columns in found.items() if columns}


def _checked_views(
    table: Table, views: dict[str, list[int]], free: set[int], labels: set[int]
) -> dict[str, list[int]]:
    kept = {}
    for name, columns in views.items():
        if overlap := labels.intersection(columns):
            raise InputError(
                f"View '{name}' includes {table.title(min(overlap))}, which is a label. Narrow the "
                "option views; columns count from 1, and the id column counts too."
            )
        kept[name] = [column for column in columns if column in free]
        if not kept[name]:
            raise InputError(
                f"The option ignore leaves view '{name}' empty. Change one of the two."
            )
    return kept


def _views_by_prefix(table: Table, features: list[int]) -> dict[str, list[int]]:
    found = by_prefix(table.names, features) if table.has_header else {}
    strays = [columns[0] for columns in found.values() if len(columns) == 1]
    if len(found) - len(strays) < 2:
        return {"features": features}
    if strays:
        kept = {n or "view": as_selection(c, table.names) for n, c in found.items() if len(c) > 1}
        rest = {"other columns" if "other" in kept else "other": as_selection(strays, table.names)}
        readings = [kept | rest, {"all": as_selection(features, table.names)}]
        if len(strays) >= len(kept):
            readings.reverse()
        raise Ambiguity(
            f"Some {table.across}s form groups ({commas(kept, 4)}) and some do not "
            f"({commas((table.names[column] for column in strays), 4)}).",
            [{"views": views} for views in readings],
        )
    return found


_FEWEST_SAMPLES = 4


def refuse_long_table(table: Table, free: list[int], labels: list[int]) -> None:
    """Refuse a table with one column of values, and a line for each sample and feature."""
    if not table.has_header:
        return
    texts = [c for c in free if table.is_text(c) and c not in table.categories]
    ids = [c for c in free if means_id(table.names[c])]
    values = [c for c in free if c not in texts and c not in ids]
    if len(values) != 1:
        return
    for sample in dict.fromkeys(ids + texts):
        n_samples = _n_distinct(table, sample)
        if not _FEWEST_SAMPLES <= n_samples <= len(table) / 1.5:
            continue
        if _n_distinct(table, sample, *labels) > n_samples:
            continue
        for feature in texts:
            is_grid = _n_distinct(table, feature) <= len(table) / 2
            if is_grid and _n_distinct(table, sample, feature) == len(table):
                raise InputError(
                    f"The table is long: it has a line for each sample ({table.title(sample)}) "
                    f"and feature ({table.title(feature)}). Give it a row for each sample and a "
                    "column for each feature, as pandas' `pivot` does."
                )


def _n_distinct(table: Table, *columns: int) -> int:
    return len(set(zip(*map(table.texts, columns), strict=True)))
