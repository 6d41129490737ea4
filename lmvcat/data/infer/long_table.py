"""A table with a line for each sample and feature, whose lines must not pass as samples."""

from collections import Counter

from lmvcat.data.formats.table import Table
from lmvcat.data.infer.groups import advice
from lmvcat.data.infer.names import means_id
from lmvcat.data.reading import Request, shortened
from lmvcat.errors import InputError

PIVOT = "Give it a row for each sample and a column for each feature, as pandas' `pivot` does"
_FEWEST_SAMPLES = 4


def refuse_long_table(table: Table, free: list[int], labels: list[int]) -> None:
    """It has one column of values. Its sample and its feature tell each line from the others."""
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
                    f"and feature ({table.title(feature)}). {PIVOT}. If each line is a sample, "
                    f"name its features with the option views={values[0] + 1}."
                )


def warn_of_repeated_ids(table: Table, column: int, request: Request) -> None:
    for name, count in Counter(filter(None, table.texts(column))).most_common(1):
        if count > 1 and request.options.groups is None:
            request.warnings.append(
                f"Ids repeat in {table.title(column)}: '{shortened(name)}' names {count:,} rows. "
                "Each row is read as a sample of its own, so a fold may test on an id that it "
                f"trained on. {advice(table, column)} Is the table long, with a line for each "
                f"sample and feature? {PIVOT}."
            )


def _n_distinct(table: Table, *columns: int) -> int:
    return len(set(zip(*map(table.texts, columns), strict=True)))
