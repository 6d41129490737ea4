"""A refitted model's thresholds come from models that saw the data as it does."""

import shutil

import numpy as np
import pytest

import lmvcat
from lmvcat.contract.thresholds import read_thresholds, tune_thresholds
from orchestrator.commands.as_run import Request
from orchestrator.commands.refit import refit
from orchestrator.records.ensembles import mean_weights
from orchestrator.records.predictions import read_scores
from tests.orchestrator.in_process import run
from tests.support import learnable_data

DATA = learnable_data(rows=200)
RIDGE = {"method": "kernel_ridge", "params": {"epochs": 1}}
BLEND = {
    "baselines": [{"narrow": {"method": "kernel_ridge", "params": {"epochs": 1, "gamma": 6}}}],
    "ensembles": "best",
}


def thresholds(lab):
    refit(lab.store, Request(str(lab.file), {}), lab.folder / "model")
    return read_thresholds(lab.folder / "model", DATA.n_labels)


def weights_of(results):
    return list(mean_weights(results, results.finals[-1]).values()) or [1.0]


@pytest.mark.parametrize(
    "study",
    [
        {"conditions": {"view_missing": 0.5}},
        {"conditions": {"label_missing": 0.5}},
        {"conditions": {"label_noise": 0.4}},
        {"conditions": {"view_missing": 0.5}} | BLEND,
    ],
)
def test_after_folds_that_saw_less_they_come_from_a_model_of_the_whole_data(study, new_lab):
    lab = new_lab(**RIDGE | study)
    results, fold = run(lab)[0], lmvcat.make_fold(DATA)
    held_out, weights = DATA.take(np.concatenate(fold.layout.parts[1:])), weights_of(results)
    models = [lmvcat.create("kernel_ridge", **c.params) for c in results.finals[: len(weights)]]
    scores = np.average([m.fit(fold.train).predict_scores(held_out) for m in models], 0, weights)
    expected = tune_thresholds(scores, *held_out.known_labels())
    np.testing.assert_allclose(thresholds(lab), expected, atol=1e-6)


@pytest.mark.parametrize("study", [{}, BLEND])
def test_after_folds_that_hid_nothing_they_come_from_all_validation_rows(study, new_lab):
    lab = new_lab(**RIDGE | study, conditions={"view_missing": 0, "label_missing": 0})
    results = run(lab)[0]
    weights = weights_of(results)
    members = results.finals[: len(weights)]
    stored = [[read_scores(lab.store, key, "validation.npz") for key in c.keys] for c in members]
    scores = np.average([np.vstack([s.scores for s in own]) for own in stored], 0, weights)
    rows = np.concatenate([scored.rows for scored in stored[0]])
    expected = tune_thresholds(scores, DATA.labels[rows], DATA.label_mask[rows])
    np.testing.assert_allclose(thresholds(lab), expected)


def test_with_no_stored_validation_scores_kept_models_give_them(new_lab):
    lab = new_lab(**RIDGE, conditions={"view_missing": 0, "label_missing": 0}, keep_models="all")
    run(lab)
    expected = thresholds(lab)
    for path in lab.store.folder.glob("trials/*/validation.npz"):
        path.unlink()
    np.testing.assert_allclose(thresholds(lab), expected, atol=1e-6)
    for model in lab.store.folder.glob("trials/*/model"):
        shutil.rmtree(model)
    assert thresholds(lab) is None
