"""Whole studies on Ray, each timed with the defaults and with other settings."""

import math
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean

import numpy as np

ROOT = Path(__file__).parents[2]
# Commit 9975ac8's defaults. On today's engine, they flatter that commit a little.
AS_RELEASED = ["resources.gpus=0.5", "params.replay=false", "params.precision=float32"]
ALONE = ["search=null", "ablations=[]", "baselines=[]", "keep_models=none"]
TINY = ["params.epochs=2", "params.width=8", "params.feedforward_width=8", "params.compile=false"]
TINY += [*ALONE, "resources.gpus=0", "folds=2", "dataset=digit_scenes"]
LEAST_BUSY = 85  # percent, for `corel5k-cpu`


@dataclass(frozen=True)
class Case:
    study: str
    overrides: list[str]
    ours: list[str]
    against: list[str]
    least_ratio: float


CASES = {
    "corel5k-cpu": Case(
        "corel5k-cpu",
        ["search.trials=12", "folds=1", "ablations=[no_cformer, no_graph_loss, no_masks]"],
        [],
        AS_RELEASED,
        3,
    ),
    "demo": Case("demo", [], [], ["resources.gpus=0"], 1),
    "paper": Case(
        "corel5k-cpu",
        [*ALONE, "params.preset=paper", "params.epochs=25", "folds=16"],
        ["params.precision=bf16", "params.compile=true"],
        AS_RELEASED,
        3,
    ),
}


def time_study(name: str, data: str | None, tiny: bool) -> dict:
    """Compare `paper` by its epochs a second once it is under way, and the others by their time."""
    if not find_spec("ray"):
        return {"passed": None, "summary": "Ray is not installed"}
    case = CASES[name]
    with tempfile.TemporaryDirectory() as folder:
        shared = [case.study, *case.overrides]
        if name != "demo" and not tiny:
            shared.append(f"dataset={data or _made_up(folder)}")
        ours, theirs = (
            _run([*shared, *settings, *(TINY if tiny else ())], Path(folder, out))
            for out, settings in (("ours", case.ours), ("theirs", case.against))
        )
    if name == "paper":
        ratio = ours["epochs_a_second"] / theirs["epochs_a_second"]
    else:
        ratio = theirs["seconds"] / ours["seconds"]
    is_busy = name != "corel5k-cpu" or (ours["busy_percent"] or 0) >= LEAST_BUSY
    summary = f"{ratio:.2f} times as fast as with {' '.join(case.against)}"
    summary += f" (target {case.least_ratio})"
    if ours["busy_percent"] is not None:
        summary += f", and the GPU {ours['busy_percent']:.0f}% busy"
        summary += f" (target {LEAST_BUSY}%)" if name == "corel5k-cpu" else ""
    passed = tiny or (ratio >= case.least_ratio and is_busy)
    return {"passed": passed, "summary": summary, "defaults": ours, "against": theirs}


def _made_up(folder: str) -> Path:
    from benchmarks.orchestration import random_data
    from lmvcat.data.npz import save_dataset

    path = Path(folder, "corel5k_shaped.npz")
    save_dataset(random_data(4999, [100, 1000, 512, 4096, 4096, 4096], 260), path)
    return path


def _run(arguments: list[str], out: Path) -> dict:
    """Run a study on the first visible GPU, and follow its epochs and that GPU's use."""
    from orchestrator.records.activity import running_driver
    from orchestrator.records.store import Store

    gpu, store = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0], Store(out, "study")
    environment = {k: v for k, v in os.environ.items() if k != "MLFLOW_TRACKING_URI"}
    environment |= {"CUDA_VISIBLE_DEVICES": gpu, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    environment["PYTHONPATH"] = str(ROOT)
    command = [sys.executable, "-c", "from orchestrator.cli import main; main()", *arguments]
    command += ["name=study", "--address", "local", "--out", str(out)]
    began, times, epochs, busy = time.monotonic(), [0.0], [0], []
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(command, env=environment, stdout=log, stderr=log) as driver:
            while driver.poll() is None:
                time.sleep(0.5)
                activity = running_driver(store)
                done = sum(record.epochs for record in store.read_records().values())
                done += sum(trial.epoch for trial in activity.running) if activity else 0
                times.append(time.monotonic() - began)
                epochs.append(max(done, epochs[-1]))
                busy += _utilisation(gpu)
        if driver.returncode:
            log.seek(0)
            raise RuntimeError(log.read()[-2000:])
    first, last = np.interp([0.3 * epochs[-1], 0.9 * epochs[-1]], epochs, times)
    return {
        "seconds": times[-1],
        "epochs_a_second": 0.6 * epochs[-1] / (last - first) if last > first else math.nan,
        "busy_percent": fmean(busy) if busy else None,
        "workers": len({record.process for record in store.read_records().values()}),
    }


def _utilisation(gpu: str) -> list[float]:
    """Return one reading of the GPU's use in percent, or none where no driver answers."""
    query = [
        "nvidia-smi",
        f"--id={gpu}",
        "--query-gpu=utilization.gpu",
        "--format=csv,noheader,nounits",
    ]
    try:
        return [float(subprocess.run(query, capture_output=True, check=True, timeout=20).stdout)]
    except (OSError, subprocess.SubprocessError, ValueError):
        return []
