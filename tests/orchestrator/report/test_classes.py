"""The report of a cohort."""

import csv
import io
import shutil
from zipfile import ZipFile

import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix, roc_auc_score

import lmvcat
from lmvcat.data.npz import save_dataset
from orchestrator.records.results import Results
from orchestrator.records.store import Store
from orchestrator.report import write_report
from orchestrator.report.comparisons import compare
from orchestrator.report.contents import files_for_labels
from orchestrator.report.figures.canvas import paper_style
from orchestrator.report.figures.classes import calibration_curves, confusion_matrices, roc_curves
from orchestrator.report.joining import joined
from orchestrator.report.labels import FALSE_POSITIVE_RATES, curves_of
from orchestrator.report.protocol import Protocol
from tests.orchestrator.in_process import command, run
from tests.orchestrator.report.support import ODD_NAMES
from tests.support import learnable_data


def cohort(lab, labels):
    views = np.random.default_rng(0).normal(size=(2, len(labels), 3))
    views[0][:, : labels.shape[1]] += 2 * labels
    names = ODD_NAMES[: labels.shape[1]]
    save_dataset(lmvcat.Dataset(list(views), labels, label_names=names), lab.folder / "data.npz")
    return run(lab)[0]


def figures(results):
    kinds = confusion_matrices, roc_curves, calibration_curves
    with paper_style(2):
        return {picture.name: picture.csv for kind in kinds for picture in kind(joined(results))}


def test_the_curves_are_scikit_learns_on_the_known_labels():
    rng = np.random.default_rng(0)
    classes, known = rng.integers(3, size=900), rng.random((900, 3)) < 0.8
    true = np.eye(3, dtype=bool)[classes]
    scores = (0.7 * rng.random((900, 3)) + 0.25 * true).round(2) + 0.001
    folds = [(scores[r], (true & known)[r], known[r]) for r in np.split(np.arange(900), 2)]
    curves, told = curves_of(folds), (true & known).any(axis=1)
    assert (curves.confusion == confusion_matrix(classes[told], scores[told].argmax(1))).all()
    areas = [roc_auc_score(t[k[:, c], c], s[k[:, c], c]) for s, t, k in folds for c in range(3)]
    area = np.trapezoid(curves.true_positive_rates, FALSE_POSITIVE_RATES)
    assert area == pytest.approx(np.mean(areas), abs=0.002)
    counts, sums, positives = curves.calibration.T
    wanted = calibration_curve(true[known], scores[known], n_bins=10)
    np.testing.assert_allclose((positives / counts, sums / counts), wanted)
    constant = curves_of([(np.full((900, 3), 0.3), true, np.ones_like(true))])
    np.testing.assert_allclose(constant.true_positive_rates, FALSE_POSITIVE_RATES)


def test_one_label_has_the_curves_and_several_labels_have_none(new_lab, unsaved):
    lab = new_lab(method="kernel_ridge")
    assert figures(run(lab)[0]) == {}
    assert list(figures(cohort(lab, np.arange(300)[:, None] % 2))) == ["roc-curves", "calibration"]


@pytest.mark.usefixtures("unsaved")
def test_an_export_rebuilds_the_figures_and_the_explanation(new_lab, capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("orchestrator.report.figures.draw_figures", lambda *_: {})
    folds = {"count": 3, "split": "kfold", "stratify": True}
    lab = new_lab(method="kernel_ridge", baselines=["prior"], folds=folds)
    results = cohort(lab, np.eye(3)[np.arange(90) % 3])
    drawn = figures(results)
    assert (
        sum(int(row["Rows"]) for row in csv.DictReader(io.StringIO(drawn["confusion-matrix"])))
        == 90
    )
    page = write_report(results)
    assert "Feature importance" not in page.read_text()
    command(capsys, "explain", lab.file, "--out", lab.out)
    assert "Feature importance" in page.read_text()
    tables = {p.name: p.read_text() for p in page.parent.glob("tables/*-importance.*")}
    assert len(tables) == 6
    command(capsys, "export", lab.file, "--out", lab.out, "--to", tmp_path / "all.zip")
    with ZipFile(tmp_path / "all.zip") as archive:
        archive.extractall(tmp_path / "there")
    shutil.rmtree((store := Store(tmp_path / "there/runs", "study")).folder / "report")
    assert not (store.folder / "labels").exists()
    page = write_report(exported := Results.load(store))
    assert figures(exported) == drawn
    assert {p.name: p.read_text() for p in page.parent.glob("tables/*-importance.*")} == tables


def test_the_protocol_says_what_hidden_labels_leave_of_the_classes(new_lab):
    lab = new_lab(method="prior", conditions={"label_missing": [0, 0.5]})
    results = cohort(lab, np.eye(3)[np.arange(3000) % 3])
    assert (
        "Labels are hidden in training rows only, as whole rows of each class. With 50% of the "
        "labels missing, 50% of the training rows are left unlabelled."
    ) in Protocol(results).paragraphs()[0]


def test_the_bootstrap_draws_whole_groups_also_in_an_export(new_lab):
    """Eight copies of each test row, as a group, tell no more than the row alone."""
    data, tests = learnable_data(rows=100), []
    for copies in (1, 8):
        lab = new_lab(method="prior", baselines=["kernel_ridge"])
        rows = np.r_[np.arange(80), np.repeat(np.arange(80, 100), copies)]
        conditions = {"label_missing": 0, "validation_ratio": 12 / len(rows)}
        lab.edit(folds={"count": 3, "split": "given"}, conditions=conditions)
        views = [view[rows] for view in data.views]
        copied = lmvcat.Dataset(views, data.labels[rows], test_rows=rows >= 80, groups=rows)
        save_dataset(copied, lab.folder / "data.npz")
        tests.append(compare(results := run(lab)[0])[0].test)
    assert tests[0].name == "the paired bootstrap"
    assert (tests[1].low, tests[1].high) == pytest.approx((tests[0].low, tests[0].high))
    assert "which keep groups whole" in Protocol(results).paragraphs()[-1]
    for name, content in files_for_labels(results).items():
        lab.store.write_file(name, content)
    shutil.rmtree(lab.store.folder / "labels")
    assert compare(Results.load(lab.store))[0].test == tests[1]
