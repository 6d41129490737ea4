"""The memory that `kernel_ridge` needs for 25,000 training rows, with the data itself."""

import sys
import time
from collections.abc import Iterator

import numpy as np

import lmvcat
from benchmarks.harness import Row, report
from orchestrator.engine import machine

ROWS, LABELS = 25_000, 260
VIEW_DIMS = (100, 1000, 512, 4096, 4096, 4096)  # of the paper's five data sets


def rows() -> Iterator[Row]:
    """Every view is present, which costs the most, and half the labels are hidden."""
    rng = np.random.default_rng(0)
    data = lmvcat.Dataset(
        [rng.random((ROWS, dim), np.float32) for dim in VIEW_DIMS],
        rng.random((ROWS, LABELS)) < 0.015,
        label_mask=rng.random((ROWS, LABELS)) < 0.5,
    )
    start = time.process_time()
    lmvcat.create("kernel_ridge").fit(data)
    seconds, data_gb = time.process_time() - start, sum(view.nbytes for view in data.views) / 1e9
    peak = (machine.peak_memory_mb() or np.nan) * 2**20 / 1e9
    detail = f"the data is {data_gb:.2f} GB; {seconds:.0f} CPU s"
    yield Row(f"kernel_ridge on {ROWS:,} rows: peak memory", peak, " GB", at_most=4, detail=detail)


if __name__ == "__main__":
    sys.exit(not report(rows()))
