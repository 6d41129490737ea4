"""One file for each view and one for the labels, joined into one set of rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from lmvcat.data.infer import groups, label_columns
from lmvcat.data.infer.columns import (
    apply_column_options,
    could_be_id,
    feature_columns,
    is_further_id,
    named_features,
    take_test_rows,
    wanted_columns,
)
from lmvcat.data.infer.labels import decoded, merge_labels, spread_labels
from lmvcat.data.infer.names import (
    id_key,
    matching,
    mentions_labels,
)
from lmvcat.data.infer.roles import dense, is_binary
from lmvcat.data.infer.row_matching import Member, labels_first, match_rows
from lmvcat.data.memory import require_memory
from lmvcat.data.reading import (
    NO_FEATURES,
    Ambiguity,
    CodedLabels,
    Parts,
    Request,
    about,
    commas,
    shortened,
)
from lmvcat.errors import InputError


def join(members: list[Member], request: Request, *, needs_labels: bool) -> Parts:
    sets = [m for m in members if m.parts and m.parts.labels and m.parts.views]
    if len(sets) > 1 and any(len(m.parts.views) > 1 for m in sets if m.parts):
        raise _several_sets(sets)
    for member in members:
        if member.parts is None:
            member.free = apply_column_options(member.table, request, strict=False)
            _set_groups_aside(member, request)
    try:
        row_ids = match_rows(members, request)
    except InputError:
        sets += [member for member in members if member.table.is_arff]
        if len(sets) == len(members) > 1:
            raise _several_sets(sets) from None
        raise
    n_rows = max(member.rows.max() for member in members) + 1
    test_rows = _test_rows(members, n_rows, request)
    subjects = _groups(members, row_ids, n_rows, request)
    labels = _labels(members, n_rows, request, needs_labels)
    parts = Parts([], [], labels, row_ids=row_ids, test_rows=test_rows, groups=subjects)
    present = [np.empty((n_rows, 0), bool)]
    for member in members:
        if member.view_name is not None:
            with about(member.name):
                views = member.parts or _table_view(member, labels, request)
            present.append(_add_views(parts, views, member, n_rows, request))
    if not parts.views and labels is None:
        raise InputError(NO_FEATURES)
    parts.view_mask = np.hstack(present)
    # Where no labels are needed, a file that is joined later may yet bring a view.
    if needs_labels and parts.views and not parts.view_mask.any(axis=1).all():
        row = parts.view_mask.any(axis=1).argmin()
        member = next(member for member in labels_first(members) if row in member.rows)
        line = member.table.lines[member.rows == row][0]
        which = f"'{shortened(row_ids[row])}'" if row_ids else "The sample"
        raise InputError(
            f"{which} ({member.name}, {member.table.unit} {line}) has no view in any file. "
            "Give it one, check how its id is spelled, or remove it."
        )
    return parts


def _set_groups_aside(member: Member, request: Request) -> None:
    """Find the column of groups early, so that it is not taken for the rows' ids."""
    table = member.table.without_blank_rows()
    member.group_column = column = groups.named(request.options.groups, table.names)
    if column in member.free and not could_be_id(table, column):
        member.free.remove(column)


def _groups(
    members: list[Member], row_ids: list[str] | None, n_rows: int, request: Request
) -> list[str] | None:
    """Take the groups out of the members that have them. All of those must agree."""
    found: dict[int, str] = {}
    holders = []
    for member in members:
        subjects = member.parts.groups if member.parts else None
        if member.group_column is not None:
            member.free = [column for column in member.free if column != member.group_column]
            with about(member.name):
                subjects = groups.read_column(member.table, member.group_column)
        holders += [member.name] if subjects else []
        for row, name in zip(member.rows.tolist(), subjects or (), strict=False):
            if id_key(found.setdefault(row, name)) != id_key(name):
                raise InputError(
                    f"{commas(holders)} differ in a row's group: '{shortened(found[row])}' or "
                    f"'{shortened(name)}'. Make them agree."
                )
    if not holders:
        return None
    if lacking := [row_ids[r] if row_ids else r + 1 for r in range(n_rows) if r not in found]:
        raise InputError(
            f"{len(lacking):,} rows are not in {commas(holders)}, so they have no group: "
            f"{commas(lacking, 3)}. Add them there, or remove them."
        )
    request.notes.append(f"The groups are in {commas(holders)}.")
    return [found[row] for row in range(n_rows)]


