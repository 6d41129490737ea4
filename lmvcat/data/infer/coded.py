"""Putting together labels that are still coded: of several parts, or of several files."""

import re
from dataclasses import replace

import numpy as np

from lmvcat.data.formats.numbers import MISSING
from lmvcat.data.memory import require_memory
from lmvcat.data.reading import Ambiguity, CodedLabels, Request, commas
from lmvcat.errors import InputError


def as_cells(cells: list) -> np.ndarray:
    """Make an array of one object a row. NumPy would make a matrix of equally long lists."""
    return np.fromiter(cells, object, len(cells))


def text_labels(texts: list[str], request: Request) -> np.ndarray:
    """Make a cell of each row's text, with None for an unknown label."""
    request.fitting.add("unknown_labels")
    stated = request.options.unknown_labels
    if stated is not None:
        unknown = {"", "?", *([stated] if isinstance(stated, str) else stated)}
    else:
        unknown = {text for text in set(texts) if text.lower() in MISSING}
        _ask_if_a_class(sorted(unknown - {"", "?"}), set(texts) - unknown)
    return as_cells([None if text in unknown else text for text in texts])


def _ask_if_a_class(marks: list[str], classes: set[str]) -> None:
    """`null` is also a genotype, and NA beside EU is also North America."""
    are_codes = all(re.fullmatch("[A-Z]{2}", name) for name in classes)
    for mark in marks if classes else ():
        if mark in ("null", "Null", "Na", "Nan") or (mark == "NA" and are_codes):
            readings = [[other for other in marks if other != mark], marks]
            raise Ambiguity(
                f"The label '{mark}' may be a class, or mean that the class is unknown.",
                [{"unknown_labels": r} for r in (readings[::-1] if mark == "NA" else readings)],
            )


def is_unknown(values: np.ndarray) -> np.ndarray:
    return np.array([v is None for v in values]) if values.ndim == 1 else np.isnan(values)


def spread(labels: CodedLabels, rows: np.ndarray, n_rows: int, file: str) -> CodedLabels:
    """Put a file's labels at `rows`, among unknown ones."""
    values = _unknown(labels.values, n_rows)
    values[rows] = labels.values

    def place(row: int, column: int) -> str:
        return f"{file}, {labels.place(int((rows == row).argmax()), column)}"

    return replace(labels, values=values, place=place)


def stacked(parts: dict[str, CodedLabels | None], sizes: list[int]) -> CodedLabels | None:
    """Stack the parts' labels. A part with no labels gets unknown ones."""
    given = {name: labels for name, labels in parts.items() if labels is not None}
    if not given:
        return None
    first = next(iter(given.values()))
    if any(labels.values.ndim == 1 for labels in given.values()):
        blocks = _as_one_kind({name: labels.values for name, labels in given.items()})
    else:
        blocks = {name: _in_order(labels, first) for name, labels in given.items()}
    if len({block.shape[1:] for block in blocks.values()}) > 1:
        widths = (f"{name} {block.shape[1]}" for name, block in blocks.items())
        raise InputError(f"The parts differ in their label columns: {commas(widths)}. Align them.")
    like, ends = next(iter(blocks.values())), np.cumsum(sizes)

    def place(row: int, column: int) -> str:
        index = int(np.searchsorted(ends, row, "right"))
        name = list(parts)[index]
        return f"the {name} part, {given[name].place(row - ends[index] + sizes[index], column)}"

    values = [blocks.get(name, _unknown(like, n)) for name, n in zip(parts, sizes, strict=True)]
    return replace(first, values=np.concatenate(values), place=place)


def merged(first: CodedLabels, second: CodedLabels) -> CodedLabels | None:
    """Merge two files' labels. Returns None unless they agree wherever both are known."""
    one, other = first.values, second.values
    if one.ndim != other.ndim and max(one.size, other.size) == len(one):
        one, other = _as_one_kind({"first": one, "second": other}).values()
    if one.shape != other.shape:
        return None
    both = ~is_unknown(one) & ~is_unknown(other)
    if not (one[both] == other[both]).all():
        return None
    values = np.where(is_unknown(one), other, one)
    return replace(first, values=values, names=first.names or second.names)


def _unknown(like: np.ndarray, n_rows: int) -> np.ndarray:
    require_memory(8 * int(n_rows) * like[0].size if like.ndim > 1 else 0, "The labels")
    return np.full((n_rows, *like.shape[1:]), None if like.ndim == 1 else np.nan)


def _in_order(labels: CodedLabels, first: CodedLabels) -> np.ndarray:
    names, wanted = labels.names, first.names
    if not names or not wanted or names == wanted or len(names) != len(wanted) or len(names) == 1:
        return labels.values
    if len(set(names)) == len(names) and set(names) == set(wanted):
        return labels.values[:, [names.index(name) for name in wanted]]
    if all(map(str.isdigit, names)) or all(map(str.isdigit, wanted)):
        return labels.values
    raise InputError(f"One part has the labels {commas(wanted)}, and another {commas(names)}.")


def _as_one_kind(blocks: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Convert all blocks to text, unless all hold lists of tags."""
    if any(block.ndim == 2 and block.shape[1] > 1 for block in blocks.values()):
        raise InputError("Some parts have one column of labels, and some several. Align them.")
    cells = {name: block.ravel().tolist() for name, block in blocks.items()}
    if all(isinstance(cell, list | None) for block in cells.values() for cell in block):
        return blocks
    return {name: as_cells([_text(cell) for cell in block]) for name, block in cells.items()}


def _text(cell: str | float | list[str] | None) -> str | None:
    if isinstance(cell, float):
        return None if cell != cell else str(cell).removesuffix(".0")
    return ";".join(cell) or "[]" if isinstance(cell, list) else cell
