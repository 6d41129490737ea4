"""A user's own method, whose trials stay in `fit` until the test lets them go."""

import os
import time
import uuid
from pathlib import Path

import numpy as np
from pydantic import BaseModel

import lmvcat


class Gated(lmvcat.Method):
    """Least squares. A trial leaves a ticket in ~/<gate>, and waits until it is taken."""

    uses_gpu = True

    class Params(BaseModel):
        gate: str = "gate"

    def fit(self, train, validation=None, *, seed=0, on_epoch=None):
        gate = Path.home() / self.params.gate
        gate.mkdir(exist_ok=True)
        ticket = gate / f"ticket-{uuid.uuid4().hex}"
        ticket.touch()
        on_epoch(1, {"loss": 1.0})
        while ticket.exists() and not (gate / "open").exists():
            time.sleep(0.2)
        self.remember(train)
        targets = 2.0 * train.labels - 1
        self.arrays = {"weights": np.linalg.lstsq(np.hstack(train.views), targets)[0]}
        return self

    def predict_scores(self, data):
        return 1 / (1 + np.exp(-np.hstack(data.views) @ self.arrays["weights"]))

    def diagnostics(self):
        return {"visible_gpus": os.environ.get("CUDA_VISIBLE_DEVICES")}
