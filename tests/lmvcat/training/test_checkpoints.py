"""A fit that resumes from any epoch equals a straight one, bit for bit."""

import pytest

import lmvcat
from lmvcat.contract.supervision import Supervision
from tests.lmvcat.methods.lmvcat.networks import TINY
from tests.lmvcat.training.nets import FOLD, Net, Restless, fit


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
