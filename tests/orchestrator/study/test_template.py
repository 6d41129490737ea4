import subprocess

import numpy as np
import pandas as pd
import pytest

import lmvcat
from lmvcat.data.npz import save_dataset
from lmvcat.methods.lmvcat.params import Params
from orchestrator.study.loading import load_study
from orchestrator.study.sources import Source
from orchestrator.study.template import study_template
from tests.lmvcat.data.data_files import write_folder
from tests.support import BIN, learnable_data


def loaded(tmp_path, monkeypatch, data, **options):
    """The template for a relative path, saved and read in another folder."""
    monkeypatch.chdir(tmp_path)
    save_dataset(data, "my: data #1.npz")
    (elsewhere := tmp_path / "elsewhere").mkdir(exist_ok=True)
    text = study_template("my: data #1.npz", options)
    (elsewhere / "study.yaml").write_text(text, encoding="utf-8")
    monkeypatch.chdir(elsewhere)
    study = load_study("study.yaml", {})
    source = Source(study.datasets[0], study.file)
    source.read()
    return study, source


@pytest.mark.parametrize(
    ("data", "condition"),
    [
        (learnable_data(), "0.3 / 0.3 / 0.7"),
        (learnable_data(view_dims=(4,)), "0 / 0.3 / 0.7"),
        (lmvcat.make_fold(learnable_data(), view_missing=0.1).train, "0 / 0 / 0.7"),
        (lmvcat.make_fold(learnable_data(), label_missing=0.1).train, "0 / 0 / 0.7"),
    ],
)
def test_only_complete_data_gets_gaps_and_only_feasible_ones(
    tmp_path, monkeypatch, data, condition
):
    _, source = loaded(tmp_path, monkeypatch, data)
    assert [str(found) for found in source.conditions] == [condition]
    assert source.digest == data.digest()
    assert source.fold(source.conditions[0], 0).n_test > 0


@pytest.mark.parametrize(
    ("labels", "groups", "metric", "count"),
    [
        (np.eye(3)[np.arange(120) % 3], None, "macro_auc", 5),
        (np.arange(120)[:, None] % 2, np.arange(120) // 30, "macro_auc", 4),
        (learnable_data().labels, np.arange(120) // 3, "ap", 5),
    ],
)
def test_a_cohort_gets_stratified_folds_and_nothing_hidden(
    tmp_path, monkeypatch, labels, groups, metric, count
):
    data = lmvcat.Dataset(learnable_data().views, labels, groups=groups)
    study, source = loaded(tmp_path, monkeypatch, data)
    assert (source.split, source.folds, source.stratify) == ("kfold", count, True)
    assert study.file.search.metric == metric
    assert [str(found) for found in source.conditions] == ["0 / 0"]
    assert source.digest == data.digest()


@pytest.mark.parametrize("rows", [120, 2000])
def test_the_search_starts_from_the_settings_that_the_study_gives(tmp_path, monkeypatch, rows):
    study, _ = loaded(tmp_path, monkeypatch, learnable_data(rows=rows))
    search, own = study.file.search, dict(Params(**study.file.params))
    assert search.sampler == "gp"
    for name in ("learning_rate", "alpha"):
        assert search.space[name].low <= own[name] <= search.space[name].high


def test_options_are_kept_and_names_stay_in_comments(tmp_path, monkeypatch):
    base = learnable_data(view_dims=(4,))
    data = lmvcat.Dataset([abs(base.views[0])], base.labels, view_names=["a\nseed: 5\x1b"])
    assert loaded(tmp_path, monkeypatch, data)[0].file.seed == 0
    _, source = loaded(tmp_path, monkeypatch, data, views="1-3,4")
    assert source.maker.data.view_dims == [3, 1]


def test_the_training_follows_the_number_of_rows(tmp_path, monkeypatch):
    few, many = (
        loaded(tmp_path, monkeypatch, learnable_data(n))[0].file.params for n in (99, 5000)
    )
    assert few["batch_size"] < many["batch_size"]
    assert few["epochs"] > many["epochs"]
    assert (
        lmvcat.create("lmvcat", **few).params.width < lmvcat.create("lmvcat", **many).params.width
    )


def test_data_that_cannot_be_studied_is_refused(tmp_path, monkeypatch):
    with pytest.raises(lmvcat.InputError, match="no known label"):
        loaded(tmp_path, monkeypatch, lmvcat.Dataset(learnable_data().views))
    with pytest.raises(lmvcat.InputError, match="more rows"):
        loaded(tmp_path, monkeypatch, learnable_data(rows=3))


@pytest.mark.slow
def test_init_then_sweep_beats_prior(tmp_path):
    gappy = lmvcat.make_fold(learnable_data(rows=300), view_missing=0.3, label_missing=0.2).train
    write_folder(tmp_path / "data", gappy)
    command = BIN / "lmvcat-sweep"
    text = subprocess.check_output([command, "init", "data"], cwd=tmp_path)
    (tmp_path / "mine.yaml").write_bytes(text)
    subprocess.run([command, "mine.yaml", "resources.max_concurrent=1"], cwd=tmp_path, check=True)
    summary = pd.read_csv(tmp_path / "runs/mine/report/summary.csv").set_index("method")
    assert summary["ap.mean"]["lmvcat"] > summary["ap.mean"]["prior"] + 0.05
