"""The shipped study `auto`, from data to predictions."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest

import lmvcat
from lmvcat.cli import main as lmvcat_main
from lmvcat.data.npz import save_dataset
from lmvcat.methods.shallow.dm2l import DM2L
from lmvcat.methods.shallow.kernel_ridge import KernelRidge
from orchestrator.records.digests import digest
from tests.orchestrator.in_process import command, planned_keys, prepare, run, train
from tests.support import ROOT, learnable_data

pytestmark = pytest.mark.usefixtures("few_trees")


def lmvcat_command(*arguments):
    with pytest.raises(SystemExit) as ended:
        lmvcat_main(list(map(str, arguments)))
    assert ended.value.code == 0


def test_it_is_ranked_refitted_and_used(new_lab, capsys, monkeypatch):
    lab = new_lab()
    lab.file.write_text(
        (ROOT / "studies/auto.yaml").read_text().replace("digit_scenes", "data.npz")
    )
    results, _ = run(lab, {"folds.count": 2})
    ap = results.summary.set_index("method")["ap.mean"]
    assert list(ap.index) == ["auto", "logistic", "lasso", "extra_trees", "prior"]
    assert ap["auto"] > ap["prior"] + 0.2
    weights = results.records[results.finals[0].keys[0]].diagnostics["member_weights"]
    assert sum(weights.values()) == pytest.approx(1)
    monkeypatch.chdir(lab.folder)
    command(capsys, "refit", "auto", "--to", "model")
    lmvcat_command("predict", "model", "data.npz", "--out", "scores.csv")
    scores, data = pd.read_csv("scores.csv", index_col=0), lmvcat.load_dataset("data.npz")
    assert lmvcat.evaluate(scores, data.labels)["ap"] > ap["auto"]


def test_train_shows_each_member(tmp_path, capsys):
    save_dataset(learnable_data(), tmp_path / "data.npz")
    lmvcat_command("train", tmp_path / "data.npz", "--method", "auto", "--out", tmp_path / "model")
    assert "member 8/8: DM2L" in "".join(capsys.readouterr())
    assert lmvcat.load_model(tmp_path / "model").registered_name == "auto"


def test_a_stopped_trial_goes_on_from_its_last_member(new_lab, monkeypatch):
    def lab_with_auto():
        return new_lab(method="auto", folds=1, resources={"checkpoint_seconds": 0})

    def stop(*_, **__):
        raise KeyboardInterrupt

    (straight,), lab = run(lab_with_auto())[0].records.values(), lab_with_auto()
    with mock.patch.object(DM2L, "fit", stop), pytest.raises(KeyboardInterrupt):
        run(lab)
    monkeypatch.setattr(KernelRidge, "fit", stop)
    (resumed,) = train(prepare(lab))[0].records.values()
    assert (resumed.test, resumed.diagnostics) == (straight.test, straight.diagnostics)


def test_its_keys_never_change(new_lab):
    lab, numbers = new_lab(method="auto"), np.arange(240).reshape(40, 6)
    data = lmvcat.Dataset([numbers[:, :2] % 7, numbers[:, 2:] % 5], numbers[:, :3] % 11 < 4)
    save_dataset(data, lab.folder / "data.npz")
    assert digest(planned_keys(lab)) == "809cd6d061d1b9bd6027"
    assert planned_keys(lab, {"params.device": "cpu"}) == planned_keys(lab)
