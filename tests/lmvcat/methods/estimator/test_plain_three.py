"""`logistic`, `lasso` and `extra_trees`, against scikit-learn's own, and as they were released.

The folders under saved_format_1/ and their scores were written once. Never write them again.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import ExtraTreeRegressor

import lmvcat
from lmvcat.data import memory
from lmvcat.methods.estimator.base import SideBySide
from tests.support import learnable_data

SAVED = Path(__file__).with_name("saved_format_1")
FOLD = lmvcat.make_fold(learnable_data(60, view_dims=(4, 3), labels=3), 0.3, 0.3)
each = pytest.mark.parametrize("name", ["logistic", "lasso", "extra_trees"])


def fitted(name, data, **params):
    model = lmvcat.create(name, **params).fit(data)
    return model.predict_scores(data), SideBySide(model.arrays).matrix(data), model


def classes(n_classes):
    views = learnable_data(90).views
    return lmvcat.Dataset(views, np.eye(n_classes)[views[0][:, :n_classes].argmax(axis=1)])


@pytest.mark.parametrize("view_dims", [(6, 4), (500, 400)])
@pytest.mark.parametrize("name", ["logistic", "lasso"])
def test_a_linear_model_is_scikit_learns_on_all_columns(name, view_dims):
    data = learnable_data(80, view_dims, labels=2)
    data.views[1] += np.random.default_rng(0).normal(size=data.views[1].shape) * 3
    train = lmvcat.make_fold(data, 0.3, 0.3).train
    scores, table, _ = fitted(name, train, **({"C": 1} if name == "lasso" else {}))
    own = LogisticRegression(C=10 / sum(view_dims), tol=1e-8)
    if name == "lasso":
        own.set_params(C=1, l1_ratio=1, solver="liblinear", intercept_scaling=10, max_iter=10_000)
        own.set_params(tol=1e-6, random_state=0)
    rows = train.label_mask[:, 1]
    own.fit(table[rows].astype(float), train.labels[rows, 1])
    np.testing.assert_allclose(scores[:, 1], own.predict_proba(table)[:, 1], atol=0.01)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_is_multinomial_for_classes(n_classes):
    scores, table, _ = fitted("logistic", data := classes(n_classes))
    own = LogisticRegression(C=10 / 15).fit(table, data.labels.argmax(axis=1))
    np.testing.assert_allclose(scores, own.predict_proba(table), atol=1e-4)


@each
def test_the_scores_of_classes_sum_to_one(name):
    scores, _, _ = fitted(name, data := classes(3))
    np.testing.assert_allclose(scores.sum(axis=1), 1, atol=1e-6)
    assert (scores.argmax(axis=1) == data.labels.argmax(axis=1)).mean() > 0.8


def test_with_no_label_hidden_the_forest_is_the_mean_of_its_trees():
    data, new = learnable_data(), learnable_data(600, seed=1)
    _, table, model = fitted("extra_trees", data, n_estimators=3)
    mean, own = data.labels.mean(axis=0, dtype=float), []
    for seed in np.random.SeedSequence(0).generate_state(3):
        tree = ExtraTreeRegressor(min_samples_leaf=2, max_features="sqrt", random_state=seed)
        tree.fit(table, data.labels - mean)
        own.append(tree.predict(SideBySide(model.arrays).matrix(new)) + mean)
    np.testing.assert_allclose(model.predict_scores(new), np.mean(own, axis=0), atol=1e-9)


def test_the_forest_learns_from_mixtures_of_many_labels_alike_on_any_threads(monkeypatch):
    fold = lmvcat.make_fold(learnable_data(200, labels=60), label_missing=0.5)
    scores = []
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        model = lmvcat.create("extra_trees", n_estimators=20).fit(fold.train)
        scores.append(model.predict_scores(fold.test))
    np.testing.assert_array_equal(*scores)
    assert lmvcat.evaluate(scores[0], fold.test.labels)["macro_auc"] > 0.85
    assert abs(scores[0].mean() - fold.test.labels.mean()) < 0.05  # a hidden label is no negative


@each
def test_what_would_not_fit_in_memory_is_refused(name, monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda: 100)
    with pytest.raises(lmvcat.InputError, match=r"7 features would need .* GB"):
        lmvcat.create(name).fit(FOLD.train)


@each
def test_the_released_model_opens_and_training_gives_it_again(name):
    released = json.loads((SAVED / "scores.json").read_text())[name]
    model = lmvcat.load_model(SAVED / name)
    np.testing.assert_allclose(model.predict_scores(FOLD.test)[:4], released, atol=1e-6)
    again = lmvcat.create(name, **({"n_estimators": 3} if name == "extra_trees" else {}))
    assert again.params == model.params
    again.fit(FOLD.train, seed=3)
    np.testing.assert_allclose(again.predict_scores(FOLD.test)[:4], released, atol=2e-3)
