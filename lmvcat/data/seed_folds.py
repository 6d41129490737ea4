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
_TOLERANCE = 0.05  # between a ratio in the name and the fraction in the masks


def seed_files(path: Path) -> list[Path]:
    """A folder's fold files in the order of their seeds, or those that a pattern matches."""
    if path.is_file():
        return [path]
    found = path.iterdir() if path.is_dir() else path.parent.glob(path.name)
    files = [p for p in found if p.suffix.lower() == ".mat" and not p.name.startswith(".")]
    if not files:
        raise InputError(f"There is no fold file (.mat) in or at {path}. Check the path.")
    files = [file for file in files if _SEED.search(file.stem)] or files
    if len(kinds := sorted({_SEED.sub("*", file.stem) for file in files})) > 1:
        raise InputError(
            f"{path} holds folds of several settings. Name those of one with a pattern: "
            f"{', '.join(f'{kind}.mat' for kind in kinds[:12])}."
        )
    return sorted(files, key=lambda file: natural_order(file.name))


def read_seed_folds(
    path: Path, data: Dataset, count: int | None
) -> tuple[Condition, list[FoldLayout]]:
    files = seed_files(path)
    if count is not None and not 1 <= count <= len(files):
        raise InputError(
            f"{path} holds {len(files)} folds, so count must be from 1 to that, not {count}."
        )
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
        view_mask[numbers] &= _mask(variables, f"mask_{part}", (len(numbers), len(data.views)))
    label_mask[train] &= _mask(variables, "label_M", (len(train), data.n_labels))
    if not view_mask.any(axis=1).all():
        raise InputError(
            f"It leaves row {view_mask.any(axis=1).argmin() + 1} with no view. Use folds that "
            "were made for this data."
        )
    return FoldLayout(train, validation, test, view_mask, label_mask)


def _mask(variables: dict[str, Any], name: str, shape: tuple[int, int]) -> np.ndarray:
    values = variables[name]
    if values.shape != shape or not np.isin(dense(values), (0, 1)).all():
        raise InputError(
            f"{name} must be {shape[0]} x {shape[1]} zeros and ones for this data, and is "
            f"{' x '.join(map(str, values.shape))}. Use folds that were made for this data."
        )
    return dense(values).astype(bool)


def _condition(name: str, layout: FoldLayout, data: Dataset) -> Condition:
    """The ratios in the name, where the masks bear them out; failing that, those of the masks."""
    train = layout.train_rows
    measured = {
        "feature|view": 1 - layout.view_mask.sum() / data.view_mask.sum(),
        "label": 1 - layout.label_mask[train].sum() / max(data.known_labels()[1][train].sum(), 1),
    }
    ratios = []
    for what, fraction in measured.items():
        named = re.search(rf"(?:{what})_missing_(?:rate|ratio)_(\d(?:\.\d+)?)", name, re.IGNORECASE)
        if named and abs(float(named[1]) - fraction) > _TOLERANCE + 2 / len(train):
            raise InputError(
                f"Its name says {named[0]}, but its masks have {fraction:.2f} missing. Correct it."
            )
        ratios.append(float(named[1]) if named else round(float(fraction), 2))
    return Condition(ratios[0], ratios[1], round(len(train) / len(data), 2))