def _several_sets(members: list[Member]) -> InputError:
    names = commas(member.name for member in members)
    return InputError(f"The folder holds several data sets: {names}. Name one of these files.")


def _table_view(member: Member, labels: CodedLabels | None, request: Request) -> Parts:
    table, name, free = member.table, str(member.view_name), member.free
    if labels is not None:
        in_file = replace(labels, values=labels.values[member.rows])
        if again := label_columns.repeats(table, free, in_file):
            titles = commas(map(table.title, again))
            request.notes.append(f"{member.name}: repeats of the labels are left out: {titles}.")
            free = [column for column in free if column not in again]
    if not free:
        return Parts([])
    columns = wanted_columns(table, request.wanted.get(name, []), request)
    if columns and (others := [table.title(c) for c in free if c not in columns]):
        request.notes.append(f"{member.name}: not used: {commas(others)}.")
    columns = columns or feature_columns(table, free, request, f"{name}: ")
    table.settle_decimal(columns)
    view = table.view(columns, allow_gaps=request.options.missing_features is not None)
    return Parts([view], [name], features=named_features(table, {name: columns}))


def _add_views(
    parts: Parts, added: Parts, member: Member, n_rows: int, request: Request
) -> np.ndarray:
    """Add a file's views to `parts`, and return their mask."""
    assert parts.view_names is not None
    present = np.zeros((n_rows, len(added.views)), bool)
    for index, view in enumerate(added.views):
        known_as = added.view_names[index] if added.view_names else str(index + 1)
        name = str(member.view_name)
        if len(added.views) > 1:
            is_free = added.view_names and known_as not in parts.view_names
            name = known_as if is_free else f"{name}_{known_as}"
        is_filled = ~np.isnan(view).all(axis=1) if isinstance(view, np.ndarray) else True
        present[member.rows, index] = added.present()[:, index] & is_filled
        parts.views.append(_spread(view, member.rows, n_rows))
        parts.view_names.append(name)
        if features := added.features.get(known_as):
            parts.features[name] = features
        request.notes.append(f"View '{name}' is {member.name}.")
    return present


def _spread(values: Any, rows: np.ndarray, n_rows: int) -> Any:
    if np.array_equal(rows, np.arange(n_rows)):
        return values
    require_memory(12 * int(n_rows) * values.shape[1], "The joined rows")
    spread = np.full((n_rows, values.shape[1]), np.nan, np.float32)
    with np.errstate(over="ignore"):  # reported later, with its place
        spread[rows] = dense(values)
    return spread


def _test_rows(members: list[Member], n_rows: int, request: Request) -> np.ndarray | None:
    found = np.full(n_rows, -1)
    for member in members:
        member.free, is_test = take_test_rows(member.table, member.free, request)
        is_test = member.parts.test_rows if member.parts else is_test
        if is_test is not None and is_test.dtype != bool:
            is_test = np.isin(np.arange(len(member.rows)), is_test)
        if is_test is not None:
            if (found[member.rows] == ~is_test).any():
                raise InputError(f"{member.name} has other test rows than the files before it.")
            found[member.rows] = is_test
    return found == 1 if (found == 1).any() else None


