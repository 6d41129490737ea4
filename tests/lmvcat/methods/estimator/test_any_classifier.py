"""A class with `fit` and `predict_proba` as a method."""

import json
import subprocess
import sys
from decimal import Decimal
from types import SimpleNamespace
from typing import ClassVar

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lmvcat
from lmvcat.contract.method import deciding_params
from lmvcat.data.npz import save_dataset
from lmvcat.methods.estimator import stored
from tests.support import learnable_data

FOREST = "sklearn.ensemble:RandomForestClassifier"
LOGISTIC = "sklearn.linear_model:LogisticRegression"
FOLD = lmvcat.make_fold(learnable_data(labels=3), view_missing=0.3, label_missing=0.3)


class Spy:
    def __init__(self, random_state=None, n_jobs=None, **kwargs):
        self.seed, self.threads, self.further = random_state, n_jobs, kwargs

    def fit(self, x, y):
        self.x, self.y = x, y

    def predict_proba(self, x):
        return np.tile(np.bincount(self.y) / len(self.y), (len(x), 1))


class NanSpy(Spy):
    def __sklearn_tags__(self):
        return SimpleNamespace(input_tags=SimpleNamespace(allow_nan=True))


class OnGpu(Spy):
    uses_gpu = True


class Scaled:
    title: ClassVar = "Mine"

    def __init__(self, C=1.0):
        self.C = C

    def fit(self, x, y):
        self.pipeline = make_pipeline(StandardScaler(), LogisticRegression(C=self.C)).fit(x, y)

    def predict_proba(self, x):
        return self.pipeline.predict_proba(x)


@pytest.mark.parametrize(
    ("method", "params"),
    [
        (FOREST, {"n_estimators": 2}),
        ("sklearn.ensemble:HistGradientBoostingClassifier", {"max_iter": 2}),
        (Scaled, {"C": 0.5}),
    ],
)
def test_it_keeps_the_contract(method, params):
    lmvcat.check_method(method, **params)


def test_on_complete_data_it_scores_as_the_class_itself():
    data = learnable_data(labels=2)
    table = np.hstack(data.views)
    own = RandomForestClassifier(5, random_state=7).fit(table, data.labels[:, 1])
    model = lmvcat.create(RandomForestClassifier, n_estimators=5).fit(data, seed=7)
    np.testing.assert_array_equal(model.predict_scores(data)[:, 1], own.predict_proba(table)[:, 1])


def test_an_absent_view_is_nan_or_the_mean_and_a_label_has_its_known_rows():
    views = [[[1], [2], [3], [4]], [[10], [np.nan], [20], [60]]]
    data = lmvcat.Dataset(views, [[1, 0, np.nan], [0, 0, np.nan], [1, 0, np.nan], [np.nan, 0, 1]])
    model = lmvcat.create(Spy).fit(data)
    (filled,), (with_nan,) = model.fitted, lmvcat.create(NanSpy).fit(data).fitted
    np.testing.assert_array_equal(filled.x, [[1, 10, 1], [2, 30, 0], [3, 20, 1]])
    np.testing.assert_array_equal(with_nan.x, [[1, 10], [2, np.nan], [3, 20]])
    np.testing.assert_allclose(model.predict_scores(data)[0], [2 / 3, 0, 1])


def test_a_view_is_nan_only_where_every_label_learns_what_nan_means():
    views = [[[1], [2], [3], [6]], [[10], [np.nan], [20], [np.nan]]]
    data = lmvcat.Dataset(views, [[1, np.nan], [0, 0], [1, np.nan], [0, 1]])
    model = lmvcat.create(NanSpy).fit(data)
    np.testing.assert_array_equal(model.fitted[1].x, [[2, 15, 0], [6, 15, 0]])
    assert model.arrays["view0.fill"] == 3
    assert (type(model).revision, type(lmvcat.create(Spy)).revision) == (2, 1)


def test_a_class_may_ask_for_a_gpu():
    assert lmvcat.create(OnGpu).uses_gpu
    assert not lmvcat.create(Spy).uses_gpu


def test_classes_get_one_model_unless_a_row_is_partly_known():
    data = lmvcat.Dataset([np.eye(6)], np.eye(4)[[0, 2, 3, 3, 0, 1]])
    known = np.ones((6, 4), bool)
    known[5] = False  # and with it the only row of class 1
    model = lmvcat.create(Spy).fit(data.take(np.arange(6), label_mask=known))
    assert [own.y.tolist() for own in model.fitted] == [[0, 1, 2, 2, 0]]
    np.testing.assert_allclose(model.predict_scores(data)[0], [0.4, 0, 0.2, 0.4])
    known[0, 2] = False
    assert len(model.fit(data.take(np.arange(6), label_mask=known)).fitted) == 3


