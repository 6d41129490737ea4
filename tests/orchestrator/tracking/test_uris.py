"""Which tracker is used, and where its password goes."""

import subprocess
import sys

import pytest

from orchestrator.study.passwords import redact, scrub
from orchestrator.tracking.uris import own_database, resolve_uri


def test_the_study_comes_first_then_the_environment_then_sqlite(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://localhost:2")
    assert resolve_uri("http://localhost:1", tmp_path) == "http://localhost:1"
    assert resolve_uri(None, tmp_path) == "http://localhost:2"
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    assert resolve_uri(None, tmp_path) == f"sqlite:///{tmp_path}/mlflow.db"


def test_only_the_database_under_out_is_ours_to_repair(tmp_path):
    assert own_database(f"sqlite:///{tmp_path}/x/../mlflow.db", tmp_path) == tmp_path / "mlflow.db"
    assert own_database(f"sqlite:///{tmp_path}/other.db", tmp_path) is None


@pytest.mark.parametrize(
    ("uri", "redacted"),
    [
        ("http://ann:s3cret@localhost:5000/a", "http://ann@localhost:5000/a"),
        ("https://ann@lab.test:s3cret@/#:x@localhost", "https://ann@lab.test@localhost"),
        ("http://:s3cret@[::1]:5000", "http://@[::1]:5000"),
        ("ann:s3cret@localhost:5000", "ann@localhost:5000"),
        ("postgresql+psycopg://ann:s3cret%21@db/x", "postgresql+psycopg://ann@db/x"),
        ("postgresql://db/x?password=s3cret&user=ann", "postgresql://db/x?password=&user=ann"),
    ],
)
def test_fault_18_the_password_is_removed_and_found_again(uri, redacted, tmp_path, monkeypatch):
    assert redact(uri) == redacted == redact(redacted)
    assert "s3cret" not in scrub(f"no answer from {uri}", uri)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    assert resolve_uri(redacted, tmp_path) == uri
    assert resolve_uri("http://ann@localhost:9", tmp_path) == "http://ann@localhost:9"


@pytest.mark.parametrize(
    "uri",
    ["http://localhost:5000", "http://ann@localhost:5000", "sqlite:////a:b@c/m.db", "databricks"],
)
def test_a_uri_without_a_password_stays_as_it_is(uri):
    assert redact(uri) == uri


def test_importing_the_package_leaves_mlflow_for_later():
    code = "import sys, orchestrator.driver; print('mlflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
