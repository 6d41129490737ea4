"""Real processes that create the shared database."""

import subprocess

import pytest

from tests.orchestrator.tracking.servers import started
from tests.orchestrator.tracking.support import StoredStudy, wait_for
from tests.support import BIN

pytestmark = pytest.mark.slow


def syncing(study):
    command = (BIN / "lmvcat-sweep", "sync", study.store.name, "--out", study.store.out)
    return started(*command, cwd=study.store.out, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def test_fault_07_two_studies_share_a_database_whose_first_maker_was_killed(tmp_path):
    one, other = (StoredStudy(tmp_path, name).finish() for name in ("one", "other"))
    with syncing(one) as killed:
        wait_for(lambda: list(tmp_path.glob(".mlflow.db.*.partial")))
        killed.kill()
    assert not (tmp_path / "mlflow.db").exists()

    with syncing(one) as first, syncing(other) as second:
        for process in (first, second):
            printed, complaints = process.communicate(timeout=600)
            assert (process.returncode, complaints) == (0, "")
            said = [line for line in printed.splitlines() if "bringing MLflow" not in line]
            assert said == ["MLflow is up to date; 4 run(s) created or changed."]
    assert len(one.contents()) == 3  # the fourth run tells the progress
    assert one.contents() == other.contents()
    left = {path.name for path in tmp_path.iterdir()} - {".mlflow.db.lock"}
    assert left == {"one", "other", "mlflow.db", "mlartifacts"}
