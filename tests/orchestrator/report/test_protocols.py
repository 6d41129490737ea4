"""Statistics, captions and figures follow the split."""

import shutil
from unittest import mock

import numpy as np
import pytest
from scipy import stats

import lmvcat
from lmvcat.data.folds import Condition, draw_rows
from lmvcat.data.npz import save_dataset
from lmvcat.metrics import evaluate_resamples
from orchestrator import run
from orchestrator.records.labels import write_labels
from orchestrator.records.results import Results
from orchestrator.report import bootstrap, write_report
from orchestrator.report.comparisons import Verdict, compare, overall
from orchestrator.report.figures.scores import ratio_curves
from orchestrator.report.joining import joined
from orchestrator.report.significance import bootstrapped
from tests.orchestrator.report.support import MadeUp, noisy, read_table, table_text
from tests.support import learnable_data

ROWS, FOLDS = 200, 5


def simulated_study(folder, rng, condition, split, gain):
    """Least squares on one view each. Both are equally noisy, unless `gain` cleans the first."""
    cause = rng.normal(size=(ROWS, 4))
    views = [cause + noise * rng.normal(size=cause.shape) for noise in (1 - gain, 1)]
    data = lmvcat.Dataset(views, cause > 0.3, test_rows=range(60))
    folds = [draw_rows(data, condition, fold, 0, split, FOLDS) for fold in range(FOLDS)]
    study = MadeUp(folder)
    for variant, view in zip(("full", "other"), views, strict=True):
        sizes = {"n_train": len(folds[0][0]), "n_test": len(folds[0][2])}
        config = study.config([0.0] * FOLDS, variant, **sizes)
        for key, (train, _, test) in zip(config.keys, folds, strict=True):
            scores = view[test] @ np.linalg.lstsq(view[train], data.labels[train])[0]
            study.records[key].test = lmvcat.evaluate(scores, data.labels[test], metrics=["ap"])
            if split == "given":
                study.store.trial_folder(key).mkdir(parents=True, exist_ok=True)
                np.savez(
                    study.store.trial_folder(key) / "predictions.npz", scores=scores, rows=test
                )
    study.plan.datasets[0].split = split
    if split == "given":
        write_labels(study.store, study.plan.datasets[0], data)
    return study.results()


def detections(folder, studies, condition, split, gain=0.0):
    """The share of studies that report a difference, and the share that a plain t-test would."""
    rng = np.random.default_rng(0)
    found = [
        compare(simulated_study(folder, rng, condition, split, gain))[0] for _ in range(studies)
    ]
    plain = stats.ttest_1samp([c.differences for c in found], 0, axis=1).pvalue < 0.05
    return np.mean([c.is_detected for c in found]), plain.mean()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("condition", "split"),
    [
        (Condition(validation_ratio=0.1), "random"),
        (Condition(train_ratio=None), "kfold"),
        (Condition(train_ratio=None), "given"),
    ],
    ids=["7:1:2", "kfold", "given"],
)
def test_with_no_true_effect_each_split_rarely_reports_one(tmp_path, condition, split):
    ours, plain = detections(tmp_path, 500, condition, split)
    print(f"{split}: {ours:.1%}, and by a plain t-test {plain:.1%}")
    assert ours <= 0.06  # a rate of 5% scatters by one point over 500 studies
    assert plain > (0.5 if split == "given" else ours)


def test_the_bootstrap_finds_a_true_effect(tmp_path):
    assert detections(tmp_path, 10, Condition(train_ratio=None), "given", gain=0.8)[0] >= 0.9


def test_conditions_on_the_same_test_rows_gain_no_certainty_from_each_other(tmp_path):
    rng = np.random.default_rng(0)
    results = simulated_study(tmp_path, rng, Condition(train_ratio=None), "given", gain=0.1)
    alone = compare(results)[0].test
    again = [c.model_copy(update={"condition": Condition(0.1)}) for c in results.plan.configs]
    plan = results.plan.model_copy(update={"configs": [*results.plan.configs, *again]})
    (both,) = overall(Results(results.store, plan, {}, results.records))
    assert (len(both.used), both.test.name) == (2, "the paired bootstrap")
    assert both.test.p == pytest.approx(alone.p)


