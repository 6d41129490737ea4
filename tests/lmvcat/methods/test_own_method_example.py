"""Runs the example of a method with its own loop."""

import csv
import shutil
import subprocess
import sys

import numpy as np
import pytest

import lmvcat
from tests.support import BIN, ROOT, learnable_data

NAME = "view_ridge:ViewRidge"


@pytest.fixture
def folder(tmp_path):
    shutil.copy(ROOT / "examples" / "view_ridge.py", tmp_path)
    shutil.copy(ROOT / "examples" / "view_ridge.yaml", tmp_path / "own.yaml")
    yield tmp_path
    sys.modules.pop("view_ridge", None)


def test_it_learns_and_survives_saving(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    fold = lmvcat.make_fold(learnable_data(rows=300), view_missing=0.3, label_missing=0.5)
    model = lmvcat.create(NAME, ridge=2).fit(fold.train)
    scores = model.predict_scores(fold.test)
    assert lmvcat.evaluate(scores, fold.test.labels)["macro_auc"] > 0.85
    model.save(folder / "model")
    loaded = lmvcat.load_model(folder / "model", method=NAME)
    np.testing.assert_array_equal(loaded.predict_scores(fold.test), scores)


@pytest.mark.slow
def test_it_gets_a_search_an_ablation_and_a_report(folder):
    command = [BIN / "lmvcat-sweep", "own.yaml", "--in-process"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=1200)
    assert result.returncode == 0, result.stdout + result.stderr
    report = folder / "runs" / "own" / "report"
    with (report / "summary.csv").open() as file:
        ap = {
            (row["method"], row["variant"]): float(row["ap.mean"]) for row in csv.DictReader(file)
        }
    assert ap[NAME, "full"] != ap[NAME, "no_label_mask"]
    assert min(ap[NAME, "full"], ap["dm2l", "full"]) > ap["prior", "full"]
    with (report / "results.csv").open() as file:
        searched = [row for row in csv.DictReader(file) if row["stage"] == "search"]
    assert len({row["param.ridge"] for row in searched if row["method"] == NAME}) == 3
    assert len({row["param.width"] for row in searched if row["method"] == "dm2l"}) == 3
    assert (report / "index.html").is_file()
