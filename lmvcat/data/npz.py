"""Saving a data set as a NumPy archive that reads back exactly."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from lmvcat.atomic import replacing
from lmvcat.data.dataset import Dataset


def save_dataset(data: Dataset, path: str | PathLike[str]) -> None:
    """Write an NPZ file that `load_dataset` reads back with the same content, masks and names."""
    views = data.views_with_gaps()
    arrays: dict[str, Any] = {f"view_{number}": view for number, view in enumerate(views, 1)}
    arrays |= {"view_mask": data.view_mask, "view_names": data.view_names, "samples_in": "rows"}
    if data.labels is not None:
        arrays |= {"labels": data.labels.astype(bool), "label_mask": data.label_mask}
        arrays["label_names"] = data.label_names
    if data.row_ids is not None:
        arrays["row_ids"] = data.row_ids
    if data.test_rows is not None:
        arrays["test_rows"] = data.test_rows
    if data.groups is not None:
        arrays["row_groups"] = data.groups
    if data.warnings:
        arrays["reader_warnings"] = data.warnings
    if data.read_as:
        arrays["read_as"] = data.read_as.to_json(with_layout=True)
    with replacing(Path(path)) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, **arrays)
