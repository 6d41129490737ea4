"""How time and memory grow with ten times the rows, and with ten times the trials."""

import contextlib
import io
import multiprocessing
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from unittest import mock

import lmvcat
from benchmarks.harness import Row, report
from benchmarks.orchestration import random_data, write_study
from lmvcat.metrics import METRICS
from orchestrator.commands import inspection
from orchestrator.engine import machine
from orchestrator.planning.planner import Planner
from orchestrator.preparing import prepare
from orchestrator.records.formats import Record
from orchestrator.records.store import Store
from orchestrator.study.loading import load_study
from orchestrator.terminal.display import Display

LIMIT = 11


def train(rows: int) -> None:
    fold = lmvcat.make_fold(random_data(rows, [32] * 6, 40), 0.5, 0.5)
    model = lmvcat.create("lmvcat", epochs=1, device="cpu").fit(fold.train, fold.validation)
    lmvcat.evaluate(model.predict_scores(fold.test), fold.test.labels)


def store_in(folder: Path) -> Store:
    return Store(folder / "runs", "study")


def plan(folder: Path) -> Planner:
    study = load_study(folder / "study.yaml", {})
    return prepare(study, folder / "runs", Display(), write=False).planner


def status(folder: Path) -> None:
    inspection.status(store_in(folder), follow=False)


def write_report(folder: Path) -> None:
    inspection.report(store_in(folder), str(folder / "study.yaml"), {})


def fill_store(folder: Path, trials: int) -> Path:
    """A finished study with made-up scores: half search trials, half folds of five variants."""
    folder.mkdir()
    ablations = ["no_cformer", "no_graph_loss", "no_view_mask", "no_label_mask"]
    keys = {"search": {"trials": trials // 2}, "folds": trials // 10, "ablations": ablations}
    write_study(str(folder), random_data(100, [4, 4], 4), **keys)
    planner, store, rng = plan(folder), store_in(folder), random.Random(0)

    def propose(search, number):
        return {
            name: rng.choice(axis.choices) if axis.choices else rng.uniform(axis.low, axis.high)
            for name, axis in search.space.items()
        }

    with mock.patch("os.fsync"):
        while trial := planner.next_trial(["lmvcat"], propose):
            scores = {metric: rng.random() for metric in METRICS}
            record = Record(
                key=trial.key,
                stage=trial.stage,
                status="complete",
                method="lmvcat",
                params=trial.params,
                condition=trial.condition,
                fold=trial.fold,
                seed=0,
                validation=scores,
                test=scores if trial.stage == "final" else {},
                started=datetime.now(UTC),
            )
            if trial.candidate:
                store.write_candidate(trial.candidate)
            curves = {"ap": [(epoch, rng.random()) for epoch in range(1, 21)]}
            planner.finish(store.write_record(record, curves, {}))
        store.write_plan(planner.plan)
    return folder


def _measure(task: Callable, warm_up: object, size: object) -> tuple[float, float]:
    with contextlib.redirect_stdout(io.StringIO()):
        task(warm_up)  # so that imports, which would flatter the ratio, are not timed
        seconds = []
        for _ in range(1 if task in (train, write_report) else 5):  # the others are short
            start = time.process_time()
            task(size)
            seconds.append(time.process_time() - start)
    return median(seconds), machine.peak_memory_mb()


def compare(title: str, task: Callable, warm_ups: list, sizes: list) -> Iterator[Row]:
    figures = []
    for warm_up, size in zip(warm_ups, sizes, strict=True):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            figures.append(fresh.submit(_measure, task, warm_up, size).result())
    for what, unit, small, large in zip(("time", "memory"), ("s", "MB"), *figures, strict=True):
        detail = f"{large:.1f} against {small:.1f} {unit}"
        yield Row(f"{title}: {what}", large / small, at_most=LIMIT, detail=detail)


def rows() -> Iterator[Row]:
    with mock.patch.dict("os.environ", OMP_NUM_THREADS="1"), tempfile.TemporaryDirectory() as root:
        yield from compare("50,000 rows against 5,000", train, [300, 300], [5_000, 50_000])
        tiny = [fill_store(Path(root, name), 40) for name in ("a", "b")]
        stores = [fill_store(Path(root, str(trials)), trials) for trials in (1_000, 10_000)]
        for name, task in {"planning": plan, "status": status, "report": write_report}.items():
            yield from compare(f"10,000 trials against 1,000, {name}", task, tiny, stores)


if __name__ == "__main__":
    sys.exit(not report(rows()))
