"""What every registered method must do. A new method needs a line in QUICK."""

import copy
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
import torch

import lmvcat
from lmvcat.methods.registry import REGISTERED, find_method
from tests.lmvcat.methods.deep.tiny import TINY
from tests.support import learnable_data

# Parameters that train in a moment, and still learn.
QUICK = {
    "lmvcat": {"epochs": 4, "width": 16, "batch_size": 32, "learning_rate": 0.01, "device": "cpu"},
    "prior": {},
    "dm2l": {"epochs": 3},
    "naiml": {"epochs": 3},
    "glocal": {"epochs": 2, "warm_up": 1},
    "c2ae": {"epochs": 3, "hidden": 32, "batch_size": 32, "learning_rate": 0.003},
    "imsf": {"epochs": 2},
    "imvwl": {"epochs": 2},
    "mvl_iv": {"epochs": 2},
    "lrmmc": {"epochs": 3},
    "mvel": {"epochs": 2},
    "kernel_ridge": {"epochs": 2},
    "logistic": {},
    "lasso": {},
    "extra_trees": {"n_estimators": 20},
    "auto": {},
    **TINY,
}
FOLD = lmvcat.make_fold(learnable_data(rows=240), view_missing=0.3, label_missing=0.3)

pytestmark = pytest.mark.usefixtures("few_trees")
each_method = pytest.mark.parametrize("name", REGISTERED)
each_learner = pytest.mark.parametrize("name", [name for name in REGISTERED if name != "prior"])
each_with_epochs = pytest.mark.parametrize("name", [n for n in QUICK if "epochs" in QUICK[n]])


def fit(name, train=FOLD.train, validation=FOLD.validation, on_epoch=None, **params):
    model = lmvcat.create(name, **{**QUICK[name], **params})
    assert model.fit(train, validation, seed=3, on_epoch=on_epoch) is model
    return model


@cache
def reference(name):
    """A trained model, what it reported, and its test scores."""
    curve = []
    model = fit(name, on_epoch=lambda epoch, values: curve.append((epoch, dict(values))))
    return model, curve, model.predict_scores(FOLD.test)


def assert_sound(model, data):
    scores = model.predict_scores(data)
    assert scores.shape == data.labels.shape
    assert ((scores >= 0) & (scores <= 1)).all()  # false for NaN too


def with_rubbish_in_the_gaps(data):
    """Dataset zeroes its gaps, so write past it: a method must go by the masks."""
    data, rng = copy.deepcopy(data), np.random.default_rng(0)
    for view, has_view in zip(data.views, data.view_mask.T, strict=True):
        view[~has_view] = rng.normal(50, 10, view[~has_view].shape)
    data.labels[~data.label_mask] = 1
    return data


def test_every_registered_method_is_covered():
    assert QUICK.keys() == REGISTERED.keys()


