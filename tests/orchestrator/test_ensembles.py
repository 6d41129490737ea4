import shutil
import signal
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lmvcat
import orchestrator
from lmvcat.cli import main as lmvcat_main
from lmvcat.contract.greedy import ensemble_weights, greedy_weights
from lmvcat.data.npz import save_dataset
from lmvcat.yaml_text import to_yaml
from orchestrator.cli import main
from orchestrator.engine.in_process import run_trials
from orchestrator.engine.interrupts import Interrupted
from orchestrator.records.ensembles import mean_weights
from orchestrator.records.predictions import read_scores
from orchestrator.study.schema import Resources
from orchestrator.study.source_text import StudyText
from tests.orchestrator.commands.test_refit import FORMAT_1
from tests.orchestrator.in_process import prepare, run, train
from tests.orchestrator.records.releases import AS_RELEASED

BLEND = {"ensembles": {"blend": {"of": ["kernel_ridge", "DM2L", "prior"]}}}
MEMBERS = {
    "method": "kernel_ridge",
    "params": {"gamma": 20},
    "baselines": ["prior", {"dm2l": {"params": {"epochs": 1}, "search": None}}],
    "conditions": {"view_missing": 0.5, "label_missing": 0.5},
    "folds": 2,
}
MINE = """
import numpy as np
import lmvcat

class Linear(lmvcat.Method):
    class Params(lmvcat.Method.Params):
        fault: str = ""

    def fit(self, train, validation=None, *, seed=0, on_epoch=None):
        if self.params.fault:
            raise {"diverge": lmvcat.DivergedError, "fail": ValueError}[self.params.fault]("no")
        self.arrays = {"w": np.linalg.lstsq(np.hstack(train.views), train.labels - 0.5)[0]}
        return self

    def predict_scores(self, data):
        return 1 / (1 + np.exp(-np.hstack(data.views) @ self.arrays["w"]))
"""


def command(entry, *arguments, code=0):
    with pytest.raises(SystemExit) as ended:
        entry([*map(str, arguments)])
    assert ended.value.code == code


def test_greedy_weights_join_members_that_err_in_other_places():
    labels, known = np.eye(2)[[0, 1] * 4], np.ones((8, 2), bool)
    first, second = labels.copy(), labels.copy()
    first[:2], second[2:4] = 0.6 - 0.2 * labels[:2], 0.6 - 0.2 * labels[2:4]
    assert greedy_weights([1 - labels, first, second], labels, known, "ap").tolist() == [
        0,
        0.5,
        0.5,
    ]
    assert greedy_weights([first, labels], labels, known, "ap").tolist() == [0, 1]


@given(st.integers(0, 999), st.integers(1, 30), st.integers(2, 9), st.sampled_from([2, 1000]))
def test_the_quick_ap_chooses_as_the_metric_does_with_ties_too(seed, rows, n_labels, levels):
    rng, shape = np.random.default_rng(seed), (rows, n_labels)
    known = rng.random(shape) < 0.8
    known[0, 0], labels = True, (rng.random(shape) < 0.4).astype(np.float32)
    scores = list(rng.integers(levels + 1, size=(3, *shape)) / 1024)

    def plain(*given):
        return lmvcat.evaluate(*given, metrics=["ap"])["ap"]

    quick, slow = (greedy_weights(scores, labels * known, known, own) for own in ("ap", plain))
    assert quick.tolist() == slow.tolist()


def test_a_signal_ends_a_blend_at_once_and_the_next_run_only_blends(new_lab):
    lab, evaluations = new_lab(**MEMBERS | BLEND | {"folds": 1}), []
    coordinator = prepare(lab)

    def terminate(*_):
        evaluations.append(signal.raise_signal(signal.SIGTERM))
        return 0.0

    stopping = mock.patch("lmvcat.contract.greedy._Precision.of_sum", terminate)
    with stopping, coordinator._interrupts as interrupts, pytest.raises(Interrupted):
        run_trials(coordinator, Resources(), interrupts)
    assert (len(evaluations), len(lab.record_files())) == (1, 3)
    results, jobs = run(lab)
    assert (jobs, results.complete) == ([], True)


def test_a_long_blend_says_what_goes_on(new_lab, monkeypatch):
    monkeypatch.setattr("orchestrator.engine.coordinator._QUIET_SECONDS", -1)
    train(coordinator := prepare(new_lab(**MEMBERS | BLEND)))
    assert sum("choosing the weights" in note for note in coordinator.listener.notes) == 2


