"""A whole fold, for a method that trains and scores in one go, as the field's scripts do."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class WholeFold:
    n_rows: int
    n_labels: int
    validation_rows: np.ndarray
    files: Callable[[], AbstractContextManager[tuple[Path, Path]]]
    """The data and the fold as MATLAB files, with nothing in them that the fold hides."""
