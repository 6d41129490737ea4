"""What users stored with each release opens whole, and trains nothing again."""

import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lmvcat
from orchestrator.records.migrate import Folder, upgraded
from orchestrator.records.results import Results
from orchestrator.records.store import Store
from orchestrator.records.versions import read_versions
from orchestrator.report import write_report
from tests.orchestrator.in_process import command, prepare, run, train
from tests.orchestrator.records.releases import FIRST, SECOND, THIRD, as_released, stored_lab

RELEASES = pytest.mark.parametrize(
    "release", [FIRST, SECOND, THIRD], ids=["first", "second", "third"]
)


def assert_has_its_summary(lab, results):
    write_report(results, figures=False)
    stored = pd.read_csv(lab.folder / "summary.csv")
    pd.testing.assert_frame_equal(lab.table("summary"), stored, check_exact=True)


@RELEASES
def test_a_stored_study_opens_whole(new_lab, release):
    lab = stored_lab(new_lab, release)
    results = Results.load(lab.store)
    assert results.complete
    assert lab.store.damaged == []
    assert_has_its_summary(lab, results)


def contents(lab):
    return {p: p.read_bytes() for p in lab.store.folder.rglob("*") if p.is_file()}


def formats(lab):
    files = [*lab.store.folder.glob("*/*/*.json"), lab.store.folder / "outline.json"]
    described = (json.loads(path.read_text()) for path in files if "report" not in path.parts)
    return {content["format"] for content in described if "format" in content}


def as_read(lab):
    store = Store(lab.out, lab.store.name)
    results = Results.load(store)
    return results.plan, results.records, results.candidates, read_versions(store)


@RELEASES
def test_reading_migrates_in_memory_alone(new_lab, release):
    lab = stored_lab(new_lab, release)
    before = contents(lab)
    plan, *_, versions = as_read(lab)
    assert plan.main.version == max(versions) == (2 if release is THIRD else 1)
    assert (contents(lab), formats(lab)) == (before, {1})


@RELEASES
def test_a_stored_study_resumes_with_nothing_trained(new_lab, release):
    lab = stored_lab(new_lab, release)
    plan, records, *_ = as_read(lab)
    coordinator = prepare(lab, as_released(release))
    results, jobs = train(coordinator)
    assert (jobs, formats(lab), as_read(lab)[1]) == ([], {2}, records)
    assert not any("no longer uses" in warning for warning in coordinator.listener.warnings)
    assert [config.keys for config in results.plan.configs] == [c.keys for c in plan.configs]
    assert_has_its_summary(lab, results)


@pytest.mark.parametrize("release", [FIRST, THIRD], ids=["first", "third"])
def test_a_rerun_says_why_it_trains_again_and_how_to_keep_the_protocol(new_lab, release):
    lab = stored_lab(new_lab, release)
    stored = Results.load(lab.store)
    assert stored.plan.study.root["folds"]["split"] == "random"
    assert stored.plan.study.search["per_fold"] is False
    coordinator = prepare(lab)
    *displaced, reason = [w for w in coordinator.listener.warnings if "random" in w]
    assert all("folds.split was random, and is holdout" in line for line in displaced)
    assert displaced
    assert reason.endswith("add: folds.split=random search.per_fold=false")
    _, jobs = train(coordinator)
    assert {(job.record.stage, job.record.fold) for job in jobs} == {("final", 1)}
    assert run(lab, as_released(release))[1] == []


class Killed(BaseException):
    pass


@RELEASES
def test_a_migration_that_is_killed_at_any_write_loses_nothing(new_lab, release, monkeypatch):
    """One folder is killed at each of its writes in turn, before the file is renamed."""
    lab, whole = stored_lab(new_lab, release), stored_lab(new_lab, release)
    expected, rename, writes_left, kills = as_read(lab), Path.replace, 0, 0
    whole.store.write_present_format()

    def dying_rename(temporary, path):
        nonlocal writes_left
        if writes_left == 0:
            shutil.copy(temporary, temporary.with_suffix(".left.partial"))
            raise Killed
        writes_left -= 1
        return rename(temporary, path)

    with monkeypatch.context() as dying:
        dying.setattr(Path, "replace", dying_rename)
        while 1 in formats(lab):
            with suppress(Killed):
                Store(lab.out, "study").write_present_format()
            assert as_read(lab) == expected
            writes_left, kills = 1, kills + 1
    assert kills > len(expected[1])
    assert as_read(whole) == expected
    results, jobs = run(lab, as_released(release))
    assert jobs == list(lab.store.folder.rglob("*.partial")) == []
    assert_has_its_summary(lab, results)