def test_a_lead_of_one_row_in_twenty_takes_all_the_weight_only_where_rows_are_many():
    def weights(copies):
        labels = np.eye(2)[[0, 1] * 10]
        first, second = labels.copy(), labels.copy()
        first[:2], second[2:5] = 1 - labels[:2], 1 - labels[2:5]
        first, second, labels = (np.tile(a, (copies, 1)) for a in (first, second, labels))
        return ensemble_weights([first, second], labels, np.ones_like(labels, bool), "ap")

    assert weights(25).tolist() == [1, 0]
    assert weights(1).min() > 0
    assert weights(1).sum() == pytest.approx(1)


def test_adding_an_ensemble_trains_nothing_and_scores_the_weighted_predictions(new_lab):
    lab = new_lab(**MEMBERS)
    run(lab)
    results, jobs = run(lab, BLEND)
    assert (jobs, results.complete) == ([], True)
    assert results.summary[["method", "variant", "n"]].values[-1].tolist() == ["blend", "full", 2]
    kernel, prior, dm2l, blend = results.finals
    labels = lmvcat.load_dataset(lab.folder / "data.npz").labels
    for fold, key in enumerate(blend.keys):
        record, keys = results.records[key], [c.keys[fold] for c in (kernel, dm2l, prior)]
        tests = [read_scores(lab.store, own, "predictions.npz") for own in keys]
        scores = np.average([t.scores for t in tests], 0, record.diagnostics["weights"])
        assert record.test == pytest.approx(lmvcat.evaluate(scores, labels[tests[0].rows]))
        held_out = [read_scores(lab.store, own, "validation.npz") for own in keys]
        truth = labels[held_out[0].rows]
        weights = ensemble_weights([h.scores for h in held_out], truth, truth >= 0, "ap")
        assert record.diagnostics["weights"] == weights.tolist()


def test_a_folds_test_labels_change_no_weight(new_lab):
    def blend_with_flipped(part):
        lab = new_lab(**MEMBERS | BLEND | {"folds": 1})
        data = lmvcat.load_dataset(lab.folder / "data.npz")
        rows = getattr(lmvcat.make_fold(data, 0.5, 0.5).layout, part) if part else []
        data.labels[rows] = 1 - data.labels[rows]
        save_dataset(data, lab.folder / "data.npz")
        results, _ = run(lab)
        return results.records[results.finals[-1].keys[0]]

    plain, test, validation = map(blend_with_flipped, (None, "test_rows", "validation_rows"))
    assert np.count_nonzero(plain.diagnostics["weights"]) > 1
    assert test.diagnostics["weights"] == plain.diagnostics["weights"]
    assert test.test["ap"] != plain.test["ap"]
    assert validation.diagnostics["weights"] != plain.diagnostics["weights"]


def test_it_waits_for_each_folds_winner_and_resumes(new_lab):
    search = {"trials": 2, "per_fold": True, "space": {"ridge": {"low": 0.1, "high": 9.0}}}
    lab = new_lab(**MEMBERS | BLEND, search=search)
    assert not train(prepare(lab), most=7)[0].complete
    assert run(lab)[0].complete
    assert lab.results().complete
    assert run(lab)[1] == []


def test_old_trials_run_again_once_and_keep_their_scores(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(FORMAT_1, tmp_path / "old"))
    lab = type("Lab", (), {"file": "study.yaml", "out": tmp_path / "old" / "stored"})
    Path("study.yaml").write_text(to_yaml(StudyText("study.yaml", AS_RELEASED).content))
    before, _ = run(lab)
    stored = {path: path.read_bytes() for path in lab.out.glob("*/trials/*/record.json")}
    command(main, "study.yaml", "ensembles=both", "--out=stored", "--dry-run")
    said = " ".join("".join(capsys.readouterr()).split())
    assert said.count("runs again for the ensembles") == 2
    results, jobs = run(lab, {"ensembles": "both"})
    members = {(c.method, c.variant): c for c in before.finals}
    assert len(jobs) == sum(members[member].folds for member in results.finals[-1].members)
    assert results.complete
    pd.testing.assert_frame_equal(results.summary[:-1], before.summary)
    assert all(path.read_bytes() == content for path, content in stored.items())
    again, jobs = run(lab, {"ensembles": "both"})
    assert (jobs, again.plan.configs) == ([], results.plan.configs)
    command(main, "refit", "study.yaml", "--out=stored", "--to=model", "--method=both")


