"""The community's fold files: cells of view masks, label masks and 1-based row orders.

Their names end in `MaskRatios_V_LabelMaskRatio_L_TraindataRatio_T`, where V is the fraction of
views missing but L that of labels known. Their label masks are 0 outside the training rows.

Where a training ratio alone cannot say which rows go where, three more cells list each part's
rows. With label noise, one more marks the training labels to invert.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import savemat

from lmvcat.atomic import replacing
from lmvcat.data.condition import OPTIONAL_RATIOS, Condition
from lmvcat.data.dataset import Dataset
from lmvcat.data.folds import FoldLayout, refuse_parted_groups
from lmvcat.data.formats.matlab import read_variables
from lmvcat.data.seed_folds import TOLERANCE, check_count, check_views, read_seed_folds, stored_mask
from lmvcat.data.splits import Parts, split_rows
from lmvcat.errors import InputError

_CELLS = ("folds_data", "folds_label", "folds_sample_index")
_PARTS = ("folds_train_index", "folds_validation_index", "folds_test_index")
_FLIPS = "folds_label_flip"
_RATIO = r"(\d(?:\.\d+)?)"
_NAME = re.compile(f"MaskRatios?_{_RATIO}_LabelMaskRatio_{_RATIO}_TraindataRatio_{_RATIO}", re.I)

_Stored = tuple[np.ndarray, np.ndarray, np.ndarray]  # view mask, label mask, 0-based row order


def community_name(stem: str, condition: Condition, *remarks: str) -> str:
    """Return the file name under which other people's code looks for these folds.

    What that code knows nothing of goes at the end, so that it never opens such a file unawares.
    """
    ratios = condition.plain().ratios()
    parts = [
        f"{stem}_MaskRatios_{condition.view_missing:g}",
        f"LabelMaskRatio_{1 - condition.label_missing:g}",
        *([f"TraindataRatio_{condition.train_ratio:g}"] if condition.train_ratio else []),
        *remarks,
        *(f"{name}_{ratios[name]:g}" for name in OPTIONAL_RATIOS if name in ratios),
    ]
    return "_".join(parts) + ".mat"


def further_cells(condition: Condition, layouts: Sequence[FoldLayout] = ()) -> list[str]:
    """Return the cells that code must read beside the usual three, to get these folds."""
    lists_rows = condition.train_ratio is None or condition.validation_ratio is not None
    for layout in () if lists_rows else layouts:  # whole groups may not meet the ratio
        usual = split_rows(np.concatenate(layout.parts), condition.value("train_ratio"))
        lists_rows |= list(map(len, usual)) != list(map(len, layout.parts))
    return [*(_PARTS if lists_rows else ()), *([_FLIPS] if condition.label_noise else ())]


def ratios_in_name(name: str) -> tuple[float, ...] | None:
    """Read the fractions of views missing, labels known and training rows from a file's name."""
    match = _NAME.search(name)
    return tuple(map(float, match.groups())) if match else None


def write_fold_file(path: Path, condition: Condition, layouts: Sequence[FoldLayout]) -> None:
    names = [*_CELLS, *further_cells(condition, layouts)]
    cells = {name: np.empty((1, len(layouts)), dtype=object) for name in names}
    for index, layout in enumerate(layouts):
        # In MATLAB a product with an integer mask is an integer, so masks are doubles.
        label_mask = np.zeros(layout.label_mask.shape, np.float64)
        label_mask[layout.train_rows] = layout.label_mask[layout.train_rows]
        order = np.concatenate(layout.parts)
        cells["folds_data"][0, index] = layout.view_mask.astype(np.float64)
        cells["folds_label"][0, index] = label_mask
        cells["folds_sample_index"][0, index] = order[None].astype(np.int32) + 1
        for name, rows in zip(_PARTS, layout.parts, strict=True):
            if name in cells:
                cells[name][0, index] = rows[None].astype(np.int32) + 1
        if layout.flipped is not None:
            cells[_FLIPS][0, index] = layout.flipped.astype(np.float64)
    with replacing(path) as temporary, temporary.open("wb") as file:
        # The ratios go inside too, so that the file can have any name.
        savemat(file, cells | condition.ratios(), do_compression=True)


def read_fold_file(
    path: Path, data: Dataset, count: int | None
) -> tuple[Condition, list[FoldLayout]]:
    """Return the file's condition and its first `count` folds, or all. They must fit `data`."""
    known = data.known_labels()[1]
    if path.is_dir() or (not path.is_file() and "*" in path.name):
        return read_seed_folds(path, data, count)
    if not path.is_file():
        raise InputError(f"There is no fold file {path}. Check the path.")
    try:
        variables = read_variables(path)
        if "train_indices" in variables and _CELLS[0] not in variables:
            return read_seed_folds(path, data, count)
        stored = _stored_folds(variables, data)
        check_count(count, len(stored), "It")
        condition = _condition(path.name, variables, stored, data)
        layouts = []
        for index, (view_mask, label_mask, order) in enumerate(stored[:count]):
            train, validation, test = _parts(variables, condition, index, order)
            refuse_parted_groups(data, (train, validation, test), f"Fold {index + 1}")
            visible = known.copy()
            visible[train] &= label_mask[train]
            flipped = None
            if condition.label_noise:
                flips, name = _entry(variables, _FLIPS, index), f"{_FLIPS}{{{index + 1}}}"
                flipped = stored_mask(flips, known.shape, name, "labels") & visible
                flipped[validation] = flipped[test] = False
            layouts.append(FoldLayout(train, validation, test, view_mask, visible, flipped))
    except InputError as error:
        raise InputError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None
    return condition, layouts


