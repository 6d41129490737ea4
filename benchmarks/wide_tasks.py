"""What benchmarks/wide.py measures. As a script it also runs on an earlier commit's code."""

import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

import lmvcat
from orchestrator.engine import machine


def data(rows: int, views: int, labels: int, known: float = 1) -> lmvcat.Dataset:
    rng = np.random.default_rng(0)
    return lmvcat.Dataset(
        [rng.random((rows, 32), np.float32) for _ in range(views)],
        rng.random((rows, labels), np.float32) < 3.4 / labels,
        label_mask=rng.random((rows, labels), np.float32) < known,
    )


def fitting(
    method: str, rows: int, views: int = 6, labels: int = 20, **params: Any
) -> Callable[[], object]:
    return partial(lmvcat.create(method, **params).fit, data(rows, views, labels, known=0.5))


def blending(labels: int, rows: int = 1000) -> Callable[[], object]:
    """The weights of seven members, by AP."""
    module = "lmvcat.contract." + ("greedy" if find_spec("lmvcat.contract.greedy") else "ensemble")
    rng, (truth, known) = np.random.default_rng(1), data(rows, 1, labels).known_labels()
    scores = [(rng.random(truth.shape, np.float32) + 0.3 * truth) / 1.3 for _ in range(7)]
    return partial(import_module(module).ensemble_weights, scores, truth, known, "ap")


def print_blend() -> None:
    task = blending(3000)
    start = time.process_time()
    task()
    print(time.process_time() - start)


def print_memory() -> None:
    """What a view of 2,000 rows x 100,000 columns and a fit on it add to the peak, in its size."""
    lmvcat.create("kernel_ridge").fit(data(50, 1, 5))
    rng, before = np.random.default_rng(0), machine.peak_memory_mb()
    wide = lmvcat.Dataset([np.zeros((2000, 1))], rng.random((2000, 5)) < 0.3)
    wide.views[0] = rng.random((2000, 100_000), np.float32)  # so that checking it adds no peak
    lmvcat.create("kernel_ridge").fit(wide)
    print(2**20 * (machine.peak_memory_mb() - before) / wide.views[0].nbytes)


if __name__ == "__main__":
    {"blend": print_blend, "memory": print_memory}[sys.argv[1]]()
