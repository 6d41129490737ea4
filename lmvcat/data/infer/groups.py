"""Each row's subject: from the column or variable that the option groups names."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np

from lmvcat.data.formats.numbers import MISSING
from lmvcat.data.formats.table import Table
from lmvcat.data.infer.columns import has_fractions
from lmvcat.data.infer.names import id_key, means_subject, plain
from lmvcat.data.infer.roles import Variables, contents, dense, is_text, is_vector
from lmvcat.data.reading import Request, commas, shortened
from lmvcat.errors import InputError

IDS_REPEAT = "Ids repeat in"  # data with such a warning cannot be split
_FEWEST_SUBJECTS = 3  # fewer cannot be split, and are more likely a kind than a subject


def named(option: object, names: list[str]) -> int | None:
    """Return the position of the one name that an option gives in full."""
    if option in names:
        return names.index(str(option))
    wanted = plain(option) if isinstance(option, str) else ""
    return next((n for n, name in enumerate(names) if wanted and plain(name) == wanted), None)


def column_of(table: Table, request: Request) -> int | None:
    """Find the column that the option groups names, in a table that is all of the data."""
    option = request.options.groups
    if not option:
        return None
    column = named(option, table.names)
    if column is None and str(option).isdecimal() and int(option) <= len(table.names):
        column = int(option) - 1
    if column is None:
        raise InputError(
            f"The option groups names '{option}', but the columns are {commas(table.names)}. Give "
            "one's name, or its number from 1."
        )
    return column


def read_column(table: Table, column: int) -> list[str]:
    texts = table.texts(column)
    for row, text in enumerate(texts):
        if text.lower() in MISSING:
            raise InputError(
                f"There is no group in {table.place(row, column)}. Give every row one; a row that "
                "stands alone gets a name of its own."
            )
    return texts


def take_variable(spare: Variables, request: Request) -> list[str] | None:
    """Return the variable that the option names, or that `save_dataset` wrote."""
    stored = spare.pop("row_groups", None) if "samples_in" in spare else None
    option = request.options.groups
    if not option:
        return stored if option is None else None
    position = named(option, list(spare))
    if position is None:
        raise InputError(f"The option groups names '{option}', no variable. {contents(spare)}")
    name = list(spare)[position]
    request.notes.append(f"The groups are read from {name!r}.")
    return read_column(as_column(name, spare.pop(name)), 0)


def as_column(name: str, value: Any) -> Table:
    if not is_text(value) and not is_vector(value):
        raise InputError(f"'{name}' cannot be the groups: they are one name or number a row.")
    cells = np.array(value) if is_text(value) else np.ravel(dense(value))
    return Table([name], [cells], np.arange(len(cells)) + 1, "row")


def spelled_alike(groups: list[str]) -> list[str]:
    """Give each subject one spelling: 7, 007 and 7.0 are one subject."""
    first: dict[str, str] = {}
    return [first.setdefault(id_key(text), text) for text in groups]


def warn_of_subjects(table: Table, taken: Collection[int | None], request: Request) -> None:
    """Warn of a repeating column that is named like a subject's id, unless `groups` is set."""
    if request.options.groups is not None or not table.has_header:
        return
    for column, name in enumerate(table.names):
        if column in taken or not means_subject(name) or has_fractions(table, column):
            continue
        counts = Counter(text for text in table.texts(column) if text.lower() not in MISSING)
        if _FEWEST_SUBJECTS <= len(counts) < counts.total():
            request.warnings.append(
                f"{IDS_REPEAT} {table.title(column)}: {len(counts):,} of them name "
                f"{counts.total():,} rows. A fold may test on one that it trained on, which makes "
                f"scores too high. {advice(table, column)}"
            )


def warn_of_repeated_ids(table: Table, column: int, request: Request) -> None:
    for name, count in Counter(filter(None, table.texts(column))).most_common(1):
        if count > 1 and request.options.groups is None:
            request.warnings.append(
                f"{IDS_REPEAT} {table.title(column)}: '{shortened(name)}' names {count:,} rows. "
                "Each row is read as a sample of its own, so a fold may test on an id that it "
                f"trained on. {advice(table, column)}"
            )


def advice(table: Table, column: int) -> str:
    name = table.names[column] if table.has_header else ""
    option = repr(shortened(name)) if " " in name else name or column + 1
    return (
        f"The option groups={option} keeps each one's rows together; groups=false says that the "
        "rows are unrelated."
    )
