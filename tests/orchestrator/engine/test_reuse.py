"""A trial that any study under the same --out has recorded does not train again."""

import json
import shutil

import pytest

import lmvcat
from lmvcat.data.npz import save_dataset
from orchestrator.driver import dry_run
from orchestrator.records.results import Results
from orchestrator.study.loading import load_study
from tests.orchestrator.in_process import prepare, run, train
from tests.support import learnable_data

OTHER = {"name": "other"}


@pytest.fixture(autouse=True)
def no_flushing(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


def test_a_renamed_study_trains_only_what_is_new_and_stays_whole(new_lab, capsys):
    lab = new_lab(search={"trials": 8})
    first, _ = run(lab)
    more = OTHER | {"ablations": ["deep"]}
    dry_run(load_study(lab.file, more), lab.out)
    assert "12 trials, 10 recorded, 2 to run" in capsys.readouterr().out
    assert not (lab.out / "other").exists()
    assert len(prepare(lab, more, search_only=True).store.read_records()) == 8

    results, jobs = train(prepare(lab, more))
    assert [job.record.params["depth"] for job in jobs] == [3, 3]
    assert results.summary[:1].equals(first.summary)
    assert {results.records[key].shared_from for key in first.records} == {"study"}
    for path in lab.store.folder.glob("trials/**/*.*"):
        path.write_text("edited")
    shutil.rmtree(lab.store.folder)
    alone = Results.load(results.store)
    assert alone.complete
    assert alone.records[alone.finals[0].keys[0]].has_model
    assert run(lab, more)[1] == []


def test_a_search_goes_on_from_the_candidates_of_another_study(new_lab):
    lab = new_lab(search={"trials": 2})
    planner = prepare(lab).planner
    for _ in range(2):  # points that the sampler would not propose, as under other timing
        trial = planner.next_trial(["toy_method:Toy"], lambda search, number: {"x": number / 4})
        lab.store.write_candidate(trial.candidate)
    run(lab)
    results, jobs = train(prepare(lab, OTHER | {"search.trials": 3}))
    assert [job.record.candidate for job in jobs if job.record.stage == "search"] == [2]
    assert results.trials["param.x"].tolist()[:2] == [0, 0.25]


def test_two_drivers_side_by_side_share_as_they_go(new_lab):
    study = {"search": {"trials": 12}}
    lab, (straight, _) = new_lab(**study), run(new_lab(**study))
    one, other = prepare(lab, {}), prepare(lab, OTHER)
    trained = len(train(one, most=6)[1])
    results, jobs = train(other)
    assert trained + len(jobs) == 14
    assert train(one)[1] == []
    columns = ["key", "status", "epochs", "val.ap"]
    assert "pruned" in set(straight.trials["status"][6:])
    assert results.trials[columns].equals(straight.trials[columns])


def test_failed_damaged_and_newer_records_are_passed_over(new_lab):
    lab = new_lab(folds=6)
    results, _ = run(lab)
    folders = [lab.store.trial_folder(key) for key in results.finals[0].keys]
    for folder, change in zip(folders, ({"status": "failed"}, {"format": 99}), strict=False):
        record = json.loads((folder / "record.json").read_text())
        (folder / "record.json").write_text(json.dumps(record | change))
    (folders[2] / "record.json").write_text("{")
    (folders[3] / "predictions.npz").write_text("cut")
    (folders[4] / "predictions.npz").unlink()
    (lab.out / "mlflow.db").touch()
    results, jobs = train(prepare(lab, OTHER))
    assert [job.record.fold for job in jobs] == [0, 1, 2, 3, 4]
    assert results.complete


def test_each_study_gets_the_models_that_it_asks_for(new_lab):
    lab = new_lab()
    run(lab)
    for keep, folds, models in (("none", [], 0), ("all", [1], 2)):
        results, jobs = train(prepare(lab, {"name": keep, "keep_models": keep}))
        assert [job.record.fold for job in jobs] == folds
        assert len(list(results.store.folder.glob("trials/*/model"))) == models
    data = learnable_data(rows=200)
    save_dataset(
        lmvcat.Dataset(data.views, data.labels, label_names="abcde"), lab.folder / "data.npz"
    )
    assert [job.record.fold for job in train(prepare(lab, OTHER))[1]] == [0, 1]  # it may read them
