"""One fold as the pair of files that the authors' loaders read, with nothing hidden in it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.io import savemat

from lmvcat.atomic import replacing
from lmvcat.data.condition import Condition
from lmvcat.data.dataset import Dataset
from lmvcat.data.fold_file import write_fold_file
from lmvcat.data.folds import FoldLayout
from lmvcat.errors import InputError

DATA_FILE, FOLDS_FILE = "data.mat", "folds.mat"
_MOST_BYTES = 2**31 - 2**20  # of one variable in such a file


def write_script_files(
    folder: Path, data: Dataset, layout: FoldLayout, condition: Condition, *, tested: bool = True
) -> None:
    """Write a fold's two files, with zeros for what it hides and for the test labels.

    Label noise is applied. Unless the fold is `tested`, its test rows' features are zeros too.
    """
    cells = len(data) * sum(data.view_dims)
    if 4 * cells > _MOST_BYTES:
        raise InputError(
            f"The views hold {cells:,} numbers, and a MATLAB file of the field's kind at most "
            f"{_MOST_BYTES // 4:,}. Use fewer features."
        )
    shown = layout.take(data, np.arange(len(data)))
    labels = shown.known_labels()[0].astype(np.float64)
    labels[layout.test_rows] = 0
    views = np.empty((1, len(shown.views)), dtype=object)
    for number, view in enumerate(shown.views):
        views[0, number] = view.astype(np.float64 if 8 * cells <= _MOST_BYTES else np.float32, "F")
        if not tested:
            views[0, number][layout.test_rows] = 0
    with replacing(folder / DATA_FILE) as temporary, temporary.open("wb") as file:
        savemat(file, {"X": views, "label": labels})
    # A validation ratio makes it list each part's rows. Sorted, test rows show no stratum.
    ratios = replace(
        condition, validation_ratio=condition.value("validation_ratio"), label_noise=None
    )
    rows = replace(layout, test_rows=np.sort(layout.test_rows), flipped=None)
    write_fold_file(folder / FOLDS_FILE, ratios, [rows])
