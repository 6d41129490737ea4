"""What the successors must do as torch methods, beyond the contract of every method."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import lmvcat
from lmvcat.contract.supervision import Supervision
from lmvcat.data.scaling import Scaler
from lmvcat.errors import DivergedError
from lmvcat.methods.deep.parts.layers import block
from lmvcat.methods.deep.parts.presence import Calls, Presence
from lmvcat.methods.registry import SUCCESSORS, find_method
from lmvcat.training.batch import TrainingRows
from lmvcat.training.step import compute_losses, with_draws
from tests.lmvcat.methods.deep.tiny import TINY
from tests.support import learnable_data

FOLD = lmvcat.make_fold(learnable_data(rows=60), view_missing=0.3, label_missing=0.3)
CPU = torch.device("cpu")
each_successor = pytest.mark.parametrize("name", SUCCESSORS)


def create(name, **params):
    return lmvcat.create(name, **TINY[name] | params)


def prepare(name, **params):
    """A method before a step of its second epoch, and that step's batch."""
    torch.manual_seed(0)
    method = create(name, **params)
    scalers = [Scaler.fit(view, "zscore") for view in FOLD.train.views]
    train = TrainingRows(FOLD.train, scalers, method.params, CPU, np.random.default_rng(0))
    method.setup(train)
    return method, with_draws(method, next(train.batches(2)))


@each_successor
@pytest.mark.parametrize("preset", ["compact", "paper"])
def test_every_checkpoint_resumes_to_the_straight_result(name, preset):
    def run(checkpoint):
        saved, curves = [], {}
        model = create(name, preset=preset, batch_size=24)
        model.supervision = Supervision(saved.append, 0, checkpoint)
        model.fit(FOLD.train, FOLD.validation, on_epoch=curves.__setitem__)
        return saved, (curves, model.predict_scores(FOLD.test).tolist())

    saved, straight = run(None)
    assert len(saved) == 2 + (name == "drls")
    for number, checkpoint in enumerate(saved, 1):
        later, resumed = run(checkpoint)
        assert (len(later), resumed) == (len(saved) - number, straight)


@each_successor
@pytest.mark.parametrize(
    "shape",
    [{"view_dims": (3,)}, {"labels": 1}, {"view_dims": (1, 2)}, {"rows": 17}, {"rows": 1}],
    ids=["one view", "one label", "narrow views", "a last batch of one row", "one row"],
)
def test_learns_from_the_smallest_data(name, shape):
    data, losses = learnable_data(**{"rows": 16, **shape}), []
    model = create(name, epochs=2, batch_size=16)
    model.fit(data, on_epoch=lambda _, values: losses.append(values["main_loss"]))
    assert losses[0] != losses[1]
    assert np.isfinite(model.predict_scores(data)).all()


@each_successor
def test_bf16_losses_are_near_the_float32_ones(name):
    exact = compute_losses(*prepare(name))
    method, batch = prepare(name, precision="bf16")
    rounded = compute_losses(method, batch)
    assert rounded["loss"] != exact["loss"]
    assert_close(rounded["loss"], exact["loss"], atol=0, rtol=0.05)
    rounded["loss"].backward()
    assert all(w.grad.isfinite().all() for w in method.network.parameters() if w.grad is not None)


@each_successor
def test_each_ablation_changes_what_is_learned(name):
    def scores(**overrides):
        model = create(name, epochs=2, **overrides).fit(FOLD.train)
        return model.predict_scores(FOLD.test).tobytes()

    ablations = find_method(name).ablations
    assert len({scores(), *(scores(**a) for a in ablations.values())}) == 1 + len(ablations)


@each_successor
def test_divergence_is_named(name):
    with pytest.raises(DivergedError):
        create(name, learning_rate=1e30, batch_size=16).fit(FOLD.train, FOLD.validation)


@each_successor
def test_a_subclass_is_warned_of_nothing(name, caplog):
    mine = type("Mine", (find_method(name),), {})
    mine(**TINY[name] | {"epochs": 1, "weight_average": 0.5}).fit(FOLD.train, FOLD.validation)
    assert caplog.messages == []


@pytest.mark.parametrize("dropout", [0, 0.5])
def test_skipping_absent_views_changes_no_output_gradient_or_statistic(dropout):
    present = np.array([[1, 0, 0], [1, 1, 0], [1, 0, 0], [1, 1, 0], [1, 0, 0]], bool)
    presence, results = Presence(present, CPU), []
    for skips in (True, False):
        torch.manual_seed(0)
        views = [torch.randn(5, 4).double() * presence.mask[:, [v]] for v in range(3)]
        encoders = [block(4, 6, 3, bare_end=True, dropout=dropout) for _ in views]
        networks = torch.nn.ModuleList([*encoders, shared := block(3, 2)]).double()
        if skips:
            codes = presence.encode(
                encoders, [presence.rows(v).take(x) for v, x in enumerate(views)]
            )
            codes = codes if dropout else presence.share(shared, codes)
        else:
            codes = [encoder(x, Calls(5)) for encoder, x in zip(encoders, views, strict=True)]
            codes = torch.stack(codes if dropout else [shared(code) for code in codes], dim=1)
        (codes * torch.randn(codes.shape)).sum().backward()
        results.append((codes, [w.grad for w in networks.parameters()], networks.state_dict()))
    assert_close(*results)


@pytest.mark.parametrize(("asked", "stored"), [(5, 5), (127, 42), ("all", 42)])
def test_aimnet_stores_its_reference_rows(asked, stored):
    model = create("aimnet", epochs=1, reference_rows=asked).fit(FOLD.train)
    assert model.state()["network.reference_codes"].shape == (stored, 3, 8)


def test_rank_can_give_absent_views_no_weight():
    for masked in (True, False):
        method, batch = prepare("rank", mask_fusion=masked)
        assert (method.forward(batch).view_weights[~batch.view_mask] == 0).all() == masked


def test_scsd_stores_the_lowest_quality_for_a_view_that_training_never_saw():
    data = learnable_data(rows=30)
    train = data.take(np.arange(30), view_mask=np.tile([True, False, True], (30, 1)))
    first, unseen, last = create("scsd", epochs=1).fit(train).state()["network.quality"]
    assert unseen == min(first, last) < max(first, last) < 0


def test_scsd_refuses_a_code_that_cannot_be_cut_into_pieces():
    with pytest.raises(lmvcat.InputError, match=r"width \(10\) must be a multiple of piece \(4\)"):
        create("scsd", width=10)
