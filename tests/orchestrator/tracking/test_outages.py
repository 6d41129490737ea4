"""A real MLflow server that stops, fails or hangs, behind a password."""

import os
import subprocess
import threading

import pytest
from mlflow.artifacts import download_artifacts

from lmvcat import LmvcatError
from lmvcat.methods.prior import Prior
from lmvcat.methods.registry import create
from orchestrator.records.results import Results
from orchestrator.records.store import Store
from orchestrator.report import write_report
from orchestrator.study.passwords import redact
from orchestrator.tracking.mirror import Mirror
from orchestrator.tracking.tracker import sync
from orchestrator.tracking.ui import experiment_link, serve_ui
from tests.orchestrator.report.support import MadeUp
from tests.orchestrator.tracking.servers import PASSWORD, USER, Gate, mlflow_server, started
from tests.orchestrator.tracking.support import StoredStudy, curves, model_files, runs_of, wait_for
from tests.support import BIN, learnable_data

pytestmark = pytest.mark.slow

TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"


@pytest.fixture(scope="module")
def server_port(tmp_path_factory):
    with mlflow_server(tmp_path_factory.mktemp("server")) as port:
        yield port


@pytest.fixture
def gate(server_port):
    gate = Gate(server_port)
    yield gate
    gate.set("stopped")


@pytest.fixture
def study(tmp_path, server_port, monkeypatch):
    """It reads from the server directly, whatever the gate does."""
    monkeypatch.setenv(TIMEOUT, "120")
    study = StoredStudy(tmp_path, tmp_path.name)
    study.uri = f"http://127.0.0.1:{server_port}"
    return study


def mirror_through(gate, study):
    mirror = Mirror(gate.uri, study.store, study.warnings.append)
    mirror.update(study.results)
    return mirror


def assert_one_warning(study):
    (warning,) = study.warnings
    assert "lmvcat-sweep sync" in warning
    assert PASSWORD not in warning


@pytest.mark.parametrize("state", Gate.STATES)
def test_fault_06_one_warning_and_the_mirror_catches_up(study, gate, state, monkeypatch, capfd):
    first, second = study.results.planned
    mirror = mirror_through(gate, study)
    mirror.trial_started(first)
    mirror.trial_progressed(first.key, curves(1))
    wait_for(lambda: study.runs("tags.status = 'running'"))

    monkeypatch.setenv(TIMEOUT, "1")
    gate.set(state)
    mirror.trial_progressed(first.key, curves(2))
    wait_for(lambda: study.warnings)
    mirror.update(study.finish().results)
    assert study.run_of(second.key) is None

    monkeypatch.setenv(TIMEOUT, "120")
    gate.set("open")
    wait_for(lambda: [run.info.status for run in study.runs()] == ["FINISHED"] * 3)
    assert mirror.close(None, patience=120)
    assert study.history(study.run_of(first.key), "curve.ap") == curves(3)["ap"]
    assert study.sync() == 0
    assert_one_warning(study)
    assert PASSWORD not in "".join(capfd.readouterr())


@pytest.mark.parametrize("hurry", [False, True])
@pytest.mark.parametrize("state", Gate.STATES)
def test_fault_06_closing_gives_up_and_sync_fills_the_gap(study, gate, state, hurry, monkeypatch):
    gate.set(state)
    assert not mirror_through(gate, study.finish()).close(None, patience=1.5, hurry=hurry)
    with monkeypatch.context() as impatient:
        impatient.setenv(TIMEOUT, "1")
        with pytest.raises(
            LmvcatError, match=r"\((Connection refused|error code 503|Read timed out)\)"
        ):
            sync(study.results, gate.uri, print)
    gate.set("stopped")
    assert_one_warning(study)
    assert study.sync() == 4


def test_fault_05_a_run_that_the_server_creates_late_is_not_kept_twice(study, gate, monkeypatch):
    monkeypatch.setenv(TIMEOUT, "2")
    gate.hang_at = "runs/create"
    gate.set("hanging")
    mirror = mirror_through(gate, study.finish())
    wait_for(lambda: gate.held)
    monkeypatch.setenv(TIMEOUT, "120")
    gate.hang_at = "no further request"
    wait_for(lambda: len(study.runs("tags.lmvcat.files LIKE 'logged%'")) == 2)
    gate.set("open")
    wait_for(lambda: not gate.held)
    assert len(runs_of(study.uri, study.store.name)) > 4
    assert mirror.close(None, patience=120)
    assert [run.info.status for run in study.runs()] == ["FINISHED"] * 3


def test_fault_18_a_redacted_uri_takes_its_password_from_the_environment(study, gate, monkeypatch):
    results, redacted, said = study.finish().results, redact(gate.uri), []
    with pytest.raises(LmvcatError, match="401"):
        sync(results, redacted, print)
    with monkeypatch.context() as environment:
        environment.setenv("MLFLOW_TRACKING_URI", gate.uri)
        assert sync(results, redacted, print) == 4
        serve_ui(study.store, redacted, None, said.append)
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", USER)
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
    assert sync(results, redacted, print) == 0
    assert said == [experiment_link(redacted, study.store.name)]
    assert said[0].startswith(f"{redacted}/#/experiments/{study.runs()[0].info.experiment_id}/runs")


