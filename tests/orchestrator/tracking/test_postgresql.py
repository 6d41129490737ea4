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


@pytest.fixture
def latin1_uri(uri):
    """A database that has no Chinese characters."""
    import psycopg

    with psycopg.connect(uri.replace("+psycopg", ""), autocommit=True) as connection:
        connection.execute("DROP DATABASE IF EXISTS latin WITH (FORCE)")
        connection.execute("CREATE DATABASE latin ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    return uri.replace("/postgres?", "/latin?")


# The driver refuses the text in one, and the server in the other.
@pytest.mark.parametrize("option", ["", "&client_encoding=utf8"])
def test_a_refused_run_is_passed_over_with_one_message(latin1_uri, option):
    with tempfile.TemporaryDirectory() as out:
        study = StoredStudy(Path(out), variants=("视图", "full"))
        study.uri = latin1_uri + option
        assert study.finish().mirror().close(study.write_report(index="all"), patience=120)
        (message,) = study.warnings
        assert "refused the run for toy 0.5 / 0.3 / 0.7, prior 视图, fold 0 and 1 more" in message
        assert "SQL" not in message
        runs = sorted((run.data.tags["kind"], run.info.status) for run in study.runs())
        assert runs == [(kind, "FINISHED") for kind in ("report", "summary", "trial", "trial")]
        assert sync(study.results, study.uri, study.warnings.append) == 0
        assert study.warnings == [message, message]


def test_a_folder_with_too_long_an_address_is_named(uri, tmp_path):
    (out := tmp_path / ("实验" * 7)).mkdir()
    with pytest.raises(TrackerError, match="Give --out a shorter path") as refusal:
        sync(StoredStudy(out, "other").finish().results, uri, pytest.fail)
    assert "SQL" not in str(refusal.value)
