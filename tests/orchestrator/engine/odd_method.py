"""A user's method that breaks, hangs, crashes or reports nonsense on request."""

import ctypes
import re
import time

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
    """Needs `x` of a card, and holds it until `quirk` trials are running."""

    uses_gpu = True

    def fit(self, train, validation=None, *, seed=0, on_epoch=None):
        import os
        from pathlib import Path

        import ray

        held = ray.get_runtime_context().get_assigned_resources()
        self.fraction = max(v for name, v in held.items() if name.startswith("GPU"))
        if self.fraction < self.params.x:
            raise OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        if self.params.quirk.isdecimal():
            folder = Path(os.environ["TOY_DIR"])
            (folder / f"running-{seed}").touch()
            while len(list(folder.glob("running-*"))) < int(self.params.quirk):
                time.sleep(0.1)
        return super().fit(train)

    def diagnostics(self):
        return {"fraction": self.fraction}
