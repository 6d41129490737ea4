"""From the named matrices of one file to views, labels and masks, with a row for each sample."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import ValidationError

from lmvcat.data.infer import groups, roles, splits
from lmvcat.data.infer.labels import text_labels
from lmvcat.data.infer.names import (
    means_labels,
    mentions_labels,
    plain,
    select,
    select_views,
    words,
)
from lmvcat.data.infer.roles import (
    Variables,
    are_equal,
    contents,
    dense,
    is_binary,
    is_matrix,
    short_name,
    size,
)
from lmvcat.data.memory import require_memory
from lmvcat.data.read_as import ReadAs
from lmvcat.data.reading import Ambiguity, CodedLabels, Parts, Request, about, commas
from lmvcat.errors import InputError

_VIEW_NAMES = ("viewnames", "viewname", "features")
_LABEL_NAMES = ("labelnames", "labelname", "classnames", "targetnames", "classes", "dictionary")

_FEWEST_SAMPLES = 10  # a shorter side is too short to be a data set's samples
_EITHER_WAY = ({"samples_in": "rows"}, {"samples_in": "columns"})


@dataclass(frozen=True)
class FolderContext:
    """What a folder's other files tell about this one."""

    needs_labels: bool = True
    has_views: bool = True
    n_rows: int | None = None
    samples_in: str | None = None


def is_fold_file(variables: Variables) -> bool:
    has_folds = "folds_sample_index" in variables or {"label_M", "train_indices"} <= {*variables}
    return has_folds and not any(map(means_labels, variables))


def from_variables(variables: Variables, request: Request, context: FolderContext) -> Parts:
    options, names = request.options, list(variables)
    if is_fold_file(variables):
        raise InputError(
            "This is a fold file, not a data set. In a study it goes under folds: {file: ...}."
        )
    ignored = {names[index] for index in select(options.ignore, names, "ignore")}
    unread = {name: value for name, value in variables.items() if name not in ignored}
    test_rows = None
    if "samples_in" in unread:  # save_dataset wrote the file
        test_rows = unread.pop("test_rows", None)
        request.warnings += unread.pop("reader_warnings", [])
    parts = _whole(unread, request, context)
    names = parts.view_names or []
    parts.view_names = _take_texts(unread, _VIEW_NAMES, len(names)) or names
    if options.views is not None and not roles.names_variables(options):
        cut_into_views(parts, request)
    elif isinstance(options.views, dict) and len(options.views) == len(names):
        parts.view_names = list(options.views)
    elif parts.view_names == names and not all(re.fullmatch(r"[\w.]+", name) for name in names):
        parts.view_names = None  # X{1} is a place, not a name
    if parts.labels is not None and parts.labels.values.ndim == 2:
        parts.labels.names = _take_texts(unread, _LABEL_NAMES, parts.labels.values.shape[1])
    parts.row_ids = _take_texts(unread, ("rowids", "ids", "id"), len(parts))
    if stored := _take_texts(unread, ("readas",), 1):
        with suppress(ValidationError):  # another program's variable of that name
            parts.stored = ReadAs.model_validate_json(stored[0])
    if test_rows is None and parts.test_rows is None:
        lists = {name: value for name, value in unread.items() if splits.is_index_list(name)}
        if (test_rows := splits.listed_test_rows(lists, len(parts), request)) is not None:
            unread = {name: value for name, value in unread.items() if name not in lists}
    parts.test_rows = parts.test_rows if test_rows is None else test_rows
    if unused := [name for name in unread if name != "samples_in"]:
        request.notes.append(f"Not used: {commas(unused, 100)}.")
    return parts


def _take_texts(unread: Variables, names: tuple[str, ...], count: int) -> list[str] | None:
    by_name = {plain(roles.short_name(name)): name for name in unread}
    for name in (by_name[name] for name in names if name in by_name):
        if roles.is_text(unread[name]) and len(unread[name]) == count:
            return unread.pop(name)
    return None


def _whole(unread: Variables, request: Request, context: FolderContext) -> Parts:
    """Read all rows. This and the functions below remove from `unread` what they use."""
    options = request.options
    marked = _marked(unread)
    in_parts = {name for members in marked.values() for name in members.values()}
    rest = [name for name in unread if name not in in_parts and roles.holds_data(name, unread)]
    train = marked.get("train", {})
    if str(options.labels) not in unread and train and len(marked) > 1:
        has_labels = str(options.labels) in train or any(map(mentions_labels, train))
        has_data = any(roles.holds_data(name, unread) for name in train.values())
        is_split = has_labels or (has_data and not rest and not context.needs_labels)
        if is_split and not any(map(mentions_labels, rest)):
            parts = {name: _part(unread, name, marked[name], request, context) for name in marked}
            return splits.stacked(parts, request)
    held_out = {name: marked[name] for name in marked if name != "train"}
    used_before = dict(unread)
    whole = _block(unread, request, context)
    parts = {"train": whole}
    for name, members in held_out.items():
        # Beside X and Y, Xt and Yt are a further part, or a copy of some rows, or neither.
        mirrors = {base: n for base, n in members.items() if base in used_before and n in unread}
        if any(base in unread for base in mirrors) or not mirrors or options.views in [*unread]:
            continue
        with suppress(InputError):
            scratch, left = request.scratch(), dict(unread)
            part = _part(left, name, mirrors, scratch, context)
            splits.stacked({"train": whole, name: part}, scratch)
            if (rows := splits.rows_within(whole, part)) is not None:
                whole.test_rows = rows if name == "test" else whole.test_rows
            elif not train and (part.labels is None) == (whole.labels is None):
                parts[name] = _part(unread, name, mirrors, request, context)
    return splits.stacked(parts, request) if len(parts) > 1 else whole


