"""Fold files of the other kind that the community uses: a folder with one for each seed.

`train_indices`, `val_indices` and `test_indices` count from 0. `mask_train`, `mask_val` and
`mask_test` are that part's rows x views, and `label_M` the training rows x labels; 1 is present.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np

from lmvcat.data.dataset import Dataset
from lmvcat.data.folds import Condition, FoldLayout, refuse_parted_groups
from lmvcat.data.formats.matlab import read_variables
from lmvcat.data.infer.roles import dense, is_matrix
from lmvcat.data.reading import about, commas, natural_order
from lmvcat.errors import InputError

_PARTS = ("train", "val", "test")
_SEED = re.compile(r"[-_ ]?(?:seed|fold|run)[-_ ]?\d+|[-_ ]\d+$|^\d+$", re.IGNORECASE)
TOLERANCE = 0.05  # between a ratio in the name and the fraction in the masks


def seed_files(path: Path) -> list[Path]:
    """List a folder's fold files in the order of their seeds, or those that a pattern matches."""
    if path.is_file():
        return [path]
    found = path.iterdir() if path.is_dir() else path.parent.glob(path.name)
    files = [p for p in found if p.suffix.lower() == ".mat" and not p.name.startswith(".")]
    if not files:
        raise InputError(f"There is no fold file (.mat) in or at {path}. Check the path.")
    files = [file for file in files if _SEED.search(file.stem)] or files
    kinds = sorted({_SEED.sub("*", file.stem) for file in files})
    if len(kinds) > 1:
        raise InputError(
            f"{path} holds folds of several settings. Name those of one with a pattern: "
            f"{', '.join(f'{kind}.mat' for kind in kinds[:12])}."
        )
    return sorted(files, key=lambda file: natural_order(file.name))


def read_seed_folds(
    path: Path, data: Dataset, count: int | None
) -> tuple[Condition, list[FoldLayout]]:
    files = seed_files(path)
    check_count(count, len(files), path)
    layouts = []
    for file in files[:count]:
        with about(file):
            layouts.append(_layout(read_variables(file), data))
    with about(files[0]):
        return _condition(files[0].name, layouts[0], data), layouts


def _layout(variables: dict[str, Any], data: Dataset) -> FoldLayout:
    needed = ["label_M", *(f"{part}_indices" for part in _PARTS), *(f"mask_{p}" for p in _PARTS)]
    if lacking := [name for name in needed if not is_matrix(variables.get(name))]:
        raise InputError(f"A fold file for one seed also holds the matrices {commas(lacking)}.")
    rows = [np.ravel(dense(variables[f"{part}_indices"])) for part in _PARTS]
    order = np.sort(np.concatenate(rows))
    first = int(order[:1].tolist() == [1])  # as MATLAB counts
    if not all(map(len, rows)) or not np.array_equal(order - first, np.arange(len(data))):
        raise InputError(
            f"Its three lists of indices must hold each of the data's {len(data)} rows once, and "
            "none may be empty. Use folds that were made for this data."
        )
    train, validation, test = rows = [part.astype(np.int64) - first for part in rows]
    refuse_parted_groups(data, (train, validation, test), "It")
    view_mask, label_mask = data.view_mask.copy(), data.known_labels()[1].copy()
    for part, numbers in zip(_PARTS, rows, strict=True):
        name, shape = f"mask_{part}", view_mask[numbers].shape
        view_mask[numbers] &= stored_mask(variables[name], shape, name, "views")
    shape = label_mask[train].shape
    label_mask[train] &= stored_mask(variables["label_M"], shape, "label_M", "labels")
    check_views(view_mask, "It")
    return FoldLayout(train, validation, test, view_mask, label_mask)


def stored_mask(values: Any, shape: tuple[int, ...], name: str, columns: str) -> np.ndarray:
    """Check a fold file's mask against the data, whose `columns` are views or labels."""
    found = getattr(values, "shape", ())
    if found != shape:
        raise InputError(
            f"{name} is {' x '.join(map(str, found)) or 'no matrix'}, but must be {shape[0]} rows "
            f"x {shape[1]} {columns}. Use folds that were made for this data."
        )
    if not np.isin(dense(values), (0, 1)).all():
        raise InputError(f"{name} must hold only 1 (present) and 0 (missing).")
    return dense(values).astype(bool, order="C")


def check_views(view_mask: np.ndarray, fold: str) -> None:
    if not view_mask.any(axis=1).all():
        raise InputError(
            f"{fold} leaves row {view_mask.any(axis=1).argmin() + 1} with no view. Use folds that "
            "were made for this data."
        )


def check_count(count: int | None, n: int, place: object) -> None:
    if count is not None and not 1 <= count <= n:
        raise InputError(f"{place} holds {n} folds, so count must be from 1 to that, not {count}.")


def _condition(name: str, layout: FoldLayout, data: Dataset) -> Condition:
    """Return the ratios in the name, which must fit the masks, or else those of the masks."""
    train = layout.train_rows
    measured = {
        "feature|view": 1 - layout.view_mask.sum() / data.view_mask.sum(),
        "label": 1 - layout.label_mask[train].sum() / max(data.known_labels()[1][train].sum(), 1),
    }
    ratios = []
    for what, fraction in measured.items():
        named = re.search(rf"(?:{what})_missing_(?:rate|ratio)_(\d(?:\.\d+)?)", name, re.IGNORECASE)
        if named and abs(float(named[1]) - fraction) > TOLERANCE + 2 / len(train):
            raise InputError(
                f"Its name says {named[0]}, but its masks have {fraction:.2f} missing. Correct it."
            )
        ratios.append(float(named[1]) if named else round(float(fraction), 2))
    return Condition(ratios[0], ratios[1], round(len(train) / len(data), 2))
