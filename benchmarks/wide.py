"""Many views, many labels and a wide view: LMVCAT, `kernel_ridge` and a blend.

`python -m benchmarks.wide [growth] [blend] [stopping] [memory]`
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import wide_tasks
from benchmarks.fixed_costs import ROOT, checked_out
from benchmarks.harness import Row, median_seconds, report
from benchmarks.orchestration import SWEEP, write_study
from lmvcat.allocator import keep_freed_memory

LIMIT = 15


def growth() -> Iterator[Row]:
    """With half the labels hidden. An epoch of LMVCAT has 256 rows, and a kernel 2,000."""
    keep_freed_memory()
    for title, task, name, size in (
        ("LMVCAT", partial(wide_tasks.fitting, "lmvcat", 256, epochs=1), "views", 6),
        ("LMVCAT", partial(wide_tasks.fitting, "lmvcat", 256, epochs=1), "labels", 300),
        ("kernel_ridge", partial(wide_tasks.fitting, "kernel_ridge", 2000), "views", 6),
        ("kernel_ridge", partial(wide_tasks.fitting, "kernel_ridge", 2000), "labels", 300),
        ("A blend", wide_tasks.blending, "labels", 300),
    ):
        sizes = {"large": task(**{name: 10 * size}), "small": task(**{name: size})}
        large, small = median_seconds(sizes, 1).values()
        detail = f"{large:.2f} against {small:.2f} CPU s"
        yield Row(
            f"{title}, {10 * size:,} {name} against {size}", large / small, "x", None, LIMIT, detail
        )


def in_a_process(task: str, code: Path) -> list[float]:
    environment = os.environ | {"PYTHONPATH": str(code), "OMP_NUM_THREADS": "1"}
    output = subprocess.check_output([sys.executable, wide_tasks.__file__, task], env=environment)
    return list(map(float, output.split()))


def blend() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        (ours,), (other,) = (
            in_a_process("blend", code) for code in (ROOT, checked_out(Path(folder)))
        )
    detail = f"{ours:.1f} against {other:.1f} CPU s"
    yield Row("A blend of 3,000 labels, faster than before", other / ours, "x", 10, None, detail)


def stopping() -> Iterator[Row]:
    """The blend is by macro AUC, which takes longer than by AP."""
    with tempfile.TemporaryDirectory() as folder:
        write_study(
            folder,
            wide_tasks.data(20_000, 2, 3000),
            method="benchmarks.empty_method:Empty",
            search={"trials": 1, "metric": "macro_auc", "space": {"x": {"low": 0, "high": 1}}},
            baselines=["prior"],
            ensembles="blend",
            folds=1,
        )
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        with subprocess.Popen(
            [*SWEEP[:2], "--in-process"], cwd=folder, env=environment, stdout=subprocess.PIPE
        ) as driver:
            if not any(b"choosing the weights" in line for line in driver.stdout or []):
                raise RuntimeError("The blend ended before it could be stopped.")
            driver.terminate()
            start = time.monotonic()
            driver.communicate()
        seconds = time.monotonic() - start
    yield Row("SIGTERM in a blend of 3,000 labels ends the run in", seconds, " s", at_most=20)


def memory() -> Iterator[Row]:
    (copies,) = in_a_process("memory", ROOT)
    detail = f"{copies - 1:.2f} beside the view itself, of which the model keeps 1"
    yield Row("kernel_ridge's peak, in a wide view's dense size", copies, at_most=2, detail=detail)


GROUPS = {group.__name__: group for group in (growth, blend, stopping, memory)}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(GROUPS):
        sys.exit(f"Name any of these groups, or none for all: {', '.join(GROUPS)}.")
    with threadpool_limits(1):
        sys.exit(not report(row for name in sys.argv[1:] or GROUPS for row in GROUPS[name]()))