def _marked(variables: Variables) -> dict[str, dict[str, str]]:
    """Return, for each part, its variables' names under those names less `train` or `test`."""
    marked: dict[str, dict[str, str]] = {}
    for name in variables:
        found = splits.part_of_variable(name)
        short = re.fullmatch(r"(.+?)_?t(_?\d*)", name)
        if short and short[1] + short[2] in variables:
            found = "test", short[1] + short[2]
        if found:
            marked.setdefault(found[0], {})[found[1]] = name
    # One order for all parts, which their view masks' columns then follow too.
    order = [*marked.get("train", ()), *variables]
    return {
        part: {base: members[base] for base in [*order, *members] if base in members}
        for part, members in marked.items()
    }


def _part(
    unread: Variables, part: str, names: dict[str, str], request: Request, context: FolderContext
) -> Parts:
    members = {base: unread[name] for base, name in names.items()}
    with about(f"Its {part} part"):
        parts = _block(members, request, replace(context, n_rows=None))
    for base in names.keys() - members.keys():
        del unread[names[base]]
    return parts


def _block(unread: Variables, request: Request, context: FolderContext) -> Parts:
    options = request.options
    subjects = groups.take_variable(unread, request)
    label_name = roles.find_labels(unread, options)
    view_names = roles.find_views(unread, label_name, options) if context.has_views else []
    if not view_names and not label_name:
        raise InputError(f"Found no labels. {contents(unread)} Call their variable `labels`.")
    views: dict[str, Any] = {}
    for name in view_names:
        if roles.is_cell(unread[name]):
            views |= {f"{name}{{{n}}}": view for n, view in enumerate(unread[name], 1)}
        else:
            views[name] = unread[name]
    labels = {label_name: _label_matrix(unread, label_name)} if label_name else {}
    stated = unread.get("samples_in")
    samples_in = options.samples_in or (
        stated[0] if roles.is_text(stated) and stated else context.samples_in
    )
    n_rows, view_rows, label_rows = _orient(views, labels, samples_in, request, context.n_rows)
    if view_names:
        request.notes.append(f"The views are read from {commas(map(repr, view_names))}.")
    if label_name:
        request.notes.append(f"The labels are read from {label_name!r}.")
    elif options.labels is None and (context.needs_labels or len(view_names) > 1):
        _refuse_unnamed_labels(unread, view_names, n_rows, request)
    for used in filter(None, (*view_names, label_name)):
        del unread[used]
    if subjects is not None and len(subjects) != n_rows:
        raise InputError(f"There are {len(subjects):,} groups for {n_rows:,} rows. Give one each.")
    parts = Parts(view_rows, list(views), groups=subjects)
    if views:
        parts.view_mask = take_mask(unread, "view_mask", (n_rows, len(views)), samples_in, request)
    if label_rows:
        require_memory(24 * n_rows * label_rows[0].shape[1], "The labels")
        values = dense(label_rows[0])
        if values.dtype.kind == "U":
            values = text_labels(values.ravel().tolist(), request)
        else:
            known = take_mask(unread, "label_mask", values.shape, samples_in, request)
            values = np.where(known, values.astype(np.float64), np.nan)
        parts.labels = CodedLabels(values)
    return parts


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
    """Ask which variable is the labels, if none is named so and some look like labels."""
    is_guess = len(view_names) > 1 and request.options.views is None
    likely = []
    for name, value in variables.items():
        if name in view_names and (not is_guess or roles.is_numbered_view(name, variables)):
            continue
        if "mask" in words(name) or name == request.options.view_mask or not roles.is_matrix(value):
            continue
        if n_rows in value.shape and (roles.is_binary(value) or np.prod(value.shape) == n_rows):
            likely.append(name)
    if likely:
        raise Ambiguity(
            f"No variable has a usual name for labels. {contents(variables)}",
            [{"labels": name} for name in (*likely, False)],
        )


def cut_into_views(parts: Parts, request: Request) -> None:
    """Cut the one matrix as the ranges of the option views say."""
    if len(parts.views) != 1 or request.options.views is None:
        raise InputError(
            "Ranges in the option views cut one matrix into views, but there are "
            f"{len(parts.views)}. Name variables there, or drop the option."
        )
    matrix = parts.views[0]
    numbers = [f"column {number}" for number in range(1, matrix.shape[1] + 1)]
    chosen = select_views(request.options.views, numbers)
    if n_left := matrix.shape[1] - len({c for columns in chosen.values() for c in columns}):
        request.notes.append(f"{n_left:,} columns are in no view.")
    parts.view_mask = parts.present().repeat(len(chosen), axis=1)
    parts.views, parts.view_names = [matrix[:, c] for c in chosen.values()], list(chosen)
    named = next(iter(parts.features.values()), None)
    parts.features = {n: [named[c] for c in columns] for n, columns in chosen.items() if named}


