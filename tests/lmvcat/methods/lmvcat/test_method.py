"""LMVCAT as a user meets it: parameters, fit, scores and saved models."""

import gc
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import lmvcat
from lmvcat.contract.method import deciding_params
from lmvcat.methods.lmvcat.network import Network
from lmvcat.training.prediction import to_scores
from lmvcat.training.weights import cosine_rate
from tests.lmvcat.methods.lmvcat.networks import TINY, random_data
from tests.support import learnable_data

FOLD = lmvcat.make_fold(learnable_data(), 0.3, 0.3)
SAVED = Path(__file__).parent / "saved_lmvcat_format_1"


def tiny(**changes):
    return lmvcat.create("lmvcat", **TINY | {"epochs": 2, "device": "cpu"} | changes)


def scores(train=FOLD.train, test=FOLD.test, seed=0, **changes):
    return tiny(**changes).fit(train, seed=seed).predict_scores(test)


def history(model, validation=FOLD.validation):
    epochs = {}
    model.fit(FOLD.train, validation, on_epoch=epochs.__setitem__)
    return epochs


def test_it_learns():
    fold = lmvcat.make_fold(learnable_data(rows=400), 0.3, 0.3)
    found = scores(fold.train, fold.test, width=16, epochs=12, learning_rate=0.02, dropout=0.1)
    assert lmvcat.evaluate(found, fold.test.labels)["macro_auc"] > 0.85


def test_the_seed_alone_decides_even_in_a_thread_on_read_only_arrays():
    expected = scores()
    train = FOLD.train.take(np.arange(len(FOLD.train)))
    for array in (*train.views, train.labels, train.view_mask, train.label_mask):
        array.flags.writeable = False
    before = torch.manual_seed(5).get_state()
    with ThreadPoolExecutor(1) as pool:
        assert (pool.submit(scores, train).result() == expected).all()
    assert torch.equal(torch.get_rng_state(), before)
    assert (scores(seed=1) != expected).all()


def with_noise_in_the_gaps(data):
    noisy = data.take(np.arange(len(data)))
    for view, has_view in zip(noisy.views, noisy.view_mask.T, strict=True):
        view[~has_view] = np.nan
    noisy.labels[~noisy.label_mask] = 1
    return noisy


@pytest.mark.parametrize("options", [{}, {"ranking_weight": 1, "reconstruction_weight": 1}])
def test_absent_views_and_hidden_labels_change_nothing(options):
    noisy = map(with_noise_in_the_gaps, (FOLD.train, FOLD.test))
    assert (scores(*noisy, **options) == scores(**options)).all()


def test_a_row_scores_the_same_alone_and_without_labels():
    model, row = tiny().fit(FOLD.train), FOLD.test.take(np.array([3]))
    alone = model.predict_scores(lmvcat.Dataset(row.views, view_mask=row.view_mask))
    np.testing.assert_allclose(alone[0], model.predict_scores(FOLD.test)[3], atol=1e-6)


@pytest.mark.parametrize(
    "changes",
    [
        {"alpha": 0},
        {"beta": 0},
        {"gamma": 0.5},
        {"batch_size": 1},
        {"class_samples": 1},
        {"input_dropout": 0.3},
        {"ranking_weight": 0.1},
        {"reconstruction_weight": 0.1},
        {"shuffle": False},
        {"prior_bias": False},
        {"scaling": "none"},
        {"schedule": "cosine"},
        {"weight_average": 0.5},
        {"optimizer": "sgd"},
        {"precision": "bf16"},
    ],
    ids=str,
)
def test_a_setting_acts_and_stays_finite_where_one_view_is_always_absent(changes):
    data = random_data(share=0.4)
    data = lmvcat.Dataset(
        [*data.views, np.full((len(data), 2), np.nan)],
        data.labels,
        np.c_[data.view_mask, np.zeros(len(data))],
        data.label_mask & (np.arange(len(data)) != 1)[:, None],  # and a row with no known label
    )
    found = scores(data, data, **{"batch_size": 4} | changes)
    assert np.isfinite(found).all()
    assert (found != scores(data, data, batch_size=4)).any()


@pytest.mark.parametrize(
    ("rule", "merit"),
    [
        ("ap", lambda v: v["ap"]),
        ("blend", lambda v: v["ap"] + v["one_minus_rl"] + 2 * v["auc"]),
    ],
)
def test_the_best_epoch_is_kept_and_patience_ends_the_run(rule, merit):
    model = tiny(epochs=50, patience=2, learning_rate=0.05, keep_epoch=rule)
    epochs = history(model)
    best = max(epochs, key=lambda epoch: merit(epochs[epoch]))
    assert list(epochs) == list(range(1, best + 3))
    assert model.diagnostics()["epoch_kept"] == best
    found = lmvcat.evaluate(model.predict_scores(FOLD.validation), FOLD.validation.labels)
    assert merit(found) == pytest.approx(merit(epochs[best]))
    assert sum(model.diagnostics()["view_weights"]) == pytest.approx(1)


