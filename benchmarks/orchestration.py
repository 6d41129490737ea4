"""What running trials costs beside the trials themselves, and what a second worker adds."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

import lmvcat
from benchmarks.harness import Row, report
from lmvcat.data.npz import save_dataset
from lmvcat.yaml_text import to_yaml
from orchestrator.records.results import Results
from orchestrator.records.store import Store

TRIALS = 100
SWEEP = [str(Path(sys.executable).with_name("lmvcat-sweep")), "study.yaml", "--address", "local"]


def random_data(rows: int, view_dims: list[int], labels: int) -> lmvcat.Dataset:
    rng = np.random.default_rng(0)
    views = [rng.random((rows, dim), dtype=np.float32) for dim in view_dims]
    return lmvcat.Dataset(views, rng.random((rows, labels)) < min(0.3, 3.4 / labels))


def cpu_seconds(command: list[str], folder: str) -> float:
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
            time.sleep(0.2)
        log.seek(0)
        if root.returncode:
            raise RuntimeError(log.read())
    return sum(seconds.values())


def write_study(folder: str, data: lmvcat.Dataset, **keys: object) -> None:
    save_dataset(data, Path(folder, "data.npz"))
    study = {"dataset": "data.npz", "keep_models": "none", **keys}
    Path(folder, "study.yaml").write_text(to_yaml(study))


def overhead() -> Row:
    with tempfile.TemporaryDirectory() as folder:
        write_study(
            folder,
            random_data(100, [4, 4], 4),
            method="benchmarks.empty_method:Empty",
            search={"trials": TRIALS - 1, "pruner": "none", "space": {"x": {"low": 0, "high": 1}}},
            folds=1,
            resources={"max_concurrent": 2},
        )
        ours = cpu_seconds(SWEEP, folder) / TRIALS
        plain_stack = [sys.executable, "-m", "benchmarks.plain_stack", str(TRIALS)]
        plain = cpu_seconds(plain_stack, folder) / TRIALS
    detail = f"{ours:.2f} against {plain:.2f} CPU s a trial"
    return Row("Orchestration CPU, of the plain stack's", ours / plain, at_most=0.25, detail=detail)


def second_worker() -> Row:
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
    return Row("Two workers against one", per_hour[2] / per_hour[1], at_least=1.7, detail=detail)


def rows() -> Iterator[Row]:
    yield overhead()
    yield second_worker()


if __name__ == "__main__":
    sys.exit(not report(rows()))
