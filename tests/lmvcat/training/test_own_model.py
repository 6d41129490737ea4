"""A plain module, a TorchMethod and a subclass of LMVCAT on the one loop."""

import numpy as np
import pytest
import torch
from torch import nn

import lmvcat
from examples.agreeing import Agreeing
from lmvcat.contract.method import deciding_params
from lmvcat.methods.registry import as_method
from tests.lmvcat.methods.lmvcat.networks import TINY
from tests.lmvcat.training.nets import FOLD, Net, Restless, Taught, fit


def scores(model, **params):
    return fit(model, **params).predict_scores(FOLD.test)


def test_a_plain_module_learns_saves_and_draws_no_warning(tmp_path, caplog):
    model = fit(Net, hidden=16, epochs=10)
    found = model.predict_scores(FOLD.test)
    assert lmvcat.evaluate(found, FOLD.test.labels)["macro_auc"] > 0.8
    model.save(tmp_path)
    for method in (Net, "tests.lmvcat.training.nets:Net"):
        assert (lmvcat.load_model(tmp_path, method).predict_scores(FOLD.test) == found).all()
    assert caplog.text == ""


def test_keyword_arguments_are_checked_parameters():
    class Typed(Net):
        def __init__(self, dims, labels, depth=2, rate=0, act=nn.ReLU, *, name: str = "a", **more):
            super().__init__(dims, labels)

    method = as_method(Typed)
    own = method.Params.model_fields.keys() - lmvcat.TorchMethod.Params.model_fields.keys()
    assert own == {"depth", "rate", "name"}
    assert method(rate=0.5).params.rate == 0.5
    with pytest.raises(lmvcat.InputError, match="depth: expected"):
        method(depth=1.5)


def test_an_argument_that_the_loop_has_too_is_refused():
    class Clashing(Net):
        def __init__(self, view_dims, n_labels, momentum=0.1): ...

    with pytest.raises(lmvcat.InputError, match=r"'momentum'.*Rename"):
        as_method(Clashing)


def test_another_default_keeps_a_parameters_limits_and_its_place_outside_keys():
    class Params(lmvcat.TorchMethod.Params):
        epochs: int = 100
        device: str = "cpu"

    assert "device" not in deciding_params(Params())
    with pytest.raises(ValueError, match="greater than or equal to 1"):
        Params(epochs=0)


def test_a_batch_is_as_documented():
    seen = []

    class Watching(as_method(Net)):
        def losses(self, output, batch):
            seen.append(batch)
            return super().losses(output, batch)

    fit(Watching, epochs=2, batch_size=83, view_dropout=0.5, scaling="none")
    assert [(len(batch), batch.epoch) for batch in seen] == [(84, 1), (84, 2)]  # no lone last row
    batch, train = seen[0], FOLD.train
    rows, shown = batch.rows.numpy(), batch.view_mask.numpy()
    assert (shown <= train.view_mask[rows]).all()
    assert len(train) <= shown.sum() < train.view_mask.sum()
    for v, view in enumerate(batch.views):
        assert (view.numpy() == train.views[v][rows] * shown[:, [v]]).all()
    assert (batch.labels.numpy() == train.labels[rows]).all()
    assert (batch.label_mask.numpy() == train.label_mask[rows]).all()


def test_each_term_has_an_unweighted_curve_and_pretraining_reports_none():
    curves = {}
    fit(Restless, on_epoch=curves.__setitem__)
    assert list(curves) == [1, 2, 3]
    last = curves[3]
    assert last["loss"] == pytest.approx(last["main_loss"] + 0.01 * last["pull"])


@pytest.mark.parametrize(
    "change", [{"clip_norm": 1e-9}, {"optimizer": "adam"}, {"precision": "bf16"}], ids=str
)
def test_a_setting_acts(change):
    assert (scores(Net, **change) != scores(Net)).any()


def test_one_more_loss_at_weight_0_is_stock_lmvcat_exactly(caplog):
    stock = scores(lmvcat.LMVCAT, **TINY)
    assert (scores(Agreeing, agreement=0, **TINY) == stock).all()
    assert (scores(Agreeing, **TINY) != stock).any()
    scores(Agreeing, beta=0, **TINY)
    assert caplog.text == ""


def test_lmvcats_parts_can_be_replaced():
    class MaxFusion(nn.Module):
        def forward(self, tokens, packing):
            absent = ~packing.present[:, :, None]
            return packing.spread(tokens).masked_fill(absent, -torch.inf).amax(dim=1)

    class Mine(lmvcat.LMVCAT):
        def build(self, view_dims, n_labels):
            network = super().build(view_dims, n_labels)
            network.fusion = MaxFusion()
            network.head = nn.Sequential(nn.ReLU(), network.head)
            return network

    model = fit(Mine, **TINY)
    (output,) = model.outputs(FOLD.test)
    absent = ~torch.tensor(FOLD.test.view_mask)
    assert not output.view_codes[absent].any()
    assert output.fused.equal(output.view_codes.masked_fill(absent[:, :, None], -np.inf).amax(1))
    assert "view_weights" not in model.diagnostics()


def test_after_step_moves_a_teacher_once_a_step_and_the_probes_leave_it(caplog):
    students, steps = [], []

    class Watched(Taught):
        def setup(self, train):
            super().setup(train)
            students.append(self.network.student.head[2].weight.detach().clone())

        def after_step(self, batch):
            super().after_step(batch)
            steps.append((batch.epoch, len(batch), torch.is_grad_enabled()))
            students.append(self.network.student.head[2].weight.clone())

    model = fit(Watched, keep_epoch="last")
    assert steps == [(epoch, rows, False) for epoch in (1, 2, 3) for rows in (32, 32, 20)]
    assert not torch.equal(students[0], students[1])
    mean = students[0]
    for latest in students[1:]:
        mean = mean.lerp(latest, 0.1)
    assert torch.equal(model.network.teacher.head[2].weight, mean)
    assert caplog.text == ""


def test_sgd_takes_a_weight_whose_first_gradient_comes_late():
    class Late(lmvcat.TorchMethod):
        def build(self, view_dims, n_labels):
            network = Net(view_dims, n_labels)
            network.late = nn.Parameter(torch.ones(3))
            return network

        def losses(self, output, batch):
            late = float(batch.epoch > 1), self.network.late.square().sum()
            return super().losses(output, batch) | {"late": late}

    class Unfused(Late):
        def make_optimizer(self):
            return torch.optim.SGD(self.network.parameters(), 0.02, 0.9, weight_decay=0.01)

    ours, plain = (fit(m, optimizer="sgd", keep_epoch="last").network for m in (Late, Unfused))
    assert ours.late.max() < 0.9
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())
