"""What each protocol hands to a method, and what a fold's search may not depend on."""

import pickle
import shutil

import numpy as np
import pytest

import lmvcat
from lmvcat.commands.folds import write_folds
from lmvcat.data.folds import Condition
from lmvcat.data.npz import save_dataset
from lmvcat.errors import InputError
from lmvcat.yaml_text import to_yaml
from orchestrator.driver import dry_run
from orchestrator.engine.folds import FoldCache
from orchestrator.remote.bundle import Bundle
from orchestrator.remote.layout import SENT_STUDIES, STUDY_FILE
from orchestrator.study.loading import load_study
from orchestrator.study.sources import FoldMaker
from tests.orchestrator.in_process import planned_keys, prepare, run, train
from tests.support import learnable_data

SPY = """
import pickle, pathlib
from toy_method import Toy

class Spy(Toy):
    def fit(self, train, validation=None, **options):
        self.parts = [train, validation]
        return super().fit(train, validation, **options)

    def predict_scores(self, data):
        path = pathlib.Path(__file__).with_name("handed")
        path.write_bytes(pickle.dumps([*self.parts, data]))
        return super().predict_scores(data)
"""
MASKS = """
def hide(data, condition, rng):
    view_mask = data.view_mask.copy()
    view_mask[:, 0] &= rng.random(len(data)) >= condition.view_missing
    return view_mask, data.label_mask & (rng.random(data.labels.shape) < 0.5 + data.labels)

def unseeded(data, condition, rng):
    import numpy
    return hide(data, condition, numpy.random.default_rng())
"""
PLAIN = learnable_data(rows=200)
DATA = lmvcat.Dataset(PLAIN.views, PLAIN.labels, test_rows=range(0, 200, 4))
PROTOCOLS = {  # conditions, folds
    "random": ({}, {}),
    "7:1:2": ({"validation_ratio": 0.1}, {}),
    "kfold": ({}, {"split": "kfold"}),
    "given": ({}, {"split": "given"}),
    "test views": ({"test_view_missing": 0.6}, {}),
    "noise": ({"label_noise": 0.3}, {}),
    "masks": ({}, {"masks": "gaps:hide"}),
}
PER_FOLD = {"trials": 3, "per_fold": True}


@pytest.fixture
def lab_of(new_lab, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)

    def make(protocol="random", data=DATA, **study):
        conditions, folds = PROTOCOLS[protocol]
        conditions = {"view_missing": 0.3, "label_missing": 0.2} | conditions
        lab = new_lab(**{"conditions": conditions, "folds": {"count": 2} | folds} | study)
        save_dataset(data, lab.folder / "data.npz")
        (lab.folder / "spy.py").write_text(SPY)
        (lab.folder / "gaps.py").write_text(MASKS)
        return lab

    return make


def fold_of(protocol, index):
    conditions, folds = PROTOCOLS[protocol]
    if "masks" in folds:
        exec(MASKS, names := {})
        folds = {"masks": names["hide"]}
    return lmvcat.make_fold(DATA, 0.3, 0.2, index=index, count=2, **conditions, **folds)


def choices(results, fold):
    """All that the search behind this fold proposed and found, and the winner."""
    config = results.finals[0]
    wanted = config.fold_plans[fold].search
    search = next(search for search in results.plan.searches if search.id == wanted)
    found = [(r.candidate.point, r.status, r.score) for r in results.candidate_results(search)]
    return found, results.records[config.keys[fold]].params


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_method_is_handed_its_folds_rows_masks_and_labels(lab_of, protocol):
    lab = lab_of(protocol, method="spy:Spy", search=PER_FOLD | {"trials": 1}, keep_models="none")
    places = []
    for _ in range(4):
        (job,) = train(prepare(lab), most=1)[1]
        places.append((job.record.stage, job.record.fold))
        fold = fold_of(protocol, job.record.fold)
        training, validation, last = pickle.loads((lab.folder / "handed").read_bytes())
        assert training.digest() == fold.train.digest()
        assert validation.digest() == fold.validation.digest()
        assert np.array_equal(validation.labels, DATA.labels[fold.layout.validation_rows])
        wanted = fold.test if job.record.stage == "final" else fold.validation
        assert np.array_equal(np.hstack(last.views), np.hstack(wanted.views))
        assert not last.labels.any()
    assert places == [("search", 0), ("search", 1), ("final", 0), ("final", 1)]
    with np.load(lab.store.trial_folder(job.record.key) / "predictions.npz") as stored:
        clean = lmvcat.evaluate(stored["scores"], DATA.labels[stored["rows"]])
    assert lab.results().records[job.record.key].test["ap"] == clean["ap"]


