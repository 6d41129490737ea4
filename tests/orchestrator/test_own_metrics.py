"""Metrics beyond the nine: those for classes, and a user's own."""

import shutil
from zipfile import ZipFile

import numpy as np
import pytest

import lmvcat
from lmvcat.data.npz import save_dataset
from orchestrator.report import write_report
from orchestrator.study.loading import load_study
from tests.orchestrator.in_process import command, prepare, run, train
from tests.orchestrator.report.support import read_table
from tests.support import learnable_data

METRIC = """

from numpy import take_along_axis

K = 2

def best(scores):
    return np.argsort(-scores, axis=1)[:, :K]

def precision(scores, labels, label_mask):
    return take_along_axis(labels, best(scores), 1).mean()
"""
OWN = {"metrics": {"P@2": "toy_method:precision"}}


def precision(scores, labels, label_mask, k=2):
    return np.take_along_axis(labels, np.argsort(-scores, axis=1)[:, :k], 1).mean()


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    monkeypatch.setattr("orchestrator.report.figures.draw_figures", lambda *_: {})


def edit(lab, old, new):
    source = lab.folder / "toy_method.py"
    text = source.read_text()
    source.write_text(text.replace(old, new) if old else text + new)


def recomputed(lab, results, k=2):
    scores = results.predictions()
    labels = lmvcat.load_dataset(lab.folder / "data.npz").labels[scores.index - 1]
    return pytest.approx(precision(scores.to_numpy(), labels, None, k))


def test_a_finished_study_gets_a_metric_from_its_models_own_file_with_nothing_trained(new_lab):
    lab = new_lab(folds=1, search={"trials": 2}, baselines=["prior"], ensembles="best")
    lab.edit(sensitivity={"grid": {"y": [2]}})
    run(lab)
    before = lab.record_files()
    edit(lab, "", METRIC)
    lab.edit(**OWN, report={"metrics": ["P@2", "macro_ap"]})
    for k in (2, 3):
        edit(lab, "K = 2", f"K = {k}")
        results, jobs = run(lab)
        assert (jobs, results.plan.methods[0].version) == ([], 1)
        assert results.summary["P@2.mean"][0] == recomputed(lab, results, k)
        assert results.summary.equals(lab.results().summary)
        assert results.trials.query("stage != 'search'")["val.P@2"].notna().all()
    assert lab.record_files() == before
    header = str(list(read_table(write_report(results), "methods")[0]))
    assert "P@2" in header
    assert "Macro AP" in header
    edit(lab, "self._note_start(", "self.k = K; self._note_start(")
    run(lab)
    edit(lab, "K = 3", "K = 1")
    assert len(run(lab)[1]) == 4  # the model reads K now


def test_editing_the_searchs_own_metric_searches_again_and_no_other_edit_does(new_lab):
    lab = new_lab(method="kernel_ridge", folds=1, search={"trials": 3, "metric": "P@2"}, **OWN)
    lab.edit(baselines=["prior"], ensembles="best")
    edit(lab, "", METRIC)
    first, _ = run(lab)
    searched = first.trials.query("stage == 'search'")
    assert first.finals[0].winner == searched["candidate"][searched["val.P@2"].idxmax()]
    edit(lab, "0.3", "0.4")  # the model beside it
    assert run(lab)[1] == []
    edit(lab, "K = 2", "K = 1")
    second, jobs = run(lab)
    assert [job.record.stage for job in jobs].count("search") == 3
    assert second.finals[2].keys != first.finals[2].keys


def test_a_function_from_python_is_a_metric_too(new_lab):
    lab = new_lab(folds=1)
    results, _ = run(lab, {"metrics": {"p": precision}, "search": {"trials": 2, "metric": "p"}})
    assert results.summary["p.mean"][0] == recomputed(lab, results)


