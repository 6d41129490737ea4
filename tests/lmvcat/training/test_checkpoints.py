"""A fit that resumes from any epoch equals a straight one, bit for bit."""

import pytest
import torch

import lmvcat
from lmvcat.contract.supervision import Supervision
from tests.lmvcat.methods.lmvcat.networks import TINY
from tests.lmvcat.training.nets import FOLD, Net, Restless, Taught, Transposed, fit


class Remembering(Net):
    """Under autocast, its buffer and its attribute become bf16."""

    def __init__(self, view_dims, n_labels):
        super().__init__(view_dims, n_labels)
        self.register_buffer("mean", torch.zeros(n_labels))
        self.total = torch.tensor(0)

    def forward(self, views, view_mask):
        logits = super().forward(views, view_mask)
        if not self.training:
            return logits - self.mean
        shifted = logits - self.mean / 3 - self.total / 7
        self.mean, self.total = logits.detach().mean(dim=0), self.total + logits.detach().mean()
        return shifted


def run(model, checkpoint=None, **params):
    saved, curves = [], {}
    supervision = Supervision(saved.append, 0, checkpoint)
    trained = fit(model, curves.__setitem__, supervision, **params)
    return saved, (curves, trained.predict_scores(FOLD.test).tolist(), trained.diagnostics())


@pytest.mark.parametrize(
    ("model", "params", "count"),
    [
        (lmvcat.LMVCAT, {"preset": "tuned", "schedule": "cosine", **TINY}, 2),
        (lmvcat.LMVCAT, {"preset": "paper", **TINY}, 2),
        (Restless, {"schedule": "cosine", "weight_average": 0.5}, 3),
        (Taught, {"weight_average": 0.5}, 2),
        (Transposed, {}, 2),
        (Transposed, {"optimizer": "sgd"}, 2),
        (Remembering, {"precision": "bf16"}, 2),
    ],
)
def test_every_checkpoint_resumes_to_the_straight_result(model, params, count):
    saved, straight = run(model, **params)
    assert len(saved) == count
    for number, checkpoint in enumerate(saved, 1):
        later, resumed = run(model, checkpoint, **params)
        assert resumed == straight
        assert len(later) == count - number


def test_the_best_epoch_and_patience_outlast_a_stop():
    params = {"epochs": 40, "patience": 2, "learning_rate": 0.3}
    saved, straight = run(Net, **params)
    assert straight[2]["epoch_kept"] < len(saved) < 39
    assert run(Net, saved[-1], **params) == ([], straight)


@pytest.mark.parametrize(
    "damage", [lambda c: b"", lambda c: c[:-99], lambda c: c[:-50] + bytes([c[-50] ^ 1]) + c[-49:]]
)
def test_a_torn_checkpoint_falls_back_to_the_start(damage, caplog):
    saved, straight = run(Net)
    again, resumed = run(Net, damage(saved[-1]))
    assert (len(again), resumed) == (len(saved), straight)
    assert "starts over" in caplog.text


def test_a_buffer_that_became_bf16_is_saved(tmp_path):
    model = fit(Remembering, precision="bf16", keep_epoch="last")
    assert model.network.mean.dtype == torch.bfloat16
    model.save(tmp_path)
    opened = lmvcat.load_model(tmp_path, Remembering)
    assert (opened.predict_scores(FOLD.test) == model.predict_scores(FOLD.test)).all()