def test_the_seed_and_threads_are_the_trials_unless_they_are_set(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    own = lmvcat.create(Spy).fit(FOLD.train, seed=5).fitted[0]
    assert (own.seed, own.threads) == (5, 3)
    model = lmvcat.create(Spy, random_state=0, n_jobs=2, kwargs={"weights": {0: 1, 1: 4}})
    own = model.fit(FOLD.train, seed=5).fitted[0]
    assert (own.seed, own.threads, own.further) == (0, 2, {"weights": {0: 1, 1: 4}})


def test_keys_hold_only_what_is_set_in_one_spelling():
    assert deciding_params(lmvcat.create(FOREST).params) == {}
    params = lmvcat.create(FOREST, max_depth=3.0, ccp_alpha=0, max_features=1, n_jobs=2).params
    expected = '{"ccp_alpha": 0.0, "max_depth": 3, "max_features": 1}'
    assert json.dumps(deciding_params(params), sort_keys=True) == expected


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        (FOREST, {"n_estimator": 3}, "Did you mean 'n_estimators'"),
        (FOREST, {"max_depth": -1}, "'max_depth' parameter .* must be an int"),
        (FOREST, {"class_weight": object()}, "write a class of your own"),
        ("sklearn.linear_model:SGDClassifier", {}, "no predict_proba with these parameters"),
        ("sklearn.svm:LinearSVC", {}, "with fit and predict_proba"),
    ],
)
def test_bad_parameters_are_refused_before_training(name, params, message):
    with pytest.raises(lmvcat.InputError, match=message):
        lmvcat.create(name, **params)


def test_a_refusal_of_the_data_names_the_label():
    with pytest.raises(lmvcat.InputError, match=r"cannot learn the label 'label_1'.*Negative"):
        lmvcat.create("sklearn.naive_bayes:MultinomialNB").fit(FOLD.train)


def test_it_opens_only_under_its_own_name_and_warns_under_another_version(tmp_path, caplog):
    model = lmvcat.create(LogisticRegression).fit(FOLD.train)
    model.save(tmp_path)
    with pytest.raises(lmvcat.InputError, match=f"method='{LOGISTIC}'"):
        lmvcat.load_model(tmp_path)
    with pytest.raises(lmvcat.InputError, match=f"holds a '{LOGISTIC}' model"):
        lmvcat.load_model(tmp_path, FOREST)
    lmvcat.load_model(tmp_path, LOGISTIC)
    assert not caplog.records
    description = json.loads((tmp_path / "model.json").read_text())
    assert "code_digest" not in description
    assert description["versions"] == {"scikit-learn": sys.modules["sklearn"].__version__}
    description["versions"]["scikit-learn"] = "0.1"
    (tmp_path / "model.json").write_text(json.dumps(description))
    loaded = lmvcat.load_model(tmp_path, LOGISTIC)
    assert "saved with scikit-learn 0.1" in caplog.text
    np.testing.assert_array_equal(loaded.predict_scores(FOLD.test), model.predict_scores(FOLD.test))


def test_types_of_other_libraries_are_neither_saved_nor_opened(tmp_path, monkeypatch):
    model = lmvcat.create(LOGISTIC).fit(FOLD.train)
    model.fitted[0].extra = Decimal
    with pytest.raises(lmvcat.InputError, match=r"holds decimal\.Decimal"):
        model.save(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(type(model), "packages", {"sklearn", "decimal"})
        model.save(tmp_path)
    with pytest.raises(lmvcat.InputError, match="trusts only the types of sklearn"):
        lmvcat.load_model(tmp_path, LOGISTIC)
    assert not stored._is_defined_within("sklearn.base.defaultdict", {"sklearn"})


@pytest.mark.slow
def test_train_and_predict(tmp_path):
    def command(*arguments):
        line = [sys.executable, "-c", "from lmvcat.cli import main; main()", *map(str, arguments)]
        subprocess.run(line, check=True)

    data, model, scores = (tmp_path / name for name in ("data.npz", "model", "scores.csv"))
    save_dataset(FOLD.train, data)
    command("train", data, "--method", FOREST, "--out", model, "n_estimators=3")
    command("predict", model, data, "--method", FOREST, "--out", scores)
    assert len(scores.read_text().splitlines()) == len(FOLD.train) + 1
    assert len(lmvcat.load_model(model, FOREST).fitted[0].estimators_) == 3
