"""What MLflow's saved views, its mean curves and its progress show of a study."""

import json
import math
from dataclasses import replace

import pytest

from orchestrator.records.activity import Activity, publish
from orchestrator.records.formats import MethodEntry
from orchestrator.records.results import Results
from orchestrator.tracking.database import SYNC_STAMP_FILE
from orchestrator.tracking.runs import LiveTrial, now, record_stamp
from orchestrator.tracking.saved_views import VIEW_TAG, view_tags
from orchestrator.tracking.tags import NOTE_TAG, PARENT_TAG, order_text
from orchestrator.tracking.tracker import Tracker, sync, sync_if_killed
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
        scores = sorted((one.score for one in results.candidate_results(search)), reverse=True)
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
        parents = {run.data.tags[PARENT_TAG] for run in study.trial_runs()}
        assert parents == {summary.info.run_id}
        return [(step, round(value, 9)) for step, value in study.history(summary, "curve.ap")]

    assert mean_curve() == [(1, 0.11), (2, 0.12)]
    study.plan(folds=3)
    study.record(study.results.planned[2], history=curves(3, 0.4))
    assert mean_curve() == [(1, 0.21), (2, 0.22)]


def test_progress_is_told_and_a_written_trial_is_not_looked_at_again(tmp_path, monkeypatch):
    study, read = study_in(tmp_path, folds=4), []
    tracker, stamp = Tracker(study.uri, study.store, print), record_stamp
    monkeypatch.setattr(
        "orchestrator.tracking.runs.record_stamp", lambda r: read.append(r.key) or stamp(r)
    )
    for trial in study.results.planned[:3]:
        study.record(trial)
        read.clear()
        list(tracker.steps(study.results, {}, last=False, report=None))
        assert set(read) == {trial.key}
    progress = study.progress().info
    assert (progress.run_name, progress.status) == (
        "Progress: 3 of 4 trials done, running",
        "RUNNING",
    )
    (summary,) = study.runs("tags.kind = 'summary'")
    assert (summary.data.tags["progress"], summary.info.status) == ("3 of 4", "RUNNING")


def test_progress_tells_of_failures_and_leaves_the_description_to_the_user(tmp_path):
    study = study_in(tmp_path, folds=4)
    for trial, status in zip(study.results.planned, ("failed", "diverged"), strict=False):
        study.record(trial, status)
    study.sync()
    assert study.progress().info.run_name.endswith(
        "1 of 4 trials done, 1 failed, 1 diverged, stopped"
    )
    study.finish().sync()
    progress, (summary,) = study.progress().info, study.runs("tags.kind = 'summary'")
    assert progress.run_name == "Progress: 3 of 4 trials done, 1 failed, 1 diverged, incomplete"
    assert (progress.status, summary.data.tags["progress"]) == (
        "FAILED",
        "3 of 4, 1 failed, 1 diverged",
    )
    for note, kept in (("Progress: 0 of 4 trials recorded", None), ("My words", "My words")):
        study.client.set_experiment_tag(progress.experiment_id, NOTE_TAG, note)
        study.sync()
        assert study.client.get_experiment_by_name("study").tags.get(NOTE_TAG) == kept


def test_a_version_reaches_the_runs_from_before_its_number_and_stays_with_them(tmp_path):
    study = study_in(tmp_path, folds=1, candidates=1).finish()
    tracker = Tracker(study.uri, study.store, print)

    def versions(number):
        plan = study.store.read_plan()
        entry = MethodEntry.untrained("prior", "prior", 1).model_copy(update={"version": number})
        study.store.write_plan(plan.model_copy(update={"methods": [entry]}))
        list(tracker.steps(study.results, {}, last=number == 2, report=None))
        return sorted(
            (r.data.tags.get("version", ""), "superseded" in r.data.tags) for r in study.runs()
        )

    assert versions(None) == [("", False)] * 4
    assert versions(1) == [("v1", False)] * 4
    study.plan(folds=1, alpha=2.0)
    study.finish()
    assert versions(2) == [("v1", True)] * 4 + [("v2", False)] * 2
    assert study.sync() == 0


METRIC = "def score(scores, labels, known):\n    return {}\n"


def test_a_finished_study_gains_and_follows_a_metric_of_the_users_own(tmp_path):
    lab = Lab(tmp_path, folds=2)
    copy_empty_database(lab.out)

    def synced(**keys):
        results, _ = run(lab, keys)
        sync(results, default_uri(lab.out), print)
        (results.store.folder / SYNC_STAMP_FILE).unlink()
        assert sync(Results.load(results.store), default_uri(lab.out), print) == 0
        client, runs = lab.mlflow()
        (model,) = client.search_logged_models([runs[0].info.experiment_id])
        latest = {m.key: m.value for m in sorted(model.metrics, key=lambda m: m.step)}
        shown = [r.data.metrics.get(k) for r in runs for k in ("test.P_2", "P_2.mean")]
        values = [value for value in (*shown, latest.get("test.P_2")) if value is not None]
        return {r.info.run_id for r in runs}, values

    runs, _ = synced()
    for module, value in (("first", 0.25), ("edited", 0.125)):
        (tmp_path / f"{module}_metric.py").write_text(METRIC.format(value))
        own = {"metrics": {"P@2": f"{module}_metric:score"}}
        assert synced(**own) == (runs, [value] * 4)
    view = view_tags(lab.results().plan.model_copy(update={"metric": "P@2"}))[VIEW_TAG + "summary"]
    assert "metrics.`P_2.mean`" in json.loads(json.loads(view)["state"])["selectedColumns"]
    assert [math.isnan(value) for value in synced()[1]] == [True, True, False]


