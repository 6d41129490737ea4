"""The real LightGBM, XGBoost and CatBoost."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.svm import SVC

import lmvcat
from tests.support import learnable_data

pytestmark = pytest.mark.slow

LIGHTGBM, XGBOOST = "lightgbm:LGBMClassifier", "xgboost:XGBClassifier"
CATBOOST = "catboost:CatBoostClassifier"
FOLD = lmvcat.make_fold(learnable_data(labels=2), test_view_missing=0.5)


class Svm(CalibratedClassifierCV):
    def __init__(self, C=1.0):
        self.C = C
        super().__init__(SVC(C=C), ensemble=False)


def create(name, **params):
    pytest.importorskip(name.partition(":")[0])
    return lmvcat.create(name, n_estimators=10, **params)


@pytest.mark.parametrize("name", [LIGHTGBM, XGBOOST, CATBOOST])
def test_a_view_that_only_test_rows_lack_is_the_training_mean(name, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    model, test = create(name).fit(FOLD.train), FOLD.test
    assert not test.view_mask.all()
    assert capfd.readouterr().out == ""
    assert not list(tmp_path.iterdir())
    means = [view.mean(axis=0, dtype=np.float64) for view in FOLD.train.views]
    views = [np.where(test.view_mask[:, [n]], test.views[n], m) for n, m in enumerate(means)]
    expected = model.predict_scores(lmvcat.Dataset(views, test.labels))
    np.testing.assert_array_equal(model.predict_scores(test), expected)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(lmvcat.load_model("model", name).predict_scores(test), expected)
    assert model.revision == 2


def test_catboost_gets_the_trials_threads_and_keeps_its_own_keywords(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    given = create(CATBOOST, random_seed=7, verbose=0).fit(FOLD.train).fitted[0].get_params()
    assert (given["thread_count"], given["random_seed"]) == (1, 7)


@pytest.mark.parametrize(
    ("name", "params"), [(CATBOOST, {"depth": 99}), (LIGHTGBM, {"num_leaves": 1})]
)
def test_a_librarys_own_error_names_the_label(name, params):
    with pytest.raises(lmvcat.InputError, match="cannot learn the label"):
        create(name, **params).fit(FOLD.train)


def test_the_manuals_calibrated_class_learns():
    scores = lmvcat.create(Svm, C=2).fit(FOLD.train).predict_scores(FOLD.validation)
    assert lmvcat.evaluate(scores, FOLD.validation.labels)["macro_auc"] > 0.7
