"""With one yes/no label, AP is the share of positive rows, whatever a model predicts."""

import pytest

import lmvcat
from lmvcat.data.npz import save_dataset
from orchestrator.report import write_report
from tests.orchestrator.in_process import foreseen, run
from tests.orchestrator.records.releases import SECOND, stored_lab
from tests.orchestrator.report.support import read_table
from tests.support import learnable_data

GRID = {"sampler": "grid", "space": {"x": {"choices": [40, 0.3, 20]}}}


@pytest.fixture
def lab(new_lab):
    lab = new_lab(search=GRID, folds=1)
    save_dataset(learnable_data(rows=200, labels=1), lab.folder / "data.npz")
    return lab


def test_searches_ensembles_and_tables_go_by_macro_auc(lab):
    results, _ = run(lab, {"baselines": ["prior"], "ensembles": "best"})
    assert results.finals[0].point == {"x": 0.3}
    assert results.records[results.finals[2].keys[0]].diagnostics["weights"][0] > 0.4
    page = write_report(results, figures=False)
    for table in ("main", "methods", "other-metrics"):
        text = str(read_table(page, table)).replace("Macro AP", "")
        assert ("Macro AUC" in text) == (table != "other-metrics")
        assert not any(name in text for name in ("AP", "1-RL", "1-Cov", "1-OE"))


def test_a_data_set_with_more_labels_beside_it_keeps_its_search(lab):
    save_dataset(learnable_data(rows=200), lab.folder / "more.npz")
    run(lab, {"dataset": str(lab.folder / "more.npz")})
    lab.edit(dataset=["more.npz", "data.npz"])
    results, jobs = run(lab)
    assert {job.dataset for job in jobs} == {"data"}
    assert [search.metric for search in results.plan.searches] == ["ap", "macro_auc"]
    assert results.plan.metric == "macro_auc"


@pytest.mark.parametrize("metric", ["ap", "auc"])
def test_a_study_that_names_such_a_metric_runs_with_a_warning(lab, capsys, metric):
    said = foreseen(lab, capsys, f"search.metric={metric}")
    assert f"data has one label, so {metric} of search.metric cannot tell models apart" in said
    assert run(lab, {"search.metric": metric})[0].complete


def test_only_what_the_constant_chose_trains_again(new_lab, capsys):
    lab = stored_lab(new_lab, SECOND, "one_label")
    said, before = foreseen(lab, capsys), lab.store.read_records()
    for method in ("ridge:Ridge", "kernel_ridge", "dm2l", "best"):
        assert f"{method} on one_label no longer uses" in said
    results, jobs = run(lab)
    assert {job.record.method for job in jobs} == {"ridge:Ridge", "kernel_ridge", "dm2l"}
    assert results.complete
    assert before.items() <= lab.store.read_records().items()
    assert "no longer uses" not in foreseen(lab, capsys)


@pytest.mark.parametrize("method", ["dm2l", "glocal", "kernel_ridge", "lmvcat"])
def test_a_method_reports_macro_auc_and_a_solver_keeps_its_best_round(method):
    fold, curve = lmvcat.make_fold(learnable_data(200, labels=1), 0.3, 0.5), []
    model = lmvcat.create(method, epochs=2 if method == "kernel_ridge" else 6)
    model.fit(fold.train, fold.validation, on_epoch=lambda _, v: curve.append(v["macro_auc"]))
    kept = model.diagnostics()["epoch_kept"]
    assert kept == 6 if method == "lmvcat" else curve[kept - 1] == max(curve)


def test_a_solver_keeps_its_last_round_where_validation_rows_have_one_class():
    fold = lmvcat.make_fold(learnable_data(200, labels=1))
    negatives = fold.validation.take((fold.validation.labels[:, 0] == 0).nonzero()[0])
    model = lmvcat.create("dm2l", epochs=8).fit(fold.train, negatives)
    assert model.diagnostics()["epoch_kept"] == 8
