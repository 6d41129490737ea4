"""Every built-in step, and users' steps that are or only claim to be fixed."""

import random

import numpy as np
import torch

import lmvcat
from lmvcat.contract.supervision import Supervision
from lmvcat.methods.registry import as_method, find_method
from tests.lmvcat.methods.deep.tiny import TINY as SUCCESSORS
from tests.lmvcat.methods.lmvcat.networks import TINY
from tests.lmvcat.training.nets import Net, Taught
from tests.support import learnable_data

FOLD = lmvcat.make_fold(learnable_data(rows=60), 0.3, 0.3)  # 42 training rows
LOOP = {"epochs": 4, "batch_size": 16, "device": "auto", "keep_epoch": "last"}

_SMALL = TINY | {"vformer_layers": 1}
BUILT_IN = {
    **{f"lmvcat {p}": ("lmvcat", _SMALL | {"preset": p}) for p in ("compact", "paper", "tuned")},
    "lmvcat deeper": ("lmvcat", _SMALL | {"cformer_layers": 2, "class_samples": 2}),
    **{name: (name, params) for name, params in SUCCESSORS.items()},
}
ABLATIONS = {
    f"{name} {ablation}": (name, params | overrides)
    for name, params in {"lmvcat": _SMALL, **SUCCESSORS}.items()
    for ablation, overrides in find_method(name).ablations.items()
}


def fit(model, checkpoint=None, supervision=None, **params):
    """The trained method, with its `checkpoints`, `curves` and test `scores`."""
    kind = find_method(model) if isinstance(model, str) else as_method(model)
    method, saved, curves = kind(**LOOP | params), [], {}
    method.supervision = supervision or Supervision(saved.append, 0, checkpoint)
    method.fit(FOLD.train, FOLD.validation, on_epoch=curves.__setitem__)
    method.checkpoints, method.curves = saved, curves
    method.scores = method.predict_scores(FOLD.test)
    return method


class FixedNet(Net):
    fixed_step = True


class FixedTaught(Taught):
    fixed_step = True


class Own(lmvcat.TorchMethod):
    def build(self, view_dims, n_labels):
        return Net(view_dims, n_labels)


class Drawing(Own):
    fixed_step = True

    def draw(self, batch):
        noise = batch.train.rng.normal(size=(len(batch), batch.train.n_labels))
        return {"noise": noise, "weight": 1 / batch.epoch}

    def losses(self, output, batch):
        pull = (output - batch.drawn["noise"]).square().mean()
        return super().losses(output, batch) | {"pull": (batch.drawn["weight"], pull)}


class Annealed(Own):
    """Changes a number and rebinds a tensor between epochs."""

    fixed_step = True

    def setup(self, train):
        super().setup(train)
        self.weight, self.centre = 1.0, train.labels.mean(dim=0)

    def after_epoch(self, train):
        self.weight, self.centre = self.weight / 2, self.centre + 1

    def losses(self, output, batch):
        pull = (output - self.centre).square().mean()
        return super().losses(output, batch) | {"pull": (self.weight, pull)}


class Counting(Net):
    fixed_step = True
    steps = 0

    def forward(self, views, view_mask):
        self.steps += self.training
        return super().forward(views, view_mask) * (1 + 1 / max(self.steps, 1))


class Rebinding(Net):
    fixed_step = True

    def __init__(self, view_dims, n_labels):
        super().__init__(view_dims, n_labels)
        self.register_buffer("mean", torch.zeros(n_labels))

    def forward(self, views, view_mask):
        logits = super().forward(views, view_mask)
        if self.training:
            self.mean = 0.5 * self.mean + 0.5 * logits.detach().mean(dim=0)
        return logits - self.mean


def with_term(term, **members):
    """A method that declares `fixed_step`, and has one more loss."""

    def losses(self, output, batch):
        return Own.losses(self, output, batch) | {"term": (0.01, term(output, batch))}

    return type("Claiming", (Own,), {"fixed_step": True, "losses": losses, **members})


_TICKS = iter(range(1, 10**9))
FALSE_CLAIMS = {
    "a counter": (Counting, r"changes self\.network\.steps"),
    "a rebound buffer": (Rebinding, r"changes self\.network\.mean"),
    "a global counter": (
        with_term(lambda output, batch: output.mean() / next(_TICKS)),
        "other numbers.*fixed.py",
    ),
    "the epoch": (with_term(lambda output, batch: output.mean() / batch.epoch), r"batch\.epoch"),
    "present views": (
        with_term(lambda output, batch: output.mean() * batch.present_views[0].mean()),
        "present_views",
    ),
    "a mask": (with_term(lambda output, batch: output[batch.label_mask].mean()), "by a mask"),
    "item": (with_term(lambda output, batch: output.mean() / output.max().item()), "with item"),
    "a list": (with_term(lambda output, batch: output[:, [0, 2]].mean()), "Python's values"),
    "a rare draw": (
        with_term(lambda output, batch: output.mean() * (random.random() > 1e-9)),
        "Python's random",
    ),
    "NumPy's draws": (with_term(lambda output, batch: output.mean() * np.random.rand()), "NumPy's"),
    "an optimiser": (
        with_term(
            lambda output, batch: output.mean(),
            make_optimizer=lambda self: torch.optim.Adagrad(self.network.parameters()),
        ),
        "optimiser Adagrad",
    ),
    "a draw that changes its shape": (
        with_term(lambda output, batch: output.mean(), draw=lambda _, b: {"x": [0] * b.epoch}),
        "shapes or types from `draw`",
    ),
}
