"""`sampler: gp`, alone and with `share`."""

import threading

import pytest

from lmvcat.errors import InputError
from orchestrator.driver import dry_run
from orchestrator.engine.jobs import Outcome
from orchestrator.report.search_warnings import is_all_random
from orchestrator.search import gaussian
from orchestrator.search.initial_points import recorded_initial
from orchestrator.search.winners import pareto_front
from orchestrator.study.loading import load_study
from tests.orchestrator.in_process import prepare
from tests.orchestrator.search.made_up import X, hill, points, searched

GP = {"sampler": "gp", "space": X}
SHARED = GP | {"share": True}
TWO = {"view_missing": [0, 0.3]}


def test_the_methods_own_setting_comes_first_and_is_never_pruned(new_lab):
    lab = new_lab(search=GP | {"trials": 5, "pruner": "hyperband"})
    results = searched(lab, lambda r: 0.1 if r.candidate == 0 else 0.9, slots=5)
    first = results.candidate_results(results.plan.searches[0])[0]
    assert (first.candidate.point, first.status) == ({"x": 0.5}, "complete")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("ratios", "trials"), [([0], 5), ([0, 0.3], 3), ([0, 0.1, 0.2, 0.3], 2)])
def test_the_starts_of_all_that_share_lie_in_different_quarters(new_lab, seed, ratios, trials):
    search = SHARED | {"trials": trials}
    results = searched(new_lab(seed=seed, conditions={"view_missing": ratios}, search=search), hill)
    starts = [point["x"] for index in range(len(ratios)) for point in points(results, index)[1:]]
    assert sorted(int(4 * x) for x in starts) == [0, 1, 2, 3]


def test_the_report_counts_the_starts_that_a_stored_search_had(new_lab):
    lab = new_lab(conditions={"view_missing": [0, 0.1, 0.2, 0.3]}, search=SHARED | {"trials": 4})
    results = searched(lab, hill)
    search = results.plan.searches[0]
    assert (recorded_initial(results, search, 4), is_all_random(results, search)) == (4, True)
    for record in results.records.values():
        record.shared_initial_points = 4
    assert (recorded_initial(results, search, 4), is_all_random(results, search)) == (2, False)


def test_proposals_follow_the_order_of_the_scores_and_not_their_sizes(new_lab):
    search = GP | {"trials": 7, "pruner": "none"}
    plain = searched(new_lab(search=search), hill)
    assert points(searched(new_lab(search=search), lambda r: hill(r) ** 9)) == points(plain)


def test_a_space_that_lacks_the_own_setting_is_remarked_on(new_lab, capsys):
    lab = new_lab(search=GP | {"space": {"x": {"low": 0.6, "high": 1}}})
    dry_run(load_study(lab.file, {}), lab.out)
    assert "lacks its own x, 0.5" in " ".join("".join(capsys.readouterr()).split())


def test_categories_pruning_and_several_trials_at_once(new_lab):
    space = X | {"quirk": {"choices": ["none", "a", "b"]}}
    lab = new_lab(search=GP | {"trials": 14, "space": space})

    def score(record):
        is_hopeless = record.candidate == 13  # so that one is pruned, whatever was drawn
        return 0.01 if is_hopeless else hill(record) / (1 if record.params["quirk"] == "b" else 2)

    results = searched(lab, score, slots=3)
    assert results.finals[0].point == {"x": pytest.approx(0.8, abs=0.1), "quirk": "b"}
    assert "pruned" in {record.status for _, record in results.recorded}
    assert len({str(point) for point in points(results)}) == 14


def test_a_missing_ratio_in_the_space_gives_a_front(new_lab):
    space = X | {"view_missing": {"low": 0, "high": 0.5}}
    lab = new_lab(search=GP | {"trials": 8, "space": space})
    results = searched(lab, lambda r: hill(r) - r.condition.view_missing / 5, slots=2)
    (search,) = results.plan.searches
    front = pareto_front(search, results.candidate_results(search))
    assert len({result.candidate.condition for result in front}) == len(front) > 1
    assert results.searches_complete


def test_reports_are_taken_while_a_proposal_is_worked_out(new_lab, monkeypatch):
    lab, answer = new_lab(search=GP | {"trials": 7}), threading.Event()
    searched(lab, hill, overrides={"search.trials": 5})
    coordinator = prepare(lab, search_only=True)
    job = coordinator.take(methods := coordinator.methods_with_work())
    monkeypatch.setattr(gaussian, "most_promising", lambda *_: answer.wait(60) and {"x": 0.123})
    assert coordinator.take(methods) is None
    end = job.record.model_copy(update={"status": "complete", "validation": {"ap": 0.5}})
    assert coordinator.advance(Outcome(end, finished=True))
    answer.set()
    assert coordinator.take(methods).record.point == {"x": 0.123}


def test_conditions_that_want_different_settings_each_get_theirs(new_lab):
    lab = new_lab(conditions=TWO, search=SHARED | {"trials": 12})
    results = searched(lab, lambda r: hill(r, 0.15 if r.condition.view_missing else 0.85))
    assert [c.point["x"] for c in results.finals] == pytest.approx([0.85, 0.15], abs=0.05)
    for search, config in zip(results.plan.searches, results.finals, strict=True):
        winner = results.candidate_results(search)[config.winner]
        assert results.records[winner.candidate.keys[0]].condition == config.condition


def test_results_pass_between_conditions_but_not_between_folds_or_splits(new_lab):
    conditions = [TWO, {"train_ratio": 0.5}]
    study = {"conditions": conditions, "search": SHARED | {"trials": 6, "per_fold": True}}

    def changed(record):
        is_changed = record.fold == 0 and record.condition.view_missing
        return hill(record, 0.1 if is_changed else 0.8)

    one, other = (searched(new_lab(**study), score) for score in (hill, changed))
    differing = [
        (search.fold, search.condition.view_missing, search.condition.train_ratio)
        for index, search in enumerate(one.plan.searches)
        if points(one, index) != points(other, index)
    ]
    assert differing == [(0, 0, 0.7), (0, 0.3, 0.7)]
    assert len({search.pool for search in one.plan.searches}) == 4


def test_a_condition_that_is_added_changes_no_earlier_winner(new_lab):
    lab, trained = new_lab(conditions=TWO, search=SHARED | {"trials": 4}), []
    before = searched(lab, hill).finals
    lab.edit(conditions={"view_missing": [0.1, 0, 0.3]})
    after = searched(lab, lambda record: trained.append(record) or hill(record)).finals
    assert after[1:] == before
    assert [record.condition.view_missing for record in trained] == [0.1] * 4


def test_share_needs_the_gp_sampler(new_lab):
    with pytest.raises(InputError, match="Add `sampler: gp`"):
        load_study(new_lab(search={"share": True}).file, {})
