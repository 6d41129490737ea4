"""A file's one matrix as a table, where the option labels or groups gives a column's number."""

import re

import numpy as np

from lmvcat.data.formats.table import Table
from lmvcat.data.infer import roles
from lmvcat.data.infer.selection import items_of, matches
from lmvcat.data.memory import require_memory
from lmvcat.data.reading import Request, listed
from lmvcat.errors import InputError


def as_table(variables: roles.Variables, request: Request) -> Table | None:
    options, names = request.options, list(variables)
    data = [name for name in names if roles.holds_data(name, variables)]
    if len(data) != 1 or not roles.is_matrix(matrix := variables[data[0]]) or matrix.ndim != 2:
        return None
    items = [*items_of(options.labels or None, names), *items_of(options.groups or None, names)]
    numbers = [item for item in items if item not in names and not re.search(r"[^\W\d]", str(item))]
    # A number may also be the place of a variable that holds the classes as text.
    found = [variables[names[place]] for item in numbers for place in matches(item, names)]
    is_text = len(found) == 1 and roles.is_text(found[0]) and len(found[0]) in matrix.shape
    if not numbers or is_text:
        return None
    if options.view_mask or options.label_mask:
        raise InputError("Masks cannot go with a matrix's columns. Write NaN for what is missing.")
    require_memory(16 * matrix.shape[0] * matrix.shape[1], "Its matrix")
    columns = list(roles.dense(matrix if options.samples_in == "columns" else matrix.T))
    if unused := [name for name in names if name != data[0]]:
        request.notes.append(f"Not used: {listed(unused, 100)}.")
    request.fitting |= {"id_column", "categorical"}
    rows = np.arange(len(columns[0])) + 1
    return Table([""] * len(columns), columns, rows, "row", has_header=False)
