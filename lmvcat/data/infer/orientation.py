"""Turning matrices and their masks so that each row is a sample."""

import re
from typing import Any

import numpy as np

from lmvcat.data.infer.names import mentions_labels, plain
from lmvcat.data.infer.roles import (
    Variables,
    are_equal,
    dense,
    is_binary,
    is_matrix,
    short_name,
    size,
)
from lmvcat.data.reading import Ambiguity, Request, commas
from lmvcat.errors import InputError

_EITHER_WAY = ({"samples_in": "rows"}, {"samples_in": "columns"})


def orient(
    views: dict[str, Any],
    labels: dict[str, Any],
    samples_in: str | None,
    request: Request,
    expected_rows: int | None = None,
) -> tuple[int, list[Any], list[Any]]:
    """Return the number of samples, the views and the labels (one matrix or none), all transposed.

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
        [as_rows(view, name, n_rows, views_in, request) for name, view in views.items()],
        [as_rows(matrix, name, n_rows, samples_in, request) for name, matrix in labels.items()],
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
    if more < 2 * fewer:
        raise Ambiguity(f"The shapes allow {fewer} samples or {more}.", _EITHER_WAY)
    if fewer > 1:
        request.warnings.append(
            f"The shapes allow {fewer} samples or {more}, and {more} were read. The option "
            "samples_in=rows or samples_in=columns settles it."
        )
    return more


def as_rows(matrix: Any, name: str, n_rows: int, samples_in: str | None, request: Request) -> Any:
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
    return dense(as_rows(unread.pop(name), name, shape[0], samples_in, request)).astype(bool)


def _may_be(option: str, name: str, shape: tuple[int, ...]) -> bool:
    """Whether a unread matrix may be this mask. One shaped like the labels is often their copy."""
    if option == "label_mask":
        return bool(re.search("mask|miss|known|observed", name.lower()))
    return shape[1] > 1 and not mentions_labels(name)
