"""No search whose winner a final trial takes has seen that fold's test rows."""

import shutil

import pytest

import lmvcat
from lmvcat.data.fold_file import write_fold_file
from lmvcat.data.folds import Condition, draw_layout
from orchestrator import driver
from orchestrator.study.loading import load_study
from tests.orchestrator.in_process import prepare, run

X = {"x": {"low": 0, "high": 1}}
LATER = {"name": "later", "params_from": "study", "search": None}


def dry_run(lab, capsys, overrides=None):
    capsys.readouterr()
    driver.dry_run(load_study(lab.file, overrides or {}), lab.out)
    return capsys.readouterr().err


def searched_at(lab):
    return [str(search.condition) for search in prepare(lab).planner.plan.searches]


def fold_file(lab, name, seed, train_ratio):
    data, condition = lmvcat.load_dataset(lab.folder / "data.npz"), Condition(0, 0, train_ratio)
    path = lab.folder / f"{name}_MaskRatios_0_LabelMaskRatio_1_TraindataRatio_{train_ratio}.mat"
    write_fold_file(path, condition, [draw_layout(data, condition, 0, seed)])
    return {"file": str(path), "count": 1}


@pytest.mark.parametrize("space", [X, X | {"view_missing": {"low": 0, "high": 0.4}}])
def test_a_split_that_search_at_would_see_gets_its_own_search(new_lab, capsys, space):
    at = {"label_missing": 0.2, "train_ratio": 0.7}
    lab = new_lab(
        conditions={"train_ratio": [0.5, 0.7, 0.8]},
        search={"trials": 2, "folds": 2, "at": at, "space": space, "retune_ablations": True},
        ablations=["deep"],
        sensitivity={"g": {"y": [1, 2]}},
        baselines=[{"rival": {"method": "toy_method:Toy"}}],
    )
    plan, data = prepare(lab).planner.plan, lmvcat.load_dataset(lab.folder / "data.npz")
    searches = {search.id: search for search in plan.searches}
    for config in plan.configs:
        for fold in range(2):
            used = draw_layout(data, searches[config.search].condition, fold, 0)
            tested = draw_layout(data, config.condition, fold, 0).test_rows
            assert set(tested).isdisjoint([*used.train_rows, *used.validation_rows])
    own = [
        s.condition for s in plan.searches if (s.method, s.variant) == ("toy_method:Toy", "full")
    ]
    assert [(c.label_missing, c.train_ratio) for c in own] == [(0.2, 0.5), (0.2, 0.7), (0.2, 0.8)]
    assert "would see 20 of the 50 test rows of fold 0" in dry_run(lab, capsys)


def test_a_dry_run_that_reads_no_data_shows_the_extra_search_too(new_lab, capsys):
    search = {"at": {"train_ratio": 0.7}}
    lab = new_lab(dataset="corel5k", conditions={"train_ratio": [0.5, 0.8]}, search=search)
    assert "would see about 40% of the test rows" in dry_run(lab, capsys)


@pytest.mark.parametrize(
    ("label_missing", "expected"),
    [
        (0.5, ["0.3 / 0.5 / 0.5"]),
        ([0.2, 0.5], ["0.3 / 0.2 / 0.5", "0.3 / 0.5 / 0.5"]),
        ([0, 0.5], ["0.3 / 0 / 0.5"]),
    ],
)
def test_search_at_fills_its_gaps_from_the_conditions(new_lab, label_missing, expected):
    lab = new_lab(
        conditions={"view_missing": [0.1, 0.3], "label_missing": label_missing, "train_ratio": 0.5},
        search={"at": {"view_missing": 0.3}},
        baselines=[{"rival": {"method": "toy_method:Toy"}}],
    )
    assert sorted(searched_at(lab)) == sorted(expected * 2)


@pytest.mark.parametrize(
    ("conditions", "reason"),
    [
        ({"train_ratio": 0.5}, "condition was 0.3 / 0 / 0.7, and is 0.3 / 0 / 0.5"),
        ({"label_missing": 0.5}, "condition was 0.3 / 0 / 0.7, and is 0.3 / 0.5 / 0.7"),
    ],
)
def test_a_stored_wrong_result_is_named_and_runs_again(
    new_lab, capsys, monkeypatch, conditions, reason
):
    search = {"trials": 1, "at": {"view_missing": 0.3}}
    lab = new_lab(conditions=conditions, folds=1, search=search, baselines=["prior"])
    with monkeypatch.context() as released:
        target = "orchestrator.planning.expansion._Expansion._search_condition"
        released.setattr(target, lambda *_: Condition(0.3))
        run(lab)
    before = lab.record_files()
    (line,) = [line for line in dry_run(lab, capsys).splitlines() if "no longer uses" in line]
    assert reason in line
    assert [job.record.stage for job in run(lab)[1]] == ["search"]  # and the same point wins
    assert before.items() < lab.record_files().items()
    assert "no longer uses" not in dry_run(lab, capsys)


def test_params_from_is_refused_where_its_search_saw_test_rows(new_lab, capsys):
    lab = new_lab(folds=1, search={"trials": 1})
    run(lab)
    lower = {"conditions.train_ratio": 0.4}
    for change in (lower, {"folds": fold_file(lab, "a", seed=0, train_ratio=0.4)}):
        with pytest.raises(lmvcat.InputError, match="seen 30 of the 60 test rows of fold 0"):
            prepare(lab, LATER | change)
    for change in ({"conditions.train_ratio": 0.8}, {"folds": fold_file(lab, "b", 0, 0.7)}):
        assert dry_run(lab, capsys, LATER | change) == ""
    for change in ({"seed": 1}, {"conditions.train_ratio": 0.8, "folds": 3}):
        with pytest.raises(lmvcat.InputError, match="so the scores would be too high"):
            prepare(lab, LATER | change)
    flattered = LATER | {"seed": 1, "search": {"per_fold": False}}
    assert "has another seed" in dry_run(lab, capsys, flattered)
    assert dry_run(lab, capsys, LATER | {"folds": 3}) == ""

    run(lab, LATER)
    chained = LATER | lower | {"name": "last", "params_from": "later"}
    with pytest.raises(lmvcat.InputError, match="the search of 'study'"):
        prepare(lab, chained)
    shutil.rmtree(lab.store.folder)
    with pytest.raises(lmvcat.InputError, match=r"cannot check that 'study'.*per_fold=false"):
        prepare(lab, chained)
    assert "cannot check" in dry_run(lab, capsys, chained | {"search": {"per_fold": False}})


def test_params_from_compares_the_rows_of_the_other_studys_fold_file(new_lab, capsys):
    lab = new_lab(search={"trials": 1})
    lab.edit(folds=fold_file(lab, "a", seed=3, train_ratio=0.7))
    run(lab)
    assert dry_run(lab, capsys, LATER | {"seed": 1}) == ""
    for folds in (1, fold_file(lab, "b", seed=4, train_ratio=0.7)):
        with pytest.raises(lmvcat.InputError, match="test rows of fold 0"):
            prepare(lab, LATER | {"folds": folds})
