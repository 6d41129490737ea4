"""Under the default settings, no score is flattered."""

import shutil

import numpy as np
import pytest

import lmvcat
from benchmarks import protocols
from lmvcat.data.folds import Condition, draw_rows
from lmvcat.data.npz import save_dataset
from lmvcat.methods.auto import members
from orchestrator.records.labels import read_labels
from orchestrator.records.predictions import read_scores
from orchestrator.records.results import Results
from orchestrator.report import write_report
from orchestrator.report.caveats import caveats
from orchestrator.report.comparisons import compare
from orchestrator.report.protocol import Protocol
from orchestrator.report.significance import corrected
from tests.orchestrator.in_process import command, prepare, run

SEARCH = {"trials": 2}
RIVAL = {"method": "toy_method:Toy", "search": SEARCH}


@pytest.mark.parametrize("stratify", [False, True])
@pytest.mark.parametrize("groups", [None, np.arange(120) // 3])
def test_holdout_keeps_the_first_random_fold_and_its_validation_rows(groups, stratify):
    data = lmvcat.Dataset([np.ones((120, 1))], np.eye(3)[np.arange(120) // 40], groups=groups)
    first, *later = (draw_rows(data, Condition(), k, 1, "holdout", 4, stratify) for k in range(4))
    random = draw_rows(data, Condition(), 0, 1, "random", 4, stratify)
    assert [part.tolist() for part in first] == [part.tolist() for part in random]
    assert len({frozenset(parts[2]) for parts in (first, *later)}) == 4
    for train, validation, test in later:
        assert validation.tolist() == first[1].tolist()
        assert sorted([*train, *validation, *test]) == list(range(120))
        assert abs(len(test) - len(first[2])) <= 3
        assert groups is None or set(groups[train]).isdisjoint(groups[test])


@pytest.mark.parametrize(
    ("keys", "split", "searches"),
    [
        ({}, "random", 0),
        ({"search": SEARCH}, "holdout", 1),
        ({"baselines": [{"rival": RIVAL}]}, "holdout", 1),
        ({"search": SEARCH | {"per_fold": True}}, "random", 2),
        ({"search": SEARCH, "folds.split": "random"}, "random", 2),
        ({"search": SEARCH, "folds.split": "kfold"}, "kfold", 2),
        ({"baselines": [{"rival": RIVAL}], "folds.split": "kfold"}, "kfold", 2),
        ({"search": SEARCH | {"per_fold": False}, "folds.split": "random"}, "random", 1),
    ],
)
def test_the_defaults_of_the_split_and_of_per_fold(new_lab, keys, split, searches):
    results = prepare(new_lab(), keys).results()
    assert (results.plan.datasets[0].split, len(results.plan.searches)) == (split, searches)
    is_flattered = keys.get("search", {}).get("per_fold") is False
    assert ("can be test rows" in " ".join(Protocol(results).paragraphs())) == is_flattered


def test_outside_predictions_keep_the_random_folds(new_lab):
    lab = new_lab(search=SEARCH, baselines=[{"theirs": {"predictions": "{fold}.npy"}}])
    for fold in range(2):
        shape = lmvcat.load_dataset(lab.folder / "data.npz").labels.shape
        np.save(lab.folder / f"{fold}.npy", np.full(shape, 0.5))
    plan = prepare(lab).planner.plan
    assert (plan.datasets[0].split, len(plan.searches)) == ("random", 2)


@pytest.mark.parametrize("seed", range(10))
def test_no_validation_score_of_a_search_depends_on_the_test_rows_that_it_serves(new_lab, seed):
    rng = np.random.default_rng(seed)
    split = [None, "holdout", "random", "kfold", "given"][seed % 5]
    lab = new_lab(folds={"count": 3} | ({"split": split} if split else {}), seed=seed)
    lab.edit(conditions={"validation_ratio": [0.1, 0.2]}, search={"trials": 1})
    if seed >= 5:
        lab.edit(search={"trials": 1, "at": {"validation_ratio": 0.2}})
    data = lmvcat.load_dataset(path := lab.folder / "data.npz")
    save_dataset(data := lmvcat.Dataset(data.views, data.labels, test_rows=range(40)), path)
    before = prepare(lab)
    config = before.planner.plan.finals[rng.integers(2)]

    def validated_on(coordinator, fold):
        (same,) = (c for c in coordinator.planner.plan.finals if c.condition == config.condition)
        (search,) = (
            s for s in coordinator.planner.plan.searches if s.id == same.fold_plans[fold].search
        )
        source = coordinator.keys.sources["data"]
        layouts = (source.layout(search.condition, k) for k in search.fold_numbers)
        parts = (layout.take(source.data, layout.validation_rows) for layout in layouts)
        return [part.digest() for part in parts]

    for fold in range(3):
        test_rows = before.keys.sources["data"].layout(config.condition, fold).test_rows
        views, labels = [view.copy() for view in data.views], data.labels.copy()
        views[0][test_rows] += 1
        labels[test_rows] = 1 - labels[test_rows]
        save_dataset(lmvcat.Dataset(views, labels, test_rows=range(40)), path)
        assert validated_on(prepare(lab), fold) == validated_on(before, fold)


def test_a_search_on_noise_is_at_chance_unless_per_fold_is_switched_off():
    default, per_fold, shared = protocols.optimism(splits=20, draws=50)
    assert max(abs(default.value), abs(per_fold.value)) < 3  # standard errors
    assert shared.value > 6


def test_the_test_under_holdout_allows_for_the_shared_validation_rows(new_lab):
    results, _ = run(new_lab(folds={"count": 4, "split": "holdout"}, baselines=["prior"]))
    (comparison,) = compare(results)
    plain = corrected(comparison.differences, 30 / 140).test()
    widening = np.sqrt((1 / 4 + 30 / 140 + 2 / 3) / (1 / 4 + 30 / 140))
    assert comparison.test.high - comparison.mean == pytest.approx(
        widening * (plain.high - comparison.mean)
    )


@pytest.mark.parametrize("per_fold", [False, True])
def test_a_search_that_had_such_a_pruner_keeps_its_complete_trials(new_lab, monkeypatch, per_fold):
    lab = new_lab(search={"trials": 3, "metric": "macro_f1", "per_fold": per_fold})
    with monkeypatch.context() as patch:
        patch.setattr("orchestrator.planning.expansion._Expansion._pruner", lambda *_: "median")
        before, _ = run(lab)
    results, jobs = run(lab)
    assert results.plan.searches[0].id != before.plan.searches[0].id
    assert jobs == []
    assert results.summary.equals(before.summary)


def test_a_search_is_not_pruned_by_another_metric(new_lab):
    lab = new_lab(folds=1, search={"trials": 9, "sampler": "random", "pruner": "median"})

    def statuses(metric):
        return {record.status for _, record in run(lab, {"search.metric": metric})[0].recorded}

    assert statuses("ap") == {"complete", "pruned"}
    assert statuses("macro_f1") == statuses("auc") == {"complete"}  # the toy reports only AP
    warnings = prepare(lab, {"search.metric": "macro_f1"}).listener.warnings
    assert any("macro_f1 is not computed after each epoch" in text for text in warnings)


def test_refit_gives_auto_the_members_that_its_folds_tested(new_lab, capsys, monkeypatch):
    for name in ("_WIDE", "_Z_SCORE", "_TREES", "_GREEDY", "_DM2L"):
        monkeypatch.setattr(members, name, members.Member(name, "prior", {}))
    monkeypatch.setattr(members, "_LINEAR", [])
    monkeypatch.setattr(members, "LARGE_ROWS", 170)  # a fold trains on 140 rows of 200
    chosen, choose_members = [], members.choose_members

    def noting(*arguments):
        chosen.append(choose_members(*arguments))
        return chosen[-1]

    monkeypatch.setattr("lmvcat.methods.auto.method.choose_members", noting)
    run(lab := new_lab(method="auto", folds=1, params={"networks": False}))
    command(capsys, "refit", lab.file, "--out", lab.out, "--to", lab.folder / "model")
    assert len(chosen) > 1
    assert all(line_up == chosen[0] for line_up in chosen)


def test_leave_one_out_is_scored_over_the_pooled_test_rows(new_lab):
    from sklearn.metrics import average_precision_score, roc_auc_score

    lab = new_lab(method="logistic", folds={"count": 16, "split": "kfold"}, baselines=["prior"])
    truth = np.arange(16) % 2
    features = truth[:, None] + np.random.default_rng(0).normal(size=(16, 2))
    save_dataset(lmvcat.Dataset([features], truth[:, None]), lab.folder / "data.npz")
    results, _ = run(lab)
    parts = [read_scores(lab.store, key, "predictions.npz") for key in results.finals[0].keys]
    scores, rows = map(np.concatenate, zip(*parts, strict=True))
    main, prior = results.summary.to_dict("records")
    assert main["macro_auc.mean"] == pytest.approx(roc_auc_score(truth[rows], scores))
    assert main["macro_ap.mean"] == pytest.approx(average_precision_score(truth[rows], scores))
    assert np.isnan(main["macro_auc.std"])
    assert prior["macro_ap.mean"] < 0.6
    (comparison,) = compare(results)
    assert comparison.mean == pytest.approx(prior["macro_auc.mean"] - main["macro_auc.mean"])
    assert comparison.test.low < comparison.mean < comparison.test.high
    assert "too few test rows for Macro AUC" in write_report(results, figures=False).read_text()

    shutil.rmtree(lab.store.folder / "labels")  # as in an export
    assert read_labels(lab.store, results.plan.datasets[0]) is None
    assert Results.load(lab.store).summary["macro_auc.mean"][0] == main["macro_auc.mean"]


def test_a_reader_s_warning_reaches_the_caveats(new_lab):
    lab = new_lab(dataset={"path": "told.csv", "allow_leaks": True}, method="prior")
    rows = (f"{n * 7 % 11},{n % 2},{n % 2}" for n in range(60))
    (lab.folder / "told.csv").write_text("\n".join(["size,hint,label", *rows]))
    (caveat,) = (text for text in caveats(run(lab)[0]) if text.startswith("told: "))
    assert "A feature gives a label away in every row" in caveat
