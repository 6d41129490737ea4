"""Saving a model that a command trained."""

import os
from pathlib import Path

import numpy as np

from lmvcat.contract.method import Method
from lmvcat.contract.saved import write_columns
from lmvcat.contract.thresholds import write_thresholds
from lmvcat.data.dataset import Dataset
from lmvcat.errors import InputError


def check_writable(out: Path, option: str) -> None:
    """Refuse a path where no model can be saved, before hours of training are spent on it."""
    nearest = next(path for path in (out, *out.absolute().parents) if os.path.exists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(
            f"Cannot save in {out}: {nearest} is not a writable folder. Change {option}."
        )


def save_model(model: Method, train: Dataset, thresholds: np.ndarray | None, out: Path) -> None:
    if model.signature is None:  # a method need not call it, but `predict` wants the names
        model.remember(train)
    model.save(out)
    if out.is_dir():  # also for a method with its own `save`
        write_columns(out, train.read_as)
        write_thresholds(out, thresholds)
