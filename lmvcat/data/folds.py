"""Seeded splits, with simulated missing views and labels, and wrong labels."""

import logging
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from lmvcat.data.condition import DEFAULT_TRAIN_RATIO, Condition
from lmvcat.data.dataset import Dataset, digest_arrays
from lmvcat.data.dealing import deal
from lmvcat.data.fold_warnings import TrainingLabels, deducible_classes, without_positives
from lmvcat.data.hiding import flip_labels, hide_classes, hide_labels, hide_views
from lmvcat.data.own_masks import Masks, own_masks
from lmvcat.data.reading import shortened
from lmvcat.data.splits import (
    BY_TRAIN_RATIO,
    Parts,
    Split,
    around_test_rows,
    kfold_test_rows,
    shuffled,
    split_rows,
)
from lmvcat.errors import InputError

__all__ = ["Condition", "Fold", "FoldLayout", "draw_layout", "draw_rows", "make_fold", "split_rows"]

# Separate random streams keep a fold's split the same at every missing ratio.
_SPLIT, _VIEWS, _LABELS, _NOISE, _KFOLD, _OWN_MASKS, _DEAL, _DEAL_KFOLD = range(8)
DEFAULT_COUNT = 5

logger = logging.getLogger("lmvcat")


@dataclass(frozen=True)
class FoldLayout:
    """Which rows go where, and what stays visible. The masks are in the data's row order."""

    train_rows: np.ndarray
    validation_rows: np.ndarray
    test_rows: np.ndarray
    view_mask: np.ndarray
    label_mask: np.ndarray
    flipped: np.ndarray | None = None  # true where a training label is turned wrong

    @property
    def parts(self) -> Parts:
        return self.train_rows, self.validation_rows, self.test_rows

    def take(self, data: Dataset, rows: np.ndarray) -> Dataset:
        """Take some rows under the masks. Empty cells get the means of the training rows."""
        part = data.take(rows, self.view_mask, self.label_mask)
        if self.flipped is not None and part.labels is not None:
            part.labels = np.where(self.flipped[rows], 1 - part.labels, part.labels)
        return part.filled_like(data.with_means_of(self.train_rows, self.view_mask))

    def training_labels(self, data: Dataset) -> TrainingLabels:
        return TrainingLabels.of(data, self.train_rows, self.label_mask)

    def digest(self) -> str:
        rows = (part.astype("<i8") for part in self.parts)
        return digest_arrays(*rows, self.view_mask, self.label_mask, self.flipped)


@dataclass(frozen=True)
class Fold:
    """One split of a data set. Hidden labels and absent views are zero in every part."""

    train: Dataset
    validation: Dataset
    test: Dataset
    layout: FoldLayout


def make_fold(
    data: Dataset,
    view_missing: float = 0.0,
    label_missing: float = 0.0,
    train_ratio: float | None = None,
    index: int = 0,
    seed: int = 0,
    *,
    validation_ratio: float | None = None,
    test_view_missing: float | None = None,
    label_noise: float = 0.0,
    split: Split = "random",
    count: int = DEFAULT_COUNT,
    masks: Masks | None = None,
    stratify: bool = False,
) -> Fold:
    """Split `data`, hide views in every part, and hide or flip labels in the training part.

    The missing ratios are fractions of what `data` has, so they add to whatever it lacks already.
    `train_ratio` (0.7 by default) belongs to `random` and `holdout`, and `count` to `kfold`.
    `masks(data, condition, rng)` returns a view mask and a label mask in place of the uniform draw.
    `stratify` gives each part its share of every class or label. The data's groups stay whole.
    """
    if train_ratio is None and split in BY_TRAIN_RATIO:
        train_ratio = DEFAULT_TRAIN_RATIO
    condition = Condition(
        view_missing, label_missing, train_ratio, validation_ratio, test_view_missing, label_noise
    )
    layout = draw_layout(data, condition, index, seed, split, count, masks, stratify)
    warn_of_training_labels(data, [layout], label_missing, stratify)
    train, validation, test = (layout.take(data, rows) for rows in layout.parts)
    return Fold(train, validation, test, layout)


def warn_of_training_labels(
    data: Dataset, layouts: list[FoldLayout], label_missing: float, stratify: bool
) -> None:
    seen = [layout.training_labels(data) for layout in layouts]
    unlearnable = without_positives(data, seen, can_stratify=not stratify)
    for warning in (*unlearnable, *deducible_classes(seen, label_missing)):
        logger.warning("%s", warning)