def test_validation_rows_add_metrics_and_leave_the_training_alone():
    judged, alone = history(tiny())[2], history(tiny(), None)[2]
    assert set(alone) == {"loss", "main_loss", "graph_loss", "class_loss"}
    assert set(judged) - set(alone) == {"ap", "one_minus_rl", "auc"}
    assert alone.items() <= judged.items()


def test_the_weight_average_weighs_each_epoch_by_its_age():
    first, second, mean = (
        tiny(**changes).fit(FOLD.train).network.head.weight
        for changes in ({"epochs": 1}, {}, {"weight_average": 0.5})
    )
    assert_close(mean, (first + 2 * second) / 3)


def test_the_cosine_schedule_warms_up_then_falls_to_nothing():
    rates = [cosine_rate(1, step, 10, 10) for step in (0, 9, 50, 99)]
    assert rates == pytest.approx([0.1, 0.98, 0.5, 0], abs=1e-3)


def test_a_stopped_fit_leaves_nothing_behind():
    def prune(epoch, values):
        raise KeyboardInterrupt

    def networks_alive():
        return sum(type(thing) is Network for thing in gc.get_objects())

    model, state = tiny(), torch.get_rng_state()
    gc.collect()
    before = networks_alive()
    with pytest.raises(KeyboardInterrupt):
        model.fit(FOLD.train, FOLD.validation, on_epoch=prune)
    assert networks_alive() == before
    assert torch.equal(torch.get_rng_state(), state)
    with pytest.raises(lmvcat.InputError, match="not trained"):
        model.predict_scores(FOLD.test)


@pytest.mark.parametrize("validation", [None, FOLD.validation])
def test_divergence_is_reported(validation):
    with pytest.raises(lmvcat.DivergedError, match="learning_rate"):
        tiny(optimizer="sgd", learning_rate=1e30).fit(FOLD.train, validation)


def test_validation_rows_of_another_shape_are_refused():
    with pytest.raises(lmvcat.InputError, match="validation rows"):
        tiny().fit(FOLD.train, random_data())


def test_huge_logits_do_not_tie():
    logits = np.float32([-900, -800, -20, 0, 1, 17, 18, 40, 41, 800, 801])
    found = to_scores(logits)
    assert (np.diff([0, *found, 1]) > 0).all()
    assert found[3:5] == pytest.approx([0.5, 1 / (1 + np.exp(-1))])


def test_a_preset_is_only_a_source_of_values():
    paper = lmvcat.create("lmvcat", preset="paper", epochs=3).params
    assert (paper.width, paper.epochs, paper.class_samples) == (512, 3, "all")
    spelled_out = lmvcat.create("lmvcat", **deciding_params(paper), device="cpu").params
    assert deciding_params(spelled_out) == deciding_params(paper)


@pytest.mark.parametrize(
    "bad",
    [{"width": 130}, {"preset": "big"}, {"device": "gpu"}, {"class_samples": 0}, {"dropout": 1}],
    ids=str,
)
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(lmvcat.InputError, match=f"^{next(iter(bad))}: "):
        lmvcat.create("lmvcat", **bad)


def test_checking_parameters_imports_no_torch():
    code = "import sys, lmvcat; lmvcat.create('lmvcat'); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_model_saved_on_a_gpu_opens_anywhere_and_a_mismatch_is_refused(tmp_path):
    model = tiny().fit(FOLD.train)
    model.save(tmp_path)

    def open_with(**changes):
        description = json.loads((tmp_path / "model.json").read_text())
        description["params"] |= changes
        (tmp_path / "model.json").write_text(json.dumps(description))
        return lmvcat.load_model(tmp_path)

    assert (open_with().predict_scores(FOLD.test) == model.predict_scores(FOLD.test)).all()
    assert open_with(device="cuda:99").diagnostics()["epoch_kept"] == 2
    with pytest.raises(lmvcat.InputError, match="do not fit"):
        open_with(width=16)


def test_a_model_of_format_1_still_gives_its_scores():
    example = json.loads((SAVED / "example.json").read_text())
    data = lmvcat.Dataset(example["views"], view_mask=example["view_mask"])
    found = lmvcat.load_model(SAVED).predict_scores(data)
    np.testing.assert_allclose(found, example["scores"], atol=1e-5)
