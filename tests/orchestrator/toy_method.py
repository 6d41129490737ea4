"""A user's method that learns in milliseconds and misbehaves on request.

Tests copy this file beside their study. Switches are files in $TOY_DIR, so that they can change
between runs without changing any trial's key.
"""

import json
import os
import signal
import time
from pathlib import Path

import numpy as np
from pydantic import BaseModel

import lmvcat


class Toy(lmvcat.Method):
    class Params(BaseModel):
        x: float = 0.5  # best at 0.3
        y: float = 1.0
        depth: int = 1
        epochs: int = 6
        pause: float = 0.0
        quirk: str = "none"

    search_space = {"x": {"low": 0, "high": 1}}  # noqa: RUF012
    ablations = {"deep": {"depth": 3}}  # noqa: RUF012

    def fit(self, train, validation=None, *, seed=0, on_epoch=None):
        params = self.params
        self._note_start(seed, rows=len(train) + len(validation))
        labels, known = train.known_labels()
        features = np.hstack(train.views).astype(float)
        gram = features.T @ features + params.y * np.eye(features.shape[1])
        weights = np.linalg.solve(gram, features.T @ (known * (2 * labels - 1)))
        noise = np.random.default_rng(seed).normal(size=weights.shape)
        best = -1
        for epoch in range(1, params.epochs + 1):
            self._misbehave(epoch)
            time.sleep(params.pause)
            error = abs(params.x - 0.3) + 0.1 * abs(epoch - params.epochs + 2) / params.epochs
            self.arrays = {"weights": weights + params.depth * error * noise}
            scores = self.predict_scores(validation)
            ap = lmvcat.evaluate(scores, validation.labels, metrics=["ap"])["ap"]
            if ap > best:
                best, kept = ap, self.arrays
            if on_epoch:
                loss = np.nan if params.quirk == "nan" and epoch == 2 else 1 / epoch
                on_epoch(epoch, {"ap": ap, "loss": loss})
        self.arrays = kept
        return self

    def predict_scores(self, data):
        logits = np.hstack(data.views) @ self.arrays["weights"]
        return np.arctan(logits) / np.pi + 0.5 + (np.inf if self.params.quirk == "inf" else 0)

    def _note_start(self, seed, rows):
        if "TOY_DIR" in os.environ:
            start = {"process": os.getpid(), "seed": seed, "rows": rows, **vars(self.params)}
            with _switch("starts").open("a") as log:
                log.write(json.dumps(start) + "\n")

    def _misbehave(self, epoch):
        quirk = self.params.quirk
        if epoch != 3 or quirk == "none":
            return
        if quirk == "raise":
            raise ValueError("the toy broke")
        if quirk == "memory" and not _switch("more_memory").exists():
            np.empty(2**60, dtype=np.uint8)
        if quirk == "die" or (quirk == "die_once" and not _switch("died").exists()):
            _switch("died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        while quirk == "wait" and not _switch("go").exists():
            _switch("waiting").touch()
            time.sleep(0.05)


def _switch(name):
    return Path(os.environ["TOY_DIR"], name)
