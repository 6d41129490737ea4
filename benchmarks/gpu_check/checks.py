"""Whether every torch method gives the right numbers on a GPU."""

import math
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

import lmvcat
from benchmarks.gpu_check.rows import random_rows, set_up
from lmvcat.contract.supervision import Supervision
from lmvcat.errors import explained
from lmvcat.methods.registry import REGISTERED, find_method
from lmvcat.training.batch import PaddedBatch
from lmvcat.training.devices import seeded, to_device
from lmvcat.training.replay import _Step
from lmvcat.training.step import compute_losses, with_draws

ROOT = Path(__file__).parents[2]
CUDA_TESTS = "tests/lmvcat/methods/lmvcat/test_devices.py"
AGREEMENT = 2e-3
REPETITION = 1e-6


def cuda_tests() -> dict:
    if not find_spec("pytest"):
        return {"passed": None, "output": "pytest is not installed"}
    command = [sys.executable, "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider"]
    ended = subprocess.run([*command, CUDA_TESTS], cwd=ROOT, capture_output=True, text=True)
    return {"passed": ended.returncode == 0, "output": ended.stdout[-4000:]}


class DrawsOnTheCpu(TorchFunctionMode):
    """A GPU's generator gives other numbers, so both devices are handed the CPU's."""

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords = keywords or {}
        if function in (torch.rand_like, torch.randn_like, torch.multinomial):
            first, *rest = arguments
            return function(first.cpu(), *rest, **keywords).to(first.device)
        if function in (torch.rand, torch.randn, torch.randint, torch.randperm):
            device = keywords.get("device") or "cpu"
            return function(*arguments, **keywords | {"device": "cpu"}).to(device)
        return function(*arguments, **keywords)


def first_losses(name: str, device: torch.device, padded: bool = False) -> dict[str, float]:
    kind = find_method(name)
    method = kind(**{key: 0 for key in kind.Params.model_fields if "dropout" in key})
    on_the_cpu = mock.patch("lmvcat.training.weights._LARGE_NETWORK", math.inf)  # equal weights
    with seeded(0, device), DrawsOnTheCpu(), on_the_cpu:
        rows = set_up(method, random_rows(48, (12, 9, 14), 7), device)
        for module in method.network.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = 0
        batch = with_draws(method, next(rows.batches(2)))
        if padded:
            method.setup_fixed_step(rows)
            batch = PaddedBatch(rows, to_device(batch.indices(), device), batch.drawn)
        losses = compute_losses(method, batch)
        losses["loss"].backward()
    gradients = [w.grad.norm() for w in method.network.parameters() if w.grad is not None]
    losses["gradient_norm"] = torch.stack(gradients).norm()
    return {term: value.item() for term, value in losses.items()}


def agreement(name: str, device: torch.device) -> dict:
    """Compare the first losses of both layouts on the device with the CPU's."""
    on_cpu = first_losses(name, torch.device("cpu"))
    found = {"packed": first_losses(name, device), "padded": first_losses(name, device, True)}
    losses = [list(values.values()) for values in found.values()]
    return {
        "passed": np.allclose(losses, [*on_cpu.values()], AGREEMENT, 1e-5),
        "cpu": on_cpu,
        **found,
    }


def round_trip(name: str, device: torch.device) -> dict:
    """Measure how far a fit's scores move when it resumes, and when it is saved and opened."""
    kind, data, saved = find_method(name), random_rows(24, (12, 9, 14), 7), []
    params = {"device": str(device), "epochs": 2, "keep_epoch": "last"}
    params |= {"pretrain_epochs": 1} if "pretrain_epochs" in kind.Params.model_fields else {}
    straight, resumed = kind(**params), kind(**params)
    straight.supervision = Supervision(saved.append, 0)
    scores = straight.fit(data, data).predict_scores(data)
    resumed.supervision = Supervision(saved.append, 0, saved.pop())
    saved.clear()
    models = {"resumed": resumed.fit(data, data)}
    with tempfile.TemporaryDirectory() as folder:
        straight.save(folder)
        models["opened"] = lmvcat.load_model(folder)
        models["opened_on_cpu"] = lmvcat.load_model(folder, device="cpu")
    gaps = {how: float(abs(m.predict_scores(data) - scores).max()) for how, m in models.items()}
    started_over = bool(saved)
    return {"passed": max(gaps.values()) <= AGREEMENT and not started_over, **gaps}


def replay(name: str, device: torch.device) -> dict:
    """Compare four replayed epochs with a second such fit, and with the same steps and no graph."""
    data = random_rows(40, (12, 9, 14), 7)

    def fit() -> lmvcat.Method:
        method = lmvcat.create(name, device=str(device), replay=True, epochs=4, batch_size=16)
        return method.fit(data, data)

    first, models = fit(), {"repeated": fit()}
    with mock.patch.object(_Step, "_record", lambda step: SimpleNamespace(replay=step._run)):
        models["no_graph"] = fit()
    scores = first.predict_scores(data)
    gaps = {how: float(abs(m.predict_scores(data) - scores).max()) for how, m in models.items()}
    passed = first.ran_with["replay"] and max(gaps.values()) <= REPETITION
    return {"passed": passed, "ran_with": first.ran_with, **gaps}


def for_each_method(check: Callable[[str, torch.device], dict], device: torch.device) -> dict:
    found = {}
    for name in (n for n in REGISTERED if issubclass(find_method(n), lmvcat.TorchMethod)):
        try:
            found[name] = check(name, device)
        except Exception as error:
            found[name] = {"passed": False, "error": explained(error)}
    failed = [name for name, result in found.items() if not result["passed"]]
    return {"passed": not failed, "summary": ", ".join(failed), "methods": found}