@pytest.mark.parametrize(
    ("protocol", "search"),
    [
        *((protocol, PER_FOLD) for protocol in PROTOCOLS),
        ("random", PER_FOLD | {"trials": 10, "pruner": "hyperband"}),
        ("given", {"trials": 3}),
    ],
)
def test_a_folds_test_labels_change_nothing_chosen_for_it(lab_of, protocol, search):
    labels, rows = DATA.labels.copy(), fold_of(protocol, 1).layout.test_rows
    labels[rows] = 1 - labels[rows]
    changed = lmvcat.Dataset(DATA.views, labels, test_rows=DATA.test_rows)
    one, other = (run(lab_of(protocol, data, search=search))[0] for data in (DATA, changed))
    assert choices(one, 1) == choices(other, 1)
    assert one.scores(one.finals[0], "ap")[1] != other.scores(other.finals[0], "ap")[1]


def test_per_fold_with_ablations_baselines_pruning_and_resuming(lab_of, capsys):
    study = {
        "search": {"trials": 8, "per_fold": True},
        "ablations": ["deep"],
        "baselines": ["prior", {"rival": {"method": "toy_method:Toy", "params": {"y": 9}}}],
        "sensitivity": {"grid": {"y": [2, 3]}},
    }
    lab, stopped = lab_of(**study), lab_of(**study)
    dry_run(load_study(lab.file, {}), lab.out)
    assert "42 trials, 0 recorded" in capsys.readouterr().out
    results, jobs = run(lab)
    assert (len(jobs), results.complete) == (42, True)
    assert "pruned" in set(results.trials["status"])
    tuned = results.trials.query("method != 'prior'")
    best = tuned.query("stage == 'search' and status == 'complete'").sort_values(
        ["val.ap", "candidate"], ascending=[False, True]
    )
    winners = best.groupby(["method", "fold"])["param.x"].first()
    assert winners.groupby("method").nunique().tolist() == [2, 2]
    for _, row in tuned.query("stage != 'search'").iterrows():
        assert row["param.x"] == results.records[row["key"]].params["x"]
        assert row["param.x"] == winners[row["method"], row["fold"]]
    for most in (13, 21, 3):
        train(prepare(stopped), most)
    resumed, jobs = run(stopped)
    assert len(jobs) == 5
    assert resumed.summary.equals(results.summary)
    assert {job.record.fold for job in run(lab, {"folds.count": 3})[1]} == {2}
    with pytest.raises(InputError, match="a winner for each fold"):
        prepare(lab, {"name": "next", "search": None, "params_from": "study"})


def test_conditions_that_differ_in_test_rows_share_a_search_and_defaults_keep_keys(lab_of):
    lab = lab_of(search={"trials": 2}, sensitivity={"grid": {"y": [2]}})
    before, _ = run(lab)
    assert "label_noise" not in before.summary
    defaults = {"label_noise": 0, "validation_ratio": 0.15, "test_view_missing": [0, 0.3]}
    results, jobs = run(lab, {f"conditions.{key}": value for key, value in defaults.items()})
    assert [(j.record.stage, j.record.condition.test_view_missing) for j in jobs] == [
        ("final", 0)
    ] * 2
    assert (len(results.plan.searches), len(results.plan.configs)) == (1, 3)
    assert results.summary["test_view_missing"].tolist() == [0, 0.3]
    assert set(defaults) < set(results.trials)


def test_no_search_serves_a_split_whose_test_rows_it_has_seen(lab_of):
    search = {"trials": 1, "at": {"validation_ratio": 0.15}}
    lab = lab_of(search=search, conditions={"validation_ratio": [0.1, 0.15, 0.2]})
    expected = {"random": [0.1, 0.1, 0.15, 0.15], "holdout": [0.1, 0.15]}
    for split, searched in (expected | {"kfold": [0.15] * 2, "given": [0.15]}).items():
        plan = prepare(lab, {"folds.split": split}).planner.plan
        assert [search.condition.validation_ratio for search in plan.searches] == searched
    lab = lab_of("kfold", search={"trials": 1, "per_fold": False})
    run(lab)
    borrowing = {"name": "next", "params_from": "study"}
    assert planned_keys(lab, borrowing)
    for other in ({"folds.split": "random"}, {"folds.split": "given", "seed": 1}):
        with pytest.raises(InputError, match="has seen"):
            prepare(lab, borrowing | other)


