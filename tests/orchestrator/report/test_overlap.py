"""Captions say how the folds' test rows overlap, whatever made the folds."""

import io

import numpy as np
import pytest

from orchestrator.report import write_report
from tests.orchestrator.report.support import MadeUp, noisy, table_text

FOLDS = range(3)
RANDOM = [np.random.default_rng(fold).permutation(1000)[:150] for fold in FOLDS]
DISJOINT = [np.arange(150) + 150 * fold for fold in FOLDS]
SHIFTED = [np.arange(150) + 10 * fold for fold in FOLDS]


@pytest.mark.parametrize(
    ("test_rows", "caption", "note", "is_fixed"),
    [
        (RANDOM, "overlapping splits of the same rows;", "Folds overlap", False),
        (DISJOINT, "with disjoint test rows;", "Folds have disjoint test rows", False),
        (SHIFTED, "share more of their test rows", "Folds share many", True),
        (RANDOM[:1] * 3, "all have the same test rows;", "Folds have the same test rows", True),
        (DISJOINT[:2], "which are splits of the same rows;", "Folds are splits", False),
    ],
    ids=["random", "disjoint", "shifted", "same", "deleted"],
)
def test_captions_fit_a_fold_files_test_rows(tmp_path, test_rows, caption, note, is_fixed):
    study = MadeUp(tmp_path)
    study.config(noisy(0.4, 3))
    baseline = study.config(noisy(0.3, 3), method="dm2l")
    study.plan.datasets[0].fold_file = "folds.mat"
    for key, rows in zip(baseline.keys, test_rows, strict=False):
        np.savez(buffer := io.BytesIO(), rows=rows)
        files = {"predictions.npz": buffer.getvalue()}
        study.records[key] = study.store.write_record(study.records[key], {}, files)
    page = write_report(study.results(), figures=False)
    text, differences = page.read_text(encoding="utf-8"), table_text(page, "differences")
    assert caption in table_text(page, "methods")
    assert note in differences
    assert text.count(note) == 3  # under the findings, and under both tables of differences
    assert ("overlap" in text) == (test_rows is RANDOM)
    assert ("for those test rows only" in differences) == is_fixed
    assert text.count("for those test rows only") == 4 * is_fixed
