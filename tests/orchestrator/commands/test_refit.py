import shutil
import statistics
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import lmvcat
from lmvcat.contract.saved import read_description
from lmvcat.contract.thresholds import read_thresholds
from lmvcat.data.npz import save_dataset
from lmvcat.methods.registry import REGISTERED
from orchestrator.cli import main
from tests.orchestrator.in_process import run
from tests.support import learnable_data

FORMAT_1 = Path(__file__).parents[1] / "records" / "stored_format_1"
MINE = """
import numpy as np
import lmvcat

class Mine(lmvcat.Method):
    def fit(self, train, validation=None, *, seed=0, on_epoch=None):
        self.arrays = {"said": np.array([0.25, len(train), train.label_mask.mean()])}
        return self

    def predict_scores(self, data):
        return np.full((len(data), data.n_labels), 0.5)
"""


@pytest.fixture
def refit(tmp_path, monkeypatch, capsys):
    def command(folder, *arguments, code=0):
        monkeypatch.chdir(folder)
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main(["refit", "study.yaml", "--to", "model", *arguments])
        said = "".join(capsys.readouterr())
        assert ended.value.code == code, said
        return said

    return command


def test_the_winner_of_the_condition_that_hides_least_trains_on_all_rows(new_lab, refit):
    search = {"trials": 2, "space": {"components": {"choices": [2, 5]}}}
    conditions = {"label_missing": [0.6, 0.2], "label_noise": [0.1, 0]}
    lab = new_lab(method="glocal", params={"epochs": 6}, search=search, conditions=conditions)
    results, _ = run(lab)
    data = lmvcat.load_dataset(lab.folder / "data.npz")
    for flags, ratios in (((), (0.2, 0)), (("--condition=0/60%,label_noise=.1",), (0.6, 0.1))):
        said = refit(lab.folder, *flags)
        config = next(
            c
            for c in results.finals
            if (c.condition.label_missing, c.condition.value("label_noise")) == ratios
        )
        assert f"condition {config.condition}." in said
        assert f"AP {results.statistics(config)['ap.mean']:.3f}" in said
        kept = [results.records[key].diagnostics for key in config.keys]
        view = data.view_names.index(kept[0]["view_kept"]) + 1
        settled = {"epochs": statistics.median_high(d["epoch_kept"] for d in kept), "view": view}
        expected = lmvcat.create("glocal", **config.params | settled).fit(data)
        model = lmvcat.load_model(lab.folder / "model")
        np.testing.assert_allclose(model.predict_scores(data), expected.predict_scores(data))
    assert "did not run at '0.9'" in refit(lab.folder, "--condition=0.9", code=2)
    assert "Cannot read the condition" in refit(lab.folder, "--condition=easy", code=2)
    assert "glocal" in refit(lab.folder, "--method=glocl", code=2)


def test_with_a_search_for_each_fold_it_is_that_of_fold_0(new_lab, refit):
    search = {"trials": 2, "per_fold": True, "space": {"width": {"low": 0.1, "high": 3.0}}}
    lab = new_lab(
        method="dm2l", params={"epochs": 2}, search=search, folds={"count": 3, "split": "kfold"}
    )
    config = run(lab)[0].finals[0]
    assert "Fold 0's winner" in refit(lab.folder)
    assert (
        lmvcat.load_model(lab.folder / "model").params.width == config.fold_plans[0].params["width"]
    )


def test_every_built_in_method_trains_with_no_validation_rows(new_lab, refit):
    def brief(name):
        fields = lmvcat.create(name).Params.model_fields
        return {name: {"params": {"epochs": 1} if "epochs" in fields else {}}}

    others = [name for name in REGISTERED if name != "prior"]
    lab = new_lab(method="prior", folds=1, baselines=[*map(brief, others)], keep_models="none")
    save_dataset(data := learnable_data(rows=40), lab.folder / "data.npz")
    run(lab)
    for name in REGISTERED:
        assert "Training on all 40 rows" in refit(lab.folder, f"--method={name}")
        model = lmvcat.load_model(lab.folder / "model")
        assert model.registered_name == name
        assert np.isfinite(model.predict_scores(data)).all()


def test_code_and_data_are_those_that_ran(new_lab, refit):
    lab = new_lab(method="mine:Mine", conditions={"label_missing": 0.5})
    (lab.folder / "mine.py").write_text(MINE)
    run(lab)
    (lab.folder / "mine.py").write_text(MINE.replace("0.25", "0.75"))
    assert "add --kept-code" in refit(lab.folder, code=2)
    assert "PYTHONPATH=" in refit(lab.folder, "--kept-code")
    assert load_file(lab.folder / "model/weights.safetensors")["said"].tolist() == [0.25, 200, 1]
    (lab.folder / "data.npz").rename(lab.folder / "moved.npz")
    save_dataset(learnable_data(rows=50), lab.folder / "data.npz")
    assert "now reads as other data" in refit(lab.folder, "--kept-code", code=2)
    assert "all 200 rows" in refit(lab.folder, "dataset=moved.npz", "--kept-code")
    shutil.rmtree(lab.store.folder / "code")
    assert "has been edited" in refit(lab.folder, "dataset=moved.npz", code=2)
    (lab.folder / "mine.py").write_text(MINE)
    assert "--method mine:Mine" in refit(lab.folder, "dataset=moved.npz")


def test_a_study_of_the_first_release(tmp_path, refit):
    folder = shutil.copytree(FORMAT_1, tmp_path / "old")
    n_labels = lmvcat.load_dataset(folder / "data.npz").n_labels
    refit(folder, "--out=stored")
    assert read_thresholds(folder / "model", n_labels) is not None


def test_a_model_that_is_refitted_after_an_edit_records_the_code_that_ran(new_lab, refit):
    lab = new_lab(method="mine:Mine", folds=1)
    (lab.folder / "mine.py").write_text(MINE)
    kept = lab.store.trial_folder(run(lab)[0].finals[0].keys[0]) / "model"
    (lab.folder / "mine.py").write_text(MINE.replace("0.25", "0.75"))
    refit(lab.folder, "--kept-code")
    assert read_description(lab.folder / "model").code_digest == read_description(kept).code_digest
