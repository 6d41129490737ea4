"""A user's own function for the gaps of a fold: finding it, and checking what it returns."""

import copy
import pkgutil
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from lmvcat.data.condition import OPTIONAL_RATIOS, Condition
from lmvcat.data.dataset import Dataset
from lmvcat.errors import InputError

Masks = Callable[[Dataset, Condition, np.random.Generator], Any]


def find_masks(name: str) -> Masks:
    if ":" not in name:
        raise InputError(f"Name the masks' function as module:function, not as '{name}'.")
    try:
        function = pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Cannot load the masks '{name}' ({type(error).__name__}: {error}). Check the name, "
            "and that its file imports."
        ) from error
    if not callable(function):
        raise InputError(f"'{name}' must be a function (data, condition, rng) -> two masks.")
    return function


def own_masks(
    function: Masks, data: Dataset, condition: Condition, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the view mask and the label mask that `function` draws for all rows."""
    filled = replace(condition, **{name: condition.value(name) for name in OPTIONAL_RATIOS})
    try:
        masks = function(_read_only(data), filled, rng)
    except (Exception, SystemExit) as error:
        hint = " Copy an array before you change it." if "read-only" in str(error) else ""
        raise InputError(
            f"The masks function raised {type(error).__name__} at {condition}: {error}.{hint}"
        ) from error
    if not isinstance(masks, tuple | list) or len(masks) != 2:
        raise InputError("The masks function must return two arrays: view_mask, label_mask.")
    view_mask = _checked(masks[0], data.view_mask, "view")
    if not view_mask.any(axis=1).all():
        raise InputError(
            f"The masks function leaves row {view_mask.any(axis=1).argmin() + 1} with no view at "
            f"{condition}. Every row has to keep one."
        )
    return view_mask, _checked(masks[1], data.known_labels()[1], "label")


def _checked(values: Any, available: np.ndarray, kind: str) -> np.ndarray:
    what = f"The masks function's {kind}_mask"
    try:
        mask = np.asarray(values)
    except (ValueError, TypeError):
        raise InputError(f"{what} must be an array, rows x {kind}s.") from None
    if mask.shape != available.shape:
        raise InputError(
            f"{what} must have the shape {available.shape}, rows x {kind}s, not {mask.shape}."
        )
    if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
        raise InputError(f"{what} must hold only 1 (present) and 0 (missing).")
    mask = mask.astype(bool, order="C")
    revealed = mask & ~available
    if revealed.any():
        row, column = np.argwhere(revealed)[0]
        raise InputError(
            f"{what} reveals {kind} {column + 1} of row {row + 1}, which the data lacks. "
            f"Return `mask & data.{kind}_mask`."
        )
    return mask


def _read_only(data: Dataset) -> Dataset:
    def locked(array: Any) -> Any:
        view = array.view()
        view.flags.writeable = False
        return view

    front = copy.copy(data)
    vars(front).update({k: locked(a) for k, a in vars(data).items() if isinstance(a, np.ndarray)})
    front.views = list(map(locked, data.views))
    return front
