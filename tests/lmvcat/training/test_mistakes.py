"""Each usual mistake in a new model gets a message."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import lmvcat
from lmvcat.errors import explained
from lmvcat.methods.registry import SUCCESSORS, as_method, find_method
from tests.lmvcat.methods.deep.tiny import TINY
from tests.lmvcat.training.nets import FOLD, Net, fit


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


class Average:
    def __init__(self, network):
        self.model = copy.deepcopy(network)


@pytest.mark.parametrize(
    ("extra", "name"),
    [
        (copy.deepcopy, "self.extra lie"),
        (lambda net: [1, {"a": copy.deepcopy(net)}], "self.extra[1]['a'] lie"),
        (Average, "self.extra.model lie"),
        (lambda net: nn.Parameter(torch.ones(2)), "self.extra lie"),
        (lambda net: nn.BatchNorm1d(2, affine=False), "self.extra lie"),
        (lambda net: [net, net.head, nn.Sequential(net.head), *net.parameters()], None),
        (lambda net: [nn.ReLU(), nn.BCEWithLogitsLoss(pos_weight=torch.ones(5))], None),
    ],
)
@pytest.mark.parametrize("is_late", [False, True])
def test_weights_outside_the_network_are_named_once(extra, name, is_late, caplog):
    class Mine(as_method(Net)):
        epochs_done = 0

        def after_epoch(self, train):
            self.epochs_done += 1
            if self.epochs_done == 1 + is_late:
                self.extra = extra(self.network)

    fit(Mine, weight_average=0.5)
    assert [f"the weights in {name}" in text for text in caplog.messages] == [True] * bool(name)


def test_a_learned_tensor_that_predicts_is_named_unless_it_is_a_buffer(caplog):
    class Mine(as_method(Net)):
        def setup(self, train):
            super().setup(train)
            self.network.register_buffer("kept", torch.zeros(5))
            self.network.lost, self.centres = torch.zeros(5), [torch.zeros(5)]
            self.constant, self.queue = torch.ones(5), torch.zeros(5)

        def forward(self, batch):
            shift = self.network.kept + self.network.lost + self.centres[0] + self.constant
            return super().forward(batch) + shift

        def after_epoch(self, train):
            for tensor in (self.network.kept, self.network.lost, self.centres[0], self.queue):
                tensor.data += 0.1

    fit(Mine)
    (warning,) = caplog.messages
    assert "prediction uses self.network.lost, self.centres[0], which" in warning


@pytest.mark.parametrize("name", ["lmvcat", *SUCCESSORS])
def test_a_subclass_of_a_built_in_method_holds_nothing_outside(name, caplog):
    fit(type("Mine", (find_method(name),), {}), **TINY.get(name, {"width": 16}) | {"epochs": 1})
    assert "restored" not in caplog.text


def test_a_probe_gives_token_ids_that_exist(caplog):
    class Tokens(nn.Module):
        def __init__(self, view_dims, n_labels):
            super().__init__()
            self.table = nn.Embedding(9, n_labels)

        def forward(self, views, view_mask):
            return sum(self.table(view.long()).mean(1) for view in views)

    data = lmvcat.Dataset([abs(view) % 9 for view in FOLD.test.views], FOLD.test.labels)
    as_method(Tokens)(scaling="none", epochs=1, device="cpu").fit(data)
    assert "an absent view's content" in caplog.text


@pytest.mark.parametrize("refuses", [False, True])
def test_a_probe_leaves_no_trace_even_if_it_fails(refuses):
    class Touchy(Net):
        def __init__(self, view_dims, n_labels):
            super().__init__(view_dims, n_labels)
            self.register_buffer("calls", torch.zeros(()))
            self.count, self.sizes, self.draws = 0, [], np.random.default_rng(0)

        def forward(self, views, view_mask):
            self.calls += 1
            self.count += 1
            self.sizes.append(self.draws.random() + torch.rand(()).item())
            assert not (refuses and not self.training and len(view_mask) == 32)
            shift = self.calls.item() + self.count + sum(self.sizes)
            return super().forward(views, view_mask) + self.training * shift / 50

    class Unprobed(as_method(Touchy)):
        registered_name = "unprobed"

    scores = [fit(model).predict_scores(FOLD.test) for model in (Touchy, Unprobed)]
    np.testing.assert_array_equal(*scores)
