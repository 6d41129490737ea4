"""What running trials costs beside the trials themselves, and what a second worker adds.

`python -m benchmarks.orchestration [GROUP ...]`
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import psutil

import lmvcat
from benchmarks.harness import Row, report
from lmvcat.data.npz import save_dataset
from lmvcat.yaml_text import to_yaml
from orchestrator.records.results import Results
from orchestrator.records.store import Store
from orchestrator.study.schema import Resources

TRIALS, MANY_TRIALS, WINDOW = 100, 2000, 200
MODEL_MB = 350
SLOTS, PACED_WORKERS, PACED_TRIALS = 64, 8, 160
SWEEP = [str(Path(sys.executable).with_name("lmvcat-sweep")), "study.yaml", "--address", "local"]


def random_data(rows: int, view_dims: list[int], labels: int) -> lmvcat.Dataset:
    rng = np.random.default_rng(0)
    views = [rng.random((rows, dim), dtype=np.float32) for dim in view_dims]
    return lmvcat.Dataset(views, rng.random((rows, labels)) < min(0.3, 3.4 / labels))


def cpu_seconds(
    command: list[str], folder: str, watch: Callable[[psutil.Process], None] | None = None
) -> float:
    """Run a command. Ray never waits for its workers, so their times are read while they live."""
    environment = {k: v for k, v in os.environ.items() if k != "MLFLOW_TRACKING_URI"}
    environment["PYTHONPATH"] = str(Path(__file__).parent.parent)
    seconds: dict[psutil.Process, float] = {}
    with tempfile.TemporaryFile("w+") as log:
        root = psutil.Popen(
            command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT
        )
        while root.poll() is None:
            with contextlib.suppress(psutil.Error):
                for process in [root, *root.children(recursive=True)]:
                    seconds[process] = sum(process.cpu_times()[:2])
                if watch:
                    watch(root)
            time.sleep(0.2)
        log.seek(0)
        if root.returncode:
            raise RuntimeError(log.read())
    return sum(seconds.values())


def write_study(folder: str, data: lmvcat.Dataset, **keys: object) -> None:
    save_dataset(data, Path(folder, "data.npz"))
    study = {"dataset": "data.npz", "keep_models": "none", **keys}
    Path(folder, "study.yaml").write_text(to_yaml(study))


@cache
def plain_stack_seconds() -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "benchmarks.plain_stack", str(TRIALS)]
        return cpu_seconds(command, folder) / TRIALS


def empty_search(trials: int) -> tuple[float, list[tuple[int, float]]]:
    """Every process's CPU time a trial, and the driver's against the trials recorded so far."""
    with tempfile.TemporaryDirectory() as folder:
        write_study(
            folder,
            random_data(100, [4, 4], 4),
            method="benchmarks.empty_method:Empty",
            search={"trials": trials - 1, "pruner": "none", "space": {"x": {"low": 0, "high": 1}}},
            folds=1,
            resources={"max_concurrent": 2},
        )
        records, progress = Path(folder, "runs/study/trials"), []

        def watch(driver: psutil.Process) -> None:
            if records.exists():
                progress.append((len(os.listdir(records)), sum(driver.cpu_times()[:2])))

        return cpu_seconds(SWEEP, folder, watch) / trials, progress


def against_plain_stack(measure: str, seconds: float, at_most: float) -> Row:
    detail = f"{seconds:.2f} against {plain_stack_seconds():.2f} CPU s a trial"
    return Row(measure, seconds / plain_stack_seconds(), at_most=at_most, detail=detail)


def overhead() -> Iterator[Row]:
    yield against_plain_stack(
        "Orchestration CPU, of the plain stack's", empty_search(TRIALS)[0], 0.25
    )


def large_study() -> Iterator[Row]:
    seconds, progress = empty_search(MANY_TRIALS)

    def cost(start: int) -> float:
        (first, before), (last, after) = (
            next(point for point in progress if point[0] >= count)
            for count in (start, start + WINDOW)
        )
        return (after - before) / (last - first)

    early, late = cost(1), cost(MANY_TRIALS - WINDOW - 1)
    detail = f"{1000 * late:.0f} against {1000 * early:.0f} CPU ms a trial"
    yield Row(
        "Driver's CPU, last 200 of 2,000 against the first",
        late / early,
        at_most=1.2,
        detail=detail,
    )
    yield against_plain_stack("Orchestration CPU at 2,000, of the plain stack's", seconds, 0.1)


def many_slots() -> Iterator[Row]:
    """Time the driver while 3-second trials of a search run on many workers, pruner and all."""
    with tempfile.TemporaryDirectory() as folder:
        write_study(
            folder,
            random_data(100, [4, 4], 4),
            method="benchmarks.empty_method:Paced",
            search={"trials": PACED_TRIALS, "space": {"x": {"low": 0, "high": 1}}},
            folds=1,
            resources={"cpus": os.cpu_count() / PACED_WORKERS},
        )
        records, progress = Path(folder, "runs/study/trials"), []

        def watch(driver: psutil.Process) -> None:
            if records.exists():
                loop = next(thread for thread in driver.threads() if thread.id == driver.pid)
                seconds = sum(driver.cpu_times()[:2]), loop.user_time + loop.system_time
                progress.append((len(os.listdir(records)), *seconds))

        cpu_seconds(SWEEP, folder, watch)
    first, last = (
        next(point for point in progress if point[0] >= share * PACED_TRIALS)
        for share in (0.3, 0.9)
    )
    trials, *seconds = np.subtract(last, first)
    whole, loop = 1000 * np.array(seconds) / trials
    detail = f"{loop:.0f} ms of it in the loop that serves the workers"
    measure = f"Driver's CPU a trial, for {SLOTS} slots of 3 s"
    yield Row(measure, whole, unit=" ms", at_most=round(3000 / SLOTS, 1), detail=detail)


def kept_model() -> Iterator[Row]:
    costs = []
    for megabytes in (1, MODEL_MB):
        with tempfile.TemporaryDirectory() as folder:
            keys = {"method": "benchmarks.empty_method:Heavy", "params": {"megabytes": megabytes}}
            write_study(folder, random_data(100, [4, 4], 4), folds=1, keep_models="first", **keys)
            seen = []

            def watch(driver: psutil.Process, seen: list = seen) -> None:
                if peak := re.search(
                    r"VmHWM:\s*(\d+)", Path(f"/proc/{driver.pid}/status").read_text()
                ):
                    seen.append((sum(driver.cpu_times()[:2]), 1024 * int(peak[1])))

            cpu_seconds(SWEEP, folder, watch)
            costs.append(seen[-1])
    seconds, size = np.subtract(*reversed(costs))
    yield Row(f"Keeping a {MODEL_MB} MB model: the driver's CPU", seconds, unit=" s", at_most=3)
    yield Row("Likewise: its memory, in copies of the model", size / (1e6 * MODEL_MB), at_most=1.05)


def checkpoints() -> Iterator[Row]:
    """The `paper` model on a few rows: an epoch is short, and a checkpoint is as large as ever."""
    data, seconds, epochs = random_data(12, [100, 1000, 512, 4096, 4096, 4096], 260), [], 3
    for interval in (None, 0):
        with tempfile.TemporaryDirectory() as folder:
            params = {"preset": "paper", "epochs": epochs}
            write_study(
                folder, data, folds=1, params=params, resources={"checkpoint_seconds": interval}
            )
            cpu_seconds(SWEEP, folder)
            (record,) = Store(Path(folder, "runs"), "study").read_records().values()
            seconds.append(record.seconds)
    each = (seconds[1] - seconds[0]) / (epochs - 1)
    percent = 100 * each / Resources().checkpoint_seconds
    detail = f"{each:.1f} s each"
    yield Row("Checkpoints, of a paper trial's time", percent, unit="%", at_most=2, detail=detail)


def second_worker() -> Iterator[Row]:
    data = random_data(4999, [100, 1000, 512, 4096, 4096, 4096], 260)
    per_hour = {}
    for workers in (1, 2):
        with tempfile.TemporaryDirectory() as folder:
            write_study(
                folder,
                data,
                conditions={"view_missing": 0.5, "label_missing": 0.5},
                params={"preset": "compact", "epochs": 5},
                folds=8,
                resources={"max_concurrent": workers, "gpus": 0},
            )
            cpu_seconds(SWEEP, folder)
            records = Results.load(Store(Path(folder, "runs"), "study")).records.values()
        first = min(record.started.timestamp() for record in records)
        last = max(record.started.timestamp() + record.seconds for record in records)
        per_hour[workers] = 3600 * len(records) / (last - first)
    detail = f"{per_hour[2]:.0f} against {per_hour[1]:.0f} five-epoch trials an hour"
    yield Row("Two workers against one", per_hour[2] / per_hour[1], at_least=1.7, detail=detail)


GROUPS = {
    g.__name__: g
    for g in (overhead, large_study, many_slots, kept_model, checkpoints, second_worker)
}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(GROUPS):
        sys.exit(f"Name any of these groups, or none for all: {', '.join(GROUPS)}.")
    sys.exit(not report(row for name in sys.argv[1:] or GROUPS for row in GROUPS[name]()))
