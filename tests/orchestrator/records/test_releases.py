"""What users stored with each release opens whole, and trains nothing again."""

import json
import sys

import numpy as np
import pandas as pd
import pytest

import lmvcat
from orchestrator.records.results import Results
from orchestrator.report import write_report
from tests.orchestrator.in_process import command, run
from tests.orchestrator.records.releases import FIRST, SECOND, THIRD, stored_lab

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


@RELEASES
def test_a_stored_study_resumes_with_nothing_trained(new_lab, release):
    lab = stored_lab(new_lab, release)
    before, outline = (
        lab.record_files(),
        json.loads((lab.store.folder / "outline.json").read_text()),
    )
    results, jobs = run(lab)
    assert jobs == []
    assert lab.record_files() == before
    assert_has_its_summary(lab, results)
    again = json.loads((lab.store.folder / "outline.json").read_text())
    assert again["format"] == 1
    for old, new in zip(outline["arms"], again["arms"], strict=True):
        assert {name: new[name] for name in old} == {
            **old,
            **({"predictions": new["predictions"]} if "predictions" in old else {}),  # it has moved
            # A later release may add parameters, and `auto` is keyed as float32.
            "params": new["params"] | {k: v for k, v in old["params"].items() if k != "precision"},
        }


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


def test_the_released_fields_of_a_row_can_still_be_read(new_lab):
    lab = stored_lab(new_lab, SECOND)
    stored = json.loads((lab.store.folder / "outline.json").read_text())["arms"]
    for arm, fields in zip(Results.load(lab.store).outline.arms, stored, strict=True):
        for name in ("folds", "base", "overrides", "search", "winner", "point", "params", "keys"):
            assert getattr(arm, name) == fields[name]
        assert arm.fold_searches == fields.get("fold_searches", [])
        assert [[own.winner, own.point, own.params] for own in arm.fold_winners] == [
            list(own.values()) for own in fields.get("fold_winners", [])
        ]
        assert list(map(list, arm.members)) == fields.get("members", [])
        assert arm.predictions == fields.get("predictions")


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
