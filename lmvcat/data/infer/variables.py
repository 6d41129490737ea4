"""From the named matrices of a MATLAB or NPZ file to views and labels."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import ValidationError

from lmvcat.data.formats.numbers import MISSING
from lmvcat.data.infer import labels as coding
from lmvcat.data.infer import roles
from lmvcat.data.infer.masks import take_mask
from lmvcat.data.infer.orientation import orient
from lmvcat.data.infer.roles import Variables, contents, dense
from lmvcat.data.infer.selection import select, select_views
from lmvcat.data.memory import require_memory
from lmvcat.data.names import means_labels, mentions_labels, plain, words
from lmvcat.data.read_as import ReadAs
from lmvcat.data.reading import Labels, Parts, Request, about, listed
from lmvcat.errors import InputError

_SPLITS = {
    "train": "training|train|trn|tr",
    "validation": "validation|valid|val",
    "test": "testing|test|tst|te|ts",
}
_VIEW_NAMES = ("viewnames", "viewname", "features")
_LABEL_NAMES = ("labelnames", "labelname", "classnames", "targetnames", "classes", "dictionary")


@dataclass
class _Block:
    """The rows of a file, or of one part of a pre-split file, with the labels still coded."""

    views: dict[str, Any]
    labels: np.ndarray | None
    view_mask: np.ndarray


def from_variables(variables: Variables, request: Request) -> Parts:
    options, names = request.options, list(variables)
    if "folds_sample_index" in names and not any(map(means_labels, names)):
        raise InputError(
            "This is a fold file, not a data set. In a study it goes under folds: {file: ...}."
        )
    ignored = {names[index] for index in select(options.ignore, names, "ignore")}
    variables = {name: value for name, value in variables.items() if name not in ignored}
    test_rows = variables.pop("test_rows", None) if "samples_in" in variables else None
    splits = _splits(variables, request)
    if splits:
        blocks = []
        for split, members in splits.items():
            with about(f"Its {split} part"):
                blocks.append(_block(members, request))
        block = _stacked(blocks)
        test_rows = np.repeat([s == "test" for s in splits], [len(b.view_mask) for b in blocks])
        request.notes.append(f"The parts {listed(splits)} are joined in that order.")
    else:
        block = _block(variables, request)
    views, view_mask = block.views, block.view_mask
    view_names = _texts(variables, _VIEW_NAMES, len(views)) or list(views)
    if options.views is not None and not roles.names_variables(options):
        views = _cut_into_views(views, request)
        view_names, view_mask = list(views), view_mask.repeat(len(views), axis=1)
    elif isinstance(options.views, dict) and len(options.views) == len(views):
        view_names = list(options.views)
    parts = Parts(list(views.values()), view_names, view_mask=view_mask)
    if not all(re.fullmatch(r"[\w.]+", name) for name in views) and view_names == list(views):
        parts.view_names = None  # X{1} is a place, not a name
    if block.labels is not None and options.labels is not False:
        parts.labels = _decoded(block.labels, request)
        if parts.labels.names is None:
            parts.labels.names = _texts(variables, _LABEL_NAMES, parts.labels.values.shape[1])
    parts.test_rows = test_rows
    parts.row_ids = _texts(variables, ("rowids", "ids", "id"), len(view_mask))
    if stored := _texts(variables, ("readas",), 1):
        with suppress(ValidationError):  # another program's variable of that name
            parts.stored = ReadAs.model_validate_json(stored[0])
    return parts


def _texts(variables: Variables, names: tuple[str, ...], count: int) -> list[str] | None:
    by_name = {plain(roles.short_name(name)): value for name, value in variables.items()}
    found = (by_name.get(name) for name in names)
    return next(
        (value for value in found if roles.is_text(value) and len(value or ()) == count), None
    )


def _splits(variables: Variables, request: Request) -> dict[str, Variables]:
    """For a pre-split file, each part's variables under their names less `train` or `test`."""
    splits: dict[str, Variables] = {}
    rest = dict(variables)
    for split, spellings in _SPLITS.items():
        marker = re.compile(
            rf"(?i)(?:^|(?<=\.))(?:{spellings})[_.]?|[_.]?(?:{spellings})(?=\d*$|_)"
        )
        for name in list(rest):
            base = marker.sub("", name, count=1)
            # `truth` starts with tr, but is no training part of `uth`.
            if base != name and (len(name) - len(base) > 3 or _is_role(base)):
                splits.setdefault(split, {})[base or "data"] = rest.pop(name)
    options = request.options
    if "train" not in splits or len(splits) < 2 or str(options.labels) in variables:
        return {}
    has_labels = str(options.labels) in splits["train"] or any(
        map(mentions_labels, splits["train"])
    )
    holds_whole = any(mentions_labels(name) and roles.holds_data(name, rest) for name in rest)
    return splits if has_labels and not holds_whole else {}


def _is_role(name: str) -> bool:
    return mentions_labels(name) or plain(name).rstrip("0123456789") in ("x", "data", "view", "fea")