def draw_rows(
    data: Dataset,
    condition: Condition,
    index: int,
    seed: int,
    split: Split,
    count: int,
    stratify: bool = False,
) -> Parts:
    if index < 0 or seed < 0:
        raise InputError(f"index and seed must be 0 or more, not {index} and {seed}.")
    if split not in get_args(Split):
        raise InputError(f"split must be random, holdout, kfold or given, not '{split}'.")
    _refuse_leaks(data)
    rows = np.arange(len(data))
    order = shuffled(rows, _stream(_SPLIT, index, seed))
    # The plain split says how large the parts are to be, also where their rows are then dealt.
    is_dealt, rng = stratify or data.groups is not None, _stream(_DEAL, index, seed)
    if split == "holdout" and index > 0:
        train, validation, test = draw_rows(data, condition, 0, seed, split, count, stratify)
        rest = order[~np.isin(order, validation)]
        if is_dealt:
            sizes = [len(train), len(test)]
            train, test = deal(data, rest, sizes, rng, stratify=stratify, served_first=(0, 1))
            return train, validation, test
        return rest[: len(train)], validation, rest[len(train) :]
    if split in BY_TRAIN_RATIO:
        parts = split_rows(order, condition.value("train_ratio"), condition.validation_ratio)
        if not is_dealt:
            return parts
        sizes = list(map(len, parts))
        train, validation, test = deal(
            data, order, sizes, rng, stratify=stratify, served_first=(0, 2, 1)
        )
        return train, validation, test
    if condition.train_ratio is not None:
        raise InputError(no_train_ratio(split))
    if split == "kfold":
        shared = shuffled(rows, _stream(_KFOLD, 0, seed))
        test = kfold_test_rows(shared, count, index)
        if is_dealt:
            sizes = list(map(len, np.array_split(rows, count)))
            tests = deal(data, shared, sizes, _stream(_DEAL_KFOLD, 0, seed), stratify=stratify)
            test = tests[index]
    elif data.test_rows is None:
        raise InputError(
            "the split `given` needs data with test rows of its own, and this has none. Use a "
            "pre-split file, or the split `random` or `kfold`."
        )
    else:
        test = data.test_rows
        others = np.setdiff1d(rows, test)
        refuse_parted_groups(data, (others, others[:0], test), "The data's own split")
    train, validation, _ = around_test_rows(order, test, condition.value("validation_ratio"))
    if is_dealt:
        rest, sizes = np.r_[train, validation], [len(train), len(validation)]
        train, validation = deal(data, rest, sizes, rng, stratify=stratify, served_first=(0, 1))
    return train, validation, test


def _refuse_leaks(data: Dataset) -> None:
    if data.split_refusal:
        raise InputError(data.split_refusal)


def refuse_parted_groups(data: Dataset, parts: Parts, what: str) -> None:
    _refuse_leaks(data)
    if data.groups is None:
        return
    sides: dict[str, str] = {}
    for side, rows in zip(("training", "validation", "test"), parts, strict=True):
        for group in (data.groups[row] for row in rows):
            if sides.setdefault(group, side) != side:
                raise InputError(
                    f"{what} parts the group '{shortened(group)}': it has {sides[group]} and "
                    f"{side} rows, so scores would be too high. Use the split `random` or "
                    "`kfold`, which keep groups whole, or set groups=false."
                )


def no_train_ratio(split: Split) -> str:
    return (
        f"train_ratio cannot be set with the split `{split}`, where every row trains that does not "
        "test or validate. Leave it out, or set validation_ratio."
    )


def draw_layout(
    data: Dataset,
    condition: Condition,
    index: int,
    seed: int,
    split: Split = "random",
    count: int = DEFAULT_COUNT,
    masks: Masks | None = None,
    stratify: bool = False,
) -> FoldLayout:
    data.known_labels()
    parts = draw_rows(data, condition, index, seed, split, count, stratify)
    return layout_on(parts, data, condition, index, seed, masks)


def layout_on(
    parts: Parts, data: Dataset, condition: Condition, index: int, seed: int, masks: Masks | None
) -> FoldLayout:
    """Draw a fold's masks, given its rows."""
    (train, validation, test), (labels, known) = parts, data.known_labels()
    for name in ("label_missing", "label_noise"):
        if not 0 <= condition.value(name) < 1:
            raise InputError(f"{name} must be from 0 to below 1, not {condition.value(name)}.")

    def gaps(key: str) -> tuple[np.ndarray, np.ndarray]:
        """Draw the masks at this ratio of missing views, always from the same random numbers."""
        at = replace(condition.before_testing(), view_missing=condition.value(key))
        if masks:
            return own_masks(masks, data, at, _stream(_OWN_MASKS, index, seed))
        return hide_views(data.view_mask, at.view_missing, _stream(_VIEWS, index, seed), key), known

    view_mask, visible = gaps("view_missing")
    if condition.plain().test_view_missing is not None:
        view_mask[test] = gaps("test_view_missing")[0][test]
    positive, label_mask, flipped = labels[train] == 1, known.copy(), None
    if masks:
        label_mask[train] = visible[train]
        if not label_mask[train].any():
            raise InputError(f"The masks function hides every training label at {condition}.")
    elif condition.label_missing > 0:
        rng = _stream(_LABELS, index, seed)
        hide = hide_classes if data.task == "classes" else hide_labels
        label_mask[train] = hide(positive, known[train], condition.label_missing, rng)
    if condition.label_noise:
        flipped, rng = np.zeros_like(known), _stream(_NOISE, index, seed)
        flipped[train] = flip_labels(positive, label_mask[train], condition.label_noise, rng)
    return FoldLayout(train, validation, test, view_mask, label_mask, flipped)


def _stream(purpose: int, index: int, seed: int) -> np.random.Generator:
    return np.random.default_rng([purpose, index, seed])
