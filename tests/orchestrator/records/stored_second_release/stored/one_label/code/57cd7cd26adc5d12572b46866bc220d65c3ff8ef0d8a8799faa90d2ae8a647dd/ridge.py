"""Ridge regression on the views side by side."""

import numpy as np
from pydantic import BaseModel
from squashing import squash

import lmvcat


class Ridge(lmvcat.Method):
    title = "Ridge"

    class Params(BaseModel):
        penalty: float = 1.0

    def fit(self, train, validation=None, *, seed=0, on_epoch=None):
        labels, known = train.known_labels()
        x = np.hstack(train.views).astype(float)
        gram = x.T @ x + self.params.penalty * np.eye(x.shape[1])
        self.arrays = {"weights": np.linalg.solve(gram, x.T @ (known * (2 * labels - 1)))}
        return self

    def predict_scores(self, data):
        return squash(np.hstack(data.views) @ self.arrays["weights"])
