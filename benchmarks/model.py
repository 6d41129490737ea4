"""The model's speed and memory: `python -m benchmarks.model [epoch] [paper] [prediction] [memory]`.

The data is random, in Corel5k's shape, with half the views and labels missing. Times are CPU
seconds on one thread, and only ratios within one run are held against targets.
"""

import multiprocessing
import re
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.dense import DenseLMVCAT
from benchmarks.harness import Row, median_seconds, report
from lmvcat import LMVCAT, Dataset, evaluate, make_fold
from lmvcat.allocator import keep_freed_memory
from lmvcat.data.scaling import Scaler
from lmvcat.methods.lmvcat.params import Params
from lmvcat.metrics import RANKING_METRICS
from lmvcat.training.batch import TrainingRows
from lmvcat.training.loop import Trainer
from lmvcat.training.prediction import predict_logits

VIEW_DIMS = (100, 1000, 512, 4096, 4096, 4096)
N_LABELS, LABELS_A_ROW = 260, 3.4
TRAINING_ROWS, VALIDATION_ROWS = 3500, 750
PAPER = Params(preset="paper")
SAMPLED = Params(preset="paper", class_samples=8)

Task = Callable[[], object]


def rows_like_corel5k(count: int) -> Dataset:
    rng = np.random.default_rng(count)
    total = count + 2  # a fold needs a validation row and a test row
    views = [rng.standard_normal((total, dim), np.float32) for dim in VIEW_DIMS]
    data = Dataset(views, rng.random((total, N_LABELS)) < LABELS_A_ROW / N_LABELS)
    return make_fold(data, 0.5, 0.5, count / total).train


def scaled_rows(data: Dataset, params: Params) -> TrainingRows:
    scalers = [Scaler.fit(view, "none") for view in data.views]
    return TrainingRows(data, scalers, params, torch.device("cpu"), np.random.default_rng(0))


def _trainer(data: Dataset, params: Params) -> Trainer:
    method, train = LMVCAT(**params.model_dump()), scaled_rows(data, params)
    method.setup(train)
    return Trainer(method, train, None, params.epochs)


def _packed_step(params: Params) -> Task:
    return partial(_trainer(rows_like_corel5k(params.batch_size), params).run_epoch, 1)


def _dense_step() -> Task:
    data = rows_like_corel5k(PAPER.batch_size)
    views = [torch.tensor(view) for view in data.views]
    labels, known = (torch.tensor(array).float() for array in data.known_labels())
    model = DenseLMVCAT(VIEW_DIMS, N_LABELS, PAPER)
    optimizer = torch.optim.SGD(model.parameters(), PAPER.learning_rate, PAPER.momentum)

    def step() -> None:
        model.loss(views, torch.tensor(data.view_mask), labels, known).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def _predictions() -> dict[str, Task]:
    data = rows_like_corel5k(2 * PAPER.batch_size)
    model = DenseLMVCAT(VIEW_DIMS, N_LABELS, PAPER).eval()
    arrays = [torch.tensor(a).split(PAPER.batch_size) for a in (data.view_mask, *data.views)]

    @torch.inference_mode()
    def dense() -> None:
        for present, *views in zip(*arrays, strict=True):
            model(views, present)

    trainer = _trainer(data, PAPER)
    packed = partial(predict_logits, trainer.method, trainer.train, N_LABELS, 1)
    return {"dense": dense, "packed": packed}


def _operations(task: Task) -> int:
    """Floating-point operations in the task's matrix products."""
    with FlopCounterMode(display=False) as counter:
        task()
    return counter.get_total_flops()


def best_rate() -> float:
    """Operations a second in this core's fastest square matrix product."""
    rates = []
    for size in (512, 1024, 1536) * 2:
        matrix = torch.randn(size, size)
        seconds = median_seconds({"product": partial(torch.mm, matrix, matrix)}, repeats=3)
        rates.append(2 * size**3 / seconds["product"])
    return max(rates)


def _against_arithmetic(measure: str, task: Task, seconds: float, at_most: float | None) -> Row:
    operations, rate = _operations(task), best_rate()
    detail = f"{seconds:.2f} s for {operations / 1e9:.0f} GFLOP; best {rate / 1e9:.0f} GFLOP/s"
    return Row(measure, seconds * rate / operations, at_most=at_most, detail=detail)


def paper_rows() -> Iterator[Row]:
    steps = {"dense": _dense_step(), "exact": _packed_step(PAPER), "sampled": _packed_step(SAMPLED)}
    seconds = median_seconds(steps, repeats=2)
    for name, target in (("exact", 2.7), ("sampled", 9)):
        yield Row(
            f"paper step, {name}: speed-up",
            seconds["dense"] / seconds[name],
            at_least=target,
            detail=f"{seconds[name]:.2f} s against {seconds['dense']:.2f} s",
        )
        measure = f"paper step, {name}: time over its arithmetic"
        yield _against_arithmetic(measure, steps[name], seconds[name], None)


def prediction_rows() -> Iterator[Row]:
    seconds = median_seconds(_predictions(), repeats=2)
    yield Row(
        "paper prediction: speed-up",
        seconds["dense"] / seconds["packed"],
        at_least=8,
        detail=f"{seconds['packed']:.2f} s against {seconds['dense']:.2f} s for 256 rows",
    )


def _peak_bytes(dense: bool) -> int:
    """Of this whole process, after two steps: the optimiser's state appears in the first."""
    set_up_process()
    step = _dense_step() if dense else _packed_step(PAPER)
    step()
    step()
    # Not getrusage, whose peak starts at the parent's.
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def memory_rows() -> Iterator[Row]:
    if sys.platform != "linux":
        print("Peak memory is measured on Linux only.")
        return
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        dense, packed = pool.map(_peak_bytes, (True, False))
    detail = f"{packed / 1e9:.2f} GB against {dense / 1e9:.2f} GB"
    yield Row("paper step, exact: peak memory", packed / dense, at_most=0.6, detail=detail)


def epoch_rows() -> Iterator[Row]:
    trainer = _trainer(rows_like_corel5k(TRAINING_ROWS), Params(preset="compact"))
    validation = rows_like_corel5k(VALIDATION_ROWS)
    held_out = scaled_rows(validation, trainer.method.params)
    predict = partial(predict_logits, trainer.method, held_out, N_LABELS, 1)
    score = partial(evaluate, labels=validation.known_labels()[0], metrics=RANKING_METRICS)

    def epoch() -> None:
        trainer.run_epoch(1)
        score(predict())

    seconds = median_seconds({"epoch": epoch, "metrics": partial(score, predict())}, repeats=3)
    yield Row(
        "validation metrics: share of a compact epoch",
        100 * seconds["metrics"] / seconds["epoch"],
        unit="%",
        at_most=3,
        detail=f"{1000 * seconds['metrics']:.0f} ms",
    )
    yield _against_arithmetic(
        "compact epoch: time over its arithmetic", epoch, seconds["epoch"], 2.5
    )


GROUPS = {
    "epoch": epoch_rows,
    "paper": paper_rows,
    "prediction": prediction_rows,
    "memory": memory_rows,
}


def set_up_process() -> None:
    keep_freed_memory()
    torch.set_num_threads(1)
    torch.manual_seed(0)


def rows(*groups: str) -> Iterator[Row]:
    """The rows of the named groups, or of all."""
    set_up_process()
    for name in groups or GROUPS:
        yield from GROUPS[name]()


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(GROUPS):
        sys.exit(f"Name any of these groups, or none for all: {', '.join(GROUPS)}.")
    sys.exit(0 if report(rows(*sys.argv[1:])) else 1)
