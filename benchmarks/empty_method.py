"""A method that does no work, so that all of a trial's cost is orchestration."""

import time

import numpy as np
import torch  # noqa: F401  (every real worker pays for this import)
from pydantic import BaseModel

import lmvcat

EPOCHS = 20
PACED_EPOCHS, PACED_SECONDS = 30, 3


def epoch_values(x: float, epoch: int) -> dict[str, float]:
    score = x * epoch / EPOCHS
    return {"ap": score, "one_minus_rl": score, "auc": score, "loss": 1 - score}


class Empty(lmvcat.Method):
    class Params(BaseModel):
        x: float = 0.5

    def fit(self, train, validation=None, *, seed=0, on_epoch=None):
        for epoch in range(1, EPOCHS + 1):
            on_epoch(epoch, epoch_values(self.params.x, epoch))
        return self

    def predict_scores(self, data):
        return np.full((len(data), data.n_labels), self.params.x)


class Paced(Empty):
    """Takes three seconds, in a trial's usual number of epochs, and uses no CPU."""

    def fit(self, train, validation=None, *, seed=0, on_epoch=None):
        for epoch in range(1, PACED_EPOCHS + 1):
            time.sleep(PACED_SECONDS / PACED_EPOCHS)
            on_epoch(epoch, epoch_values(self.params.x * EPOCHS / PACED_EPOCHS, epoch))
        return self


class Heavy(Empty):
    """Learns nothing, and keeps a model of a chosen size."""

    class Params(Empty.Params):
        megabytes: int = 1

    def fit(self, train, validation=None, *, seed=0, on_epoch=None):
        self.arrays["weights"] = np.random.default_rng(0).random(self.params.megabytes * 10**6 // 8)
        return self
