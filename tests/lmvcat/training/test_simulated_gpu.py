"""The CUDA path, on a simulated GPU."""

from collections import Counter, deque
from contextlib import contextmanager
from unittest import TestCase, mock

import numpy as np
import pytest
import torch
from torch.nn import functional

import lmvcat
from lmvcat.cli import main
from lmvcat.contract.supervision import Supervision
from lmvcat.data.npz import save_dataset
from lmvcat.methods.registry import REGISTERED, as_method, find_method
from lmvcat.training import loop
from tests.lmvcat.methods.deep.tiny import TINY as SUCCESSORS
from tests.lmvcat.methods.lmvcat.networks import TINY
from tests.lmvcat.training.nets import Net, Restless, Taught, Transposed
from tests.simulated_gpu import in_gpu_process, simulated_gpu
from tests.support import learnable_data

FOLD = lmvcat.make_fold(learnable_data(rows=48), 0.3, 0.3)
LOOP = {"epochs": 2, "batch_size": 20, "device": "auto", "keep_epoch": "last", "replay": False}
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"
MODELS = {
    "plain": (Net, {}),
    "restless": (Restless, {"clip_norm": 1.0}),
    "taught": (Taught, {}),
    "transposed": (Transposed, {}),
    "lmvcat": (lmvcat.LMVCAT, TINY | {"input_dropout": 0.1, "class_samples": 2}),
    "paper": (lmvcat.LMVCAT, TINY | {"preset": "paper", "vformer_layers": 1}),
    "extras": (lmvcat.LMVCAT, TINY | {"ranking_weight": 0.1, "reconstruction_weight": 0.1}),
    "deeper": (lmvcat.LMVCAT, TINY | {"cformer_layers": 2, "mask_views": False}),
    **{name: (find_method(name), params) for name, params in SUCCESSORS.items()},
}


def fit(model, checkpoint=None, **params):
    """The trained method, and its checkpoints."""
    method, saved = as_method(model)(**LOOP | params), []
    method.supervision = Supervision(saved.append, 0, checkpoint)
    return method.fit(FOLD.train, FOLD.validation), saved


def scores(method):
    return method.predict_scores(FOLD.test)


@contextmanager
def waits_in_steps(gpu):
    """Of cutting each batch and taking its step."""
    waits, steps = Counter(), loop.packed_steps

    def watched(*arguments):
        before = gpu.waits.copy()
        yield from steps(*arguments)
        waits.update(gpu.waits - before)

    with mock.patch.object(loop, "packed_steps", watched):
        yield waits


def test_every_torch_method_is_among_the_models():
    ours = {find_method(name) for name in REGISTERED}
    tested = {model for model, _ in MODELS.values()}
    assert {method for method in ours if issubclass(method, lmvcat.TorchMethod)} <= tested


@pytest.mark.parametrize(
    "changes",
    [{"weight_average": 0}, {"precision": "bf16", "weight_average": 0.5}],
    ids=["float32", "bf16 and averaged"],
)
@pytest.mark.parametrize("name", MODELS)
@in_gpu_process
def test_it_fits_without_waiting_and_resumes_and_opens_to_the_same_scores(name, changes, tmp_path):
    model, params = MODELS[name]
    params = params | LOOP | changes | {"device": "cuda:1"}
    with simulated_gpu(2) as gpu, waits_in_steps(gpu) as waits:
        straight, saved = fit(model, **params)
        resumed, later = fit(model, saved[-1], **params)
        assert not waits, waits
        assert not later
        expected = scores(straight)
        np.testing.assert_array_equal(scores(resumed), expected)
        straight.save(tmp_path)
        opened = lmvcat.load_model(tmp_path, model)
        np.testing.assert_array_equal(scores(opened), expected)
        assert all(weight.is_cuda for weight in opened.network.state_dict().values())
        assert (straight.device_name, gpu.used) == ("simulated 1", {1})
    np.testing.assert_allclose(scores(lmvcat.load_model(tmp_path, model)), expected, atol=1e-5)


class Forgetful(Net):
    def forward(self, views, view_mask):
        logits = super().forward(views, view_mask)
        return logits + torch.zeros(logits.shape[1])


class Impatient(Net):
    def forward(self, views, view_mask):
        return super().forward(views, view_mask) / view_mask.sum().item()


class Squashing(Net):
    def forward(self, views, view_mask):
        logits = super().forward(views, view_mask)
        return logits + functional.binary_cross_entropy(logits.sigmoid(), torch.ones_like(logits))


@in_gpu_process
def test_a_tensor_that_is_left_on_the_cpu_fails():
    fit(Forgetful)
    with simulated_gpu(), pytest.raises(RuntimeError, match="different devices"):
        fit(Forgetful)


@in_gpu_process
def test_a_step_that_waits_is_seen():
    with simulated_gpu() as gpu, waits_in_steps(gpu) as waits:
        fit(Impatient)
    assert waits.total() == 4, waits


