"""Scores by label, and what else the report reads from the labels."""

import shutil

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import lmvcat
from orchestrator.records.labels import write_labels
from orchestrator.report import findings, write_report
from orchestrator.report.contents import files_for_labels
from orchestrator.report.joining import joined
from orchestrator.report.labels import LabelFacts
from orchestrator.report.tables import labels as label_tables
from tests.orchestrator.report.support import MadeUp, read_table

TESTS = [np.arange(20), np.arange(20, 40)]


@pytest.fixture
def scored(tmp_path):
    """Rows from 30 on have no label, and `rare` has one positive, in the first fold."""
    study, rng = MadeUp(tmp_path), np.random.default_rng(0)
    labels, known = np.zeros((40, 3), bool), rng.random((40, 3)) < [0.8, 2, 2]
    labels[:30, 0], labels[:30:2, 1], labels[3, 2] = True, True, True
    labels[:10:2, 0], known[1:30:2] = False, True
    scores = rng.integers(5, size=labels.shape) / 4  # with ties
    for key, rows in zip(study.config([0.5, 0.6]).keys, TESTS, strict=True):
        study.store.trial_folder(key).mkdir(parents=True)
        np.savez(study.store.trial_folder(key) / "predictions.npz", scores=scores[rows], rows=rows)
    data = lmvcat.Dataset([scores], labels, label_mask=known, label_names=["sky", "=sea", "rare"])
    write_labels(study.store, study.plan.datasets[0], data)
    return study, scores, labels, known


def test_each_label_has_its_name_positives_and_scores(scored):
    study, scores, labels, known = scored
    sky, sea, rare = read_table(write_report(study.results(), figures=False), "by-label")
    assert [(row["Label"], row["Positives"]) for row in (sea, rare)] == [
        ("'=sea", "15"),
        ("rare", "1"),
    ]
    folds = [rows[known[rows, 0]] for rows in TESTS]
    for title, metric in {"AUC": roc_auc_score, "AP": average_precision_score}.items():
        mean = np.mean([metric(labels[rows, 0], scores[rows, 0]) for rows in folds])
        assert sky[f"{title} LMVCAT"] == f"{mean:.3f}"
    assert rare["AUC LMVCAT"].endswith("[n=1]")
    assert "No label is positive in 25% of the rows of toy" in findings(study.results())[1]


def test_without_the_labels_it_says_so_unless_an_export_stored_what_it_needs(scored):
    study = scored[0]
    page = write_report(study.results(), figures=False)
    before = read_table(page, "by-label"), findings(study.results())
    files = files_for_labels(study.results())
    shutil.rmtree(study.store.folder / "labels")
    assert "lacks the labels of toy" in write_report(study.results(), figures=False).read_text(
        "utf-8"
    )
    assert not list(page.parent.glob("tables/by-label.*"))
    for name, content in files.items():
        study.store.write_file(name, content)
    shutil.rmtree(page.parent)
    page = write_report(study.results(), figures=False)
    assert (read_table(page, "by-label"), findings(study.results())) == before


def test_the_worst_labels_are_named(tmp_path, monkeypatch):
    study = MadeUp(tmp_path)
    study.config([0.5])
    facts, aucs = LabelFacts(list("abcde"), [9] * 5, 0.0), np.array([[0.9, 0.6, 0.8, 0.5, 0.7]] * 2)
    monkeypatch.setattr(label_tables, "label_facts", lambda *_: facts)
    monkeypatch.setattr(label_tables, "label_scores", lambda *_: {"key": aucs})
    (table,) = label_tables.label_tables(joined(study.results()))
    assert "lowest AUC for d (0.500), b (0.600) and e (0.700)." in table.about
