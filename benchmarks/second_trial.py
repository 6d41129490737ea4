"""What a worker does before a `compact` trial's first step, and between its epochs.

It takes Corel5k's hybrid file where LMVCAT_REFERENCE has it, and else random data of that shape.
"""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from statistics import median
from unittest import mock

import numpy as np

from benchmarks.harness import Row, median_seconds, report
from benchmarks.orchestration import random_data
from lmvcat.allocator import keep_freed_memory
from lmvcat.data.npz import save_dataset
from lmvcat.metrics import RANKING_METRICS, evaluate, evaluate_hits
from orchestrator.engine.ambient import limited_threads
from orchestrator.engine.coordinator import job_of
from orchestrator.engine.folds import FoldCache
from orchestrator.engine.trial import Stopped, Training
from orchestrator.planning.expansion import expand
from orchestrator.planning.keys import Keys
from orchestrator.planning.planner import Planner
from orchestrator.study.loading import load_study

HYBRID = Path(os.environ.get("LMVCAT_REFERENCE", ""), "data/corel5k/corel5k_six_view_hybrid.mat")
REPEATS = 5


def before_the_first_step(data: Path) -> Row:
    study = load_study("corel5k-cpu", {"dataset": str(data), "search": None})
    keys = Keys(study)
    for source in keys.sources.values():
        source.read()
    planner = Planner(expand(study, keys), keys, {}, {})
    trial = planner.next_trial(["lmvcat"], lambda *_: None)
    job, code = job_of(trial, planner.plan, keys), keys.specs["lmvcat"].code

    def second_trial(keeps: bool) -> float:
        folds = FoldCache(keys.fold_makers())
        forgetting = mock.patch("orchestrator.engine.folds.keep_scaled")
        first_step = mock.patch("lmvcat.training.step.take_step", side_effect=Stopped)
        with nullcontext() if keeps else forgetting, first_step:
            for _ in range(2):
                began = time.process_time()
                with suppress(Stopped):
                    Training(job, folds, code, lambda _: None).run()
                seconds = time.process_time() - began
        folds.close()
        return seconds

    now, before = map(
        median, zip(*(map(second_trial, (True, False)) for _ in range(REPEATS)), strict=True)
    )
    detail = f"{1000 * now:.0f} against {1000 * before:.0f} CPU ms, on {data.name}"
    measure = "A second trial's start, of one that scales anew"
    return Row(measure, now / before, at_most=1 / 3, detail=detail)


def between_epochs() -> Row:
    rng, shape = np.random.default_rng(0), (750, 260)
    scores, labels, known = rng.random(shape), rng.random(shape) < 0.013, np.ones(shape, bool)
    hits = np.take_along_axis(labels, np.argsort(-scores), axis=1)
    tasks = {
        "all": partial(evaluate, scores, labels, known, metrics=RANKING_METRICS),
        "sorted": partial(evaluate_hits, hits, known),
    }
    seconds = median_seconds(tasks, 21)
    detail = f"{1000 * seconds['sorted']:.1f} against {1000 * seconds['all']:.1f} CPU ms"
    return Row(
        "The host's share of the metrics, where a GPU sorts",
        seconds["sorted"] / seconds["all"],
        detail=detail,
    )


def rows() -> Iterator[Row]:
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as folder, limited_threads(1):
        data = HYBRID if HYBRID.is_file() else Path(folder, "random.npz")
        if data != HYBRID:
            save_dataset(random_data(4999, [100, 1000, 512, 4096, 4096, 4096], 260), data)
        yield before_the_first_step(data)
        yield between_epochs()


if __name__ == "__main__":
    sys.exit(not report(rows()))
