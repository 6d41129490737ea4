"""What the comparison methods do beyond the contract."""

import numpy as np
import pytest

import lmvcat
from lmvcat.methods.registry import REGISTERED
from lmvcat.methods.shallow import dm2l
from lmvcat.methods.shallow.baseline import Baseline, Iterate, PcaParams
from tests.support import learnable_data

FOLD = lmvcat.make_fold(learnable_data(rows=200), view_missing=0.3, label_missing=0.3)
BASELINES = [name for name, path in REGISTERED.items() if ".shallow." in path or name == "c2ae"]
BASELINES.remove("kernel_ridge")  # it has a closed form, and so no loop


def scripted(qualities, **params):
    """A method whose epochs score the validation rows as well as `qualities` say."""
    noise = np.random.default_rng(0).random(FOLD.validation.labels.shape)

    class Scripted(Baseline):
        Params = PcaParams

        def solve(self, views, targets, rng):
            return (Iterate({"quality": np.array(quality)}, 0.0) for quality in qualities)

        def scores(self, views, weights):
            return (noise + weights["quality"] * FOLD.validation.labels) / 2

    return Scripted(epochs=len(qualities), **params)


@pytest.mark.parametrize(
    ("patience", "validation", "ran", "kept"),
    [(2, FOLD.validation, 4, 2), (0, FOLD.validation, 6, 5), (2, None, 6, 6)],
)
def test_which_epoch_is_kept(patience, validation, ran, kept):
    epochs, model = [], scripted([0, 0.3, 0.3, 0, 0.9, 0], patience=patience)
    model.fit(FOLD.train, validation, on_epoch=lambda epoch, _: epochs.append(epoch))
    assert (epochs[-1], model.diagnostics()["epoch_kept"]) == (ran, kept)


def test_nan_weights_are_a_divergence():
    with pytest.raises(lmvcat.DivergedError, match="epoch 2"):
        scripted([0, np.nan]).fit(FOLD.train)


@pytest.mark.parametrize(
    ("name", "params"),
    [("c2ae", {"learning_rate": 1e30, "hidden": 8}), ("naiml", {"rank_weight": 1e300})],
)
def test_wild_parameters_are_a_divergence(name, params):
    with pytest.raises(lmvcat.DivergedError, match="nearer to the defaults"):
        lmvcat.create(name, **params).fit(FOLD.train, FOLD.validation)


@pytest.mark.parametrize("name", BASELINES)
def test_the_defaults_learn_from_one_small_view(name):
    fold = lmvcat.make_fold(learnable_data(100, view_dims=(4,), labels=3), label_missing=0.3)
    scores = lmvcat.create(name).fit(fold.train, fold.validation).predict_scores(fold.test)
    assert lmvcat.evaluate(scores, fold.test.labels)["macro_auc"] > 0.7


def test_unusable_inputs_are_explained():
    model = lmvcat.create("mvl_iv", epochs=1, scaling="none")
    with pytest.raises(lmvcat.InputError, match="need the views and labels"):
        model.fit(FOLD.train, learnable_data(labels=2))
    with pytest.raises(lmvcat.InputError, match="seed must be 0 or more"):
        model.fit(FOLD.train, seed=-1)
    with pytest.raises(lmvcat.InputError, match="The data has 3"):
        lmvcat.create("glocal", view=4).fit(FOLD.train)
    data = learnable_data()
    model.fit(lmvcat.Dataset([view * 1e-20 for view in data.views], data.labels))
    with pytest.raises(lmvcat.InputError, match="Row 1 overflows"):
        model.predict_scores(lmvcat.Dataset([view * 1e30 for view in data.views]))


@pytest.mark.parametrize("validated", [True, False])
def test_a_single_view_method_keeps_the_best_view_as_if_trained_alone(validated):
    data = learnable_data(rows=200, view_dims=(6,))
    noise = np.random.default_rng(1).normal(size=(2, 200, 6))
    fold = lmvcat.make_fold(lmvcat.Dataset([noise[0], data.views[0], noise[1]], data.labels), 0.2)
    chosen, alone = (
        lmvcat.create("glocal", epochs=1, view=view).fit(
            fold.train, fold.validation if validated else None
        )
        for view in (None, 2)
    )
    assert chosen.diagnostics()["view_kept"] == "view_2"
    np.testing.assert_array_equal(chosen.predict_scores(fold.test), alone.predict_scores(fold.test))


def test_dm2l_landmarks_limit_the_model_and_approximate_the_whole_kernel(monkeypatch):
    monkeypatch.setattr(dm2l, "KERNEL_BLOCK", 16)
    whole, sampled = (
        lmvcat.create("dm2l", epochs=3, landmarks=count).fit(FOLD.train) for count in (1000, 100)
    )
    assert [len(model.arrays["weights"]) for model in (whole, sampled)] == [140, 100]
    gap = whole.predict_scores(FOLD.test) - sampled.predict_scores(FOLD.test)
    assert np.abs(gap).mean() < 0.02


def test_only_the_kernel_forms_of_dm2l_learn_an_exclusive_or():
    view = np.random.default_rng(0).normal(size=(200, 2))
    same_sign = view[:, 0] * view[:, 1] > 0
    fold = lmvcat.make_fold(lmvcat.Dataset([view], np.column_stack([same_sign, ~same_sign])))

    def accuracy(kernel):
        model = lmvcat.create("dm2l", kernel=kernel, epochs=5).fit(fold.train)
        return lmvcat.evaluate(model.predict_scores(fold.test), fold.test.labels)["one_minus_hl"]

    assert accuracy("linear") < 0.75 < 0.9 < min(accuracy("gaussian"), accuracy("polynomial"))


def test_imsf_scores_a_new_pattern_with_the_priors():
    data = learnable_data()
    first_view_only = data.take(np.arange(3), view_mask=np.tile([True, False, False], (120, 1)))
    scores = lmvcat.create("imsf", epochs=1).fit(data).predict_scores(first_view_only)
    np.testing.assert_allclose(scores, np.tile(data.labels.mean(axis=0), (3, 1)), atol=0.005)