def test_fault_06_and_18_a_driver_trains_on_while_the_server_hangs(gate, server_port, tmp_path):
    file, out = tmp_path / "hanging.yaml", tmp_path / "runs"
    file.write_text("{dataset: digit_scenes, method: prior, folds: 3}")
    gate.set("hanging")
    with started(
        *(BIN / "lmvcat-sweep", file, f"tracking.uri={gate.uri}", "--out", out),
        env=os.environ | {TIMEOUT: "3600"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as driver:
        printed, _ = driver.communicate(timeout=600)
    assert driver.returncode == 0, printed
    assert len(gate.held) == 1  # its very first request was never answered
    assert Results.load(Store(out, "hanging")).complete
    assert " ".join(printed.split()).count("lmvcat-sweep sync") == 1

    gate.set("open")
    printed += subprocess.check_output(
        [BIN / "lmvcat-sweep", "sync", "hanging", "--out", out],
        env=os.environ | {"MLFLOW_TRACKING_URI": gate.uri, TIMEOUT: "120"},
        stderr=subprocess.STDOUT,
        text=True,
    )
    runs = runs_of(f"http://127.0.0.1:{server_port}", "hanging")
    kinds = sorted(run.data.tags["kind"] for run in runs)
    assert kinds == ["progress", "report", "summary", *["trial"] * 3]
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert PASSWORD not in printed + str(runs)
    files = [path for path in out.rglob("*") if path.is_file()]
    assert [path for path in files if PASSWORD.encode() in path.read_bytes()] == []


def keep_a_model(study):
    data = learnable_data(rows=6)
    study.record(study.results.planned[0], files=model_files(Prior().fit(data), data))
    return study.finish()


def test_a_server_with_no_models_tab_gets_the_model_as_an_artifact(study, gate):
    gate.unknown = "logged-models"
    sync(keep_a_model(study).results, gate.uri, print)
    assert "model/MLmodel" in study.artifacts(study.run_of("a1d0f0"), "model")


def test_an_upload_that_keeps_failing_does_not_hold_the_driver(study, gate):
    gate.unknown = "^PATCH .*logged-models"
    assert not mirror_through(gate, keep_a_model(study)).close(None, patience=3)
    assert_one_warning(study)


def test_an_upload_that_is_answered_late_finishes(study, gate, monkeypatch):
    keep_a_model(study)
    monkeypatch.setenv(TIMEOUT, "5")
    gate.hang_at = "weights.safetensors"
    gate.set("hanging")
    mirror = mirror_through(gate, study.finish())
    (first_try,) = wait_for(lambda: list(gate.held))
    threading.Timer(7, gate.set, ["open"]).start()
    assert mirror.close(None, patience=5)
    assert study.warnings == []
    assert [model.model_id in first_try for model in study.models()] == [True]
    assert os.environ[TIMEOUT] == "5"
    assert "model/MLmodel" in study.artifacts(study.run_of("a1d0f0"), "model")
    assert PASSWORD not in str(study.models()[0].tags)


def test_scores_of_rows_and_a_model_with_labels_reach_a_server_only_if_asked(study):
    data = learnable_data(rows=40)
    trees = create("extra_trees", n_estimators=2).fit(data)
    study.record(study.results.planned[0], files=model_files(trees, data))
    sync(study.results, study.uri, (said := []).append)
    assert study.models() == []
    assert list(study.artifacts(study.run_of("a1d0f0"))) == ["record.json"]
    assert "tracking.private_data=true" in said[0]

    (results := study.results).plan.study.root["tracking"] = {"private_data": True}
    sync(results, study.uri, pytest.fail)
    assert "predictions.npz" in study.artifacts(study.run_of("a1d0f0"))
    assert "model/MLmodel" in study.artifacts(study.run_of("a1d0f0"), "model")


def received(uri, experiment, folder):
    """Download all that a server holds of a study. Returns its runs, and its files by name."""
    runs = runs_of(uri, experiment)
    for run in runs:
        where = {"dst_path": folder / run.info.run_id, "tracking_uri": uri}
        download_artifacts(run_id=run.info.run_id, **where)
    return runs, {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("is_asked", [False, True])
def test_what_quotes_the_data_reaches_a_server_only_if_asked(study, tmp_path, is_asked):
    made_up = MadeUp(tmp_path, tracking={"private_data": is_asked, "experiment": tmp_path.name})
    _, failed = made_up.config([0.5, "failed"]).keys
    made_up.plan.datasets[0].warning = "The id 'SECRET cell' repeats."
    record = made_up.records.pop(failed)
    record.error = "The command ended with exit code 1. Its output ends: SECRET row"
    made_up.store.write_record(record, {}, {"log.txt": b"SECRET rows"})
    write_report(results := made_up.written(), figures=False)
    sync(results, study.uri, pytest.fail)

    runs, files = received(study.uri, tmp_path.name, tmp_path / "received")
    quoting = {path.name for path, content in files.items() if b"SECRET" in content}
    assert quoting == ({"log.txt", "record.json", "index.html"} if is_asked else set())
    assert ("SECRET" in str(runs)) == is_asked
    assert "exit code 1" in str(runs)
    assert {"index.html", "section.tex", "record.json"} <= {path.name for path in files}


def test_a_server_gets_only_the_means_of_folds_with_few_rows(study, tmp_path):
    made_up, said = MadeUp(tmp_path, tracking={"experiment": tmp_path.name}), []
    made_up.config([0.0, 1.0], n_test=1)
    write_report(results := made_up.written(), figures=False)
    sync(results, study.uri, said.append)

    runs, files = received(study.uri, tmp_path.name, tmp_path / "received")
    assert [path.name for path in files] == ["summary.csv"]
    metrics = {name: value for run in runs for name, value in run.data.metrics.items()}
    assert metrics["ap.mean"] == 0.5
    assert not any(name.startswith("test.") for name in metrics)
    assert ["tracking.private_data=true" in message for message in said] == [True]


def test_another_user_s_experiment_is_not_tried_again(study, gate):
    gate.set("forbidding")
    mirror = mirror_through(gate, study.finish())
    wait_for(lambda: study.warnings)
    gate.set("open")
    assert not mirror.close(None, patience=120)
    assert_one_warning(study)
    assert "name your own with tracking.experiment" in study.warnings[0]
