"""Which rows train, validate and test."""

import math
from typing import Literal

import numpy as np

from lmvcat.errors import InputError

Split = Literal["random", "holdout", "kfold", "given"]
BY_TRAIN_RATIO = ("random", "holdout")  # under the others, the split decides the test rows
Parts = tuple[np.ndarray, np.ndarray, np.ndarray]  # training, validation and test rows


def split_rows(
    order: np.ndarray, train_ratio: float, validation_ratio: float | None = None
) -> Parts:
    """Cut a permutation in three. By default, half of the rows that do not train validate."""
    if not 0 < train_ratio < 1:
        raise InputError(f"train_ratio must be between 0 and 1, not {train_ratio}.")
    n_train = math.ceil(share(len(order), train_ratio))
    if n_train < 1 or len(order) - n_train < 2:
        raise InputError(
            f"train_ratio {train_ratio:g} of {len(order)} rows leaves a part of the split empty. "
            "Change it, or use more rows."
        )
    n_validation = math.ceil((len(order) - n_train) / 2)
    if validation_ratio is not None:
        n_validation = _count_validation(len(order), validation_ratio, n_train, "test")
    return order[:n_train], order[n_train:][:n_validation], order[n_train + n_validation :]


def around_test_rows(order: np.ndarray, test: np.ndarray, validation_ratio: float) -> Parts:
    """Cut what a permutation has beside these test rows into training and validation rows."""
    rest = order[~np.isin(order, test)]
    n_validation = _count_validation(len(order), validation_ratio, len(test), "training")
    return rest[:-n_validation], rest[-n_validation:], test


def kfold_test_rows(order: np.ndarray, count: int, index: int) -> np.ndarray:
    if not 2 <= count <= len(order):
        raise InputError(f"kfold needs from 2 to {len(order)} folds on these rows, not {count}.")
    if index >= count:
        raise InputError(f"kfold has {count} folds, numbered from 0, so there is no fold {index}.")
    return np.array_split(order, count)[index]


def _count_validation(n_rows: int, ratio: float, n_taken: int, remainder: str) -> int:
    if not 0 < ratio < 1:
        raise InputError(f"validation_ratio must be between 0 and 1, not {ratio}.")
    count = max(1, math.ceil(share(n_rows, ratio)))
    if n_taken + count >= n_rows:
        raise InputError(
            f"validation_ratio {ratio:g} takes {count} of all {n_rows} rows, and only "
            f"{n_rows - n_taken} are free, which leaves no {remainder} rows. Lower it."
        )
    return count


def share(count: int | np.ndarray, ratio: float) -> np.ndarray:
    # Rounded, or 100 x 0.07 would lie above 7 and 100 x 0.29 below 29.
    return np.round(count * ratio, 7)


def shuffled(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    # Uniform doubles are the one draw that NumPy is unlikely ever to change.
    return rows[rng.random(len(rows)).argsort(kind="stable")]
