"""Each usual mistake in a new model gets a message."""

import pytest
import torch
from torch import nn
from torch.nn import functional

import lmvcat
from lmvcat.errors import explained
from lmvcat.methods.registry import as_method
from tests.lmvcat.training.nets import Net, fit


def net_that(change):
    class Mistaken(Net):
        def forward(self, views, view_mask):
            return change(super().forward(views, view_mask), self, views)

    return Mistaken


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda out, *_: out[:, :2], r"shape \(32, 2\), but rows x labels is \(32, 5\)"),
        (lambda out, *_: (out, out), "forward returned tuple"),
        (
            lambda out, *_: out.sigmoid(),
            "probabilities in place of logits. Remove the last sigmoid",
        ),
        (lambda out, *_: out.log_softmax(1).view(len(out), -1), "log-probabilities"),
        (lambda out, *_: out.detach(), "The loss has no gradient"),
    ],
)
def test_what_cannot_work_is_refused(change, message):
    with pytest.raises(lmvcat.InputError, match=message):
        fit(net_that(change))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda out, *_: out.sigmoid() / 2 + 0.25, "between 0 and 1, as probabilities do"),
        (lambda _, net, views: net.head(net.codes(views).mean(1)), "an absent view's content"),
        (lambda out, *_: out - out.mean(0), "depend on the other rows"),
        (lambda out, *_: functional.dropout(out), "random in prediction"),
    ],
)
def test_what_may_be_meant_is_warned_of(change, message, caplog):
    fit(net_that(change), epochs=1)
    (warning,) = caplog.messages
    assert message in warning


def test_parameters_with_no_gradient_are_named(caplog):
    class Forgetful(Net):
        def __init__(self, view_dims, n_labels):
            super().__init__(view_dims, n_labels)
            self.spare, self.layers = nn.Linear(2, 2), [nn.Linear(2, 2)]

    fit(Forgetful, epochs=1)
    assert "no gradient in the first epoch: spare.weight, spare.bias." in caplog.text
    assert "the layers in layers" in caplog.text


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        (lambda out: out.sum(), "losses returned Tensor"),
        (lambda out: {"mine": out}, r"'mine' has the shape \(32, 5\)"),
        (lambda out: {"mine": (out.sum(), 0.1)}, "'mine' is a float"),
        (lambda out: {"ap": out.sum()}, "named 'ap'"),
    ],
)
def test_bad_loss_terms_are_named(terms, message):
    class Mine(as_method(Net)):
        def losses(self, output, batch):
            return terms(output)

    with pytest.raises(lmvcat.InputError, match=message):
        fit(Mine)


def test_an_exception_inside_torch_shows_the_users_own_line():
    class Broken(Net):
        def forward(self, views, view_mask):
            return self.head(torch.cat(views, dim=1))

    with pytest.raises(RuntimeError) as caught:
        fit(Broken)
    line = Broken.forward.__code__.co_firstlineno + 1
    where = f"[test_mistakes.py, line {line}: return self.head(torch.cat(views, dim=1))]"
    assert explained(caught.value).endswith(where)
