"""A method with its own loop: no torch, and one solve for each view."""

from typing import ClassVar

import numpy as np
from pydantic import BaseModel, PositiveFloat

import lmvcat


class ViewRidge(lmvcat.Method):
    """Ridge regression on each view, averaged over the views that a row has."""

    class Params(BaseModel):
        ridge: PositiveFloat = 1.0
        mask_labels: bool = True

    search_space: ClassVar = {"ridge": {"low": 0.01, "high": 100, "log": True}}
    ablations: ClassVar = {"no_label_mask": {"mask_labels": False}}

    def fit(self, train, validation=None, *, seed=0, on_epoch=None):
        self.remember(train)
        labels, known = train.known_labels()
        targets = (2 * labels - 1) * (known if self.params.mask_labels else 1)
        for v, view in enumerate(train.views):
            rows = train.view_mask[:, v]
            x = np.c_[view[rows], np.ones(rows.sum())]
            gram = x.T @ x + self.params.ridge * np.eye(x.shape[1])
            self.arrays[f"w{v}"] = np.linalg.solve(gram, x.T @ targets[rows])
        return self

    def predict_scores(self, data):
        self.check(data)
        ones = np.ones(len(data))
        scores = [np.c_[view, ones] @ self.arrays[f"w{v}"] for v, view in enumerate(data.views)]
        mean = np.einsum("vrl,rv->rl", scores, data.view_mask) / data.view_mask.sum(1)[:, None]
        return 0.5 + np.arctan(mean) / np.pi
