"""Labels in their codings (0/1, signed, class numbers and tags): joining them, and decoding."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lmvcat.data.formats.numbers import MISSING
from lmvcat.data.memory import require_memory
from lmvcat.data.reading import (
    Ambiguity,
    Choice,
    CodedLabels,
    Labels,
    Place,
    Request,
    commas,
    natural_order,
    shortened,
)
from lmvcat.errors import InputError

_MANY_CLASSES = 50


def decoded(labels: CodedLabels, request: Request) -> Labels:
    if labels.values.ndim == 2:
        return _from_numbers(labels.values, labels.names, labels.place, request)
    cells = labels.values.tolist()
    if any(isinstance(cell, list) for cell in cells):
        return from_lists(cells, request)
    request.applicable.add("tag_separator")
    return _from_text(labels, request)


def _from_numbers(
    values: np.ndarray, names: list[str] | None, place: Place, request: Request
) -> Labels:
    """Decode rows x columns of numbers, in which NaN is unknown."""
    coding = request.options.label_coding or _coding(values, request)
    if coding in ("classes", "tags"):
        return _from_classes(values, place, request)
    stray = ~np.isnan(values) & (values != 0) & (abs(values) != 1)
    if stray.any():
        row, column = np.argwhere(stray)[0]
        raise InputError(
            f"The label in {place(row, column)} is {values[row, column]:g}. Use 1 for yes, 0 or -1 "
            "for no, and nothing for unknown; or name other labels with the option labels=NAME."
        )
    unknown = np.isnan(values) | (values == (0 if coding == "signed" else -1))
    return Labels(np.where(unknown, np.nan, values == 1).astype(np.float32), names)


def _coding(values: np.ndarray, request: Request) -> str:
    distinct = set(np.unique(values[~np.isnan(values)]).tolist())
    if values.shape[1] == 1 and distinct == {-1, 0, 1}:
        raise Ambiguity(
            "The one column of labels holds -1, 0 and 1: three classes, or a label for which 0 "
            "(signed) or -1 (binary) means unknown.",
            [{"label_coding": coding} for coding in ("classes", "signed", "binary")],
        )
    if values.shape[1] == 1 and not distinct <= {-1, 0, 1}:
        if -1 in distinct:
            raise InputError(
                "The class numbers include -1. If that is a class, add the option "
                "label_coding=classes; if it means unknown, leave those entries empty or NaN."
            )
        return "classes"
    if values.shape[1] == 1:
        request.notes.append(
            "There is one yes/no label; label_coding=classes makes it two classes."
        )
    if {-1, 0} <= distinct:
        unknown = {"binary": (values == -1).mean(), "signed": (values == 0).mean()}
        raise Ambiguity(
            f"The labels hold 1, 0 and -1, so either -1 is unknown (binary: {unknown['binary']:.1%}"
            f" of them) or 0 is (signed: {unknown['signed']:.1%}). A study that ran with neither "
            "option keeps its trials with label_coding=signed.",
            [{"label_coding": coding} for coding in sorted(unknown, key=unknown.__getitem__)],
            must_ask=True,
        )
    return "signed" if -1 in distinct else "binary"


def _from_classes(values: np.ndarray, place: Place, request: Request) -> Labels:
    stray = np.isinf(values) | (np.trunc(values) != values) & ~np.isnan(values)
    if stray.any():
        row, column = np.argwhere(stray)[0]
        raise InputError(
            f"The label in {place(row, column)} is {values[row, column]:g}, which is no class "
            "number. Fix it, or name other labels with the option labels=NAME."
        )
    rows = [[str(int(value)) for value in row if value == value] for row in values.tolist()]
    request.notes.append("The labels are class numbers; each class became one label.")
    return from_lists([row or None for row in rows], request)


def _from_text(labels: CodedLabels, request: Request) -> Labels:
    """Decode one cell a row: a class, or a list of tags. None is unknown, and `[]` has no tag."""
    cells, is_nominal = labels.values.tolist(), labels.is_nominal
    texts = [cell if cell is None else _unbracketed(cell) for cell in cells]
    separator = request.options.tag_separator
    if separator is None and request.options.label_coding != "classes":
        are_tags = labels.is_called_tags or texts != cells or request.options.label_coding == "tags"
        separator = _separator({text for text in texts if text}, request, is_nominal, are_tags)
    if separator:
        request.notes.append(f"The labels are tags, separated by {separator!r}.")

    def tags(text: str) -> list[str]:
        if is_nominal and not separator:
            return [text] if text else []
        pieces = text.split(separator) if separator else [text]
        return [" ".join(piece.split()).strip("'\"") for piece in pieces if piece.strip()]

    rows = [text if text is None else tags(text) for text in texts]
    spelling = _usual_spellings(Counter(tag for row in rows for tag in row or ()), request)
    return from_lists([row and [spelling[tag] for tag in row] for row in rows], request)


def _usual_spellings(counts: Counter[str], request: Request) -> dict[str, str]:
    """Map `Rock` and `rock.` to the usual spelling, unless the option label_coding is given."""
    usual: dict[str, str] = {}
    spelling = {}
    for tag, _ in counts.most_common():
        is_exact = request.options.label_coding or len(tag) < 2
        key = tag if is_exact else unicodedata.normalize("NFKC", tag).casefold().rstrip(".")
        spelling[tag] = usual.setdefault(key, tag)
    if merged := [f"'{tag}' as '{name}'" for tag, name in spelling.items() if tag != name]:
        request.warnings.append(
            f"Read {commas(merged, 5)}. The option label_coding=tags or label_coding=classes keeps "
            "spellings apart."
        )
    return spelling


def _unbracketed(text: str) -> str:
    """Strip the brackets from a list of Python or JSON, as pandas writes one into a cell."""
    if text[:1] + text[-1:] in ("[]", "{}"):
        return text[1:-1].replace("' '", "', '")
    return text


def _separator(texts: set[str], request: Request, is_nominal: bool, are_tags: bool) -> str | None:
    found = [mark for mark in ";|," if any(mark in text for text in texts)]
    if len(found) == 1 and (are_tags or _combine_freely(texts, found[0])):
        return found[0]
    if found:
        example = min(text for text in texts if found[-1] in text)
        choices: list[Choice] = [{"tag_separator": mark} for mark in found]
        if not are_tags:  # a comma and a space are usual within a name
            is_prose = found == [","] and ", " in example
            choices.insert(0 if is_prose else len(choices), {"label_coding": "classes"})
        raise Ambiguity(f"'{shortened(example)}' may be one label or several.", choices)
    for mark in " /+":
        pieces = {piece for text in texts for piece in text.split(mark)}
        if pieces != texts and request.options.label_coding == "tags":
            return mark
        # Where splitting gives no more names than there were, the cells share their pieces.
        if pieces != texts and len(pieces) <= len(texts) and not is_nominal:
            example = min(text for text in texts if mark in text)
            raise Ambiguity(
                f"'{shortened(example)}' may be one label or several.",
                [{"label_coding": "classes"}, {"label_coding": "tags"}],
            )
    return None


def _combine_freely(texts: set[str], mark: str) -> bool:
    """Whether a piece starts one cell and follows in another, as the `NOS` of a name never does."""
    cells = [[piece.strip() for piece in text.split(mark)] for text in texts]
    return not {cell[0] for cell in cells}.isdisjoint(p for cell in cells for p in cell[1:] if p)


def from_lists(rows: Sequence[Sequence[str] | None], request: Request) -> Labels:
    names = sorted({tag for row in rows for tag in row or ()}, key=lambda t: (natural_order(t), t))
    if not names:
        return Labels(np.full((len(rows), 1), np.nan, np.float32))
    may_be_ids = len(names) > max(_MANY_CLASSES, len(rows) / 2) and not request.options.label_coding
    if may_be_ids and all(len(row or ()) <= 1 for row in rows):
        raise InputError(
            f"The labels take {len(names):,} values in {len(rows):,} rows ({commas(names, 3)}). "
            "Name other labels with the option labels=NAME, or add label_coding=classes."
        )
    require_memory(16 * len(rows) * len(names), f"{len(names):,} labels")
    position = {name: column for column, name in enumerate(names)}
    values = np.zeros((len(rows), len(names)), np.float32)
    for index, row in enumerate(rows):
        if row is None:
            values[index] = np.nan
        else:
            values[index, [position[tag] for tag in row]] = 1
    return Labels(values, names)


def as_cells(cells: list) -> np.ndarray:
    """Make an array of one object a row. NumPy would make a matrix of equally long lists."""
    return np.fromiter(cells, object, len(cells))


def text_labels(texts: list[str], request: Request) -> np.ndarray:
    """Make a cell of each row's text, with None for an unknown label."""
    request.applicable.add("unknown_labels")
    stated = request.options.unknown_labels
    if stated is not None:
        unknown = {"", "?", *([stated] if isinstance(stated, str) else stated)}
    else:
        unknown = {text for text in set(texts) if text.lower() in MISSING}
        _ask_if_a_class(sorted(unknown - {"", "?"}), set(texts) - unknown)
    return as_cells([None if text in unknown else text for text in texts])


