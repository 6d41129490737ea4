"""One table for each view and one for the labels, joined on an id column or by position."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lmvcat.data.formats.table import Table
from lmvcat.data.infer import columns as roles
from lmvcat.data.infer.selection import items_of, matches
from lmvcat.data.memory import require_memory
from lmvcat.data.names import mentions_labels, plain
from lmvcat.data.reading import Labels, Parts, Request, about, listed, shortened
from lmvcat.errors import InputError


@dataclass
class Member:
    """One file of the folder."""

    path: Path
    table: Table
    view_name: str | None
    """None for a file of labels."""
    free: list[int] = field(default_factory=list)
    id_column: int | None = None
    rows: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    """Where each of its rows goes in the data set."""


def join(members: list[Member], request: Request) -> Parts:
    for member in members:
        member.free = roles.apply_column_options(member.table, request, strict=False)
    if _find_ids(members, request):
        row_ids = _join_on_ids(members, request)
    else:
        row_ids = None
        _join_by_position(members)
        request.notes.append("The files have no id column, so their rows are joined by position.")
    n_rows = max(member.rows.max() for member in members) + 1
    parts = Parts([], [], _labels(members, n_rows, request), row_ids=row_ids)
    names = []
    for member in members:
        if member.view_name is None or not member.free:
            continue
        table, name = member.table, member.view_name
        with about(member.path.name):
            columns = roles.wanted_columns(table, request.wanted.get(name, []), request)
            columns = columns or roles.feature_columns(table, member.free, request, f"{name}: ")
            table.settle_decimal(columns)
            parts.views.append(_spread(table.view(columns), member.rows, n_rows))
        names.append(name)
        parts.features |= roles.named_features(table, {name: columns})
        request.notes.append(f"View '{name}' is {member.path.name}.")
    if not names:
        raise InputError("No file holds features. Add one file for each view.")
    parts.view_names = names
    bare = np.all([np.isnan(view[:, 0]) for view in parts.views], axis=0)
    if bare.any():
        row = bare.argmax()
        member = next(member for member in _labels_first(members) if row in member.rows)
        line = member.table.lines[member.rows == row][0]
        which = f"'{shortened(row_ids[row])}'" if row_ids else "The sample"
        raise InputError(
            f"{which} ({member.path.name}, {member.table.unit} {line}) has no view in any file. "
            "Give it one, check how its id is spelled, or remove it."
        )
    return parts


def _labels_first(members: list[Member]) -> list[Member]:
    return sorted(members, key=lambda member: member.view_name is not None)


def _spread(values: np.ndarray, rows: np.ndarray, n_rows: int) -> np.ndarray:
    require_memory(4 * int(n_rows) * values.shape[1], "The joined rows")
    spread = np.full((n_rows, values.shape[1]), np.nan, np.float32)
    spread[rows] = values
    return spread


def _find_ids(members: list[Member], request: Request) -> bool:
    tables = [member.table.without_blank_rows() for member in members]
    for member, table in zip(members, tables, strict=True):
        with about(member.path.name):
            member.id_column = roles.find_id(table, request, member.free)
    if request.options.id_column is None and _share_first_column(members, tables):
        for member in members:
            member.id_column = member.id_column or 0
    lacking = [member.path.name for member in members if member.id_column is None]
    if len(lacking) == len(members):
        return False
    if lacking:
        raise InputError(
            f"Some files have an id column, but not {listed(lacking)}. Add one there, name it with "
            "the option id_column=NAME, or join by position with id_column=false."
        )
    for member, table in zip(members, tables, strict=True):
        member.table = table
        member.free = [column for column in member.free if column != member.id_column]
    return True


def _share_first_column(members: list[Member], tables: list[Table]) -> bool:
    """Whether every file starts with the same column of ids, whatever its name."""
    if any(len(table.names) < 2 for table in tables):
        return False
    if not any(table.has_header for table in tables):
        return all(len(table) > 4 and roles.could_be_id(table, 0) for table in tables)
    if len({plain(table.names[0]) for table in tables}) > 1:
        return False
    # Views may share names such as f1, but not with the labels.
    agree = any if any(member.view_name is None for member in members) else all
    return agree(len(table) > 2 and roles.could_be_id(table, 0) for table in tables)


def _join_on_ids(members: list[Member], request: Request) -> list[str]:
    """Set each member's rows. The order is that of the labels, then of first appearance."""
    position: dict[str, int] = {}
    row_ids: list[str] = []
    for member in _labels_first(members):
        with about(member.path.name):
            ids = _ids(member)
        for key, text in ids.items():
            if position.setdefault(key, len(row_ids)) == len(row_ids):
                row_ids.append(text)
        member.rows = np.array([position[key] for key in ids])
    in_files = np.bincount(np.concatenate([member.rows for member in members]))
    for member in reversed(_labels_first(members)):
        if len(members) > 1 and (in_files[member.rows] == 1).all():
            others = [row_ids[row] for row in np.setdiff1d(range(len(row_ids)), member.rows)[:3]]
            raise InputError(
                f"No id in {member.path.name} ({listed(row_ids[row] for row in member.rows[:3])}) "
                f"is in another file ({listed(others)}). Spell them alike, name the id column with "
                f"the option id_column=NAME, or leave the file out with ignore={member.path.name}."
            )
    if all(_is_row_count(member) for member in members):
        _join_by_position(members)  # a mere count cannot say which rows a shorter file lacks
    first = members[0]
    assert first.id_column is not None
    request.notes.append(f"The files are joined on {first.table.title(first.id_column)}.")
    return row_ids


