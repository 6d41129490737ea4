"""What `sync` leaves in a real MLflow database."""

import itertools
import math
import shutil
import socket
import sqlite3
import traceback
from contextlib import closing

import pytest
from mlflow import MlflowClient

from lmvcat import LmvcatError
from orchestrator.tracking.tracker import sync
from tests.orchestrator.tracking.support import ODD_NAMES, StoredStudy, curves, study_in


def summary_run(study):
    (run,) = study.runs("tags.kind = 'summary' AND tags.superseded IS NULL")
    return run


def test_each_trial_is_a_child_of_its_search_or_summary_row(tmp_path):
    study = study_in(tmp_path, candidates=2).finish()
    assert study.sync() == 7
    (search,), summary = study.runs("tags.kind = 'search'"), summary_run(study)
    parents = {
        r.data.tags["trial_key"]: r.data.tags["mlflow.parentRunId"] for r in study.trial_runs()
    }
    assert parents == {
        trial.key: (search if trial.candidate else summary).info.run_id
        for trial, _ in study.results.recorded
    }
    assert search.info.run_name == "prior search · toy 0.5 / 0.3 / 0.7"
    assert search.data.metrics == {"candidates": 2, "best.ap": 0.5}
    assert summary.data.metrics == pytest.approx(
        {"n": 2, "ap.mean": 0.55, "ap.std": math.sqrt(0.005), "auc.mean": 0.8, "auc.std": 0}
        | {"curve.ap": 0.03, "curve.loss": 1 / 3}
    )
    run = study.run_of("a1d0f1")
    assert run.info.run_name == "prior full fold 1 · toy 0.5 / 0.3 / 0.7"
    assert run.data.params.items() >= {"alpha": "1.0", "view_missing": "0.5", "fold": "1"}.items()
    assert run.data.tags.items() >= {"host": "node-1", "device": "cpu"}.items()
    assert (
        run.data.metrics.items() >= {"val.ap": 0.6, "test.ap": 0.6, "peak_memory_mb": 321}.items()
    )
    assert study.history(run, "curve.ap") == curves(3)["ap"]
    assert {run.info.status for run in study.runs()} == {"FINISHED"}
    assert run.info.artifact_uri.startswith((tmp_path / "mlartifacts").as_uri())


def test_fault_06_a_second_sync_changes_nothing(tmp_path):
    study = study_in(tmp_path, candidates=1).finish()
    study.write_report(index="findings")
    study.sync()
    before = (tmp_path / "mlflow.db").read_bytes()
    assert study.sync() == 0
    assert (tmp_path / "mlflow.db").read_bytes() == before


def test_fault_06_sync_refills_deleted_runs_and_a_deleted_experiment(tmp_path):
    study = study_in(tmp_path).finish()
    study.sync()
    whole, parent = study.contents(), summary_run(study)
    study.client.delete_run(parent.info.run_id)
    study.client.delete_run(study.run_of("a1d0f0").info.run_id)
    assert study.sync() == 3
    assert study.contents() == whole
    study.client.delete_experiment(parent.info.experiment_id)
    assert study.sync() > 0
    assert study.contents() == whole
    assert study.sync() == 0


def test_the_statistics_follow_the_number_of_folds(tmp_path, monkeypatch):
    monkeypatch.setattr("tests.orchestrator.tracking.support.curves", lambda epochs: {})
    study = study_in(tmp_path).finish()
    study.sync()
    parent = summary_run(study)
    study.plan(folds=3)
    assert study.finish().sync() == 3
    grown = summary_run(study)
    assert grown.info.run_id == parent.info.run_id
    assert study.history(grown, "n") == [(0, 2), (1, 3)]
    assert (grown.data.metrics["ap.mean"], grown.data.metrics["ap.std"]) == pytest.approx(
        (0.6, 0.1)
    )
    study.plan(folds=1)
    study.sync()
    assert summary_run(study).data.metrics == {"n": 1, "ap.mean": 0.5, "auc.mean": 0.8}
    assert study.run_of("a1d0f0").data.tags["mlflow.parentRunId"] == summary_run(study).info.run_id
    assert len(study.runs("tags.superseded = 'true'")) == 2