def _parts(variables: dict[str, Any], condition: Condition, index: int, order: np.ndarray) -> Parts:
    if condition.train_ratio is not None and _PARTS[0] not in variables:
        return split_rows(order, condition.train_ratio, condition.validation_ratio)
    listed = [np.ravel(_entry(variables, name, index)) for name in _PARTS]
    if not all(map(len, listed)) or not np.array_equal(np.concatenate(listed), order + 1):
        raise InputError(
            f"In fold {index + 1}, {', '.join(_PARTS)} must each have rows, and together be "
            "folds_sample_index. Write the file again with `lmvcat folds`."
        )
    train, validation, test = np.split(order, np.cumsum([len(rows) for rows in listed[:2]]))
    return train, validation, test


def _entry(variables: dict[str, Any], name: str, index: int) -> Any:
    cell = variables.get(name)
    if not isinstance(cell, list) or len(cell) != len(variables[_CELLS[0]]):
        raise InputError(
            f"It needs the cell {name}, with one entry for each fold. Write the file again with "
            "`lmvcat folds`."
        )
    return cell[index]


def _stored_folds(variables: dict[str, Any], data: Dataset) -> list[_Stored]:
    cells: list[Any] = [variables.get(name) for name in _CELLS]
    if not all(isinstance(cell, list) and cell and len(cell) == len(cells[0]) for cell in cells):
        raise InputError(
            f"A fold file holds the cells {', '.join(_CELLS)}, with one entry for each fold, but "
            f"this one holds {', '.join(variables)}. `lmvcat folds` writes such a file."
        )
    stored, shape = [], (len(data), data.n_labels)
    for number, (views, labels, order) in enumerate(zip(*cells, strict=True), 1):
        view_mask = stored_mask(views, data.view_mask.shape, f"folds_data{{{number}}}", "views")
        view_mask &= data.view_mask
        label_mask = stored_mask(labels, shape, f"folds_label{{{number}}}", "labels")
        check_views(view_mask, f"Fold {number}")
        if not np.array_equal(np.sort(np.ravel(order)), np.arange(len(data)) + 1):
            raise InputError(
                f"folds_sample_index{{{number}}} must hold each row number from 1 to {len(data)} "
                "once. Use folds that were made for this data."
            )
        stored.append((view_mask, label_mask, np.ravel(order).astype(np.int64) - 1))
    return stored


def _condition(
    name: str, variables: dict[str, Any], stored: list[_Stored], data: Dataset
) -> Condition:
    """Return the ratios that the file states, inside or in its name, or else those of its masks."""
    inside: dict[str, Any] = {
        key: float(ratio[0, 0])
        for key in vars(Condition())
        if isinstance(ratio := variables.get(key), np.ndarray) and ratio.shape == (1, 1)
    }
    tells_rows = "train_ratio" in inside or _PARTS[0] in variables
    if tells_rows and {"view_missing", "label_missing"} <= set(inside):
        return replace(Condition(train_ratio=None), **inside)
    n_rows = len(data)
    n_labelled = max(
        np.flatnonzero(label_mask[order].any(axis=1)).max(initial=-1) + 1
        for _, label_mask, order in stored
    )
    named = ratios_in_name(name)
    if named is None and not 0 < n_labelled < n_rows - 1:
        raise InputError(
            "Neither its name nor its masks show where the training rows end. End its name in "
            "_MaskRatios_V_LabelMaskRatio_L_TraindataRatio_T.mat, with its ratios filled in."
        )
    train_ratio = named[2] if named else _shortest_ratio(int(n_labelled), n_rows)
    view_mask, label_mask, order = stored[0]
    train = split_rows(order, train_ratio)[0]
    known = data.known_labels()[1][train]
    view_missing = float(1 - view_mask.sum() / data.view_mask.sum())
    label_known = float((label_mask[train] & known).sum() / max(known.sum(), 1))
    if named is None:
        return Condition(round(view_missing, 2), round(1 - label_known, 2), train_ratio)
    # Masks that cover every row say nothing about the split.
    train_share = train_ratio if n_labelled > 0.98 * n_rows else n_labelled / n_rows
    measured = (view_missing, label_known, train_share)
    slack = TOLERANCE + 2 / len(train)  # counts are rounded
    if any(abs(a - b) > slack for a, b in zip(named, measured, strict=True)):
        raise InputError(
            f"Its name does not fit its masks, which have {view_missing:.2f} of the views "
            f"missing, {label_known:.2f} of the labels known and {train_share:.2f} of the rows for "
            "training. Correct the name: LabelMaskRatio is the fraction known."
        )
    return Condition(named[0], round(1 - named[1], 10), train_ratio)


def _shortest_ratio(n_train: int, n_rows: int) -> float:
    """Return the ratio with the fewest digits that gives `n_train` training rows."""
    ratios = (n_train * 10**digits // n_rows / 10**digits for digits in range(1, 12))
    return next(ratio for ratio in ratios if math.ceil(round(ratio * n_rows, 7)) == n_train)