def _labels(
    members: list[Member], n_rows: int, request: Request, needs_labels: bool
) -> CodedLabels | None:
    """Take the labels out of the members that have them. All of those must agree."""
    has_file = any(
        m.view_name is None and (not m.is_sheet or m.table.declared_labels) for m in members
    )
    holders: list[tuple[Member, CodedLabels]] = []
    for member in labels_first(members):
        with about(member.name):
            parts = member.parts
            found = parts.labels if parts else _table_labels(member, has_file, request)
        if found is not None:
            holders.append((member, spread_labels(found, member.rows, n_rows, member.name)))
    if request.options.labels is False:
        return None
    if not holders:
        if needs_labels:
            _refuse_unnamed_labels(members, request)
        return None
    labels = holders[0][1]
    names = commas(member.name for member, _ in holders)
    for _, other in holders[1:]:
        both = merge_labels(labels, other)
        if both is None and not _mean_the_same(labels, other, request):
            raise InputError(
                f"Several files hold labels, and they differ: {names}. If these are several data "
                "sets, name one file. If not, put their rows in one order, or give them ids."
            )
        labels = both or labels
    request.notes.append(f"The labels are in {names}.")
    n_lacking = n_rows - len(np.unique(np.concatenate([m.rows for m, _ in holders])))
    if n_lacking > 0:
        request.warnings.append(
            f"{n_lacking:,} of {n_rows:,} rows are not in {names}, so their labels are unknown."
        )
    return labels


def _mean_the_same(first: CodedLabels, second: CodedLabels, request: Request) -> bool:
    one, other = (decoded(labels, request.scratch()).values for labels in (first, second))
    return np.array_equal(one, other, equal_nan=True)


def _table_labels(member: Member, has_file: bool, request: Request) -> CodedLabels | None:
    table, option = member.table, request.options.labels
    # Beside a file of labels the option names that file, and no column.
    declared = label_columns.declared_labels(
        table, request.with_options(labels=None) if has_file else request
    )
    if member.is_sheet:
        columns = table.declared_labels or []
    elif member.view_name is None:
        columns = _columns_of_label_file(member, request)
    elif declared is not None or has_file:
        columns = declared or []
    elif option is None or option is False:
        columns = label_columns.find_labels(table, member.free)
    else:
        columns = matching(option, table.names)
    member.free = [column for column in member.free if column not in columns]
    if option is not False:
        groups.warn_of_subjects(table, {member.id_column, *columns}, request)
    if not columns or option is False:
        return None
    kept = label_columns.without_repeats(table, columns)
    if again := [table.title(column) for column in columns if column not in kept]:
        request.notes.append(f"{member.name}: repeats of the labels are left out: {commas(again)}.")
    return label_columns.read_labels(table, kept, request)


def _columns_of_label_file(member: Member, request: Request) -> list[int]:
    table = member.table
    free = [column for column in member.free if not is_further_id(table, column)]
    text = [column for column in free if table.is_text(column)]
    named = [column for column in free if mentions_labels(table.names[column])]
    has_classes = len(named) == 1 and not table.is_binary(named[0])
    if len(free) < 2 or not (text or has_classes):
        return free
    kept = named or [column for column in free if column not in text]
    if not kept:
        raise InputError(
            f"The labels may be in any of {commas(table.names[c] for c in text)}. Leave the others "
            "out with the option ignore=NAME."
        )
    others = commas(table.names[column] for column in free if column not in kept)
    if others:
        request.warnings.append(f"{member.name}: these columns are left out: {others}.")
    return kept


def _refuse_unnamed_labels(members: list[Member], request: Request) -> None:
    names = commas(member.name for member in members)
    if request.options.labels is not None:
        raise InputError(f"The option labels names no file, column or variable in {names}.")
    if likely := [member.name for member in members if _may_be_labels(member)]:
        raise Ambiguity(f"Found no labels in {names}.", [{"labels": x} for x in (*likely, False)])


def _may_be_labels(member: Member) -> bool:
    if member.parts:
        return all(view.shape[1] == 1 or is_binary(view) for view in member.parts.views)
    table = member.table
    return len(member.free) <= 1 or all(table.is_binary(c) or table.is_text(c) for c in member.free)
