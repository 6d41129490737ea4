"""Two things count as the same only where their digests agree."""

import json
import shutil
from itertools import product

import numpy as np
import pytest

import lmvcat
from lmvcat.commands.folds import write_folds
from lmvcat.data.npz import save_dataset
from orchestrator.records.ensembles import mean_weights
from orchestrator.records.labels import read_labels
from orchestrator.report import write_report
from tests.orchestrator.in_process import command, foreseen, run
from tests.orchestrator.records.releases import as_format_1

MASKS = """\
import pathlib
import numpy as np

def hide(data, condition, rng):
    views = rng.random(data.view_mask.shape) >= float(pathlib.Path("rate.txt").read_text())
    views[:, 0] = True
    return views, np.ones(data.labels.shape, bool)
"""
FLIPPED = """\
import pathlib
from lmvcat.methods.shallow.kernel_ridge import KernelRidge

class M(KernelRidge):
    def predict_scores(self, data):
        scores = super().predict_scores(data)
        return 1 - scores if pathlib.Path("bug.txt").read_text() == "1" else scores
"""


@pytest.fixture
def lab(new_lab, monkeypatch):
    lab = new_lab(method="prior")
    monkeypatch.chdir(lab.folder)
    (lab.folder / "gaps.py").write_text(MASKS)
    (lab.folder / "rate.txt").write_text("0.2")
    return lab


def hiding(rate):
    def hide(data, condition, rng):
        views = rng.random(data.view_mask.shape) >= rate
        views[:, 0] = True
        return views, np.ones(data.labels.shape, bool)

    return hide


def test_include_refuses_other_masks_from_functions_of_one_name(lab):
    run(lab, {"name": "other", "folds": {"count": 2, "masks": hiding(0)}})
    with pytest.raises(lmvcat.InputError, match="'other' has other folds on data: its masks"):
        run(lab, {"folds": {"count": 2, "masks": hiding(0.9)}, "report.include": "other"})


def test_include_goes_by_the_masks_and_not_by_their_code(lab):
    lab.edit(folds={"count": 2, "masks": "gaps:hide"})
    run(lab, {"name": "other", "method": "toy_method:Toy"})
    (lab.folder / "gaps.py").write_text(f"# Mine.\n{MASKS}")
    page = write_report(run(lab, {"report.include": "other"})[0], figures=False)
    assert ",Toy," in (page.parent / "tables" / "methods.csv").read_text()
    (lab.folder / "gaps.py").write_text(MASKS)
    (lab.folder / "rate.txt").write_text("0.9")
    with pytest.raises(lmvcat.InputError, match="'other' has other folds"):
        run(lab, {"report.include": "other"})


@pytest.mark.parametrize(
    ("folds", "is_older"), [*product(["file", "given"], [False, True]), ("masks", False)]
)
def test_explain_refuses_folds_that_the_study_never_ran_on(lab, capsys, folds, is_older):
    data = lmvcat.load_dataset("data.npz")

    def write(seed):
        write_folds("data.npz", lab.folder / "f.mat", ["folds=2", f"seed={seed}"])
        tested = np.arange(40) + 40 * seed
        save_dataset(lmvcat.Dataset(data.views, data.labels, test_rows=tested), "data.npz")
        (lab.folder / "rate.txt").write_text(str(seed / 2))

    write(0)
    how = {"file": {"file": "f.mat"}, "given": {"split": "given"}, "masks": {"masks": "gaps:hide"}}
    lab.edit(folds={"count": 2, **how[folds]})
    run(lab)
    if is_older:
        as_format_1(lab)
    write(1)
    said = command(capsys, "explain", lab.file, expect=2)
    assert "no longer those that the study ran on" in said


def test_params_from_keeps_the_caveat_and_doubts_rows_in_another_order(lab, capsys):
    lab.edit(method="toy_method:Toy")
    run(lab, {"name": "first", "search.trials": 2})
    borrowing = {"params_from": "first", "search.per_fold": False}
    page = write_report(run(lab, borrowing)[0], figures=False)
    assert "can be test rows in other folds" in (page.parent / "protocol.tex").read_text()
    assert "cannot check" not in foreseen(lab, capsys, "params_from=first")
    save_dataset(lmvcat.load_dataset("data.npz").take(np.arange(200)[::-1]), "data.npz")
    said = foreseen(lab, capsys, "params_from=first", "search.per_fold=false")
    assert "cannot check that 'first'" in said


@pytest.mark.parametrize("is_older", [False, True])
def test_an_ensemble_follows_a_member_that_ran_again(lab, is_older):
    lab.edit(method="m:M", baselines=["prior"], ensembles="blend", folds=1)
    (lab.folder / "m.py").write_text(FLIPPED)
    (lab.folder / "bug.txt").write_text("1")
    first, _ = run(lab)
    assert mean_weights(first, first.finals[2])["m:M"] < 0.1
    if is_older:
        path = lab.store.trial_folder(first.finals[2].keys[0]) / "record.json"
        record = json.loads(path.read_text())
        record["diagnostics"].pop("predictions", None)
        path.write_text(json.dumps(record | {"format": 1}))
    (lab.folder / "bug.txt").write_text("0")
    shutil.rmtree(lab.store.trial_folder(first.finals[0].keys[0]))
    second, _ = run(lab)
    assert mean_weights(second, second.finals[2])["m:M"] > 0.5
    assert lab.results().summary.equals(second.summary)
    assert first.finals[2].keys[0] in lab.record_files()
    assert run(lab)[0].finals[2].keys == second.finals[2].keys


def test_a_member_that_ran_again_to_the_same_scores_leaves_its_ensemble(lab):
    lab.edit(baselines=["kernel_ridge"], ensembles="blend", folds=1)
    first, _ = run(lab)
    shutil.rmtree(lab.store.trial_folder(first.finals[1].keys[0]))
    second, jobs = run(lab)
    assert (len(jobs), second.finals[2].keys) == (1, first.finals[2].keys)


def test_a_study_stores_its_labels_and_their_names(lab):

    results, _ = run(lab, {"dataset": {"path": "data.npz", "label_names": list("abcde")}})
    labels = read_labels(lab.store, results.plan.datasets[0])
    assert labels.names == list("abcde")
    assert (labels.values == lmvcat.load_dataset("data.npz").labels).all()
