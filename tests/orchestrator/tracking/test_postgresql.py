"""MLflow on a real PostgreSQL, which refuses what SQLite takes."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from orchestrator.tracking.tracker import TrackerError, sync
from tests.orchestrator.tracking.support import StoredStudy, runs_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def uri():
    pytest.importorskip("psycopg", reason="needs psycopg")
    if not (found := sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))):
        pytest.skip("needs PostgreSQL")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root

    def control(*arguments):
        line = [found[-1], "--silent", "--pgdata", f"{folder}/data", *arguments]
        subprocess.run(line, check=True, user=user, cwd=folder)

    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        control("initdb", "-o", "--username=lab --auth=trust --encoding=UTF8 --no-sync")
        options = f"-c listen_addresses= -c fsync=off -k {folder}"
        control("start", "--log", f"{folder}/log", "-o", options)
        yield f"postgresql+psycopg://lab@/postgres?host={folder}"
        control("stop", "--mode=immediate")


def test_an_error_with_nul_bytes_holds_up_no_run(uri):
    with tempfile.TemporaryDirectory() as out:
        study = StoredStudy(Path(out))
        study.record(first := study.results.planned[0], "failed")
        path = study.store.trial_folder(first.key) / "record.json"
        path.write_text(path.read_text().replace("it broke", r"it\u0000 broke"))
        sync(study.finish().results, uri, pytest.fail)
    runs = runs_of(uri, "study", "tags.kind = 'trial'")
    assert sorted(run.data.tags.get("error", "") for run in runs) == ["", "it broke"]


def test_a_folder_with_too_long_an_address_is_named(uri, tmp_path):
    (out := tmp_path / ("实验" * 7)).mkdir()
    with pytest.raises(TrackerError, match="Give --out a shorter path") as refusal:
        sync(StoredStudy(out, "other").finish().results, uri, pytest.fail)
    assert "SQL" not in str(refusal.value)