def _orient(
    views: dict[str, Any],
    labels: dict[str, Any],
    samples_in: str | None,
    request: Request,
    expected_rows: int | None = None,
) -> tuple[int, list[Any], list[Any]]:
    """Return the number of samples, the views and the labels (one matrix or none), as rows.

    `samples_in` says whether samples are the views' rows or columns, where that is known.
    """
    everything = views | labels
    allowed = set.intersection(*(set(_shape(matrix)) for matrix in everything.values()))
    if expected_rows in allowed:
        allowed = {expected_rows}
    elif samples_in is not None:
        flat = [view for view in (views or labels).values() if view.ndim == 2]
        allowed &= {view.shape[samples_in == "columns"] for view in flat} or allowed
    if not allowed:
        sizes = commas(f"{name} is {size(matrix)}" for name, matrix in everything.items())
        stated = f" with samples in {samples_in}" if samples_in else ""
        raise InputError(
            f"The rows do not line up{stated}: {sizes}. Give every matrix one row for each sample, "
            "with NaN for an absent view, or choose others with the options views and labels."
        )
    n_rows = _choose(allowed, views, bool(labels), request)
    transposed = {
        _shape(view)[0] != n_rows for view in views.values() if len(set(_shape(view))) > 1
    }
    views_in = samples_in
    if samples_in is None and len(transposed) == 1:
        views_in = "columns" if transposed.pop() else "rows"
    return (
        n_rows,
        [_as_rows(view, name, n_rows, views_in, request) for name, view in views.items()],
        [_as_rows(matrix, name, n_rows, samples_in, request) for name, matrix in labels.items()],
    )


def _shape(matrix: Any) -> tuple[int, int]:
    return matrix.shape if matrix.ndim == 2 else (matrix.shape[0], 1)


def _choose(allowed: set[int], views: dict[str, Any], has_labels: bool, request: Request) -> int:
    if len(allowed) == 1:
        return allowed.pop()
    fewer, more = sorted(allowed)
    if not has_labels:
        request.notes.append("Each row is taken as a sample; samples_in=columns turns the views.")
        return _shape(next(iter(views.values())))[0]
    if more < 2 * fewer or fewer >= _FEWEST_SAMPLES:
        raise Ambiguity(f"The shapes allow {fewer} samples or {more}.", _EITHER_WAY)
    if fewer > 1:
        request.warnings.append(
            f"The shapes allow {fewer} samples or {more}, and {more} were read. The option "
            "samples_in=rows or samples_in=columns settles it."
        )
    return more


def _as_rows(matrix: Any, name: str, n_rows: int, samples_in: str | None, request: Request) -> Any:
    if matrix.ndim == 1:
        return matrix[:, None]
    if matrix.shape[0] != matrix.shape[1]:
        is_transposed = matrix.shape[0] != n_rows
    elif samples_in is None and not are_equal(matrix, matrix.T):
        raise Ambiguity(
            f"{name} is {size(matrix)}, so it can be read either way round.", _EITHER_WAY
        )
    else:
        is_transposed = samples_in == "columns"
    if is_transposed and min(matrix.shape) > 1:
        request.notes.append(f"{name} has a column for each sample, and was transposed.")
    return matrix.T if is_transposed else matrix


def take_mask(
    unread: Variables, option: str, shape: tuple[int, ...], samples_in: str | None, request: Request
) -> np.ndarray:
    """Remove from `unread` the mask that `option` or its own name marks. All true without one."""
    fitting = [
        name
        for name, value in unread.items()
        if is_matrix(value) and sorted(value.shape) == sorted(shape) and is_binary(value)
    ]
    self_named = (name for name in unread if plain(short_name(name)) == plain(option))
    name = getattr(request.options, option) or next(self_named, None)
    if name is None:
        for other in fitting:
            if other != request.options.label_mask and _may_be(option, other, shape):
                raise Ambiguity(
                    f"'{other}' ({size(unread[other])}) may be a mask, in which 1 means present.",
                    [{option: other}, {"ignore": [other]}],
                )
        return np.ones(shape, bool)
    if name not in fitting or not np.isin(dense(unread[name]), (0, 1)).all():
        raise InputError(
            f"{option} must name a variable of {shape[0]} x {shape[1]} zeros and ones, and "
            f"'{name}' is not one. Fix it, or leave it out with the option ignore={name}."
        )
    return dense(_as_rows(unread.pop(name), name, shape[0], samples_in, request)).astype(bool)


def _may_be(option: str, name: str, shape: tuple[int, ...]) -> bool:
    """Whether a matrix may be this mask. One shaped like the labels is often their copy."""
    if option == "label_mask":
        return bool(re.search("mask|miss|known|observed", name.lower()))
    return shape[1] > 1 and not mentions_labels(name)
