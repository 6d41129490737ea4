"""A user's ridge regression whose weights a test can spoil through any of its inputs."""

from tests.orchestrator.in_process import run

SOURCE = """\
import json, os, sys
from pathlib import Path

import numpy as np
import pydantic

import lmvcat

HERE = Path(__file__).parent
{top}


class M(lmvcat.Method):
    {members}

    class Params(pydantic.BaseModel):
        penalty: float = 1.0
        {params}

    def fit(self, train, validation=None, *, seed=0, on_epoch=None):
        labels, known = train.known_labels()
        x = np.hstack(train.views).astype(float)
        gram = x.T @ x + self.params.penalty * np.eye(x.shape[1])
        {inside}
        self.arrays = {{"w": {sign} * np.linalg.solve(gram, x.T @ (known * (2 * labels - 1)))}}
        self.remember(train)
        return self

    def predict_scores(self, data):
        x = np.hstack(data.views)
        {predicting}
        return 1 / (1 + np.exp(-x @ self.arrays["w"]))
"""


def write_model(lab, sign="1", **parts):
    parts = dict.fromkeys(("top", "members", "params", "inside", "predicting"), "pass") | parts
    (lab.folder / "m.py").write_text(SOURCE.format(sign=sign, **parts))


def write(lab, name, text):
    (path := lab.folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(str(text))


def score(lab, metric="ap", **overrides):
    return run(lab, overrides)[0].summary[f"{metric}.mean"][0]


def ridge_lab(new_lab, monkeypatch):
    lab = new_lab(method="m:M", folds=1)
    monkeypatch.chdir(lab.folder)
    write_model(lab)
    return lab