def test_a_former_winner_is_superseded_until_it_is_back(tmp_path):
    study = study_in(tmp_path, folds=1).finish()
    study.sync()
    experiment_id = summary_run(study).info.experiment_id
    own = study.client.create_run(experiment_id, run_name="the user's own").info.run_id
    for alpha, former in ((2.0, "1.0"), (1.0, "2.0")):
        study.plan(folds=1, alpha=alpha)
        study.finish().sync()
        superseded = study.runs("tags.superseded = 'true'")
        assert [run.data.params["alpha"] for run in superseded] == [former, former]
        marked = [run for run in study.runs() if run.info.run_name.startswith("(superseded) prior")]
        assert len(marked) == 2
        assert {run.data.params["alpha"] for run in marked} == {former}
    assert len(study.runs()) == 5
    assert study.client.get_run(own).info.status == "RUNNING"


def test_a_run_lasts_as_long_as_its_trials_trained(tmp_path):
    study = study_in(tmp_path, folds=3, candidates=2).finish()
    study.sync()
    study.client.set_terminated(summary_run(study).info.run_id)  # as earlier releases left it
    assert study.sync() == 1
    runs = [*study.runs(), study.progress()]
    durations = {(r.data.tags["kind"], r.info.end_time - r.info.start_time) for r in runs}
    assert durations == {("trial", 1500), ("search", 3000), ("summary", 4500), ("progress", 7500)}
    assert summary_run(study).info.start_time == study.run_of("a1d0f0").info.start_time


def test_odd_names_stay_text_and_variants_that_share_a_record_each_get_a_child(tmp_path):
    out = tmp_path / "100% é?#"
    study = study_in(out, "it's 50% é", variants=ODD_NAMES, folds=1, shared=True).finish()
    study.sync()
    assert {run.data.tags["variant"] for run in study.trial_runs()} == set(ODD_NAMES)
    for name in ODD_NAMES[:2]:
        (child,) = study.runs(f"tags.variant = '{name}' AND tags.trial_key = 'a1d0f0'")
        parent = study.client.get_run(child.data.tags["mlflow.parentRunId"])
        assert parent.info.run_name == f"prior {name} · toy 0.5 / 0.3 / 0.7"
        assert study.artifacts(child) == ["record.json"]
    assert study.sync() == 0
    assert list(tmp_path.iterdir()) == [out]


def test_fault_09_pruned_and_diverged_trials_are_marked_and_never_best(tmp_path):
    study = study_in(tmp_path, variants=(), candidates=3)
    _, pruned, diverged = study.results.planned
    study.record(pruned, "pruned")
    study.record(diverged, "diverged", history={"P@5": [(1, math.inf), (2, math.nan)]})
    study.finish().sync()
    runs = [study.run_of(key) for key in ("c0", "c1", "c2")]
    assert [(run.info.status, run.data.tags["status"]) for run in runs] == [
        ("FINISHED", "complete"),
        ("KILLED", "pruned"),
        ("FAILED", "diverged"),
    ]
    assert runs[1].info.run_name.endswith("(pruned)")
    assert runs[2].data.tags["error"] == "it broke"
    assert [math.isnan(value) for _, value in study.history(runs[2], "curve.P_5")] == [True, True]
    (search,) = study.runs("tags.kind = 'search'")
    assert runs[1].data.metrics["val.ap"] > search.data.metrics["best.ap"]
    assert search.data.tags["best_candidates"] == "0"


def test_curves_longer_than_a_batch_arrive_whole(tmp_path):
    study = study_in(tmp_path, folds=1)
    study.record(study.results.planned[0], history=curves(520))
    study.sync()
    assert study.history(study.run_of("a1d0f0"), "curve.loss") == curves(520)["loss"]


class Killed(BaseException):
    """Ends a sync as SIGKILL does: no handler of the product sees it."""


