"""What a reviewer asks for is one line of the study file."""

import statistics

import numpy as np
import pytest

import lmvcat
from lmvcat.data.npz import save_dataset
from lmvcat.errors import InputError
from lmvcat.yaml_text import to_yaml
from orchestrator.report import findings, write_report
from orchestrator.study import sources
from orchestrator.study.loading import load_study
from tests.orchestrator.in_process import prepare, run


def test_more_repeats_train_only_the_new_seeds(new_lab):
    lab = new_lab(folds=3, search={"trials": 2}, baselines=["prior"], ensembles="both")
    lab.edit(sensitivity={"g": {"y": [1, 2]}})
    once, _ = run(lab)
    results, jobs = run(lab, {"folds.repeats": 3})
    assert [job.record.stage for job in jobs] == ["final"] * 12
    assert {job.record.seed % 1000 for job in jobs} == {0, 1, 2}
    assert len({job.record.seed for job in jobs}) == 6
    assert results.complete
    trials = results.trials.query("stage == 'final' and method == 'toy_method:Toy'")
    by_fold = trials.groupby("fold")["test.ap"]
    assert sorted(trials["fold_repeat"]) == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert trials.query("fold_repeat == 0")["test.ap"].mean() == once.summary["ap.mean"][0]
    main = results.summary.iloc[0]
    assert (main["n"], main["ap.std"]) == (3, pytest.approx(statistics.stdev(by_fold.mean())))
    assert f"of {by_fold.var().mean() ** 0.5:.3f} from seeds" in " ".join(findings(results))
    page = write_report(results, figures=False)
    assert "trained with 3 seeds" in (page.parent / "protocol.tex").read_text()
    assert run(lab, {"folds.repeats": 3})[1] == run(lab)[1] == []


def test_seeds_share_no_model_between_test_conditions(new_lab):
    lab = new_lab(folds={"count": 1, "repeats": 2}, conditions={"test_view_missing": [0, 0.3]})
    results, jobs = run(lab)
    assert len(jobs) == 2
    assert results.trials["test.ap"].nunique() == 4


def test_a_sensitivity_grid_has_its_own_folds(new_lab):
    lab = new_lab(folds=1, sensitivity={"g": {"y": [2, 3], "folds": 3}, "h": {"x": [0.1]}})
    plan = prepare(lab).planner.plan
    assert [(c.variant, c.folds) for c in plan.configs[1:]] == [("g", 3), ("g", 3), ("h", 1)]
    with pytest.raises(InputError, match=r"sensitivity\.g\.folds"):
        prepare(lab, {"sensitivity.g.folds": 0})


@pytest.mark.parametrize("sampler", ["tpe", "gp"])
def test_a_search_on_more_folds_keeps_the_trials_that_it_had(new_lab, sampler):
    lab = new_lab(search={"trials": 3, "sampler": sampler})
    before, _ = run(lab)
    for folds in (2, 3):
        results, jobs = run(lab, {"search.folds": folds})
        searched = [job.record.fold for job in jobs if job.record.stage == "search"]
        assert searched == [folds - 1] * 3
        assert results.complete
    columns = ["candidate", "param.x", "val.ap"]
    first, again = (r.trials.query("stage == 'search' and fold == 0") for r in (before, results))
    assert first[columns].to_dict("list") == again[columns].to_dict("list")
    assert run(lab, {"search.folds": 3})[1] == []


def extending(lab, **keys):
    (path := lab.folder / "paper" / "paper.yaml").parent.mkdir(exist_ok=True)
    path.write_text(to_yaml({"extends": "../study.yaml"} | keys))
    return path


def test_a_file_lies_over_the_one_that_it_extends(new_lab):
    lab = new_lab(name="draft", params={"x": 0.1, "y": 2}, baselines=["prior", "logistic"])
    lab.edit(conditions={"view_missing": [0.1, 0.2], "label_missing": 0.5})
    keys = {"params": {"y": 3}, "folds": {"repeats": 2}, "conditions": {"view_missing": [0.3]}}
    path = extending(lab, baselines={"logistic": {"params": {"scaled_C": 2}}}, **keys)
    study = load_study(path, {"seed": 4})
    assert (study.name, study.main.params, study.file.seed) == ("paper", {"x": 0.1, "y": 3}, 4)
    assert [(spec.label, spec.params) for spec in study.specs[1:]] == [
        ("prior", {}),
        ("logistic", {"scaled_C": 2}),
    ]
    mapping = study.as_mapping()
    assert mapping["folds"] == {"count": 2, "repeats": 2}
    assert mapping["conditions"] == {"view_missing": [0.3], "label_missing": 0.5}
    assert mapping["dataset"] == str(lab.folder / "data.npz")
    assert "extends" not in mapping


def test_a_fault_is_placed_in_the_file_that_has_it(new_lab):
    lab = new_lab(params={"x": "much"})
    with pytest.raises(InputError, match=r"study\.yaml:\d+: params\.x"):
        load_study(extending(lab, params={"y": 1}), {})
    with pytest.raises(InputError, match=r"paper\.yaml:1: extends: There is no study file"):
        load_study(extending(lab, extends="nowhere.yaml"), {})
    lab.edit(params={}, baselines=["logistic"])
    with pytest.raises(InputError, match=r"paper\.yaml:\d+: baselines"):
        load_study(extending(lab, baselines={"logistic": {"params": {"D": 2}}}), {})
    lab.edit(extends="paper/paper.yaml")
    with pytest.raises(InputError, match="would extend itself"):
        load_study(extending(lab), {})


def test_conditions_share_one_draw_of_their_rows(new_lab, monkeypatch):
    calls, draw_rows = [], sources.draw_rows
    monkeypatch.setattr(sources, "draw_rows", lambda *a: calls.append(a) or draw_rows(*a))
    prepare(new_lab(folds=2, conditions={"label_missing": [0, 0.2, 0.4]}))
    assert len(calls) == 2


def test_data_past_the_limits_of_auto_is_refused_before_anything_trains(new_lab):
    lab = new_lab(method="prior", baselines=["auto"])
    labels = np.random.default_rng(0).random((20, 5001)) < 0.5
    save_dataset(lmvcat.Dataset([np.ones((20, 2))], labels), lab.folder / "data.npz")
    with pytest.raises(InputError, match="data: auto takes at most 5,000 labels"):
        prepare(lab)
    assert not lab.out.exists()
