"""Precisions, and the tests that need a real GPU."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import lmvcat
from lmvcat.training.devices import tf32
from lmvcat.training.step import compute_losses, take_step
from tests.lmvcat.methods.lmvcat.networks import (
    TINY,
    first_batch,
    losses_of,
    method_around,
    plain_params,
    random_data,
    random_network,
)
from tests.support import learnable_data

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="run by `make gpu-check`")
STEPS = [
    {"dropout": 0.3, "input_dropout": 0.1, "view_dropout": 0.3, "class_samples": 2},
    {"dropout": 0.3, "optimizer": "sgd", "ranking_weight": 0.1, "reconstruction_weight": 0.1},
    {"dropout": 0.3, "cformer_layers": 2, "mask_views": False},
]


def prepare(changes, device):
    data, params = random_data(), plain_params(**changes)
    network = random_network(data, params).to(device)
    batch = first_batch(data, params, device=device)
    method = method_around(network, batch, params)
    return method, method.make_optimizer(), batch


@pytest.mark.parametrize("cformer_layers", [1, 2])
def test_bf16_losses_are_near_the_float32_ones(cformer_layers):
    data, params = random_data(), plain_params(cformer_layers=cformer_layers)
    network, batch = random_network(data, params), first_batch(data, params)
    exact = losses_of(network, batch, params)
    params = params.model_copy(update={"precision": "bf16"})
    rounded = losses_of(network, first_batch(data, params), params)
    assert rounded["loss"] != exact["loss"]
    assert_close(rounded, exact, atol=0, rtol=0.03)
    rounded["loss"].backward()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())


def test_tf32_is_switched_on_and_back():
    before = torch.backends.cuda.matmul.fp32_precision
    with tf32(True):
        assert torch.backends.cuda.matmul.fp32_precision == "tf32"
        assert torch.backends.cuda.matmul.allow_tf32
        assert torch.get_float32_matmul_precision() == "high"
    assert torch.get_float32_matmul_precision() == "highest"
    assert torch.backends.cuda.matmul.fp32_precision == before != "tf32"


def test_a_gpu_that_is_not_there_is_refused():
    with pytest.raises(lmvcat.InputError, match="no such GPU"):
        lmvcat.create("lmvcat", device="cuda:99").fit(random_data())


@needs_cuda
@pytest.mark.parametrize("cformer_layers", [1, 2])
def test_cuda_agrees_with_the_cpu(cformer_layers):
    results = []
    for device in map(torch.device, ("cpu", "cuda")):
        method, _, batch = prepare({"cformer_layers": cformer_layers}, device)
        losses = compute_losses(method, batch)
        losses["loss"].backward()
        results.append((losses, [weight.grad for weight in method.network.parameters()]))
    assert_close(*results, atol=1e-4, rtol=1e-3, check_device=False)


@needs_cuda
@pytest.mark.parametrize("changes", STEPS)
def test_a_cuda_step_never_waits(changes):
    cuda = torch.device("cuda")
    method, optimizer, batch = prepare(changes, cuda)
    take_step(method, optimizer, batch)
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = take_step(method, optimizer, batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert losses["loss"].isfinite()


@needs_cuda
@pytest.mark.parametrize("precision", ["float32", "tf32", "bf16"])
def test_cuda_learns_and_leaves_its_generator_as_found(precision):
    fold = lmvcat.make_fold(learnable_data(), 0.3, 0.3)
    before = torch.cuda.get_rng_state()
    model = lmvcat.create("lmvcat", **TINY, learning_rate=0.02, precision=precision)
    losses = []
    model.fit(fold.train, fold.validation, on_epoch=lambda _, v: losses.append(v["main_loss"]))
    assert model.device_name == torch.cuda.get_device_name()
    assert losses[-1] < losses[0]
    assert np.isfinite(model.predict_scores(fold.test)).all()
    assert torch.equal(torch.cuda.get_rng_state(), before)
