"""One table that holds all the views, and the labels."""

import numpy as np

from lmvcat.data.formats.table import Table
from lmvcat.data.infer import columns as roles
from lmvcat.data.infer.selection import as_ranges, by_prefix, select, select_views
from lmvcat.data.reading import Parts, Request, listed
from lmvcat.errors import InputError


def from_table(
    table: Table,
    request: Request,
    declared_labels: list[int] | None = None,
    *,
    views_by_prefix: bool = True,
) -> Parts:
    table, options = table.without_blank_rows(), request.options
    free = roles.apply_column_options(table, request, strict=True)
    views = _stated_views(table, request)
    if declared_labels is not None:
        labels = declared_labels
    elif options.labels is not None and options.labels is not False:
        labels = select(options.labels, table.names, "labels")
    else:
        in_views = {column for columns in views.values() for column in columns}
        labels = roles.find_labels(table, _without(free, in_views))
    free = _without(free, set(labels))
    if views:
        views = _checked_views(table, views, set(free), set(labels))
        free = _without(free, {column for columns in views.values() for column in columns})
    id_column = roles.find_id(table, request, free)
    free = _without(free, {id_column})
    if not labels and options.labels is None:
        roles.refuse_unnamed_labels(table, free)
    if views and free:
        request.notes.append(f"Columns in no view: {listed([as_ranges(free)])}.")
    if not views:
        features = roles.feature_columns(table, free, request)
        views = _views_by_prefix(table, features) if views_by_prefix else {"features": features}
    for name, columns in views.items():
        request.notes.append(f"View '{name}' is columns {listed([as_ranges(columns)])}.")
    if id_column is not None:
        request.notes.append(f"The rows are named by {table.title(id_column)}.")

    table.settle_decimal([column for columns in views.values() for column in columns])
    parts = Parts([table.view(columns) for columns in views.values()], list(views))
    bare = np.all([np.isnan(view[:, 0]) for view in parts.views], axis=0)
    if bare.any():
        raise InputError(
            f"{table.unit.capitalize()} {table.lines[bare.argmax()]} has no view at all. Give it "
            "one, or remove it."
        )
    if labels and options.labels is not False:
        request.notes.append(f"The labels are columns {listed([as_ranges(labels)])}.")
        parts.labels = roles.read_labels(table, labels, request)
    parts.row_ids = None if id_column is None else table.texts(id_column)
    parts.features = roles.named_features(table, views)
    return parts


def _without(columns: list[int], taken: set[int] | set[int | None]) -> list[int]:
    return [column for column in columns if column not in taken]


def _stated_views(table: Table, request: Request) -> dict[str, list[int]]:
    """The views that an option names, or else those that a trained model needs."""
    if request.options.views is not None:
        return select_views(request.options.views, table.names)
    names = [feature.name for features in request.wanted.values() for feature in features]
    if len(set(names)) < len(names):  # they came from several files
        return {}
    found = {
        name: roles.wanted_columns(table, wanted, request)
        for name, wanted in request.wanted.items()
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
    groups = by_prefix(table.names, features) if table.has_header else {}
    strays = [columns[0] for columns in groups.values() if len(columns) == 1]
    if len(groups) - len(strays) < 2:
        return {"features": features}
    if strays:
        patterns = [f"{name}*" for name, columns in groups.items() if len(columns) > 1]
        raise InputError(
            f"Some columns form groups ({listed(patterns)}) and some do not "
            f"({listed(table.names[column] for column in strays)}). Say what the views are: "
            f"views='[{', '.join(patterns[:6])}]' keeps those groups only, and "
            f"views='{{all: [{as_ranges(features)}]}}' makes one view of everything."
        )
    return groups
