"""The time of a step beside `replay: false`, and beside stock layers that are compiled."""

import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import torch

import lmvcat
from benchmarks.dense import DenseLMVCAT
from benchmarks.gpu_check.rows import random_rows, set_up
from benchmarks.model import N_LABELS, TRAINING_ROWS, VIEW_DIMS
from examples.mean_net import MeanNet
from lmvcat.contract.supervision import Supervision
from lmvcat.methods.registry import SUCCESSORS, as_method
from lmvcat.training.devices import tf32
from lmvcat.training.loop import Trainer, plan_steps

SHAPES = {  # training rows, the views' features, and labels
    "corel5k": (TRAINING_ROWS, VIEW_DIMS, N_LABELS),
    "38_labels": (TRAINING_ROWS, VIEW_DIMS, 38),
    "2_views": (TRAINING_ROWS, VIEW_DIMS[1:3], N_LABELS),
    "25000_rows": (25_000, VIEW_DIMS, N_LABELS),
}
PRESETS = ("paper", "compact", "tuned")
CASES = (*PRESETS, "module", *SUCCESSORS)
OVER_PLAIN = {"paper": 3, "compact": 8, "tuned": 8, "module": 8} | dict.fromkeys(SUCCESSORS, 2.5)
OVER_STOCK = {"paper": 1.4}
TINY = {"width": 8, "heads": 2, "embedding_width": 6, "feedforward_width": 8, "vformer_layers": 1}
_WARM_UPS = 3  # by then the last batch's step is recorded too
_TRAINING_SECONDS = 7 * 60


def step_times(case: str, shape: str, device: torch.device, tiny: bool) -> dict:
    """Time one method's step at one shape. The targets hold at Corel5k's shape."""
    rows, view_dims, labels = SHAPES[shape]
    if tiny:
        rows, view_dims, labels = 20, (4,) * len(view_dims), 6
    data, create = random_rows(rows, view_dims, labels), _creator(case, tiny)
    settings = {"plain": {"replay": False, "precision": "float32"}, "default": {"replay": True}}
    if case in PRESETS:
        settings["bf16"] = {"replay": True, "precision": "bf16"}
    elif not tiny:  # these networks are stock layers already
        settings["compiled_bf16"] = {"replay": True, "precision": "bf16", "compile": True}
    milliseconds, ran_with = {}, {}
    for name, params in settings.items():
        method = create(**params)
        milliseconds[name], ran_with[name] = _our_step(method, data, device), method.ran_with
    ratios = {"over_plain": milliseconds["plain"] / milliseconds["default"]}
    if case in PRESETS:
        milliseconds["stock"] = _stock_step(create().params, data, device)
        ratios["over_stock"] = milliseconds["stock"] / milliseconds["bf16"]
    targets = {"over_plain": OVER_PLAIN[case], "over_stock": OVER_STOCK.get(case, 0)}
    has_targets = not tiny and shape == "corel5k"
    is_fast = not has_targets or all(ratios[name] >= targets[name] for name in ratios)
    summary = ", ".join(
        f"{name} {ratio:.2f}" + (f" (target {targets[name]})" if has_targets else "")
        for name, ratio in ratios.items()
    )
    if not ran_with["default"]["replay"]:
        summary += "; the step was not replayed"
    return {
        "passed": is_fast and ran_with["default"]["replay"],
        "summary": summary,
        "milliseconds": milliseconds,
        "ran_with": ran_with,
        **ratios,
    }


def _creator(case: str, tiny: bool) -> Callable[..., lmvcat.TorchMethod]:
    small = {"batch_size": 8} if tiny else {}
    if case == "module":
        return partial(as_method(MeanNet), **small)
    if case in PRESETS:
        return partial(lmvcat.LMVCAT, preset=case, **small | TINY if tiny else {})
    return partial(lmvcat.create, case, preset="compact" if tiny else "paper", **small)


def _our_step(method: lmvcat.TorchMethod, data: lmvcat.Dataset, device: torch.device) -> float:
    rows, epochs = set_up(method, data, device), count(1)
    plan_steps(method, rows)
    trainer = Trainer(method, rows, None, method.params.epochs)
    trainer.choose_steps()
    seconds = _best_seconds(lambda: trainer.run_epoch(next(epochs)))
    return 1000 * seconds / len(rows.cuts(method.smallest_batch))


def _stock_step(params, data: lmvcat.Dataset, device: torch.device) -> float:
    """Stock layers in bf16, under torch.compile and a CUDA graph, on one batch that stays."""
    is_cuda, batch = device.type == "cuda", data.take(np.arange(params.batch_size))
    model = DenseLMVCAT(data.view_dims, data.n_labels, params).to(device)
    if params.optimizer == "sgd":
        optimizer = torch.optim.SGD(model.parameters(), 1e-3, params.momentum, fused=True)
    else:
        optimizer = torch.optim.AdamW(model.parameters(), fused=True, capturable=is_cuda)
    tensor = partial(torch.tensor, device=device)
    labels, known = (tensor(array).float() for array in batch.known_labels())
    inputs = list(map(tensor, batch.views)), tensor(batch.view_mask), labels, known
    loss_of = torch.compile(model.loss, dynamic=False) if is_cuda else model.loss

    def step() -> None:
        with torch.autocast(device.type, torch.bfloat16):
            loss = loss_of(*inputs)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    with tf32(True):
        step()
        if not is_cuda:
            return 1000 * _best_seconds(step)
        step()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            step()

    def many_steps() -> None:
        for _ in range(25):
            graph.replay()
        torch.cuda.synchronize()

    return 1000 * _best_seconds(many_steps) / 25


def _best_seconds(task: Callable[[], object]) -> float:
    seconds = []
    for _ in range(_WARM_UPS + 2):
        began = time.perf_counter()
        task()
        seconds.append(time.perf_counter() - began)
    return min(seconds[_WARM_UPS:])


def train_paper(source: str, device: torch.device, tiny: bool) -> dict:
    """Train the `paper` preset on one fold, to its end unless that takes over seven minutes."""
    fold = lmvcat.make_fold(lmvcat.load_dataset(source), 0.5, 0.5, 0.7)
    params = {"preset": "paper", "device": str(device), **(TINY if tiny else {})}
    probe = lmvcat.LMVCAT(**params)
    probe.supervision = Supervision(rehearsal_seconds=6)
    probe.fit(fold.train, fold.validation)
    wanted = probe.params.epochs
    pace = (probe.supervision.seconds_skipped or 0) / (wanted - 2)
    epochs = int(np.clip(0.8 * _TRAINING_SECONDS / pace, 1, 2 if tiny else wanted))
    began, curve = time.monotonic(), []
    model = lmvcat.LMVCAT(**params, epochs=epochs)
    model.fit(fold.train, fold.validation, on_epoch=lambda _, values: curve.append(values["ap"]))
    test = lmvcat.evaluate(model.predict_scores(fold.test), *fold.test.known_labels())
    return {
        "passed": tiny or epochs == wanted,
        "summary": f"{epochs} of {wanted} epochs, test AP {test['ap']:.3f}",
        "data": Path(source).name,
        "seconds": time.monotonic() - began,
        "ran_with": model.ran_with,
        "best_epoch": model.epoch_kept,
        "validation_ap": curve,
        "test": test,
    }