def test_deleting_predictions_afterwards_trains_nothing(new_lab):
    run(lab := new_lab(**MEMBERS | BLEND))
    for path in lab.store.folder.glob("trials/*/validation.npz"):
        path.unlink()
    assert run(lab)[1] == []


@pytest.mark.parametrize(("fault", "n_folds"), [("diverge", 2), ("fail", 0)])
def test_a_diverged_member_gets_no_weight_and_a_failed_one_is_waited_for(new_lab, fault, n_folds):
    lab = new_lab(
        method="linear_member:Linear",
        params={"fault": fault},
        baselines="prior",
        ensembles="blend",
        folds=2,
    )
    (lab.folder / "linear_member.py").write_text(MINE)
    results, _ = run(lab)
    assert results.statistics(results.finals[-1])["n"] == n_folds
    assert list(mean_weights(results, results.finals[-1]).values()) == [0, 1][:n_folds]


@pytest.mark.parametrize(
    ("ensembles", "said"),
    [
        ({"e": {"of": ["prior", "dm2"]}}, "Did you mean 'dm2l'"),
        ({"e": {"of": ["prior", "Prior"]}}, "needs two members"),
        ("prior", "is taken"),
    ],
)
def test_what_is_refused(new_lab, ensembles, said):
    with pytest.raises(lmvcat.InputError, match=said):
        prepare(new_lab(**MEMBERS, ensembles=ensembles))


def test_refit_and_predict(new_lab, monkeypatch, capsys):
    baselines = [{"mine": {"method": "linear_member:Linear"}}]
    lab = new_lab(**MEMBERS | {"baselines": baselines}, ensembles="best")
    (lab.folder / "linear_member.py").write_text(MINE)
    results, _ = run(lab)
    monkeypatch.chdir(lab.folder)
    monkeypatch.syspath_prepend(lab.folder)
    for _ in range(2):  # the second replaces the first
        command(main, "refit", "study.yaml", "--to=model")
    assert "--method linear_member:Linear" in " ".join(capsys.readouterr().out.split())
    with pytest.raises(lmvcat.InputError, match="would run that code"):
        lmvcat.load_model("model")
    model, data = (
        lmvcat.load_model("model", "linear_member:Linear"),
        lmvcat.load_dataset("data.npz"),
    )
    weights = list(mean_weights(results, results.finals[-1]).values())
    assert [len(model.members[0].arrays["weights"]), len(model.members)] == [len(data), 2]
    expected = np.average([member.predict_scores(data) for member in model.members], 0, weights)
    model.save("copy")
    command(
        lmvcat_main, "predict", "copy", "data.npz", "--out=s.csv", "--method=linear_member:Linear"
    )
    np.testing.assert_allclose(pd.read_csv("s.csv").values[:, 1:], expected, rtol=1e-6)


@pytest.mark.slow
def test_it_is_a_row_in_the_report_and_in_mlflow_with_its_weights(new_lab):
    from mlflow import MlflowClient

    lab = new_lab(**MEMBERS | BLEND)
    results = orchestrator.run(lab.file, out=lab.out, in_process=True)
    weights = mean_weights(results, results.finals[-1])
    tables = lab.store.folder / "report" / "tables"
    assert "blend" in (tables / "methods.md").read_text()
    assert f"{weights['dm2l']:.3f}" in (tables / "ensembles.md").read_text()
    client = MlflowClient(f"sqlite:///{lab.out}/mlflow.db")
    experiment = client.get_experiment_by_name(results.plan.name).experiment_id
    runs = client.search_runs([experiment], "tags.method = 'blend'")
    logged = {(r.data.tags["kind"], r.data.tags.get("fold")): r.data.metrics for r in runs}
    assert logged["summary", None]["weight.dm2l"] == weights["dm2l"]
    first = results.records[results.finals[-1].keys[0]]
    assert logged["trial", "0"]["weight.dm2l"] == first.diagnostics["weights"][1]


def test_the_order_of_the_members_changes_no_weight():
    rng = np.random.default_rng(0)
    labels = np.eye(4)[rng.integers(4, size=12)]
    known = np.ones_like(labels, bool)
    scores = [labels + noise * rng.random(labels.shape) for noise in (0.5, 0.9, 1.6, 3)]
    weights = ensemble_weights(scores, labels, known, "ap")
    assert weights[0] == weights[1] > weights[3]  # the first two are both always right
    assert ensemble_weights(scores[::-1], labels, known, "ap")[::-1] == pytest.approx(weights)