def _is_row_count(member: Member) -> bool:
    assert member.id_column is not None
    table, column = member.table, member.id_column
    return roles.is_index(table, column) and roles.counts_rows(table, column)


def _ids(member: Member) -> dict[str, str]:
    """The ids as written, under keys that are the same for 7, 007 and 7.0."""
    table, column = member.table, member.id_column
    assert column is not None
    ids: dict[str, str] = {}
    for row, text in enumerate(table.texts(column)):
        number = re.fullmatch(r"([0-9]+)(\.0*)?", text)
        key = number[1].lstrip("0") or "0" if number else " ".join(text.split())
        if not key:
            raise InputError(f"There is no id in {table.place(row, column)}. Add it.")
        if key in ids:
            raise InputError(
                f"The id '{shortened(text)}' in {table.place(row, column)} is also in {table.unit} "
                f"{table.lines[list(ids).index(key)]}. Keep one row for each sample, or name "
                "another column with the option id_column=NAME."
            )
        ids[key] = text
    return ids


def _join_by_position(members: list[Member]) -> None:
    """A blank row is an absent view if the files line up only when it counts."""
    tables = [member.table for member in members]
    filled = [np.arange(len(t)) if t.blank is None else np.flatnonzero(~t.blank) for t in tables]
    is_even = len({len(rows) for rows in filled}) == 1
    lines_up = min(map(len, tables)) > max(rows[-1] for rows in filled)
    has_labels = any(member.view_name is None for member in members)
    if not is_even and not lines_up:
        sizes = (f"{m.path.name} {rows[-1] + 1}" for m, rows in zip(members, filled, strict=True))
        raise InputError(
            f"The files have no ids to join on, and their rows differ in number: {listed(sizes)}. "
            "Add an id column to each, or an empty row for each absent view. If a first row was "
            "mistaken, add the option header=true or header=false."
        )
    used = np.unique(np.concatenate(filled))
    for member, rows in zip(members, filled, strict=True):
        member.table = member.table.without_blank_rows()
        skip_blanks = is_even and (has_labels or not lines_up)
        member.rows = np.arange(len(rows)) if skip_blanks else np.searchsorted(used, rows)


def _labels(members: list[Member], n_rows: int, request: Request) -> Labels | None:
    """Take the label columns out of the one member that has them."""
    has_file = any(member.view_name is None for member in members)
    holders = []
    for member in members:
        if member.view_name is None or not has_file:
            with about(member.path.name):
                if columns := _label_columns(member, request):
                    holders.append((member, columns))
                    member.free = [column for column in member.free if column not in columns]
    if request.options.labels is False:
        return None
    if len(holders) > 1:
        raise InputError(
            f"Several files hold labels: {listed(member.path.name for member, _ in holders)}. "
            "Keep them in one, such as labels.csv."
        )
    if not holders:
        _refuse_unnamed_labels(members, request)
        return None
    member, columns = holders[0]
    with about(member.path.name):
        labels = roles.read_labels(member.table, columns, request)
    request.notes.append(f"The labels are in {member.path.name}.")
    if (n_lacking := n_rows - len(member.rows)) > 0:
        request.warnings.append(
            f"{n_lacking:,} of {n_rows:,} rows are not in {member.path.name}, so their labels are "
            "unknown."
        )
    return Labels(_spread(labels.values, member.rows, n_rows), labels.names)


def _label_columns(member: Member, request: Request) -> list[int]:
    table, option = member.table, request.options.labels
    if member.view_name is not None:
        if option is None or option is False:
            return roles.find_labels(table, member.free)
        return [c for item in items_of(option, table.names) for c in matches(item, table.names)]
    free = [column for column in member.free if not roles.is_index(table, column)]
    text = [column for column in free if table.is_text(column)]
    named = [column for column in free if mentions_labels(table.names[column])]
    has_classes = len(named) == 1 and not table.is_binary(named[0])
    if len(free) < 2 or not (text or has_classes):
        return free
    kept = named or [column for column in free if column not in text]
    if not kept:
        raise InputError(
            f"The labels may be in any of {listed(table.names[c] for c in text)}. Leave the others "
            "out with the option ignore=NAME."
        )
    others = listed(table.names[column] for column in free if column not in kept)
    if others:
        request.warnings.append(f"{member.path.name}: these columns are left out: {others}.")
    return kept


def _refuse_unnamed_labels(members: list[Member], request: Request) -> None:
    likely = [
        member.path.name
        for member in members
        if len(member.free) <= 1
        or all(member.table.is_binary(c) or member.table.is_text(c) for c in member.free)
    ]
    if likely or request.options.labels is not None:
        raise InputError(
            f"Found no labels in {listed(member.path.name for member in members)}. Add an option "
            f"such as labels={(likely or ['FILE'])[0]}, or labels=false if there are none."
        )