def test_fault_05_a_kill_after_any_write_is_repaired(tmp_path, monkeypatch):
    writes_left = math.inf

    def dying(write):
        def write_then_die(*args, **kwargs):
            nonlocal writes_left
            result = write(*args, **kwargs)
            writes_left -= 1
            if writes_left == 0:
                raise Killed
            return result

        return write_then_die

    for name in ("create_experiment", "create_run", "log_batch", "set_terminated", "set_tag"):
        monkeypatch.setattr(MlflowClient, name, dying(getattr(MlflowClient, name)))
    straight = study_in(tmp_path, "straight", folds=1).finish()
    straight.sync()
    whole = straight.contents()
    for moment in itertools.count(1):
        study, writes_left = study_in(tmp_path, f"killed{moment}", folds=1).finish(), moment
        try:
            study.sync()
            break
        except Killed:
            study.sync()
        assert study.contents() == whole
    assert moment > 6


def test_the_report_is_an_artifact_and_keeps_no_earlier_file(tmp_path):
    study = study_in(tmp_path, folds=1).finish()
    study.write_report(index="first", figure="old")
    study.sync()
    study.write_report(index="second")
    assert study.sync() == 1
    (run,) = study.runs("tags.kind = 'report'")
    assert study.artifacts(run, "report") == ["report/index.html"]
    (copy,) = tmp_path.glob("mlartifacts/**/index.html")
    assert copy.read_text() == "second"


@pytest.mark.parametrize(
    "keep",
    [
        pytest.param(lambda size: size // 2, id="half"),
        pytest.param(lambda size: size - 7, id="nearly all", marks=pytest.mark.slow),
        pytest.param(lambda size: 0, id="nothing", marks=pytest.mark.slow),
    ],
)
def test_fault_13_a_damaged_database_is_set_aside_and_rebuilt(tmp_path, keep):
    study = study_in(tmp_path, folds=1).finish()
    study.sync()
    whole, database = study.contents(), tmp_path / "mlflow.db"
    torn = database.read_bytes()[: keep(database.stat().st_size)]
    database.write_bytes(torn)
    study.sync()
    (aside,) = tmp_path.glob("mlflow.db.damaged-*")
    assert aside.read_bytes() == torn
    (warning,) = study.warnings
    assert aside.name in warning
    assert study.contents() == whole


def test_fault_13_an_artifact_cut_short_is_written_again(tmp_path):
    study = study_in(tmp_path, folds=1)
    study.record(study.results.planned[0], files={"log.txt": b"all of it"})
    study.sync()
    (copy,) = tmp_path.glob("mlartifacts/**/log.txt")
    copy.write_text("all")
    assert study.sync() == 1
    assert copy.read_text() == "all of it"


def test_fault_07_a_locked_database_is_not_taken_for_a_damaged_one(tmp_path, monkeypatch):
    monkeypatch.setattr("orchestrator.tracking.database._BUSY_SECONDS", 0.05)
    study = study_in(tmp_path, folds=1).finish()
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as viewer:
        viewer.execute("BEGIN EXCLUSIVE")
        with pytest.raises(LmvcatError, match="locked"):
            study.sync()
    assert study.sync() == 3
    assert not list(tmp_path.glob("*damaged*"))


def test_a_copied_folder_gets_artifacts_of_its_own(tmp_path):
    original = study_in(tmp_path / "a", folds=1).finish()
    original.sync()
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    files = sorted((tmp_path / "a").rglob("*"))
    copy = StoredStudy(tmp_path / "b", folds=2).finish()
    copy.sync()
    assert [r.info.artifact_uri.startswith(copy.store.out.as_uri()) for r in copy.runs()] == [
        True
    ] * 3
    assert sorted((tmp_path / "a").rglob("*")) == files


@pytest.mark.parametrize("scheme", ["http://", "htp://", "postgresql://", ""])
def test_fault_18_an_unreachable_tracker_is_named_without_its_password(
    tmp_path, scheme, closed_port, capfd, caplog, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("time.sleep", lambda seconds: pytest.fail("it waits to try again"))
    study = StoredStudy(tmp_path, folds=1).finish()
    uri = f"{scheme}ann:hunter/2@é@127.0.0.1:{closed_port}"
    with pytest.raises(LmvcatError, match=r"ann@127\.0\.0\.1.*lmvcat-sweep sync") as caught:
        sync(study.results, uri, print)
    told = "".join([*traceback.format_exception(caught.value), *capfd.readouterr(), caplog.text])
    assert "hunter" not in told + str(list(tmp_path.rglob("*")))


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]
