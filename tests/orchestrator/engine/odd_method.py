"""A user's method that breaks, hangs, crashes or reports nonsense on request."""

import ctypes
import os
import re
import time
from pathlib import Path

import numpy as np
from pydantic import BaseModel

import lmvcat

DIAGNOSTICS = {
    "list": [1, 2],
    "set": {"kept": {1, 2}, "fine": np.float32(0.5)},
    "drawn": {"epoch_kept": "best", "view_weights": [np.nan], "\udc80": np.inf},
}


class Odd(lmvcat.Method):
    class Params(BaseModel):
        quirk: str = "none"
        x: float = 0.0

    def fit(self, train, validation=None, *, seed=0, on_epoch=None):
        quirk, self.arrays["p"] = self.params.quirk, train.labels.mean(0)
        if quirk == "typo":
            undefined_name  # noqa: B018, F821
        if quirk == "crash":
            ctypes.string_at(0)
        if quirk == "regex":  # it never lets another thread run
            re.match("(a+)+$", "a" * 99 + "b")
        while quirk == "swallow":
            try:  # noqa: SIM105
                time.sleep(1000)
            except BaseException:
                pass
        if quirk == "curve":
            on_epoch(1, {"loss": "low"})
        if quirk == "spoil":
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        if quirk == "unrecordable" and self.supervision.may_replay:
            raise lmvcat.errors.SpoiledProcessError("Recording the step failed.")
        if quirk == "surrogate":
            raise ValueError("\udc80")
        self.device_name = {"object": object(), "nothing": None}.get(quirk, "cpu")
        return self

    def predict_scores(self, data):
        return np.tile(self.arrays["p"], (len(data), 1))

    def diagnostics(self):
        return DIAGNOSTICS.get(self.params.quirk, {})


class OutOfMemoryError(RuntimeError):
    pass


class Hungry(Odd):
    """Needs `x` of a GPU, and waits until `quirk` trials have begun."""

    uses_gpu = True

    def fit(self, train, validation=None, *, seed=0, on_epoch=None):
        folder, self.gpu = Path(os.environ["TOY_DIR"]), os.environ["CUDA_VISIBLE_DEVICES"]
        (folder / f"began-{seed}").touch()
        holding = folder / f"on-{self.gpu}-{os.getpid()}"
        holding.touch()
        try:
            together = int(self.params.quirk) if self.params.quirk.isdecimal() else 1
            while len(list(folder.glob("began-*"))) < together:
                time.sleep(0.05)
            self.fraction = 1 / len(list(folder.glob(f"on-{self.gpu}-*")))
            time.sleep(0.5)
        finally:
            holding.unlink()
        if self.fraction < self.params.x:
            raise OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return super().fit(train)

    def diagnostics(self):
        return {"fraction": self.fraction, "gpu": self.gpu}
