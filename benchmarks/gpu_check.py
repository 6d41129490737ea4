"""`make gpu-check`: the CUDA path, checked and timed in under 8 minutes, into one JSON file.

It needs the `lmvcat` package and torch 2.11 or later, but no Ray, MLflow or network.
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

import lmvcat
from benchmarks.dense import DenseLMVCAT
from benchmarks.model import N_LABELS, VIEW_DIMS
from lmvcat.contract.supervision import Supervision
from lmvcat.data.scaling import Scaler
from lmvcat.errors import explained
from lmvcat.methods.registry import REGISTERED, find_method
from lmvcat.training.batch import TrainingRows
from lmvcat.training.devices import describe, seeded, tf32
from lmvcat.training.gpus import failure_on, find_cards, trouble
from lmvcat.training.step import compute_losses, take_step

ROOT = Path(__file__).parent.parent
CUDA_TESTS = "tests/lmvcat/methods/lmvcat/test_devices.py"
PRECISIONS = ("float32", "tf32", "bf16")
TINY = {"width": 8, "heads": 2, "embedding_width": 6, "feedforward_width": 8, "vformer_layers": 1}
AGREEMENT = 2e-3


def random_rows(rows: int, view_dims: tuple[int, ...], labels: int) -> lmvcat.Dataset:
    rng = np.random.default_rng(0)
    views = [rng.standard_normal((rows + 2, dim), np.float32) for dim in view_dims]
    data = lmvcat.Dataset(views, rng.random((rows + 2, labels)) < min(0.3, 3.4 / labels))
    return lmvcat.make_fold(data, 0.5, 0.5, rows / (rows + 2)).train


def set_up(method: lmvcat.TorchMethod, data: lmvcat.Dataset, device: torch.device) -> TrainingRows:
    scalers = [Scaler.fit(view, "none") for view in data.views]
    rows = TrainingRows(data, scalers, method.params, device, np.random.default_rng(0))
    method.setup(rows)
    return rows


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


def first_losses(name: str, device: torch.device) -> dict[str, float]:
    kind = find_method(name)
    method = kind(**{key: 0 for key in kind.Params.model_fields if "dropout" in key})
    with seeded(0, device), DrawsOnTheCpu():
        rows = set_up(method, random_rows(48, (12, 9, 14), 7), device)
        for module in method.network.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = 0
        losses = compute_losses(method, next(rows.batches(2)))
        losses["loss"].backward()
    gradients = [w.grad.norm() for w in method.network.parameters() if w.grad is not None]
    losses["gradient_norm"] = torch.stack(gradients).norm()
    return {term: value.item() for term, value in losses.items()}


def agreement(name: str, device: torch.device) -> dict:
    on_cpu, on_device = (first_losses(name, d) for d in (torch.device("cpu"), device))
    agrees = np.allclose([*on_device.values()], [*on_cpu.values()], AGREEMENT, 1e-5)
    return {"passed": agrees, "cpu": on_cpu, "device": on_device}


def round_trip(name: str, device: torch.device) -> dict:
    """How far the scores of a fit lie from its own after resuming, and after saving and opening."""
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


def for_each_method(check: Callable[[str, torch.device], dict], device: torch.device) -> dict:
    found = {}
    for name in (n for n in REGISTERED if issubclass(find_method(n), lmvcat.TorchMethod)):
        try:
            found[name] = check(name, device)
        except Exception as error:
            found[name] = {"passed": False, "error": explained(error)}
    return found


def make_step(kind: str, precision: str, device: torch.device, tiny: bool):
    method = lmvcat.LMVCAT(preset="paper", precision=precision, **TINY if tiny else {})
    params, shape = method.params, ((4, 5), 6) if tiny else (VIEW_DIMS, N_LABELS)
    data = random_rows(params.batch_size, *shape)
    if kind == "ours":
        rows, optimizer = set_up(method, data, device), method.make_optimizer()
        return lambda: take_step(method, optimizer, next(rows.batches(1)))
    model = DenseLMVCAT(*shape, params).to(device)
    optimizer = torch.optim.SGD(model.parameters(), params.learning_rate, params.momentum)
    tensor = partial(torch.tensor, device=device)
    labels, known = (tensor(array).float() for array in data.known_labels())
    inputs = list(map(tensor, data.views)), tensor(data.view_mask), labels, known

    def step() -> None:
        with torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16"):
            loss = model.loss(*inputs)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def time_steps(barrier, answers, name: str, tiny: bool) -> None:
    """One of several processes on a card. They start each measurement together."""
    torch.set_num_threads(1)
    device, rates = torch.device(name), {}
    finish = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    for kind in ("ours", "stock"):
        for precision in PRECISIONS:
            step, steps = None, 0
            with tf32(precision == "tf32"):
                try:
                    step = make_step(kind, precision, device, tiny)
                    for _ in range(2):
                        step()
                    finish()
                except RuntimeError as error:  # such as running out of memory
                    rates[kind, precision] = explained(error)
                barrier.wait(120)
                began = time.perf_counter()
                try:
                    while (kind, precision) not in rates:
                        step()
                        finish()
                        steps, seconds = steps + 1, time.perf_counter() - began
                        if seconds > (0.02 if tiny else 1.5):
                            rates[kind, precision] = steps / seconds
                except RuntimeError as error:
                    rates[kind, precision] = explained(error)
            del step
            torch.cuda.empty_cache()
            barrier.wait(120)
    answers.put(rates)


def throughput(device: torch.device, processes: int, tiny: bool) -> dict:
    """Steps a second of all the processes together."""
    context = multiprocessing.get_context("spawn")
    barrier, answers = context.Barrier(processes), context.Queue()
    arguments = barrier, answers, str(device), tiny
    workers = [context.Process(target=time_steps, args=arguments) for _ in range(processes)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    if any(worker.exitcode for worker in workers):
        return {"error": f"the processes ended with {[worker.exitcode for worker in workers]}"}
    each, found = [answers.get() for _ in workers], {precision: {} for precision in PRECISIONS}
    for kind, precision in each[0]:
        rates = [rates[kind, precision] for rates in each]
        errors = [rate for rate in rates if isinstance(rate, str)]
        found[precision][kind] = errors[0] if errors else sum(rates)
    for rates in found.values():
        if all(isinstance(rate, float) for rate in rates.values()):
            rates["speed_up"] = rates["ours"] / rates["stock"]
    return found


def train_paper(source: str, device: torch.device, deadline: float, tiny: bool) -> dict:
    """The `paper` preset on one fold, for as many of its epochs as there is time for."""
    fold = lmvcat.make_fold(lmvcat.load_dataset(source), 0.5, 0.5, 0.7)
    params = {"preset": "paper", "device": str(device), **(TINY if tiny else {})}
    probe = lmvcat.LMVCAT(**params)
    probe.supervision = Supervision(rehearsal_seconds=6)
    probe.fit(fold.train, fold.validation)
    wanted = probe.params.epochs
    pace = (probe.supervision.seconds_skipped or 0) / (wanted - 2)
    epochs = int(np.clip(0.9 * (deadline - time.monotonic()) / pace, 1, 2 if tiny else wanted))
    began, curve = time.monotonic(), []
    model = lmvcat.LMVCAT(**params, epochs=epochs)
    model.fit(fold.train, fold.validation, on_epoch=lambda _, values: curve.append(values["ap"]))
    return {
        "data": Path(source).name,
        "epochs": epochs,
        "of": wanted,
        "seconds": time.monotonic() - began,
        "best_epoch": model.epoch_kept,
        "validation_ap": curve,
        "test": lmvcat.evaluate(model.predict_scores(fold.test), *fold.test.known_labels()),
    }


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="also train the paper preset on this data set")
    parser.add_argument("--out", type=Path, default=Path("gpu-check.json"))
    parser.add_argument("--tiny", action="store_true", help="tiny sizes, on the CPU")
    options = parser.parse_args()
    deadline = time.monotonic() + 7 * 60
    if not options.tiny and (problem := trouble() or failure_on(0)):
        sys.exit(f"Torch cannot train on a GPU here: {problem}")
    device = torch.device("cpu" if options.tiny else "cuda:0")
    found = {"torch": torch.__version__, "cuda": torch.version.cuda, "device": describe(device)}
    found |= {"tiny": options.tiny, "cards": list(map(asdict, find_cards()))}
    by_method = {c.__name__: partial(for_each_method, c, device) for c in (agreement, round_trip)}
    parts = {"cuda_tests": cuda_tests, **by_method}
    for count in (1, 2) if options.tiny else (1, 2, 4, 8):
        parts[f"steps_a_second_in_{count}"] = partial(throughput, device, count, options.tiny)
    if options.data:
        parts["paper"] = partial(train_paper, options.data, device, deadline, options.tiny)
    for name, part in parts.items():
        print(f"{name}...", flush=True)
        try:
            found[name] = part() if time.monotonic() < deadline else {"error": "no time was left"}
        except (lmvcat.LmvcatError, RuntimeError) as error:
            found[name] = {"error": explained(error)}
        torch.cuda.empty_cache()
        options.out.write_text(json.dumps(found, indent=1))  # after each, in case one crashes
    checks = {name: found[name] for name in parts}
    for part in by_method:
        checks |= {f"{part} of {n}": check for n, check in found[part].items() if n != "error"}
    failed = [n for n, check in checks.items() if "error" in check or check.get("passed") is False]
    print(f"Wrote {options.out}. {'Failed: ' + ', '.join(failed) if failed else 'All passed'}.")
    return not failed


if __name__ == "__main__":
    sys.exit(not main())
