"""Matching the rows of several files, on an id column or by position."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from lmvcat.data.formats.table import TEXT, Table
from lmvcat.data.infer.columns import could_be_id, counts_rows, find_id, is_index
from lmvcat.data.infer.names import id_key, loose_key, plain
from lmvcat.data.reading import Parts, Request, RowMismatch, about, commas, shortened
from lmvcat.errors import InputError


@dataclass(eq=False)
class Member:
    """One file of the folder."""

    name: str
    table: Table
    view_name: str | None
    """None for a file of labels, or a sheet of samples."""
    parts: Parts | None = None
    """What a file of matrices holds. These are kept whole, and its table has its ids at most."""
    free: list[int] = field(default_factory=list)
    id_column: int | None = None
    group_column: int | None = None
    is_sheet: bool = False
    rows: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    """Where each of its rows goes in the data set."""

    @classmethod
    def of(cls, name: str, parts: Parts, view_name: str | None) -> "Member":
        ids = [np.array(parts.row_ids, TEXT)] if parts.row_ids else []
        table = Table(["id"] * len(ids), ids, np.arange(len(parts)) + 1, "row")
        return cls(name, table, view_name, parts)


def match_rows(members: list[Member], request: Request) -> list[str] | None:
    """Set each member's rows. Returns the rows' ids, if the files have some."""
    _find_ids(members, request)
    named = [member for member in members if member.id_column is not None]
    if named:
        for member in members:
            member.table = member.table.without_blank_rows() if member in named else member.table
            member.free = [column for column in member.free if column != member.id_column]
    if len(named) == len(members):
        return _join_on_ids(members, request)
    if not named:
        _join_by_position(members)
        request.notes.append("The files have no id column, so their rows are joined by position.")
        return None
    # Ids that agree in their order leave one way to add a file without any.
    ids = [_ids(member) for member in named]
    lacking = commas(member.name for member in members if member.id_column is None)
    sizes = [{len(m.table), len(m.table.without_blank_rows())} for m in members]
    if any(list(one) != list(ids[0]) for one in ids) or not set.intersection(*sizes):
        raise RowMismatch(
            f"Some files have an id column, but not {lacking}, and their rows differ in number or "
            "order. Add an id column there."
        )
    _join_by_position(members)
    request.warnings.append(f"There are no ids in {lacking}, so rows are joined by position.")
    return list(ids[0].values())


def labels_first(members: list[Member]) -> list[Member]:
    return sorted(members, key=lambda member: member.view_name is not None)


def _find_ids(members: list[Member], request: Request) -> None:
    for member in members:
        if member.parts and member.parts.row_ids and request.options.id_column is not False:
            member.id_column = 0
    tabular = [member for member in members if member.parts is None]
    tables = [member.table.without_blank_rows() for member in tabular]
    for member, table in zip(tabular, tables, strict=True):
        with about(member.name):
            member.id_column = find_id(table, request, member.free)
    can_share = len(tabular) > 1 or len(tabular) == len(members) > 0
    if request.options.id_column is None and can_share and _share_first_column(tabular, tables):
        for member in tabular:
            member.id_column = member.id_column or 0


def _share_first_column(members: list[Member], tables: list[Table]) -> bool:
    """Whether every file starts with the same column of ids, whatever its name."""
    if any(len(table.names) < 2 for table in tables):
        return False
    if not any(table.has_header for table in tables):
        return all(len(table) > 4 and could_be_id(table, 0) for table in tables)
    if len({plain(table.names[0]) for table in tables}) > 1:
        return False
    # Views may share names such as f1, but not with the labels.
    agree = any if any(member.view_name is None for member in members) else all
    return agree(len(table) > 2 and could_be_id(table, 0) for table in tables)


def _join_on_ids(members: list[Member], request: Request) -> list[str]:
    """Set each member's rows. The order is that of the labels, then of first appearance."""
    position: dict[str, int] = {}
    row_ids: list[str] = []
    for member in labels_first(members):
        with about(member.name):
            ids = _ids(member)
        for key, text in ids.items():
            if position.setdefault(key, len(row_ids)) == len(row_ids):
                row_ids.append(text)
        member.rows = np.array([position[key] for key in ids])
    in_files = np.bincount(np.concatenate([member.rows for member in members]))
    _refuse_near_matches(members, row_ids, np.flatnonzero(in_files < len(members)).tolist())
    for member in reversed(labels_first(members)):
        if len(members) > 1 and (in_files[member.rows] == 1).all():
            others = [row_ids[row] for row in np.setdiff1d(range(len(row_ids)), member.rows)[:3]]
            raise RowMismatch(
                f"No id in {member.name} ({commas(row_ids[row] for row in member.rows[:3])}) "
                f"is in another file ({commas(others)}). Give a sample the same id in each."
            )
    if all(_is_row_count(member) for member in members):
        _join_by_position(members)  # a mere count cannot say which rows a shorter file lacks
    first = members[0]
    assert first.id_column is not None
    is_column = first.parts is None and first.table.across == "column"
    on = "the samples' ids" if not is_column else first.table.title(first.id_column)
    request.notes.append(f"The files are joined on {on}.")
    return _without_unmeasured(members, row_ids, request)