def test_code_that_imported_a_moved_path_keeps_its_records(new_lab):
    lab = new_lab(folds=1)
    source = (path := lab.folder / "toy_method.py").read_text()
    path.write_text(f"{source}from lmvcat.contract.method import Neutral\n")
    run(lab)
    (copy,) = lab.store.folder.glob("code/*/toy_method.py")
    copy.write_text(f"{source}from lmvcat.methods.base import Neutral\n")
    path.write_text(f"{source}NEW = 1\n")
    _, jobs = run(lab, {"versions": ["v1"], "folds": 2})
    assert sorted((job.method, job.record.fold) for job in jobs if "@" in job.method) == [
        ("toy_method:Toy@v1", 1)
    ]
    path.write_text(f"{source}from lmvcat.contract.method import Neutral  # as advised\n")
    assert run(lab)[1] == []


def test_a_stored_sigma_of_dm2l_becomes_its_width():
    plan = json.loads((FIRST / "stored" / "study" / "outline.json").read_text())
    baselines = [{"dm2l": {"params": {"sigma": 2}}, "other": {"params": {"sigma": 3}}}, "prior"]
    plan["study"] |= {"method": "dm2l", "params": {"sigma": 1}, "baselines": baselines}
    study = upgraded("outline.json", plan, Folder(lambda name: None, lambda pattern: []))["study"]
    assert study["params"] == {"width": 1}
    assert study["baselines"][0] == baselines[0] | {"dm2l": {"params": {"width": 2}}}


@RELEASES
def test_a_study_s_models_give_their_recorded_scores(new_lab, release, monkeypatch):
    lab = stored_lab(new_lab, release)
    monkeypatch.syspath_prepend(lab.folder)
    data, results = lmvcat.load_dataset(lab.folder / "data.npz"), Results.load(lab.store)
    split = {"split": "kfold", "count": 2} if release is SECOND else {"train_ratio": 0.7}
    kept = [
        record
        for trial, record in results.recorded
        if record.has_model and "@" not in trial.group.method  # an earlier version has other code
    ]
    assert len(kept) == {FIRST: 2, SECOND: 3, THIRD: 4}[release]
    for record in kept:
        hidden = record.condition.view_missing, record.condition.label_missing
        test = lmvcat.make_fold(data, *hidden, **split).test
        folder = lab.store.trial_folder(record.key)
        scores = lmvcat.load_model(folder / "model", record.method).predict_scores(test)
        assert scores == pytest.approx(np.load(folder / "predictions.npz")["scores"], abs=1e-5)
    forget_the_user_s_modules()


def test_a_saved_ensemble_gives_its_recorded_scores(new_lab, monkeypatch):
    lab = stored_lab(new_lab, SECOND)
    monkeypatch.syspath_prepend(lab.folder)
    model = lmvcat.load_model(lab.folder / "ensemble", "ridge:Ridge")
    rows = lmvcat.load_dataset(lab.folder / "data.npz").take(np.arange(4))
    expected = np.array(json.loads((lab.folder / "ensemble_scores.json").read_text()))
    assert model.predict_scores(rows) == pytest.approx(expected, abs=1e-5)
    forget_the_user_s_modules()


def test_versions_and_importances_are_still_shown(new_lab, capsys):
    lab = stored_lab(new_lab, THIRD)
    history = command(capsys, "history", lab.file, "v1", "v2", "--out", lab.out)
    assert ".tanh()" in history
    write_report(Results.load(lab.store), figures=False)
    page = (lab.store.folder / "report" / "index.html").read_text()
    assert "3.799 (6.166)" in page  # the largest rise that `explain` found


def forget_the_user_s_modules():
    for name in ("ridge", "squashing", "net"):
        sys.modules.pop(name, None)