def test_the_summary_view_has_the_progress_first_and_then_the_best(tmp_path):
    study = study_in(tmp_path, variants=("a", "b", "c"), folds=1, candidates=1).finish()
    study.sync()
    found = study.client.get_experiment_by_name("study")
    key = json.loads(json.loads(found.tags[VIEW_TAG + "summary"])["state"])["orderByKey"]
    runs = study.client.search_runs([found.experiment_id], order_by=[f"{key} DESC"])
    assert runs[0].info.run_id == study.progress().info.run_id
    assert [run.data.metrics["ap.mean"] for run in runs[1:4]] == [0.5, 0.49, 0.48]
    scores = [-20, -0.5, 0, 0.3, 9, 10]
    assert sorted(scores, key=order_text) == scores


def test_two_studies_can_share_an_experiment_whose_name_has_slashes(tmp_path):
    for name in ("one", "two", "one"):
        study = study_in(tmp_path, name, folds=1).finish()
        plan = study.store.read_plan()
        plan.study.root["tracking"] = {"experiment": "/Users/ann/x"}
        study.store.write_plan(plan)
        study.sync()
    runs = runs_of(study.uri, "/Users/ann/x", "tags.superseded IS NULL")
    assert sorted(run.data.tags["study"] for run in runs) == ["one"] * 3 + ["two"] * 3
    assert {found.name for found in study.client.search_experiments()} == {
        "Default",
        "/Users/ann/x",
    }


def shown_by(study, view):
    found = study.client.get_experiment_by_name("study")
    state = json.loads(json.loads(found.tags[VIEW_TAG + view])["state"])
    return state, study.runs(state["searchFilter"])


def test_searched_values_sort_and_filter_as_numbers(tmp_path):
    study = study_in(tmp_path, folds=1, candidates=11).finish()
    study.sync()
    experiment = study.progress().info.experiment_id
    wanted, order = "metrics.`searched.alpha` > 8", ["metrics.`searched.alpha` DESC"]
    runs = study.client.search_runs([experiment], wanted, order_by=order)
    assert [run.data.params["alpha"] for run in runs] == ["10.5", "9.5", "8.5"]
    assert "metrics.`searched.alpha`" in shown_by(study, "search")[0]["selectedColumns"]


def test_a_rerun_supersedes_earlier_results_at_once_and_shows_what_runs(tmp_path):
    study = study_in(tmp_path).finish()
    study.sync()
    study.plan(alpha=2.0)
    trial = study.results.planned[0]
    live = {trial.key: LiveTrial(trial, now(), curves(2))}
    list(Tracker(study.uri, study.store, print).steps(study.results, live, last=False, report=None))
    assert {run.data.params["alpha"] for run in shown_by(study, "summary")[1]} == {"2.0"}
    assert [run.data.tags["trial_key"] for run in shown_by(study, "lmvcat-running")[1]] == [*live]


def test_a_killed_study_is_shown_as_stopped(tmp_path):
    study, said = study_in(tmp_path), []
    study.record(study.results.planned[0])
    list(Tracker(study.uri, study.store, print).steps(study.results, {}, last=False, report=None))
    for age, state in ((0, "running"), (1000, "stopped")):  # a process of another age is not it
        activity = Activity()
        publish(
            study.store, activity.model_copy(update={"process_age": activity.process_age + age})
        )
        sync_if_killed(study.store, study.uri, said.append)
        assert study.progress().info.run_name.endswith(state)
    assert len(said) == 1


def test_a_view_has_a_line_of_scores_over_the_missing_ratio(tmp_path):
    study = study_in(tmp_path, variants=("a", "b"), folds=1)
    plan = study.store.read_plan()
    easy = {"variant": "a", "condition": replace(plan.configs[0].condition, view_missing=0.1)}
    plan.configs[1] = plan.configs[1].model_copy(update=easy)
    study.store.write_plan(plan)
    study.finish().sync()
    state, (line,) = shown_by(study, "lmvcat-ratios")
    assert line.info.run_name == "prior a · toy * / 0.3 / 0.7"
    (chart,) = state["compareRunCharts"]
    assert study.history(line, chart["metricKey"]) == [(10, 0.49), (50, 0.5)]
    assert study.sync() == 0
