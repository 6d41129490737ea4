"""What `mlflow.pyfunc.load_model` imports to open a logged model."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lmvcat import Dataset, InputError, Method, load_model
from lmvcat.contract.saved import read_description
from lmvcat.data.source import read_frame
from lmvcat.methods.registry import REGISTERED

SCORES = np.float64  # what the signature declares. It holds any method's scores exactly

logger = logging.getLogger("lmvcat")


class Predictor:
    def __init__(self, model: Method) -> None:
        self.model = model

    def predict(self, data: Any, params: Mapping[str, Any] | None = None) -> np.ndarray:
        """Score rows x labels, for a Dataset, a table, or views by position or by name."""
        if not isinstance(data, Dataset):
            data = self._read(data)
            if self.model.read_as.zero_rows == "missing":
                data = data.without_zero_rows()
        return np.asarray(self.model.predict_scores(data), SCORES)

    def get_raw_model(self) -> Method:
        return self.model

    def _read(self, data: Any) -> Dataset:
        signature = self.model.signature
        if hasattr(data, "columns") and (found := self._by_column_names(data)):
            data = found
        if signature is None:  # a user's method that never called `remember`
            return Dataset(list(data.values()) if isinstance(data, Mapping) else data)
        names, dims = signature.view_names, signature.view_dims
        if hasattr(data, "columns"):
            named = set(data.columns) <= set(names)
            data = {name: _stack(data[name]) for name in data.columns} if named else data.to_numpy()
        if isinstance(data, Mapping):
            if unknown := [name for name in data if name not in names]:
                raise InputError(f"The model has no view '{unknown[0]}'. Its views are {names}.")
            data = [data.get(name) for name in names]
        elif getattr(data, "shape", ())[1:] == (sum(dims),):
            data = np.split(data, np.cumsum(dims)[:-1], axis=1)
        is_list = isinstance(data, list | tuple) and len(data) == len(dims)
        present = [view for view in data if view is not None] if is_list else []
        if not present or not np.ndim(present[0]):
            raise InputError(
                f"Give the views {names} as a list of matrices (None for an absent one), a "
                f"dictionary by name, one matrix of {sum(dims)} columns, or a lmvcat.Dataset."
            )
        rows = np.shape(present[0])[0]
        views = [
            np.full((rows, dim), np.nan, dtype=np.float32) if view is None else view
            for view, dim in zip(data, dims, strict=True)
        ]
        return Dataset(views, view_names=names)

    def _by_column_names(self, frame: Any) -> dict[str, np.ndarray]:
        """Return the views of a DataFrame that has the training table's columns, or else none."""
        read_as, signature = self.model.read_as, self.model.signature
        given = {name.strip().casefold() for name in frame.columns if isinstance(name, str)}
        known = [(f.name, f.repeat) for view in read_as.features.values() for f in view]
        # Views from several files may share column names, which one table cannot tell apart.
        if any(name.casefold() in given for name, _ in known) and len(set(known)) == len(known):
            data = read_frame(frame, read_as)
            return {
                name: np.where(present[:, None], view, np.nan)
                for name, view, present in zip(
                    data.view_names, data.views, data.view_mask.T, strict=True
                )
            }
        if given and not (signature and set(frame.columns) <= set(signature.view_names)):
            in_order = [str(name).strip().casefold() for name in frame.columns]
            if known and in_order != [name.casefold() for name, _ in known]:
                raise InputError(
                    "The model cannot find its columns by these names. Name them as in the "
                    "training data. If they are in its order, you may give frame.to_numpy()."
                )
            logger.warning(
                "The model cannot find its columns by these names, so it takes them by position. "
                "The scores are right only if their order is that of the training data."
            )
        return {}


def _stack(cells: Any) -> list[Any] | None:
    """Stack a table's column of vectors, with NaN rows for its empty cells."""
    width = next((len(cell) for cell in cells if np.ndim(cell)), None)
    if width is None:
        return None
    return [cell if np.ndim(cell) else [np.nan] * width for cell in cells]


def _load_pyfunc(path: str, model_config: Mapping[str, Any] | None = None) -> Predictor:
    named = (model_config or {}).get("method") or None
    saved_by = read_description(Path(path)).method
    if named is None and saved_by not in REGISTERED:
        raise InputError(
            f"This model was saved by '{saved_by}', and opening it would run that code. If you "
            f"trust it, name it: load_model(uri, model_config={{'method': '{saved_by}'}})."
        )
    return Predictor(load_model(path, named))
