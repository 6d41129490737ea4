"""The report of a leave-one-out study, whose folds are too small for an AUC."""

import csv

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import lmvcat
from lmvcat.data.folds import Condition
from orchestrator.records.labels import write_labels
from orchestrator.records.predictions import scores_file
from orchestrator.report import write_report
from orchestrator.report.figures import draw_figures
from orchestrator.report.joining import joined
from tests.orchestrator.report.support import MadeUp, read_table

ROWS = 8
LABELS = np.eye(2)[np.arange(ROWS) % 2]
SCORES = {
    method: 0.6 * np.random.default_rng(seed).random((ROWS, 2)) + gain * LABELS
    for seed, (method, gain) in enumerate({"lmvcat": 0.2, "rival": 0.0}.items())
}


def left_one_out(folder, **report):
    study = MadeUp(folder, report=report)
    study.dataset("toy", rows=ROWS, labels=2)
    vars(study.plan.datasets[0]).update(task="classes", split="kfold")
    study.plan.metric = "macro_auc"
    data = lmvcat.Dataset([LABELS], LABELS, label_names=["a", "b"])
    write_labels(study.store, study.plan.datasets[0], data)
    for method, scores in SCORES.items():
        for ratio in (0.0, 0.4):
            at = {"condition": Condition(ratio), "n_test": 1, "n_train": 6}
            for row, key in enumerate(study.config([0.5] * ROWS, method=method, **at).keys):
                file = scores_file(scores[[row]], np.array([row]))
                study.store.write_file(f"trials/{key}/predictions.npz", file)
    return study


@pytest.mark.parametrize("names", [{}, {"toy": "Renamed"}])
def test_the_tables_score_all_folds_together(tmp_path, names):
    study = left_one_out(tmp_path, names=names, metrics=["macro_auc"])
    del study.records[study.plan.configs[0].keys[-1]]
    page, scores = write_report(study.results(), figures=False), SCORES["lmvcat"]
    unfinished, whole = (
        row["LMVCAT"] for row in read_table(page, "main") if "AUC" in row["Metric"]
    )
    assert whole == f"{roc_auc_score(LABELS, scores):.3f}"
    assert unfinished == f"{roc_auc_score(LABELS[:-1], scores[:-1]):.3f} [n=7]"
    for title, metric in {"AUC": roc_auc_score, "AP": average_precision_score}.items():
        shown = [row[f"{title} LMVCAT"] for row in read_table(page, "by-label")]
        assert shown == [f"{score:.3f}" for score in metric(LABELS, scores, average=None)]


def test_the_figures_show_no_spread_that_the_folds_do_not_have(tmp_path, unrendered):
    parts = draw_figures(joined(left_one_out(tmp_path).results())).values()
    pictures = {picture.name: picture for part in parts for picture in part}
    curve = pictures["score-by-view-missing"]
    assert {row["Standard deviation"] for row in csv.DictReader(curve.csv.splitlines())} == {""}
    assert "bars" not in curve.caption
    assert "." not in {line.get_marker() for line in pictures["forest-baselines"].pdf.axes[0].lines}
    roc = pictures["roc-curves"].pdf.axes[0].lines[1]
    area = np.trapezoid(roc.get_ydata(), roc.get_xdata())
    assert area == pytest.approx(roc_auc_score(LABELS, SCORES["lmvcat"]), abs=0.01)
