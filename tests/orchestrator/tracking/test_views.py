"""What MLflow's saved views, its mean curves and its description show of a study."""

import json

import pytest

from orchestrator.tracking import layout, sync
from orchestrator.tracking.tracker import Tracker
from orchestrator.tracking.uris import default_uri
from tests.orchestrator.in_process import run
from tests.orchestrator.lab import Lab
from tests.orchestrator.tracking.support import copy_empty_database, curves, runs_of, study_in


def view_rows(client, experiment):
    """For each saved search view, the runs that its own filter and order give."""
    found = client.get_experiment_by_name(experiment)
    views = [
        json.loads(json.loads(v)["state"]) for k, v in sorted(found.tags.items()) if "search" in k
    ]
    return [
        client.search_runs(
            [found.experiment_id], view["searchFilter"], order_by=[f"{view['orderByKey']} DESC"]
        )
        for view in views
    ]


@pytest.mark.parametrize("folds", [1, 2])
def test_a_search_view_has_one_row_a_candidate_with_the_winner_first(tmp_path, folds):
    # The last two tie, and the earlier of them wins.
    space = {"x": {"choices": [0.3]}, "pause": {"choices": [0, 1e-9]}, "y": {"choices": [1e3, 1]}}
    search = {"folds": folds, "sampler": "grid", "pruner": "none", "space": space}
    lab = Lab(tmp_path, folds=1, search=search, conditions={"view_missing": [0, 0.3]})
    results, _ = run(lab, {"keep_models": "none"})
    copy_empty_database(lab.out)
    sync(results, default_uri(lab.out), print)
    views = view_rows(lab.mlflow()[0], "study")
    assert len(views) == 2
    for config, search in zip(results.finals, results.plan.searches, strict=True):
        ratio = str(config.condition.view_missing)
        (rows,) = (rows for rows in views if rows[0].data.tags["view_missing"] == ratio)
        scores = sorted((own.score for own in results.candidate_results(search)), reverse=True)
        assert [row.data.metrics["val.ap"] for row in rows] == scores
        assert rows[0].data.tags["candidate"] == str(config.winner)
        assert [row.data.tags.get("winner") for row in rows] == ["true", None, None, None]


def test_a_summary_has_the_mean_curve_at_the_epochs_that_all_its_folds_reached(tmp_path):
    study = study_in(tmp_path)
    for trial, history in zip(study.results.planned, (curves(3), curves(2, 0.2)), strict=True):
        study.record(trial, history=history)

    def mean_curve():
        study.sync()
        (summary,) = study.runs("tags.kind = 'summary'")
        parents = {run.data.tags[layout.PARENT_TAG] for run in study.trial_runs()}
        assert parents == {summary.info.run_id}
        return [(step, round(value, 9)) for step, value in study.history(summary, "curve.ap")]

    assert mean_curve() == [(1, 0.11), (2, 0.12)]
    study.plan(folds=3)
    study.record(study.results.planned[2], history=curves(3, 0.4))
    assert mean_curve() == [(1, 0.21), (2, 0.22)]


def test_progress_is_told_and_a_settled_trial_is_not_looked_at_again(tmp_path, monkeypatch):
    study, read = study_in(tmp_path, folds=4), []
    tracker, stamp = Tracker(study.uri, study.store, print), layout.record_stamp
    monkeypatch.setattr(layout, "record_stamp", lambda r: read.append(r.key) or stamp(r))
    for trial in study.results.planned[:3]:
        study.record(trial)
        read.clear()
        list(tracker.steps(study.results, {}, last=False, report=None))
        assert set(read) == {trial.key}
    found = study.client.get_experiment_by_name("study")
    assert found.tags[layout.NOTE_TAG] == "Progress: 3 of 4 trials recorded (75%), running"
    (summary,) = study.runs("tags.kind = 'summary'")
    assert (summary.data.tags["progress"], summary.info.status) == ("3 of 4", "RUNNING")

    study.client.set_experiment_tag(found.experiment_id, layout.NOTE_TAG, "My own words")
    study.finish().sync()
    assert study.client.get_experiment_by_name("study").tags[layout.NOTE_TAG] == "My own words"


def test_two_studies_can_share_an_experiment_whose_name_has_slashes(tmp_path):
    for name in ("one", "two", "one"):
        study = study_in(tmp_path, name, folds=1).finish()
        plan = study.store.read_plan()
        plan.study["tracking"] = {"experiment": "/Users/ann/x"}
        study.store.write_plan(plan)
        study.sync()
    runs = runs_of(study.uri, "/Users/ann/x", "tags.superseded IS NULL")
    assert sorted(run.data.tags["study"] for run in runs) == ["one", "one", "two", "two"]
    assert {found.name for found in study.client.search_experiments()} == {
        "Default",
        "/Users/ann/x",
    }
