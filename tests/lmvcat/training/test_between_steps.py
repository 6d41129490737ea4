"""What a fit does before and between its steps: scaling, first weights and validation."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch

import lmvcat
from lmvcat.data.scaling import Scaler
from lmvcat.metrics import RANKING_METRICS
from lmvcat.training.prediction import Validation
from lmvcat.training.scaled import fit_scalers, keep_scaled, scaled_tables
from tests.lmvcat.methods.deep.tiny import TINY as SUCCESSORS
from tests.lmvcat.methods.lmvcat.networks import TINY
from tests.lmvcat.training.test_simulated_gpu import FOLD, MODELS, fit, scores
from tests.simulated_gpu import in_gpu_process, simulated_gpu

CPU = torch.device("cpu")


@pytest.fixture
def kept():
    keep_scaled(FOLD.train, FOLD.validation)
    yield
    keep_scaled()


def test_a_kept_fold_is_scaled_once_for_each_scaling_and_gives_the_same_scores(kept):
    def scaled_and_scores(scaling):
        with mock.patch.object(Scaler, "apply", autospec=True, side_effect=Scaler.apply) as apply:
            method, _ = fit(lmvcat.LMVCAT, **TINY | {"scaling": scaling, "device": "cpu"})
        return apply.call_count > 0, scores(method).tolist()

    first, second, other = map(scaled_and_scores, ["zscore", "zscore", "none"])
    assert (first[0], second[0], other[0]) == (True, False, True)
    assert first[1] == second[1] != other[1]
    keep_scaled()
    assert scaled_and_scores("none") == other


def test_no_fit_inherits_what_another_changed(kept):
    scalers = fit_scalers(FOLD.train, "zscore")
    tables = scaled_tables(FOLD.train, scalers, CPU)
    expected = tables[0].clone()
    tables[0].add_(1)
    scalers[0].centre[:] = 9
    assert not torch.equal(scaled_tables(FOLD.train, scalers, CPU)[0], expected)
    fresh = fit_scalers(FOLD.train, "zscore")
    scaled_tables(FOLD.train, fresh, CPU)[0].add_(1)
    assert torch.equal(scaled_tables(FOLD.train, fresh, CPU)[0], expected)


@in_gpu_process
def test_a_gpu_gives_the_hosts_metrics_bit_for_bit():
    rng, rows = np.random.default_rng(0), SimpleNamespace(device=torch.device("cuda:0"))
    for n_labels in (2, 7, 300):
        shape = 40, n_labels
        logits = (rng.integers(-2, 3, shape) * rng.choice([-1.0, 1.0], shape)).astype(np.float32)
        labels, known = rng.random(shape) < 0.3, rng.random(shape) < 0.7
        known[0] = False
        with simulated_gpu() as gpu:
            found = Validation(rows, labels, known).metrics(torch.tensor(logits).to(rows.device))
        assert gpu.operations["sort"] == 1
        assert found == lmvcat.evaluate(logits, labels, known, metrics=RANKING_METRICS)


@pytest.mark.parametrize("name", ["paper", *SUCCESSORS])
@in_gpu_process
def test_a_large_network_starts_on_the_gpu_and_repeats_and_resumes(name):
    model, params = MODELS[name][0], MODELS[name][1] | {"device": "auto"}
    with simulated_gpu() as gpu:
        fit(model, **params)
        drawn = gpu.operations["uniform_"]
        with mock.patch("lmvcat.training.weights._LARGE_NETWORK", 1):
            (first, saved), (second, _) = fit(model, **params), fit(model, **params)
            resumed, _ = fit(model, saved[-1], **params)
        assert gpu.operations["uniform_"] > 4 * drawn
        assert np.array_equal(scores(first), scores(second))
        assert np.array_equal(scores(first), scores(resumed))
