"""What a trial's key depends on. Stored studies are found again by it."""

import shutil

import numpy as np
import pytest

import lmvcat
from lmvcat.data.npz import save_dataset
from lmvcat.methods.registry import SUCCESSORS
from orchestrator.records.digests import digest
from tests.orchestrator.in_process import planned_keys, prepare, run


def exact_data():
    numbers = np.arange(240).reshape(40, 6)
    return lmvcat.Dataset([numbers[:, :2] % 7, numbers[:, 2:] % 5], numbers[:, :3] % 11 < 4)


@pytest.mark.parametrize(
    ("overrides", "key"),
    [
        ({"method": "prior"}, "a9f547ce534e21cb9eb0"),
        ({"params.preset": "compact"}, "2049b54c7249a2753a66"),
        ({"params.preset": "paper"}, "39ffbd2148a244e02ba2"),
        ({"params.preset": "tuned"}, "765c555cd52b2c2888cf"),
        ({"search.trials": 1}, "5db736fb83a731143636"),
    ],
)
def test_known_keys_never_change(new_lab, overrides, key):
    lab = new_lab(method="lmvcat", conditions={"view_missing": 0.3, "label_missing": 0.5})
    save_dataset(exact_data(), lab.folder / "data.npz")
    plan = prepare(lab, overrides).planner.plan
    assert (plan.searches[0].id if plan.searches else plan.configs[0].keys[0]) == key


SECOND_RELEASE = {
    "gp": ({"search": {"trials": 2, "sampler": "gp"}}, "eeff9e29ac758294e575"),
    "share": ({"search": {"trials": 2, "sampler": "gp", "share": True}}, "f31cf3f5eca00ffe24dc"),
    "per_fold": ({"search": {"trials": 2, "per_fold": True}}, "635a07aa88ec18e403c2"),
    "wide": ({"search": {"trials": 2, "space": "wide"}}, "613e256419bd90fdcb7c"),
    "at": ({"search": {"trials": 2, "at": {"view_missing": 0.1}}}, "e3a1d8a30c3077cbdb24"),
    "kfold": ({"folds": {"count": 3, "split": "kfold"}}, "c66f60f23fb25400437b"),
    "searched kfold": (
        {"folds": {"count": 3, "split": "kfold"}, "search": {"trials": 2, "per_fold": False}},
        "56e1f767a6bc04532b6c",
    ),
    "given": ({"folds": {"count": 2, "split": "given"}}, "048459c5b33cad0c7c9f"),
    "validation_ratio": ({"conditions.validation_ratio": 0.1}, "1f61f8c68a6136552b37"),
    "test_view_missing": ({"conditions.test_view_missing": 0.1}, "d8e75a6c1e60286f7a00"),
    "label_noise": ({"conditions.label_noise": 0.2}, "efa5aa4d503c2b52525a"),
    "ensemble": (
        {"baselines": ["prior", "kernel_ridge"], "ensembles": "best"},
        "1a12857dd37f8f5f4294",
    ),
    "successors": (
        {"method": "sip", "baselines": sorted({*SUCCESSORS} - {"sip"})},
        "7c3b83e7a6f5d4880a49",
    ),
}


@pytest.mark.parametrize(("overrides", "expected"), SECOND_RELEASE.values(), ids=SECOND_RELEASE)
def test_the_keys_of_the_second_release_never_change(new_lab, overrides, expected):
    lab = new_lab(method="lmvcat", conditions={"view_missing": 0.3, "label_missing": 0.5})
    data = exact_data()
    if "given" in str(overrides):
        data = lmvcat.Dataset(data.views, data.labels, test_rows=np.arange(30, 40))
    save_dataset(data, lab.folder / "data.npz")
    plan = prepare(lab, overrides).planner.plan
    ids = [[search.id, search.seed] for search in plan.searches]
    assert digest([ids, [config.keys for config in plan.configs]]) == expected


def test_paths_names_resources_and_spelling_stay_out(new_lab):
    lab = new_lab(method="lmvcat", params={"learning_rate": 0.001})
    shutil.copy(lab.folder / "data.npz", lab.folder / "moved.npz")
    same = {
        "dataset": lab.folder / "moved.npz",
        "name": "renamed",
        "resources.cpus": 2,
        "tracking.uri": "http://localhost:1",
        "keep_models": "none",
        "params": {"alpha": 1, "device": "cpu", "preset": "compact"},
    }
    assert planned_keys(lab, same) == planned_keys(lab)


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"params.y": 2},
        {"conditions.view_missing": 0.1},
        {"conditions.train_ratio": 0.5},
    ],
)
def test_fault_03_changed_settings_reuse_nothing(new_lab, change):
    lab = new_lab()
    assert not set(planned_keys(lab)) & set(planned_keys(lab, change))


def test_fault_03_changed_data_or_source_reuses_nothing(new_lab):
    lab = new_lab()
    source, helper = lab.folder / "toy_method.py", lab.folder / "toy_helper.py"
    source.write_text(source.read_text() + "\n\ndef later():\n    import toy_helper\n")
    seen = set()

    def assert_all_new():
        keys = set(planned_keys(lab))
        assert len(keys) == 2
        assert not keys & seen
        seen.update(keys)

    for text in ("SCALE = 1", "SCALE = 2"):
        helper.write_text(text)
        assert_all_new()
    source.write_text(source.read_text().replace("0.3", "0.4"))
    assert_all_new()
    data = lmvcat.load_dataset(lab.folder / "data.npz")
    data.views[0][0, 0] += 1
    save_dataset(data, lab.folder / "data.npz")
    assert_all_new()


def test_fault_03_a_new_winner_gets_its_own_final_trials(new_lab):
    lab = new_lab(search={"sampler": "grid", "space": {"x": {"choices": [5, 0.3]}}})
    first, _ = run(lab, {"search.trials": 1})
    second, jobs = run(lab, {"search.trials": 2})
    assert [(job.record.stage, job.record.params["x"]) for job in jobs] == [
        ("search", 0.3),
        *[("final", 0.3)] * 2,
    ]
    assert set(first.finals[0].keys) <= set(second.records) - set(second.trials["key"])
    assert run(lab, {"search.trials": 1})[1] == []


def test_more_conditions_and_folds_run_only_what_is_new(new_lab):
    lab = new_lab(search={"trials": 2})
    run(lab)
    _, jobs = run(lab, {"folds": 3, "conditions.view_missing": [0, 0.2]})
    old_condition = [job.record for job in jobs if job.record.condition.view_missing == 0]
    assert [(record.stage, record.fold) for record in old_condition] == [("final", 2)]
    assert len(jobs) == 1 + 2 + 3
