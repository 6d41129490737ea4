"""Kept models, as MLflow's users load them."""

from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest

import lmvcat
from lmvcat.methods.prior import Prior
from tests.orchestrator.tracking.support import model_files, study_in
from tests.support import learnable_data


class Echo(Prior):
    """Unregistered, and its scores depend on each view and on which are present."""

    def predict_scores(self, data):
        self.check(data)
        sums = np.stack([view.sum(axis=1) for view in data.views], axis=1)
        return 1 / (1 + np.exp(-sums - data.view_mask))


@pytest.fixture(scope="module")
def data():
    whole = learnable_data(rows=6)
    present = np.ones((6, 3), dtype=bool)
    present[:, 1] = present[0, 0] = False
    return lmvcat.Dataset(whole.views, whole.labels, present, view_names=["a", "b", "c"])


@pytest.fixture(scope="module")
def model_uri(tmp_path_factory, data):
    study = study_in(tmp_path_factory.mktemp("runs"), folds=1)
    study.record(study.results.planned[0], files=model_files(Echo().fit(data), data))
    study.sync()
    assert study.sync() == 0
    (logged,) = study.models()
    return logged.artifact_location


@pytest.fixture(scope="module")
def model(model_uri):
    named = {"method": f"{__name__}:Echo"}
    return mlflow.pyfunc.load_model(model_uri, suppress_warnings=True, model_config=named)


def test_fault_18_a_model_holds_no_pickle_and_imports_no_class_unasked(model_uri):
    with pytest.raises(lmvcat.InputError, match=r"model_config=.*:Echo"):
        mlflow.pyfunc.load_model(model_uri, suppress_warnings=True)
    folder = Path(mlflow.artifacts.download_artifacts(model_uri))
    suffixes = {file.suffix for file in folder.rglob("*") if file.suffix != ".pyc"}
    assert suffixes == {"", ".json", ".safetensors", ".txt", ".yaml", ".py", ".zip"}


def test_every_form_of_input_gives_the_same_scores_with_absent_views(model, data):
    a, b, c = (np.where(data.view_mask[:, [i]], view, np.nan) for i, view in enumerate(data.views))
    forms = [
        data,
        [a, None, c],
        {"c": c, "a": a},
        np.hstack([a, b, c]),
        pd.DataFrame(np.hstack([a, b, c])),
        pd.DataFrame({"a": [None, *a[1:]], "b": None, "c": list(c)}),
    ]
    for form in forms:
        np.testing.assert_array_equal(model.predict(form), Echo().fit(data).predict_scores(data))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"d": np.ones((2, 6))}, "no view 'd'"),
        ([np.ones((2, 6))], "list of matrices"),
        ([None, None, None], "list of matrices"),
        (np.ones((2, 7)), "15 columns"),
        ({"a": np.ones((2, 7))}, "trained on views of"),
    ],
)
def test_unfitting_input_is_refused_with_its_cause(model, given, message):
    with pytest.raises(lmvcat.InputError, match=message):
        model.predict(given)
