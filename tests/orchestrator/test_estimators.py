"""Classifiers with scikit-learn's interface in a study."""

import sys
from importlib.metadata import version

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.tree import DecisionTreeClassifier

import lmvcat
from lmvcat.data.npz import save_dataset
from orchestrator.records.digests import digest
from orchestrator.study.loading import load_study
from orchestrator.tracking.packaging import _requirements
from tests.orchestrator.in_process import command, planned_keys, prepare, run
from tests.support import learnable_data

TREE = "sklearn.tree:DecisionTreeClassifier"
MINE = """
import numpy as np

class Mine:
    def __init__(self, lift=0, depth=None{more}):
        self.lift = lift
    def fit(self, x, y):
        self.mean = np.mean(y)
    def predict_proba(self, x):
        return np.tile([1 - self.mean, self.mean], (len(x), 1))
"""


def test_a_librarys_class_is_searched_kept_and_refitted_with_no_copy_of_its_code(
    new_lab, capsys, monkeypatch
):
    space = {"max_depth": {"low": 1, "high": 6}}
    lab = new_lab(method=TREE, folds=1, search={"trials": 2, "space": space}, keep_models="all")
    results, jobs = run(lab)
    (entry,), (search,) = results.plan.methods, results.plan.searches
    assert (entry.title, entry.source_digest) == ("DecisionTreeClassifier", None)
    assert search.pruner == "none"
    assert not (lab.store.folder / "code").exists()
    assert len(jobs) == 1 + results.trials["param.max_depth"].nunique()
    for _, record in results.recorded:
        assert (record.status, record.error) == ("complete", None)
        assert [*map(type, record.params.values())] == [int]
        assert record.versions["scikit-learn"] == version("scikit-learn")
    record.versions["lightgbm"] = "4.0"
    assert {"lightgbm==4.0", f"skops=={version('skops')}"} <= set(_requirements(record))
    assert run(lab)[1] == []
    monkeypatch.chdir(lab.folder)
    assert TREE in command(capsys, "refit", lab.file, "--out", lab.out, "--to", "model")
    assert lmvcat.load_model("model", TREE).predict_scores(learnable_data()).shape == (120, 5)


@pytest.mark.parametrize(
    ("method", "name", "low", "high", "is_whole"),
    [
        (TREE, "max_depth", 1, 9, True),
        (TREE, "ccp_alpha", 1, 9, False),
        (TREE, "min_samples_leaf", 1, 9, True),
        (TREE, "max_features", 0.1, 1, False),
        ("mine:Mine", "depth", 2, 9, True),
        ("mine:Mine", "lift", 0, 1, False),
    ],
)
def test_a_range_gives_whole_numbers_or_fractions(new_lab, method, name, low, high, is_whole):
    lab = new_lab(method=method, search={"space": {name: {"low": low, "high": high}}})
    (lab.folder / "mine.py").write_text(MINE.format(more=""))
    assert load_study(lab.file, {}).specs[0].tuning.space[name].integer == is_whole


def test_gp_starts_from_the_classes_own_default(new_lab):
    space = {"min_samples_split": {"choices": [8, 2, 4]}}
    lab = new_lab(method=TREE, search={"sampler": "gp", "space": space})
    assert prepare(lab).planner.plan.searches[0].start == {"min_samples_split": 2}


def test_a_new_keyword_moves_the_keys_of_ones_own_class_but_not_of_a_librarys(new_lab, monkeypatch):
    lab = new_lab(params={"lift": 1})
    (site := lab.folder / "site-packages").mkdir()
    monkeypatch.syspath_prepend(site)
    keys = {"mine": [], "theirs": []}
    for more in ("", ", added='new'"):
        for name, folder in (("mine", lab.folder), ("theirs", site)):
            (folder / f"{name}.py").write_text(MINE.format(more=more))
            keys[name].append(planned_keys(lab, {"method": f"{name}:Mine"}))
            sys.modules.pop(name, None)
    assert keys["mine"][0] != keys["mine"][1]
    assert keys["theirs"][0] == keys["theirs"][1]


def test_an_installed_method_still_has_its_source_in_its_keys(new_lab, monkeypatch):
    lab = new_lab(method="installed:Own")
    (site := lab.folder / "site-packages").mkdir()
    source = "from lmvcat.methods.prior import Prior\nclass Own(Prior): ...\n"
    source += "import numpy\nnumpy.patched = lambda: 0\n"
    (site / "installed.py").write_text(source)
    monkeypatch.syspath_prepend(site)
    assert load_study(lab.file, {}).specs[0].code.files == {"installed.py": source.encode()}
    assert not hasattr(np, "patched")
    sys.modules.pop("installed", None)


def test_classes_from_python_and_from_a_file(new_lab):
    class Live(ClassifierMixin, BaseEstimator):
        def fit(self, x, y):
            self.tree_ = DecisionTreeClassifier(max_depth=1, random_state=0).fit(x, y)

        def predict_proba(self, x):
            return self.tree_.predict_proba(x)

    lab = new_lab(method=TREE, folds=1, keep_models="all")
    (lab.folder / "mine.py").write_text(MINE.format(more=""))
    assert planned_keys(lab, {"method": DecisionTreeClassifier}) == planned_keys(lab)
    results, _ = run(lab, {"method": Live, "baselines": ["mine:Mine"]})
    assert [(own.status, own.error) for _, own in results.recorded] == [("complete", None)] * 2


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("logistic", "8a951f9c3c12fdb990b2"),
        ("lasso", "a11ffb3352a988b45906"),
        ("extra_trees", "26d2082ce2ae586dc7e2"),
        (TREE, "0787136e547c6d97393b"),  # at revision 2, as it accepts NaN
    ],
)
def test_their_keys_never_change(new_lab, method, expected):
    lab, numbers = new_lab(method=method), np.arange(240).reshape(40, 6)
    data = lmvcat.Dataset([numbers[:, :2] % 7, numbers[:, 2:] % 5], numbers[:, :3] % 11 < 4)
    save_dataset(data, lab.folder / "data.npz")
    search = {"trials": 2} | (
        {"space": {"max_depth": {"choices": [2, 3]}}} if method == TREE else {}
    )
    (searched,) = prepare(lab, {"search": search}).planner.plan.searches
    assert digest([planned_keys(lab), searched.id]) == expected
