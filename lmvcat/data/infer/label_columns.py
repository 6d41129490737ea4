"""Which of a table's columns are its labels, and which only repeat them."""

import re
from collections import defaultdict

import numpy as np

from lmvcat.data.formats.numbers import is_number
from lmvcat.data.formats.table import Table
from lmvcat.data.infer.columns import has_fractions
from lmvcat.data.infer.labels import text_labels
from lmvcat.data.infer.names import (
    as_selection,
    consecutive,
    means_labels,
    mentions_labels,
    plain,
    words,
)
from lmvcat.data.reading import Ambiguity, Choice, CodedLabels, Request, commas
from lmvcat.errors import InputError

_ENOUGH_ROWS = 12  # for two columns not to be equal by chance


def declared_labels(table: Table, request: Request) -> list[int] | None:
    """Find the labels that Mulan's XML file or MEKA's `-C n` declares, unless others are named."""
    option, count = request.options.labels, table.meka_count
    if option and not str(option).lower().endswith(".xml"):
        return None
    if count is None or option:
        return table.declared_labels
    if not 0 < abs(count) < len(table.names):
        raise InputError(
            f"@relation says -C {count}, but there are {len(table.names)} attributes. Fix it, or "
            "name the label columns with the option labels."
        )
    columns = list(range(len(table.names)))
    return columns[:count] if count > 0 else columns[count:]


def find_labels(table: Table, free: list[int]) -> list[int]:
    """Return the columns that are named as labels: `tags`, or `label_a`, `label_b` and so on."""
    named = [c for c in free if table.has_header and means_labels([*words(table.names[c]), ""][0])]
    named += [c for c in free if table.has_header and means_labels(table.names[c])]
    groups: dict[str, list[int]] = defaultdict(list)
    for column in without_repeats(table, sorted(set(named))):
        name = table.names[column]
        groups[name if means_labels(name) else f"{words(name)[0]}*"].append(column)
    # y is as often a coordinate, and lab_1 a measurement.
    sure = {n: g for n, g in groups.items() if plain(n) not in ("y", "lab")}
    likely = {n: g for n, g in groups.items() if len(g) == 1 or all(map(table.is_binary, g))}
    whole = {n: g for n, g in likely.items() if not has_fractions(table, g[0])}
    found = {n: g for n, g in sure.items() if n in likely} or sure
    if all(_may_be_a_feature(table, group) for group in found.values()):
        found |= whole
    if len(found) > 1:
        found = dict(sorted(found.items(), key=lambda pair: _may_be_a_feature(table, pair[1])))
        titles = (table.names[g[0]] if len(g) == 1 else name for name, g in found.items())
        raise Ambiguity(
            f"The labels may be {commas(titles)}.",
            [{"labels": as_selection(group, table.names)} for group in found.values()],
        )
    return next(iter(found.values()), [])


def _may_be_a_feature(table: Table, group: list[int]) -> bool:
    """Whether it is one column of numbers, whose name only starts like labels: `class_size`."""
    if len(group) > 1 or means_labels(table.names[group[0]]):
        return False
    return not table.is_text(group[0]) and not table.is_binary(group[0])


def without_repeats(table: Table, columns: list[int]) -> list[int]:
    """Drop copies such as `label.1` or `label_y`, which tables side by side bring along."""
    names = [table.names[column] for column in columns]
    kept: dict[tuple[str, tuple[str, ...]], int] = {}
    for column, name in zip(columns, names, strict=True):
        base = re.sub(r"\.\d+$|_[xy]$", "", name)
        is_pair = {f"{base}_x", f"{base}_y"} <= set(names) and f"{base}_z" not in names
        key = base if base in names or is_pair else name
        if not name and table.is_binary(column):  # rare labels are often true in the same rows
            key = f"column {column}"
        kept.setdefault((key, tuple(table.texts(column)) if len(columns) > 1 else ()), column)
    return list(kept.values())