@in_gpu_process
def test_only_a_gpu_refuses_binary_cross_entropy_in_a_bf16_forward():
    fit(Squashing, precision="bf16")
    with simulated_gpu(), pytest.raises(RuntimeError, match="unsafe to autocast"):
        fit(Squashing, precision="bf16")


class Thrifty(lmvcat.TorchMethod):
    """Keeps a queue on the CPU, and so does torch's plain Adam with its step counters."""

    def build(self, view_dims, n_labels):
        self.queue, self.last = deque(maxlen=3), torch.zeros(0)
        return Net(view_dims, n_labels)

    def make_optimizer(self):
        self.adam = torch.optim.Adam(self.network.parameters())
        return self.adam

    def losses(self, output, batch):
        self.queue.append(output.detach().cpu())
        past = torch.cat([*self.queue]).to(output.device)
        past = torch.cat([past, self.last]) if len(self.last) else past
        self.last = output.detach()
        return super().losses(output, batch) | {"pull": (output - past.mean()).square().mean()}


@in_gpu_process
def test_a_checkpoint_puts_each_tensor_back_where_it_was():
    with simulated_gpu():
        straight, saved = fit(Thrifty)
        resumed, _ = fit(Thrifty, saved[-1])
        np.testing.assert_array_equal(scores(resumed), scores(straight))
        assert all(state["step"].is_cpu for state in resumed.adam.state.values())


@in_gpu_process
def test_a_checkpoint_moves_between_a_gpu_and_the_cpu():
    params = TINY | {"dropout": 0, "embedding_dropout": 0, "class_samples": "all"}
    straight, from_cpu = fit(lmvcat.LMVCAT, **params)
    with simulated_gpu():
        _, from_gpu = fit(lmvcat.LMVCAT, **params)
        on_gpu, later = fit(lmvcat.LMVCAT, from_cpu[-1], **params)
        found = scores(on_gpu)
    on_cpu, also_later = fit(lmvcat.LMVCAT, from_gpu[-1], **params)
    assert later == also_later == []
    np.testing.assert_allclose([found, scores(on_cpu)], [scores(straight)] * 2, atol=1e-3)


@pytest.mark.parametrize(
    ("fault", "error", "said"),
    [
        (NO_KERNEL, lmvcat.InputError, "(?s)no kernel image.*nvidia-smi.*device to cpu"),
        ("CUDA error: device(s) is/are busy or unavailable", lmvcat.InputError, "gpus=1"),
        ("CUDA error: out of memory", RuntimeError, "^CUDA error: out of memory$"),
    ],
)
@in_gpu_process
def test_a_gpu_that_fails_is_named_with_its_fix_unless_it_is_only_full(fault, error, said):
    with simulated_gpu() as gpu, mock.patch("lmvcat.training.gpus.find_gpus", list):
        gpu.faults[0] = fault
        with pytest.raises(error, match=said):
            fit(Net)


@in_gpu_process
def test_a_saved_model_opens_on_the_cpu_beside_a_gpu_that_fails(tmp_path):
    model, _ = fit(Net)
    model.save(tmp_path)
    with simulated_gpu() as gpu, TestCase().assertLogs("lmvcat") as logs:
        gpu.faults[0] = NO_KERNEL
        np.testing.assert_array_equal(scores(lmvcat.load_model(tmp_path, Net)), scores(model))
    assert "opens on the CPU" in logs.output[0]


@pytest.mark.parametrize(("device", "used"), [("cpu", set()), ("cuda:1", {1}), (None, {0})])
@in_gpu_process
def test_predict_touches_only_the_device_that_it_is_given(tmp_path, device, used):
    model, _ = fit(lmvcat.LMVCAT, **TINY)
    model.save(tmp_path / "model")
    save_dataset(FOLD.test, tmp_path / "new.npz")
    out, option = tmp_path / "scores.csv", ["--device", device] if device else []
    arguments = ["predict", tmp_path / "model", tmp_path / "new.npz", "--out", out, *option]
    with simulated_gpu(2) as gpu, pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    assert (ended.value.code, gpu.used) == (0, used)
    written = np.loadtxt(out, delimiter=",", skiprows=1)[:, 1:]
    np.testing.assert_allclose(written, scores(model), atol=1e-5)


def test_a_device_for_a_saved_model_is_never_ignored(tmp_path, caplog):
    fit(Net, device="cpu")[0].save(tmp_path / "net")
    for device, said in [("gpu", "expected auto, cpu"), ("cuda:99", "no such GPU")]:
        with pytest.raises(lmvcat.InputError, match=said):
            lmvcat.load_model(tmp_path / "net", Net, device=device)
    lmvcat.create("prior").fit(FOLD.train).save(tmp_path / "prior")
    lmvcat.load_model(tmp_path / "prior", device="cuda")
    assert "has no effect" in caplog.text


@in_gpu_process
def test_the_checks_that_are_meant_for_a_real_gpu_run():
    from benchmarks.gpu_check.checks import agreement, replay, round_trip

    with simulated_gpu():
        found = [
            check("aimnet", torch.device("cuda:0")) for check in (agreement, round_trip, replay)
        ]
    assert [check["passed"] for check in found] == [True] * 3, found