def test_a_later_report_resamples_only_predictions_that_have_changed(tmp_path):
    rng = np.random.default_rng(0)
    results = simulated_study(tmp_path, rng, Condition(train_ratio=None), "given", gain=0.1)

    def tested_again():
        with mock.patch.object(bootstrap, "evaluate_resamples", wraps=evaluate_resamples) as spy:
            again = Results(results.store, results.plan, {}, results.records)
            return compare(again)[0].test, spy.call_count

    first, count = tested_again()
    assert count == len(results.records)
    assert tested_again() == (first, 0)
    file = results.store.trial_folder(next(iter(results.records))) / "predictions.npz"
    stored = dict(np.load(file))
    np.savez(file, **stored | {"scores": 1 - stored["scores"]})
    changed, count = tested_again()
    assert (changed != first, count) == (True, 1)


def test_the_bootstrap_adds_both_variances():
    # The seeds give 1/3 and the rows 2/3, so the standard error is 1, and there are 15 degrees of
    # freedom: 1 / ((1/3)^2 / 2 + (2/3)^2 / 40).
    resampled = np.sqrt(2 / 3) * np.array([0, *[1, -1] * 20])
    test = bootstrapped([1, 2, 3], resampled, n_test=900).test()
    assert test.high - 2 == pytest.approx(2.131, abs=1e-3)


def test_the_new_ratios_are_axes_and_mix_with_the_old(tmp_path, undrawn):
    study = MadeUp(tmp_path)
    for condition in (
        Condition(0.5),
        Condition(0.5, test_view_missing=0.0),
        Condition(0.5, label_noise=0.2),
        Condition(0.5, train_ratio=None),
    ):
        study.config(noisy(0.4), condition=condition)
    names = [picture.name for picture in ratio_curves(joined(study.results()))]
    assert names == ["score-by-test-view-missing", "score-by-label-noise"]
    rows = read_table(write_report(study.results(), figures=False), "methods")
    assert [row["Label noise"] for row in rows] == ["0%", "0%", "0%", "20%"]


@pytest.mark.slow
def test_reports_of_given_and_per_fold_studies(new_lab):
    lab = new_lab(folds={"count": 3, "split": "given"}, search={"trials": 2}, ablations=["deep"])
    data = learnable_data(rows=200)
    save_dataset(
        lmvcat.Dataset(data.views, data.labels, test_rows=range(50)), lab.folder / "data.npz"
    )
    results = run(lab.file, out=lab.out, in_process=True)
    page = write_report(results)
    assert "paired bootstrap" in table_text(page, "differences")
    assert "all have the same test rows" in table_text(page, "methods")
    assert not any(words in page.read_text() for words in ("flatter", "t-test", "70% training"))
    (lab.folder / "data.npz").rename(lab.folder / "moved.npz")
    assert compare(Results.load(lab.store))[0].test == compare(results)[0].test
    assert overall(results)[0].test.p == pytest.approx(compare(results)[0].test.p)
    shutil.rmtree(lab.store.folder / "labels")
    assert compare(Results.load(lab.store))[0].verdict == Verdict.NO_ROWS

    lab.edit(dataset="moved.npz", folds={"count": 3, "split": "kfold"})
    results = run(lab.file, overrides={"search.per_fold": True}, out=lab.out, in_process=True)
    assert "disjoint test rows" in table_text(page, "methods")
    assert "flatter" not in page.read_text()
    winners = [(str(k), str(w.winner)) for k, w in results.finals[0].winners.items()]
    assert [(row["Fold"], row["Candidate"]) for row in read_table(page, "winners")] == winners
    assert len(winners) == 3
    lab.assert_mlflow_mirrors_the_store()
