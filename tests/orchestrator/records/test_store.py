"""The study folder: written once, read whole."""

import errno
import json
import shutil

import pytest

import lmvcat
from orchestrator.records.store import StoreError
from tests.orchestrator.in_process import prepare, run


def test_a_record_is_written_once_unless_it_failed(new_lab):
    results, _ = run(new_lab())
    store, record = results.store, results.recorded[0][1]
    with pytest.raises(StoreError, match="already recorded"):
        store.write_record(record.model_copy(update={"seconds": 9}), {}, {})
    assert store.read_records() == results.records

    failed = record.model_copy(update={"key": "other", "status": "failed"})
    store.write_record(failed, {}, {"log.txt": b"cause"})
    store.write_record(failed.model_copy(update={"status": "complete"}), {}, {})
    assert store.read_records()["other"].status == "complete"
    assert [path.name for path in store.trial_folder("other").iterdir()] == ["record.json"]


def test_a_write_that_fails_leaves_no_half_record(new_lab, monkeypatch):
    results, _ = run(new_lab())

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(StoreError, match="No space left on device"):
        results.store.write_record(results.recorded[0][1].model_copy(update={"key": "new"}), {}, {})
    assert {path.name for path in results.store.folder.glob("trials/*")} == set(results.records)


def test_deleting_a_model_to_save_space_keeps_the_trial(new_lab):
    lab = new_lab()
    results, _ = run(lab)
    shutil.rmtree(results.store.trial_folder(results.finals[0].keys[0]) / "model")
    again, jobs = run(lab)
    assert jobs == []
    assert not any(record.has_model for record in again.records.values())


@pytest.mark.parametrize("pattern", ["trials/*/record.json", "searches/*/0.json", "outline.json"])
def test_fault_13_a_newer_format_is_refused_with_advice(new_lab, pattern):
    lab = new_lab(search={"trials": 1})
    run(lab)
    path = next(lab.store.folder.glob(pattern))
    path.write_text(json.dumps({"format": 3, "all else": "has changed"}))
    with pytest.raises(lmvcat.InputError, match=r"has format 3.*Upgrade lmvcat"):
        prepare(lab)