def repeats(table: Table, free: list[int], labels: CodedLabels) -> list[int]:
    """Return the free columns that are the labels again, by name and values or by values alone."""
    values = labels.values
    if values.ndim == 1:
        named = [c for c in free if table.has_header and mentions_labels(table.names[c])]
        return [c for c in named if _same_classes(table.texts(c), values.tolist())]
    names = [re.sub(r"_x$", "", name) for name in labels.names or ()]
    found = []
    for position, column in enumerate(free):
        name = table.names[column] if table.has_header else ""
        base = name if name in names else re.sub(r"\.\d+$|_[xy]$", "", name)
        if base in names and not base.isdigit():
            found += [column] if _equals(table, column, values[:, names.index(base)]) else []
        elif values.shape[1] == 1 and means_labels(base):
            found += [column] if _equals(table, column, values[:, 0]) else []
        elif len(values) >= _ENOUGH_ROWS and _equals(table, column, values[:, 0]):
            block = free[position : position + values.shape[1]]
            n_values = len(np.unique(values[~np.isnan(values)]))
            is_varied = n_values > (2 if values.shape[1] == 1 else 1)
            if is_varied and len(block) == values.shape[1]:
                is_copy = all(_equals(table, c, v) for c, v in zip(block, values.T, strict=True))
                found += block if is_copy else []
    return sorted(set(found))


def _equals(table: Table, column: int, values: np.ndarray) -> bool:
    known = np.flatnonzero(~np.isnan(values))
    try:  # the first rows tell nearly every column apart
        return len(known) > 0 and all(
            np.array_equal(table.only(column, rows).numbers(0), values[rows])
            for rows in (known[:20], known)
        )
    except InputError:
        return False


def _same_classes(texts: list[str], cells: list) -> bool:
    """Whether one is the other under new names, as class numbers beside class names are."""
    pairs = {(t, str(cell)) for t, cell in zip(texts, cells, strict=True) if cell is not None}
    is_one_to_one = len(pairs) == len(dict(pairs)) == len({cell for _, cell in pairs})
    return is_one_to_one and (len(pairs) < len(cells) / 2 or all(a == b for a, b in pairs))


def refuse_unnamed_labels(table: Table, free: list[int], request: Request) -> None:
    """Ask which columns are the labels, if none is named so and some look like labels."""
    texts = [column for column in free if table.is_text(column)]
    binary = [column for column in free if column not in texts and table.is_binary(column)]
    runs = consecutive(binary)
    classes = [c for c in texts if 1 < len(set(table.texts(c))) <= len(table) / 2]
    others = [column for column in texts if column not in classes]
    candidates = sorted([*([c] for c in classes), *runs], key=len, reverse=True)
    candidates += [[column] for column in others]
    if not candidates:
        return
    choices: list[Choice] = [{"labels": as_selection(c, table.names)} for c in candidates]
    # Names that start each row, beside those that were taken for ids, may be the features'.
    if others and texts[-1] <= len(texts) and table.has_header and not request.options.samples_in:
        choices.insert(len(choices) if runs else 0, {"samples_in": "columns"})
    raise Ambiguity(
        f"Nothing says which of its {len(table.names):,} {table.across}s are the labels.",
        [*choices, {"labels": False}],
    )


def read_labels(table: Table, columns: list[int], request: Request) -> CodedLabels:
    if len(columns) == 1:
        cells = table.columns[columns[0]]
        if cells.dtype == object:
            return CodedLabels(cells)
        texts = table.texts(columns[0])
        is_listed = request.options.label_coding == "tags" or request.options.tag_separator
        if is_listed or any(not is_number(t) or re.search("[, ]", t) for t in set(texts)):
            return CodedLabels(
                text_labels(texts, request),
                is_nominal=table.is_arff and columns[0] in table.categories,
                is_called_tags="tags" in words(table.names[columns[0]]),
            )
    values = np.column_stack([table.numbers(column) for column in columns])
    names = [table.names[column] for column in columns] if table.has_header else None
    return CodedLabels(values, names, lambda row, column: table.place(row, columns[column]))