def _refuse_near_matches(members: list[Member], row_ids: list[str], partial: list[int]) -> None:
    """Refuse two ids that look alike and are never in one file, since they split one sample."""
    rows_of = {member.name: set(member.rows.tolist()) for member in members}
    seen: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for row in partial:
        files = [name for name, rows in rows_of.items() if row in rows]
        garbled = row_ids[row].encode().decode("cp1252", "ignore")  # UTF-8 under that encoding
        for key in {loose_key(row_ids[row]), loose_key(garbled)} - {()}:
            for other in seen[key]:
                if not any(other in rows_of[name] for name in files):
                    holder = next(name for name, rows in rows_of.items() if other in rows)
                    raise InputError(
                        f"The id '{shortened(row_ids[other])}' in {holder} nearly matches "
                        f"'{shortened(row_ids[row])}' in {files[0]}. Spell each sample's id alike "
                        "in all files. If these are two samples, give one of them another id."
                    )
            seen[key].append(row)


def _without_unmeasured(members: list[Member], row_ids: list[str], request: Request) -> list[str]:
    """Drop the samples that a sheet lists and no view has."""
    kept = np.unique([row for m in members if not m.is_sheet for row in m.rows.tolist()])
    if len(kept) in (0, len(row_ids)):
        return row_ids
    gone = [row_ids[row] for row in np.setdiff1d(np.arange(len(row_ids)), kept)]
    request.warnings.append(
        f"{len(gone):,} rows of {commas(m.name for m in members if m.is_sheet)} are in no view, "
        f"and are left out: {commas(gone, 3)}."
    )
    for member in members:
        stays = np.isin(member.rows, kept)
        member.table = member.table.take(stays) if member.is_sheet else member.table
        member.rows = kept.searchsorted(member.rows[stays])
    return [row_ids[row] for row in kept]


def _is_row_count(member: Member) -> bool:
    assert member.id_column is not None
    table, column = member.table, member.id_column
    return is_index(table, column) and counts_rows(table, column)


def _ids(member: Member) -> dict[str, str]:
    """Return the ids as written, under keys that are the same for 7, 007 and 7.0."""
    table, column = member.table, member.id_column
    assert column is not None
    ids: dict[str, str] = {}
    for row, text in enumerate(table.texts(column)):
        key = id_key(text)
        if not key:
            raise InputError(f"There is no id in {table.place(row, column)}. Add it.")
        if key in ids:
            raise InputError(
                f"The id '{shortened(text)}' in {table.place(row, column)} is also in {table.unit} "
                f"{table.lines[list(ids).index(key)]}. Keep one row for each sample."
            )
        ids[key] = text
    return ids


def _join_by_position(members: list[Member]) -> None:
    """Set each member's rows. A blank row counts, as an absent view, if the files need it."""
    tables = [member.table for member in members]
    filled = [np.arange(len(t)) if t.blank is None else np.flatnonzero(~t.blank) for t in tables]
    is_even = len({len(rows) for rows in filled}) == 1
    lines_up = min(map(len, tables)) > max(rows[-1] for rows in filled)
    has_labels = any(member.view_name is None for member in members)
    if not is_even and not lines_up:
        sizes = (f"{m.name} {rows[-1] + 1}" for m, rows in zip(members, filled, strict=True))
        raise RowMismatch(
            f"The files have no ids to join on, and their rows differ in number: {commas(sizes)}. "
            "Add an id column to each, or an empty row for each absent view."
        )
    used = np.unique(np.concatenate(filled))
    for member, rows in zip(members, filled, strict=True):
        member.table = member.table.without_blank_rows()
        skip_blanks = is_even and (has_labels or not lines_up)
        member.rows = np.arange(len(rows)) if skip_blanks else np.searchsorted(used, rows)
