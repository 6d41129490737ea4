import shutil

import numpy as np
import pandas as pd
import pytest

import lmvcat
from lmvcat import cli
from lmvcat.data.npz import save_dataset
from orchestrator.commands import inspection
from orchestrator.records.importance import Importance, importances
from orchestrator.records.results import Results
from orchestrator.report.tables.importance import feature_tables, view_tables
from tests.orchestrator.in_process import command, run

MINE = """
import os
import numpy as np
import lmvcat

class Mine(lmvcat.Method):
    def fit(self, train, validation=None, *, seed=0, on_epoch=None):
        luck = np.random.default_rng(int(os.environ.get("LUCK", seed + len(validation))))
        self.arrays = {"weights": luck.normal(size=(3, 3)) + np.random.normal(size=(3, 3))}
        return self

    def predict_scores(self, data):
        return 1 / (1 + np.exp(-data.views[0] @ self.arrays["weights"]))

class Fleeting(Mine):
    can_be_saved = False
"""
STORED = """{"format":1,"trials":{"k":"s"},"metric":"macro_auc","views":[{"rows":[9,8],
"together":[0.75,null],"without":[0.5,null],"alone":[0.625,null]}],"features":[{"view":0,
"name":"age","rises":[0.25,0.75],"p":0.5}],"n_features":7,"unmatched":[1]}""".replace("\n", "")


@pytest.fixture
def cohort(new_lab, monkeypatch):
    """Three classes, which the second feature of `assay` tells."""
    monkeypatch.setattr(inspection, "report", lambda *arguments: None)

    def make(**study):
        lab = new_lab(**{"method": "kernel_ridge", "conditions": {"label_missing": 0}} | study)
        rng, classes = np.random.default_rng(0), np.arange(150) % 3
        views = list(rng.normal(size=(2, 150, 3)))
        views[0][:, 1] += 4 * classes
        data = lmvcat.Dataset(views, np.eye(3)[classes], view_names=["assay", "noise"])
        save_dataset(data, lab.folder / "data.npz")
        (lab.folder / "mine.py").write_text(MINE)
        monkeypatch.chdir(lab.folder)
        return lab

    return make


def explain(capsys, *arguments, expect=0):
    return command(capsys, "explain", "study.yaml", *arguments, expect=expect)


def test_it_trains_only_the_folds_with_no_model_and_is_shown_until_the_trials_change(
    cohort, capsys
):
    run(lab := cohort(conditions={"view_missing": 0.2}))
    said = explain(capsys)
    assert ("Training fold 0" in said, "Training fold 1" in said) == (False, True)
    assert "Correlated features share" in said
    assert "recorded" not in said
    results = Results.load(lab.store)
    (views,), (features,) = view_tables(results), feature_tables(results)
    assert "Macro AUC" in views.about
    drops = {row.cells[0].text: float(row.cells[4].text.split()[0]) for row in views.rows}
    assert drops["assay"] > 0.25
    assert drops["noise"] < 0.03
    assert [cell.text for cell in features.rows[0].cells[:2]] == ["column 2", "assay"]
    assert [row.cells[2].bold for row in features.rows] == [True] + [False] * 5
    assert view_tables(run(lab, {"params.ridge": 2})[0]) == []
    assert view_tables(run(lab)[0]) == [views]


def test_an_ensemble_has_each_folds_weights_and_a_class_the_studys_code(cohort, capsys):
    lab = cohort(baselines=["mine:Mine", "dm2l"], ensembles={"blend": {}}, keep_models="none")
    run(lab)
    (lab.folder / "mine.py").write_text(MINE.replace("-data", "data"))
    for label in ("blend", "mine:Mine"):
        label = next(m.label for m in lab.store.read_plan().methods if label in (m.label, m.name))
        explain(capsys, "--method", label, "--kept-code")
    found = importances(Results.load(lab.store))
    assert [own.unmatched for _, own in found] == [[], []]
    assert [{f.view for f in own.features} for _, own in found] == [{0}, {0, 1}]


def test_a_model_that_trains_otherwise_is_named(cohort, capsys, monkeypatch):
    run(lab := cohort(method="mine:Mine"))
    monkeypatch.setenv("LUCK", "5")
    assert "fold(s) 1 does not give the recorded test scores" in explain(capsys)
    assert "recorded scores again" in view_tables(Results.load(lab.store))[0].notes[-1]


def test_what_it_refuses(cohort, capsys):
    lab = cohort(method="mine:Fleeting", baselines=["prior"])
    run(lab)
    assert "needs a model that scores new rows" in explain(capsys, expect=2)
    shutil.rmtree(lab.store.folder / "trials")
    assert "No fold of prior has finished" in explain(capsys, "--method=prior", expect=2)


def test_the_stored_format_never_changes():
    stored = Importance.model_validate_json(STORED)
    assert (stored.views[0].drops, stored.features[0].rise) == ([0.25], 0.5)
    assert stored.model_dump_json(exclude={"names_digest"}) == STORED


def test_a_refitted_model_of_classes_predicts_one_class_a_row(cohort, capsys):
    run(lab := cohort(method="prior", baselines=["kernel_ridge"], ensembles={"blend": {}}))
    for label in ("prior", "blend"):
        said = command(capsys, "refit", "study.yaml", "--to", label, "--method", label)
        assert "hreshold" not in said
        for name, flags in {"scores": [], "classes": ["--labels"]}.items():
            with pytest.raises(SystemExit, match="0"):
                cli.main(["predict", label, "data.npz", "--out", f"{name}.csv", *flags])
        scores, classes = (
            pd.read_csv(lab.folder / f"{n}.csv", index_col=0) for n in ("scores", "classes")
        )
        assert classes.labels.tolist() == scores.idxmax(axis=1).tolist()
