"""The shipped studies for the paper's tables and figures, and for the Pareto front."""

import pytest

from lmvcat.methods.registry import REGISTERED, SUCCESSORS
from orchestrator.report.quoted import published
from orchestrator.study.loading import load_study
from orchestrator.study.values import listed
from tests.orchestrator.report.support import MadeUp


def conditions(study):
    return [condition for grid in listed(study.file.conditions) for condition in grid.expand()]


@pytest.mark.parametrize("name", ["paper-tables-1-3", "paper-table-4", "paper-table-5"])
def test_a_table_study_runs_a_row_for_each_published_one(tmp_path, name):
    study, made_up = load_study(name, {}), MadeUp(tmp_path)
    main, (condition,) = study.specs[0], conditions(study)
    for dataset in study.datasets:
        made_up.dataset(dataset.name, dataset.path)
        entry = made_up.plan.datasets[-1]
        quotes = published(entry, condition, ablations=bool(main.ablations))
        assert len({quote.name for quote in quotes if quote.table}) == len(study.specs) + len(
            main.ablations
        )
    assert main.params == {"preset": "paper"}
    assert study.file.folds == 10


def test_the_figure_studies_vary_what_their_figures_do():
    four, five, six = (load_study(f"paper-figure-{number}", {}) for number in (4, 5, 6))
    assert all(0.5 in (c.view_missing, c.label_missing) for c in conditions(four))
    assert len(set(conditions(four))) == len({c.train_ratio for c in conditions(five)}) == 7
    axes = {tuple(point.overrides) for point in six.specs[0].grid_points}
    assert axes == {("alpha", "beta"), ("gamma",)}


def test_the_frontier_study_searches_both_missing_ratios():
    space = load_study("corel5k-frontier", {}).specs[0].tuning.space
    assert {"view_missing", "label_missing", "alpha", "beta", "gamma"} == set(space)


def test_the_successors_study_runs_all_seven_and_searches_rates_that_suit_the_optimiser():
    assert [spec.name for spec in load_study("corel5k-successors", {}).specs] == [
        "lmvcat",
        *SUCCESSORS,
    ]
    baselines = ["dicnet", {"big": {"method": "dicnet", "params": {"preset": "paper"}}}]
    _, adamw, sgd = load_study(
        "corel5k-successors", {"baselines": baselines, "search.trials": 2}
    ).specs
    assert adamw.tuning.space["learning_rate"].high <= sgd.tuning.space["learning_rate"].low


def test_the_quick_study_differs_from_corel5k_only_in_how_it_searches():
    quick, usual = (load_study(name, {}).as_mapping() for name in ("corel5k-quick", "corel5k"))
    usual["search"] |= {"sampler": "gp", "share": True, "trials": usual["search"]["trials"] // 5}
    assert quick == usual | {"name": "corel5k-quick"}


def test_the_leaderboard_has_every_method_from_its_defaults_and_with_one_budget():
    specs = load_study("leaderboard", {}).specs
    plain, searched = ([s for s in specs if bool(s.tuning) == wanted] for wanted in (False, True))
    names = set(REGISTERED)
    assert sorted(spec.name for spec in plain) == sorted(names)
    assert sorted(spec.name for spec in searched) == sorted(names - {"prior", "auto"})
    assert {(s.tuning.budget, s.tuning.sampler) for s in searched} == {(6, "gp")}
    assert not any(spec.params for spec in specs)


def test_the_best_study_hides_nothing_and_blends_all_its_methods():
    study = load_study("best", {})
    assert [(c.view_missing, c.label_missing) for c in conditions(study)] == [(0, 0)]
    (ensemble,) = study.ensembles
    assert ensemble.label == "best"
    assert ensemble.members == [(spec.label, "full") for spec in study.specs]


def test_the_published_study_trains_each_authors_own_settings_with_no_search():
    specs = load_study("corel5k-published", {}).specs
    assert [spec.name for spec in specs] == ["aimnet", "sip", "drls"]
    assert all(spec.params == {"preset": "paper"} and not spec.tuning for spec in specs)


def test_the_papers_study_has_a_published_row_for_each_method_and_ablation(tmp_path):
    study, made_up = load_study("corel5k-papers", {}), MadeUp(tmp_path)
    assert [spec.name for spec in study.specs] == ["lmvcat", *SUCCESSORS]
    assert all(spec.params == {"preset": "paper"} and not spec.tuning for spec in study.specs)
    made_up.dataset("corel5k", "corel5k")
    place = made_up.plan.datasets[-1], *conditions(study)
    methods, ablations = (published(*place, ablations=flag) for flag in (False, True))
    assert set(SUCCESSORS) <= {quote.name.lower() for quote in methods}
    assert len({quote.name for quote in ablations if quote.table}) == 1 + len(study.main.ablations)
