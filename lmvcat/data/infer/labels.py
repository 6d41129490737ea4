"""Labels in their several codings: 0/1, signed, class numbers and tags."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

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
    request.fitting.add("tag_separator")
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
    if unknown.any() and not unknown.all() and (values[~unknown] == 1).all():
        request.warnings.append(
            "Every known label is 1, and an empty label counts as unknown. If it means no, write 0."
        )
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
    one_each = all(len(row or ()) <= 1 for row in rows)
    if (
        one_each
        and len(names) > max(_MANY_CLASSES, len(rows) / 2)
        and not request.options.label_coding
    ):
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