def test_finding_any_method_but_a_successor_imports_nothing_heavy():
    code = (
        "import sys; from lmvcat.methods.registry import REGISTERED, SUCCESSORS, create\n"
        "for name in REGISTERED.keys() - SUCCESSORS.keys(): create(name)\n"
        "print(*{'torch', 'sklearn', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


@each_method
def test_parameters_are_documented_and_checked(name):
    fields = find_method(name).Params.model_fields
    assert [key for key, field in fields.items() if not field.description] == []
    with pytest.raises(lmvcat.InputError, match="unknown key"):
        lmvcat.create(name, no_such_parameter=1)


@each_learner
def test_beats_the_label_frequencies(name):
    def ap(method):
        return lmvcat.evaluate(reference(method)[2], FOLD.test.labels)["ap"]

    assert_sound(reference(name)[0], FOLD.test)
    assert ap(name) > ap("prior") + 0.03


@each_method
def test_repeats_in_a_thread_on_read_only_arrays_whatever_the_global_random_state(name):
    model, curve, scores = reference(name)
    train, validation = copy.deepcopy((FOLD.train, FOLD.validation))
    for part in (train, validation):
        for array in (*part.views, part.labels, part.view_mask, part.label_mask):
            array.flags.writeable = False
    for seed_globally in (random.seed, np.random.seed, torch.manual_seed):
        seed_globally(99)
    again = []
    with ThreadPoolExecutor(1) as pool:
        twin = pool.submit(fit, name, train, validation, lambda *call: again.append(call)).result()
    np.testing.assert_array_equal(twin.predict_scores(FOLD.test), scores)
    assert again == curve
    assert twin.diagnostics() == model.diagnostics()


@each_method
def test_hidden_labels_and_absent_views_change_nothing(name):
    parts = (FOLD.train, FOLD.validation, FOLD.test)
    train, validation, test = map(with_rubbish_in_the_gaps, parts)
    scores = fit(name, train, validation).predict_scores(test)
    np.testing.assert_array_equal(scores, reference(name)[2])


@each_method
def test_a_row_scores_alike_alone_and_without_labels(name):
    model, _, scores = reference(name)
    for row in (0, 7):
        views = [view[[row]] for view in FOLD.test.views]
        alone = lmvcat.Dataset(views, view_mask=FOLD.test.view_mask[[row]])
        np.testing.assert_allclose(model.predict_scores(alone), scores[[row]], atol=1e-5)


@each_method
def test_is_the_same_after_save_and_load(name, tmp_path):
    model, _, scores = reference(name)
    model.save(tmp_path)
    loaded = lmvcat.load_model(tmp_path)
    np.testing.assert_array_equal(loaded.predict_scores(FOLD.test), scores)
    assert (loaded.params, loaded.diagnostics()) == (model.params, model.diagnostics())


@each_method
def test_a_second_fit_starts_afresh(name):
    model = fit(name, learnable_data(rows=30, view_dims=(3,), labels=2), None)
    model.fit(FOLD.train, FOLD.validation, seed=3)
    np.testing.assert_array_equal(model.predict_scores(FOLD.test), reference(name)[2])


@each_with_epochs
def test_reports_each_epoch_and_keeps_the_best(name):
    model, curve, _ = reference(name)
    assert [epoch for epoch, _ in curve] == list(range(1, QUICK[name]["epochs"] + 1))
    aps = [values["ap"] for _, values in curve]
    kept = lmvcat.evaluate(model.predict_scores(FOLD.validation), FOLD.validation.labels)["ap"]
    assert kept == pytest.approx(max(aps))
    assert aps[model.diagnostics()["epoch_kept"] - 1] == max(aps)


@each_learner
def test_declares_whether_it_reports_epochs(name):
    model, curve, _ = reference(name)
    assert model.reports_epochs == bool(curve) == ("epochs" in QUICK[name])


@each_with_epochs
def test_lets_the_callback_stop_it(name):
    class Pruned(Exception):
        pass

    def prune(epoch, values):
        raise Pruned

    with pytest.raises(Pruned):
        fit(name, on_epoch=prune)


@each_method
def test_is_sound_with_labels_and_rows_that_have_no_positive(name):
    train = copy.deepcopy(FOLD.train)
    train.labels[:, :2] = 0  # label 0 is never positive
    train.label_mask[:, 1] = False  # and label 1 never known
    train.labels[:10] = 0
    train.label_mask[:5] = False
    model = fit(name, train)
    assert_sound(model, FOLD.test)
    mean_scores = model.predict_scores(FOLD.test).mean(axis=0)
    assert mean_scores[0] < min(0.5, mean_scores[2:].max())


@each_method
def test_is_sound_with_a_constant_view_and_one_that_training_never_sees(name):
    data = learnable_data(rows=40, view_dims=(4, 1, 3, 2))
    data.views[2][:] = 7
    train = data.take(np.arange(30), view_mask=np.tile([True, True, True, False], (40, 1)))
    only_unseen = np.tile([False, False, False, True], (40, 1))
    model = fit(name, train, None)
    assert_sound(model, data)
    assert_sound(model, data.take(np.arange(30, 40), view_mask=only_unseen))


@pytest.mark.parametrize("name", sorted(set(REGISTERED) - {"prior", "auto"}))
@pytest.mark.parametrize("end", ["low", "high"])
def test_the_ends_of_the_search_space_work_on_small_data(name, end):
    space = find_method(name).search_space
    assert space
    place = {"low": 0, "high": -1}[end]
    params = {key: r["choices"][place] if "choices" in r else r[end] for key, r in space.items()}
    fold = lmvcat.make_fold(learnable_data(100, view_dims=(4,), labels=3), label_missing=0.5)
    assert_sound(fit(name, fold.train, fold.validation, **params), fold.test)


@each_method
def test_refuses_what_it_cannot_use(name):
    untrained = lmvcat.create(name)
    with pytest.raises(lmvcat.InputError, match="not trained"):
        untrained.predict_scores(FOLD.test)
    with pytest.raises(lmvcat.InputError, match="no known label"):
        untrained.fit(lmvcat.Dataset(FOLD.train.views, view_mask=FOLD.train.view_mask))
    with pytest.raises(lmvcat.InputError, match="same views"):
        reference(name)[0].predict_scores(learnable_data(view_dims=(6, 4)))


@pytest.mark.parametrize("name", [n for n in REGISTERED if not find_method(n).holds_training_data])
def test_a_model_that_claims_to_hold_no_rows_has_no_array_of_their_number(name):
    counts = {len(FOLD.train), *FOLD.train.view_mask.sum(axis=0)}
    for key, array in reference(name)[0].state().items():
        assert not counts & set(array.shape), key