def _ask_if_a_class(marks: list[str], classes: set[str]) -> None:
    """Ask about a mark that may be a class: `null` is a genotype, and NA beside EU a region."""
    are_codes = all(re.fullmatch("[A-Z]{2}", name) for name in classes)
    for mark in marks if classes else ():
        if mark in ("null", "Null", "Na", "Nan") or (mark == "NA" and are_codes):
            readings = [[other for other in marks if other != mark], marks]
            raise Ambiguity(
                f"The label '{mark}' may be a class, or mean that the class is unknown.",
                [{"unknown_labels": r} for r in (readings[::-1] if mark == "NA" else readings)],
            )


def _is_unknown(values: np.ndarray) -> np.ndarray:
    return np.array([v is None for v in values]) if values.ndim == 1 else np.isnan(values)


def spread_labels(labels: CodedLabels, rows: np.ndarray, n_rows: int, file: str) -> CodedLabels:
    """Put a file's labels at `rows`, among unknown ones."""
    values = _unknown(labels.values, n_rows)
    values[rows] = labels.values

    def place(row: int, column: int) -> str:
        return f"{file}, {labels.place(int((rows == row).argmax()), column)}"

    return replace(labels, values=values, place=place)


def stack_labels(parts: dict[str, CodedLabels | None], sizes: list[int]) -> CodedLabels | None:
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


def merge_labels(first: CodedLabels, second: CodedLabels) -> CodedLabels | None:
    """Merge two files' labels. Returns None unless they agree wherever both are known."""
    one, other = first.values, second.values
    if one.ndim != other.ndim and max(one.size, other.size) == len(one):
        one, other = _as_one_kind({"first": one, "second": other}).values()
    if one.shape != other.shape:
        return None
    both = ~_is_unknown(one) & ~_is_unknown(other)
    if not (one[both] == other[both]).all():
        return None
    values = np.where(_is_unknown(one), other, one)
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