def _block(variables: Variables, request: Request) -> _Block:
    options = request.options
    label_name = roles.find_labels(variables, options)
    view_names = roles.find_views(variables, label_name, options)
    views: dict[str, Any] = {}
    for name in view_names:
        if roles.is_cell(variables[name]):
            views |= {f"{name}{{{n}}}": view for n, view in enumerate(variables[name], 1)}
        else:
            views[name] = variables[name]
    labels = {label_name: _label_matrix(variables, label_name)} if label_name else {}
    stated = variables.get("samples_in")
    lie = options.samples_in or (stated[0] if roles.is_text(stated) and stated else None)
    n_rows, turned_views, turned_labels = orient(views, labels, lie, request)
    request.notes.append(f"The views are read from {listed(map(repr, view_names))}.")
    if label_name:
        request.notes.append(f"The labels are read from {label_name!r}.")
    elif options.labels is None:
        _refuse_unnamed_labels(variables, view_names, n_rows, request)
    spare = {n: v for n, v in variables.items() if n not in (*view_names, label_name)}
    view_mask = take_mask(spare, "view_mask", (n_rows, len(views)), lie, request)
    values = None
    if turned_labels:
        require_memory(24 * n_rows * turned_labels[0].shape[1], "The labels")
        values = dense(turned_labels[0])
        if values.dtype.kind != "U":
            known = take_mask(spare, "label_mask", values.shape, lie, request)
            values = np.where(known, values.astype(np.float64), np.nan)
    if unused := [n for n, v in spare.items() if roles.holds_data(n, spare)]:
        request.notes.append(f"Not used: {listed(unused)}.")
    return _Block(dict(zip(views, turned_views, strict=True)), values, view_mask)


def _label_matrix(variables: Variables, name: str) -> Any:
    value = variables[name]
    if roles.is_text(value):
        return np.array(value)
    if roles.is_cell(value) and all(roles.are_equal(value[0], other) for other in value):
        return value[0]  # repeated for each view
    if not roles.is_matrix(value):
        raise InputError(
            f"'{name}' must be one matrix of labels, or a cell of equal ones. "
            f"{contents(variables)} Name other labels with the option labels=NAME."
        )
    return value


def _refuse_unnamed_labels(
    variables: Variables, view_names: list[str], n_rows: int, request: Request
) -> None:
    """A variable that looks like labels must not pass as a view, or go unnoticed."""
    is_guess = len(view_names) > 1 and request.options.views is None
    for name, value in variables.items():
        if name in view_names and (not is_guess or roles.is_numbered_view(name, variables)):
            continue
        if "mask" in words(name) or name == request.options.view_mask or not roles.is_matrix(value):
            continue
        if n_rows in value.shape and (roles.is_binary(value) or np.prod(value.shape) == n_rows):
            raise InputError(
                f"No variable has a usual name for labels. {contents(variables)} Add an option "
                f"such as labels={name}, or labels=false if there are none."
            )


def _stacked(blocks: list[_Block]) -> _Block:
    widths = [[view.shape[1] for view in block.views.values()] for block in blocks]
    labelled = [block.labels for block in blocks if block.labels is not None]
    if (
        any(w != widths[0] for w in widths)
        or len({(m.shape[1], m.dtype.kind) for m in labelled}) != 1
    ):
        raise InputError(
            f"Its parts differ: they have views of {listed(widths)} features, and "
            f"{listed(matrix.shape[1] for matrix in labelled)} labels. Make them alike, or read "
            "one part with the options views and labels."
        )
    require_memory(16 * sum(len(b.view_mask) for b in blocks) * sum(widths[0]), "The views")
    columns = zip(*(block.views.values() for block in blocks), strict=True)
    views = [np.vstack([dense(piece) for piece in pieces]) for pieces in columns]
    labels = [
        np.full((len(b.view_mask), labelled[0].shape[1]), np.nan) if b.labels is None else b.labels
        for b in blocks
    ]
    return _Block(
        dict(zip(blocks[0].views, views, strict=True)),
        np.vstack(labels),
        np.vstack([block.view_mask for block in blocks]),
    )


def _cut_into_views(views: dict[str, Any], request: Request) -> dict[str, Any]:
    if len(views) > 1 or request.options.views is None:
        raise InputError(
            f"Ranges in the option views cut one matrix into views, but there are {len(views)}. "
            "Name variables there, or drop the option."
        )
    matrix = next(iter(views.values()))
    numbers = [f"column {number}" for number in range(1, matrix.shape[1] + 1)]
    chosen = select_views(request.options.views, numbers)
    return {name: matrix[:, columns] for name, columns in chosen.items()}


def _decoded(values: np.ndarray, request: Request) -> Labels:
    if values.dtype.kind == "U":
        cells = [None if text.lower() in MISSING else text for text in values.ravel().tolist()]
        return coding.from_text(cells, request)
    return coding.from_numbers(values, None, lambda r, c: f"row {r + 1}, column {c + 1}", request)
