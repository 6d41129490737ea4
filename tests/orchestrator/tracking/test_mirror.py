"""The thread that follows a running study, against a real MLflow database."""

import threading

import pytest
from mlflow import MlflowClient

from orchestrator.tracking.tracker import sync
from tests.orchestrator.tracking.support import curves, study_in, wait_for

PATIENCE = 120


@pytest.fixture(autouse=True)
def eager_mirror(monkeypatch):
    monkeypatch.setattr("orchestrator.tracking.mirror._PASS_SECONDS", 0.02)


@pytest.fixture
def study(tmp_path):
    return study_in(tmp_path, folds=1)


def train(study, mirror, history):
    """Start the study's first trial, and return its run once MLflow shows its last epoch."""
    trial = study.results.planned[0]
    mirror.trial_started(trial)
    mirror.trial_progressed(trial.key, history)

    def shown():
        run = study.run_of(trial.key)
        is_live = run and run.data.tags.get("status") == "running"
        return is_live and len(study.history(run, "curve.ap")) >= len(history["ap"]) and run

    return wait_for(shown)


def finish(study, mirror, history):
    study.record(study.results.planned[0], history=history)
    mirror.update(study.results)
    assert mirror.close(None, patience=PATIENCE)
    assert study.warnings == []
    return study.run_of("a1d0f0")


def test_curves_show_while_a_trial_runs(study):
    mirror = study.mirror()
    live = train(study, mirror, curves(2))
    assert {run.info.status for run in study.runs()} == {"RUNNING"}
    mirror.trial_progressed("a1d0f0", curves(4))
    wait_for(lambda: study.history(live, "curve.ap") == curves(4)["ap"])
    run = finish(study, mirror, curves(5))
    assert (run.info.run_id, run.info.status) == (live.info.run_id, "FINISHED")
    assert study.history(run, "curve.ap") == curves(5)["ap"]
    assert study.sync() == 0


@pytest.mark.parametrize("hurry", [False, True])
def test_fault_04_closing_leaves_nothing_running(study, hurry):
    mirror = study.mirror()
    train(study, mirror, curves(2))
    assert mirror.close(study.write_report(index="so far"), patience=PATIENCE, hurry=hurry)
    statuses = {run.data.tags["kind"]: run.info.status for run in study.runs()}
    assert statuses == {"trial": "KILLED", "summary": "KILLED", "report": "FINISHED"}
    assert study.run_of("a1d0f0").data.tags["status"] == "interrupted"
    assert study.sync() == 0


def test_fault_04_a_hurried_close_ends_the_running_runs_first(study, monkeypatch):
    mirror = study.mirror()
    train(study, mirror, curves(2))
    reached, create_run = threading.Event(), MlflowClient.create_run

    def checking(*args):
        assert {run.info.status for run in study.runs()} == {"KILLED"}
        reached.set()
        return create_run(*args)

    monkeypatch.setattr(MlflowClient, "create_run", checking)
    assert mirror.close(study.write_report(index="so far"), patience=PATIENCE, hurry=True)
    assert reached.is_set()


def test_fault_04_the_next_run_closes_what_a_killed_driver_left(study):
    mirror = study.mirror()
    train(study, mirror, curves(2))
    mirror.close(None, patience=PATIENCE)
    for run in study.runs():
        study.client.update_run(run.info.run_id, "RUNNING")
    assert study.sync() == 2
    assert {run.info.status for run in study.runs()} == {"KILLED"}


@pytest.mark.parametrize(
    ("offset", "epochs", "kept"), [(0, 5, True), (0.1, 5, False), (0, 2, False)]
)
def test_fault_05_a_restarted_trial_keeps_its_run_unless_its_curve_differs(
    study, offset, epochs, kept
):
    mirror = study.mirror()
    first = train(study, mirror, curves(3))
    mirror.close(None, patience=PATIENCE, hurry=True)
    mirror = study.mirror()
    assert train(study, mirror, curves(1, offset)).info.run_id == first.info.run_id
    train(study, mirror, curves(2, offset))  # as after a worker's death
    run = finish(study, mirror, curves(epochs, offset))
    assert (run.info.run_id == first.info.run_id) == kept
    assert study.history(run, "curve.ap") == curves(epochs, offset)["ap"]
    assert [run.info.status for run in study.runs()] == ["FINISHED"] * 2


def test_fault_05_a_failed_trial_that_runs_again_has_one_run(study):
    study.record(study.results.planned[0], "failed", files={"log.txt": b"Traceback"})
    study.sync()
    assert study.artifacts(study.run_of("a1d0f0")) == ["log.txt", "record.json"]
    mirror = study.mirror()
    train(study, mirror, curves(1))
    mirror.update(study.results)  # which still holds the failed record
    mirror.trial_progressed("a1d0f0", curves(2))
    wait_for(lambda: study.history(study.run_of("a1d0f0"), "curve.ap") == curves(2)["ap"])
    run = finish(study, mirror, curves(3))
    assert "error" not in run.data.tags
    assert study.artifacts(run) == ["record.json"]
    assert [run.info.status for run in study.runs()] == ["FINISHED"] * 2


def test_a_rerun_after_a_whole_run_needs_no_connection(study, monkeypatch):
    assert study.finish().mirror().close(study.write_report(index="done"), patience=PATIENCE)
    monkeypatch.delattr(MlflowClient, "get_experiment_by_name")
    study.write_report(index="done")
    assert sync(study.results, study.uri, print) == 0


def test_closing_restores_a_run_that_was_deleted_meanwhile(study):
    mirror = study.finish().mirror()
    (run,) = wait_for(lambda: study.runs("tags.lmvcat.files = 'logged'"))
    study.client.delete_run(run.info.run_id)
    assert mirror.close(None, patience=PATIENCE)
    assert study.run_of("a1d0f0").info.status == "FINISHED"


def test_trouble_with_artifacts_holds_up_no_score(tmp_path):
    study = study_in(tmp_path).finish()
    (tmp_path / "mlartifacts").write_text("not a folder")
    mirror = study.mirror()
    wait_for(lambda: study.warnings)
    assert [run.info.status for run in study.runs()] == ["FINISHED"] * 3
    (tmp_path / "mlartifacts").unlink()
    assert mirror.close(None, patience=PATIENCE)
    assert study.artifacts(study.run_of("a1d0f1")) == ["record.json"]
    assert len(study.warnings) == 1


def test_a_backlog_of_records_ends_the_pause_between_passes(study, monkeypatch):
    monkeypatch.setattr("orchestrator.tracking.mirror._PASS_SECONDS", 3600)
    monkeypatch.setattr("orchestrator.tracking.mirror._BACKLOG", 1)
    mirror = study.mirror()
    wait_for(lambda: mirror._tracker.experiment)  # the first pass has taken its snapshot
    study.record(study.results.planned[0], history=curves(3))
    mirror.update(study.results)
    wait_for(lambda: (run := study.run_of("a1d0f0")) and run.info.status == "FINISHED")
    assert study.history(study.run_of("a1d0f0"), "curve.ap") == curves(3)["ap"]
    assert mirror.close(None, patience=PATIENCE)
