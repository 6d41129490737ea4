"""Masks that a MATLAB or NPZ file holds beside its views and labels."""

import re

import numpy as np

from lmvcat.data.infer.names import mentions_labels, plain
from lmvcat.data.infer.orientation import as_rows
from lmvcat.data.infer.roles import Variables, dense, is_binary, is_matrix, short_name, size
from lmvcat.data.reading import Doubt, Request
from lmvcat.errors import InputError


def take_mask(
    spare: Variables, option: str, shape: tuple[int, ...], lie: str | None, request: Request
) -> np.ndarray:
    """Remove from `spare` the mask that `option` or its own name marks. All true without one."""
    fitting = [
        name
        for name, value in spare.items()
        if is_matrix(value) and sorted(value.shape) == sorted(shape) and is_binary(value)
    ]
    self_named = (name for name in spare if plain(short_name(name)) == plain(option))
    name = getattr(request.options, option) or next(self_named, None)
    if name is None:
        for other in fitting:
            if other != request.options.label_mask and _may_be(option, other, shape):
                raise Doubt(
                    f"'{other}' ({size(spare[other])}) may be a mask, in which 1 means present.",
                    [{option: other}, {"ignore": [other]}],
                )
        return np.ones(shape, bool)
    if name not in fitting or not np.isin(dense(spare[name]), (0, 1)).all():
        raise InputError(
            f"{option} must name a variable of {shape[0]} x {shape[1]} zeros and ones, and "
            f"'{name}' is not one. Fix it, or leave it out with the option ignore={name}."
        )
    return dense(as_rows(spare.pop(name), name, shape[0], lie, request)).astype(bool)


def _may_be(option: str, name: str, shape: tuple[int, ...]) -> bool:
    """A spare matrix shaped like the labels is more often a noisy copy of them than a mask."""
    if option == "label_mask":
        return bool(re.search("mask|miss|known|observed", name.lower()))
    return shape[1] > 1 and not mentions_labels(name)