def test_a_metric_that_fails_is_said_once_and_costs_no_trial(new_lab, capsys):
    lab = new_lab(**OWN)
    edit(lab, "", METRIC.replace(".mean()", ".mean() + None"))
    results, _ = train(coordinator := prepare(lab))
    (warning,) = coordinator.listener.warnings
    assert "The metric P@2 failed: TypeError" in warning
    assert results.complete
    assert results.summary["P@2.mean"].isna().all()
    assert "P@2 failed" in command(capsys, "try", lab.file, "--out", lab.out, expect=1)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"search.metric": "acuracy"}, "unknown metric 'acuracy'. Did you mean 'accuracy'"),
        ({"report.metrics": ["p"]}, "unknown metric 'p'"),
        ({"metrics": {"AP": "toy_method:Toy"}}, "a built-in metric has this name"),
        ({"metrics": {"=1+1": "toy_method:Toy"}}, "a metric's name is a letter"),
        ({"metrics": {"p": "toy_method:gone"}}, "has no function 'gone'"),
    ],
)
def test_a_wrong_metric_is_refused(new_lab, overrides, message):
    with pytest.raises(lmvcat.InputError, match=message):
        load_study(new_lab().file, overrides)


def test_accuracy_cannot_search_rows_with_several_labels(new_lab):
    with pytest.raises(lmvcat.InputError, match="accuracy needs one class a row"):
        prepare(new_lab(search={"metric": "accuracy"}))


def test_classes_are_reported_as_classes_and_searched_as_released(new_lab):
    lab, data = new_lab(folds=1, search={"trials": 1}), learnable_data(rows=200)
    classes = data.views[0][:, :3].argmax(axis=1)
    save_dataset(lmvcat.Dataset(data.views, np.eye(3)[classes]), lab.folder / "data.npz")
    results, _ = run(lab)
    assert (results.plan.metric, results.plan.searches[0].metric) == ("macro_auc", "ap")
    scores = results.predictions()
    right = scores.to_numpy().argmax(axis=1) == classes[scores.index - 1]
    assert results.summary["accuracy.mean"][0] == pytest.approx(right.mean())
    header = str(list(read_table(write_report(results), "methods")[0]))
    for title in ("Accuracy", "Balanced accuracy", "Class F1", "Macro AUC", "Macro AP"):
        assert title in header
    assert "1-RL" not in header
    assert run(lab, {"search.metric": "balanced_accuracy"})[0].complete


def test_report_alone_adds_a_built_in_metric(new_lab, capsys):
    run(lab := new_lab())
    report = ("report", lab.file, "--out", lab.out)
    command(capsys, *report, "report.metrics=[macro_ap]")
    assert lab.table("summary")["macro_ap.mean"][0] > 0.5
    assert "Run the study" in command(capsys, *report, "report.metrics=[mine]", expect=2)


def test_an_export_has_the_metric_and_its_bootstrap(new_lab, capsys, monkeypatch):
    lab = new_lab(folds={"count": 3, "split": "given"}, baselines=["prior"], **OWN)
    lab.edit(search={"trials": 1, "metric": "P@2"})
    edit(lab, "", METRIC)
    data = learnable_data(rows=200)
    save_dataset(
        lmvcat.Dataset(data.views, data.labels, test_rows=range(60)), lab.folder / "data.npz"
    )
    table = write_report(run(lab)[0]).parent / "tables" / "differences.md"
    assert "bootstrap" in table.read_text()
    command(capsys, "export", lab.file, "--out", lab.out, "--to", lab.folder / "s.zip")
    ZipFile(lab.folder / "s.zip").extractall(there := lab.folder / "there")
    shutil.rmtree(there / "runs/study/report")
    monkeypatch.chdir(there)
    command(capsys, "report", "study.yaml")
    assert (there / "runs/study/report/tables/differences.md").read_text() == table.read_text()
    assert "def precision" in (there / "toy_method.py").read_text()


@pytest.mark.slow
def test_a_worker_searches_by_a_metric_of_ones_own(new_lab):
    lab = new_lab(folds=1, search={"trials": 2, "metric": "P@2"}, **OWN)
    edit(lab, "", METRIC)
    assert "best validation P@2" in lab.run()
    assert lab.table("summary")["P@2.mean"][0] == recomputed(lab, lab.results())
    lab.assert_mlflow_mirrors_the_store()
