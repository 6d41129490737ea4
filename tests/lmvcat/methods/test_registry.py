import sys

import numpy as np
import pytest

import lmvcat
from lmvcat.contract.method import name_of
from lmvcat.methods.registry import REGISTERED, find_method
from tests.support import learnable_data

OWN_MODULE = """
import lmvcat
from lmvcat.methods.prior import Prior

class Mine(Prior): ...
class Unfinished(lmvcat.Method): ...
class Unrelated: ...
"""


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    (tmp_path / "own_methods.py").write_text(OWN_MODULE)
    (tmp_path / "broken_methods.py").write_text("1 / 0")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("own_methods", None)


@pytest.mark.parametrize("name", REGISTERED)
def test_a_name_in_any_case_leads_to_a_class_and_back(name):
    assert name_of(find_method(name.upper())) == name


@pytest.mark.usefixtures("own_module")
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("dml2", "Did you mean 'dm2l'"),
        ("no_such_module:Mine", "Cannot import 'no_such_module'"),
        ("broken_methods:Mine", "ZeroDivisionError"),
        ("own_methods:Absent", "no subclass of lmvcat.Method or torch.nn.Module named 'Absent'"),
        (
            "own_methods:Unrelated",
            "no subclass of lmvcat.Method or torch.nn.Module named 'Unrelated'",
        ),
        ("own_methods:Unfinished", "must define fit and predict_scores"),
    ],
)
def test_a_bad_name_is_explained(name, message):
    with pytest.raises(lmvcat.InputError, match=message):
        lmvcat.create(name)


@pytest.mark.usefixtures("own_module")
def test_an_unregistered_class_is_imported_only_where_the_caller_names_it(tmp_path):
    data = learnable_data()
    model = lmvcat.create("own_methods:Mine").fit(data)
    model.save(tmp_path / "model")
    del sys.modules["own_methods"]
    with pytest.raises(lmvcat.InputError, match="method='own_methods:Mine'"):
        lmvcat.load_model(tmp_path / "model")
    assert "own_methods" not in sys.modules
    for method in ("own_methods:Mine", type(model)):
        loaded = lmvcat.load_model(tmp_path / "model", method=method)
        np.testing.assert_array_equal(loaded.predict_scores(data), model.predict_scores(data))


def test_prior_counts_known_labels_only():
    labels = [[1, 0], [0, np.nan], [np.nan, np.nan], [1, 0]]
    data = lmvcat.Dataset([np.eye(4)], labels)
    np.testing.assert_allclose(lmvcat.create("prior").fit(data).predict_scores(data)[0], [2 / 3, 0])
