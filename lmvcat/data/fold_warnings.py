"""Warnings about a fold's training labels: those with no positive, and deducible classes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lmvcat.data.dataset import Dataset
from lmvcat.data.reading import commas


@dataclass(frozen=True)
class TrainingLabels:
    """Of one fold's training rows."""

    without_positive: tuple[int, ...] = ()
    unlabelled: float = 0.0
    """The share of rows with no known label."""
    deducible: float | None = None
    """Where the fold hides entries of classes: the share of rows whose class still follows."""

    @classmethod
    def of(cls, data: Dataset, rows: np.ndarray, label_mask: np.ndarray) -> "TrainingLabels":
        assert data.labels is not None
        assert data.label_mask is not None
        visible = label_mask[rows]
        positive = visible & (data.labels[rows] == 1)
        is_told = positive.any(axis=1) | ((~visible).sum(axis=1) == 1)
        hides_entries = (visible != data.label_mask[rows])[visible.any(axis=1)].any()
        return cls(
            tuple(np.flatnonzero(~positive.any(axis=0)).tolist()),
            float((~visible.any(axis=1)).mean()),
            float(is_told.mean()) if data.task == "classes" and hides_entries else None,
        )


def without_positives(
    data: Dataset, folds: Sequence[TrainingLabels], *, can_stratify: bool
) -> Iterator[str]:
    if labels := sorted({label for fold in folds for label in fold.without_positive}):
        n_folds = sum(bool(fold.without_positive) for fold in folds)
        which = f"{n_folds} of {len(folds)} folds have" if len(folds) > 1 else "The fold has"
        has_some = data.known_labels()[0][:, labels].any()
        advice = " The setting stratify spreads rare labels over the parts."
        yield (
            f"{which} no training positive for {len(labels):,} label(s), which no method can "
            f"then learn: {commas((data.label_names[label] for label in labels), 5)}."
            + (advice if can_stratify and has_some else "")
        )


def deducible_classes(folds: Sequence[TrainingLabels], label_missing: float) -> Iterator[str]:
    if shares := [fold.deducible for fold in folds if fold.deducible is not None]:
        unlabelled = np.mean([fold.unlabelled for fold in folds])
        yield (
            f"At label_missing {label_missing:g} the masks hide single entries of classes. "
            f"So the class of {np.mean(shares):.0%} of the training rows can still be deduced, "
            f"and {unlabelled:.0%} are left unlabelled. The built-in masks hide whole rows."
        )