def test_a_fold_file_gives_the_keys_of_the_folds_that_it_holds(lab_of):
    lab, ratios = lab_of("7:1:2"), ["view_missing=0.3", "label_missing=0.2", "folds=2"]
    write_folds(str(lab.folder / "data.npz"), lab.folder / "folds.mat", ratios)
    from_file = {"folds": {"file": str(lab.folder / "folds.mat")}}
    assert planned_keys(lab, from_file) == planned_keys(lab)


def test_masks_are_kept_and_travel_and_workers_do_not_run_them(lab_of, tmp_path):
    lab = lab_of("masks")
    keys, bundle = planned_keys(lab), Bundle(load_study(lab.file, {}))
    assert len(list(lab.store.folder.glob("code/*/gaps.py"))) == 1
    coordinator = prepare(lab)
    job = coordinator.take(coordinator.planner.methods_with_work())
    worker = FoldCache(pickle.loads(pickle.dumps(coordinator.keys.fold_makers())))
    assert worker.get(job)[1].digest() == fold_of("masks", 0).train.digest()
    bundle.write(tmp_path / "head", bundle.data_files)
    shutil.rmtree(lab.folder)
    lab.file = tmp_path / "head" / SENT_STUDIES / bundle.id / STUDY_FILE
    assert planned_keys(lab) == keys


def test_a_stored_kfold_study_loads_again(lab_of):
    lab = lab_of()
    lab.file.write_text("dataset: data.npz\nmethod: prior\nfolds: 3\n")
    keys = planned_keys(lab, {"folds.split": "kfold"})
    lab.file.write_text(to_yaml(load_study(lab.file, {"folds.split": "kfold"}).as_mapping()))
    assert (len(keys), planned_keys(lab)) == (3, keys)


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"folds.split": "kfold", "conditions.train_ratio": 0.7}, "train_ratio cannot be set"),
        ({"folds.split": "given", "search.at.train_ratio": 0.5}, "train_ratio cannot be set"),
        ({"folds.split": "given"}, "this has none"),
        ({"folds": {"split": "kfold", "count": 1}}, "2 folds or more"),
        ({"folds.split": "kfold", "search": {"folds": 3, "per_fold": False}}, "cuts data into 2"),
        ({"folds.split": "random", "search.folds": 2}, "split=holdout, or set its `folds` to 1"),
        ({"folds.split": "kfold", "params_from": "other"}, "split=holdout, or search in place"),
        ({"conditions.validation_ratio": 0.3}, "leaves no test rows"),
        ({"folds.file": "f.mat", "conditions.label_noise": 0.1}, "fixes its masks and labels"),
        ({"folds.file": "f.mat", "conditions.test_view_missing": 0}, "fixes its masks and labels"),
        ({"folds.file": "f.mat", "folds.split": "kfold"}, "fixes the rows"),
        ({"search": PER_FOLD | {"folds": 2}}, "Drop per_fold, or set its"),
        ({"search": PER_FOLD, "baselines.dm2l.search.folds": 2}, "dm2l on 2 folds"),
        ({"search": PER_FOLD, "params_from": "other"}, "Drop per_fold, or search in place"),
        ({"search.at.test_view_missing": 0.1}, "sees no test rows"),
        ({"folds.masks": "gaps:absent"}, "Cannot load the masks"),
        ({"folds.masks": "gaps:unseeded"}, "other masks each time"),
    ],
)
def test_what_does_not_go_together_is_refused(lab_of, overrides, words):
    lab = lab_of(data=PLAIN)
    with pytest.raises(InputError, match=words):
        dry_run(load_study(lab.file, overrides), lab.out)
    assert not lab.out.exists()


def test_a_fold_files_rounded_train_ratio_puts_no_training_row_among_validation_rows():
    data = learnable_data(rows=1000)
    layout = lmvcat.make_fold(data, train_ratio=0.604).layout
    cut = FoldMaker(data, 0, [layout]).layout(Condition(0, 0, 0.6, 0.1), 0)
    assert sorted(np.concatenate(cut.parts)) == list(range(1000))
    assert len(cut.validation_rows) == 100
